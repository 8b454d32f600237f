"""Files and standard input, decompressed, as blocks of whole lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase, BufferedReader
from itertools import cycle
from typing import cast

from xopen import xopen

BLOCK_BYTES = 2 << 20
LINE_LIMIT = 16 << 20
LF, CR = b"\n"[0], b"\r"[0]


class InputError(Exception):
    """A fault in a named file."""


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turns whatever goes wrong into one line that names the file."""
    try:
        yield
    except (InputError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:  # each decompressor has exceptions of its own
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, EOFError):
            reason = "the compressed data is cut off before its end"
        raise InputError(f"{'standard input' if path == '-' else path}: {reason}") from None


@contextmanager
def opened(path: str) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """The decompressed stream, and the raw one under it."""
    with ExitStack() as stack:
        if path == "-":
            raw = cast(BufferedReader, sys.stdin.buffer)
        else:
            raw = stack.enter_context(open(path, "rb"))
        stream = xopen(raw, "rb", threads=0)
        if stream is not raw:
            stack.enter_context(stream)
        yield cast(BufferedIOBase, stream), raw


def check_is_text(start: bytes) -> None:
    """Refuses what would otherwise be counted as nonsense."""
    wide = len(start) >= 4 and any(
        not any(start[first:64:2]) and all(start[1 - first : 64 : 2]) for first in (0, 1)
    )
    breaks = start.count(b"\n")
    wide |= breaks > 1 and breaks in (start.count(b"\n\0"), start.count(b"\0\n"))
    if wide or start.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        raise ValueError("this is UTF-16 or UTF-32 text: convert it to UTF-8, as with iconv")
    if start.startswith(b"PK\x03\x04"):
        raise ValueError("this is a zip archive or a workbook: unpack it, as with unzip -p")
    if start[257:263] in (b"ustar\0", b"ustar "):
        raise ValueError("this is a tar archive: unpack it, as with tar -xOf")
    if start.startswith(b"PAR1\x15"):
        raise ValueError("this is a Parquet file: use --column NAME, with --format parquet")


def read_blocks(
    stream: BufferedIOBase,
    take: Callable[[memoryview, int], None],
    eager: bool = False,
    held: int = 0,
) -> None:
    """Calls take(whole lines, their terminator) until the stream ends.

    Blocks are full, so that they do not depend on timing, unless `eager`. On Ctrl-C, the whole
    lines that had been read are still passed on. Memory is reused, since new pages cost as much as
    reading: `take` may hold on to its last `held` blocks, and no others.
    """
    terminator = None
    buffers = cycle(bytearray(BLOCK_BYTES) for _ in range(held + 2))
    block, filled, ended = next(buffers), 0, False
    while not ended:
        interruption = None
        try:
            # readinto1 would wait for more even when the stream has some bytes at hand.
            at_hand = stream.read1(min(len(block) - filled, 1 << 16))
            block[filled : filled + len(at_hand)] = at_hand
            filled, ended = filled + len(at_hand), not at_hand
            while filled < len(block) and not (ended or eager):
                count = stream.readinto1(memoryview(block)[filled:])
                filled, ended = filled + count, not count
        except KeyboardInterrupt as error:
            interruption = error
        if terminator is None:
            check_is_text(bytes(block[: min(filled, 4096)]))
            terminator = _terminator(block, filled)
        if len(block) > LINE_LIMIT:  # only the first line can be so long
            _check_line_length(block, filled, terminator or LF)
        cut = filled if ended else block.rfind(terminator or LF, 0, filled) + 1
        if cut:
            take(memoryview(block)[:cut], terminator or LF)
        if interruption:
            raise interruption
        if cut or filled == len(block):
            unfinished, filled = memoryview(block)[cut:filled], filled - cut
            needed = min(2 * filled, LINE_LIMIT + 2)
            block = next(buffers) if needed <= BLOCK_BYTES else bytearray(needed)
            block[:filled] = unfinished


def _terminator(block: bytearray, filled: int) -> int | None:
    """A carriage return ends lines only in text that starts without line feeds."""
    if block.find(LF, 0, filled) >= 0:
        return LF
    return CR if block.find(CR, 0, max(filled - 1, 0)) >= 0 else None


def _check_line_length(block: bytearray, filled: int, terminator: int) -> None:
    end = block.find(terminator, 0, filled)
    end = filled if end < 0 else end
    if end - (block[end - 1] == CR) > LINE_LIMIT:
        raise ValueError(f"a line is longer than the limit of {LINE_LIMIT >> 20} MiB")
