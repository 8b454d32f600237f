"""A file or a pipe as a stream of bytes: decompressed, and in UTF-8."""

import codecs
import re
import select
import sys
from collections.abc import Callable, Iterator
from io import RawIOBase
from typing import Any

PIECE_BYTES = 1 << 17
BYTE_ORDER_MARKS = {  # the longer first, since one starts with another
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class Stream:
    """Bytes that can be looked at before they are read. A read waits only for its first byte."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self.pieces = pieces
        self.ahead = memoryview(b"")

    def start(self) -> bytes:
        """Enough to know a file by, however slowly a pipe gives it, or else a whole line."""
        start = bytes(self.ahead)
        while len(start) < 10 and b"\n" not in start and (piece := next(self.pieces, b"")):
            start += piece
        self.ahead = memoryview(start)
        return start

    def read(self) -> bytes:
        piece, self.ahead = bytes(self.ahead), memoryview(b"")
        return piece or next(self.pieces, b"")

    def readinto(self, room: memoryview) -> int:
        ahead = self.ahead or memoryview(next(self.pieces, b""))
        size = min(len(ahead), len(room))
        room[:size], self.ahead = ahead[:size], ahead[size:]
        return size


class FileStream(Stream):
    """A file's own bytes. `advance` is told how many each read gave."""

    def __init__(self, file: RawIOBase, advance: Callable[[int], None]) -> None:
        super().__init__(self._pieces())
        self.file, self.advance = file, advance

    def _pieces(self) -> Iterator[bytes]:
        room = memoryview(bytearray(PIECE_BYTES))
        while size := self._read_file(room):
            yield bytes(room[:size])

    def readinto(self, room: memoryview) -> int:
        return super().readinto(room) if self.ahead else self._read_file(room)

    def _read_file(self, room: memoryview) -> int:
        while (size := self.file.readinto(room)) is None:  # a pipe that is set not to wait
            select.select([self.file], [], [])
        self.advance(size)
        return size


def _gzip() -> Any:
    from isal import igzip_lib

    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _bzip2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


DECOMPRESSORS = {
    rb"\x1f\x8b": _gzip,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": _bzip2,
    rb"\xfd7zXZ\0": _xz,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
}


def decompressed(stream: Stream) -> Stream:
    for signature, new_decompressor in DECOMPRESSORS.items():
        if re.match(signature, stream.start()):
            return Stream(_decompress(stream, new_decompressor))
    return stream


def _decompress(stream: Stream, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Every stream of an archive. lzma.open and bz2.open end quietly at a damaged later one."""
    data = stream.read()
    while data:
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not data and not (data := stream.read()):
                raise ValueError("the compressed data is cut off before its end")
            try:
                piece, data = decompressor.decompress(data, PIECE_BYTES), b""
            except MemoryError:
                raise
            except Exception as error:  # each library has exceptions of its own
                raise ValueError(f"the compressed data is damaged ({error})") from None
            if piece:
                yield piece
        data = decompressor.unused_data.lstrip(b"\0")  # streams may be padded
        while not data and (data := stream.read()):
            data = data.lstrip(b"\0")


def in_utf8(stream: Stream, encoding: str | None) -> Stream:
    """A byte order mark says what the encoding is, and otherwise the user does."""
    start = stream.start()
    marked = (name for mark, name in BYTE_ORDER_MARKS.items() if start.startswith(mark))
    encoding = next(marked, encoding or "utf-8")
    if codecs.lookup(encoding).name == "utf-8":
        return stream
    texts = codecs.iterdecode(iter(stream.read, b""), encoding, "backslashreplace")
    return Stream(text.encode("utf-8", "surrogatepass") for text in texts)
