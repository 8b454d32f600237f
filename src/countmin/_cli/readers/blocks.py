"""A stream of text as blocks of whole lines, in a few buffers that are used over and over."""

import re
from collections.abc import Iterator
from itertools import cycle

from countmin._cli.readers.request import Workers
from countmin._cli.readers.rows import Gap, Listed
from countmin._cli.readers.streams import DECOMPRESSORS, Stream

BLOCK_BYTES = 2 << 20
LINE_LIMIT = 16 << 20
NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, as with unzip -p, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a workbook: save it as CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive: unpack it, as with tar -xOf",
    rb"\x04\x22\x4d\x18": "compressed with LZ4: unpack it, as with lz4 -dc",
    rb"\x1f\x9d": "compressed with compress: unpack it, as with zcat",
    rb"7z\xbc\xaf\x27\x1c": "a 7-Zip archive: unpack it, as with 7z e -so",
    b"|".join(DECOMPRESSORS): "compressed twice over: unpack it once",
}


class Blocks:
    """Iterating gives the whole lines at hand. They come again unless they are dropped.

    Every line ends in a line feed, but perhaps the last. Blocks are full, so that they do not
    depend on timing, unless `eager`. Ctrl-C ends the text, and is raised after its last block.
    """

    def __init__(self, stream: Stream, workers: Workers, eager: bool) -> None:
        self.stream, self.workers, self.eager = stream, workers, eager
        # New pages cost as much as reading does.
        self.buffers = cycle(bytearray(BLOCK_BYTES) for _ in range(workers.most_pending + 2))
        self.data = next(self.buffers)
        self.start = self.end = 0
        self.ended = self.interrupted = False
        self.line_end: bytes | None = None
        self._read()

    @property
    def full(self) -> bool:
        """Whether no more can be read until something is dropped."""
        return self.end - self.start >= LINE_LIMIT + 2

    def at_hand(self) -> memoryview:
        return memoryview(self.data)[self.start : self.end]

    def whole_lines(self) -> memoryview:
        cut = self.end if self.ended else self.data.rfind(b"\n", self.start, self.end) + 1
        return memoryview(self.data)[self.start : cut]

    def __iter__(self) -> Iterator[memoryview]:
        while True:
            if text := self.whole_lines():
                yield text
            if not self.read_more():
                return

    def drop(self, size: int) -> None:
        """Call this only along with adding a job, since buffers are held for so many jobs."""
        self.start += size

    def skip_lines(self, count: int) -> None:
        for text in self if count else ():
            lines = bytes(text).split(b"\n", count)
            skipped = len(lines) - 1
            self.workers.add([Listed([], skipped)])
            self.drop(len(text) - len(lines[-1]) if skipped == count else len(text))
            if not (count := count - skipped):
                return

    def read_more(self) -> bool:
        """False if the text had ended."""
        if self.interrupted:
            raise KeyboardInterrupt
        if self.ended:
            return False
        if self.full:
            self._skip_long_line()
        if self.end == len(self.data):
            rest = self.at_hand()
            needed = min(2 * len(rest), LINE_LIMIT + 2)
            self.data = next(self.buffers) if needed <= BLOCK_BYTES else bytearray(needed)
            self.data[: len(rest)], self.start, self.end = rest, 0, len(rest)
        self._read()
        return True

    def _skip_long_line(self) -> None:
        while self.data.find(b"\n", 0, self.end) < 0 and not self.ended:
            self.end = 0
            self._read()
        self.workers.add([Listed([(0, Gap.TOO_LONG)], 1)])
        self.drop(self.data.find(b"\n", 0, self.end) + 1 or self.end)

    def _read(self) -> None:
        first = self.end
        try:
            while self.end < len(self.data) and not self.ended:
                size = self.stream.readinto(memoryview(self.data)[self.end :])
                self.end, self.ended = self.end + size, not size
                # A log that was truncated while it was written starts with any number of these.
                if not self.start and self.data.startswith(b"\0\0\0\0", 0, self.end):
                    text = self.data[: self.end].lstrip(b"\0")
                    self.data[: len(text)], self.end, first = text, len(text), 0
                if self.eager:
                    break
        except KeyboardInterrupt:
            self.ended = self.interrupted = True
        if self.line_end is None:
            _check_is_text(bytes(self.data[: min(self.end, 4096)]))
            self.line_end, first = self._find_line_end(), self.start
        if self.line_end == b"\r":
            self.data[first : self.end] = self.data[first : self.end].replace(b"\r", b"\n")
        if self.interrupted:
            self.end = max(self.start, self.data.rfind(b"\n", 0, self.end) + 1)

    def _find_line_end(self) -> bytes | None:
        """A carriage return ends lines only in text that starts with no line feed unquoted."""
        feed = self.data.find(b"\n", 0, self.end)
        before = (self.end + self.ended if feed < 0 else feed) - 1
        if self.data.find(b"\r", 0, max(before, 0)) < 0:
            return None if feed < 0 else b"\n"
        pieces = self.data[: self.end].split(b'"')
        return b"\n" if any(b"\n" in piece for piece in [*pieces[::2], pieces[-1]]) else b"\r"


def _check_is_text(start: bytes) -> None:
    """Refuses what would otherwise be counted as nonsense."""
    for signature, cause in NOT_TEXT.items():
        if re.match(signature, start):
            raise ValueError(f"this is {cause}")
    # Latin text in UTF-16 has a NUL for every other byte. Other scripts have one in each line end,
    # as some logs do, but they also have bytes that no log is made of.
    inside = re.sub(rb"\0?[\r\n]\0?", b"", start).decode(errors="replace")
    garbled = len(re.findall("[\0-\x08\ufffd]", inside)) > len(inside) // 8
    for order, high, line_end in [("le", 1, b"\n\0"), ("be", 0, b"\0\n")]:
        latin = len(start) >= 4 and not any(start[high:64:2]) and all(start[1 - high : 64 : 2])
        odd_places = [found.start() % 2 for found in re.finditer(line_end, start)]
        if latin or (garbled and len(odd_places) > 1 and not any(odd_places)):
            raise ValueError(f"this looks like UTF-16 text: read it with --encoding utf-16-{order}")
