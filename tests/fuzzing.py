"""What must hold of the two parsers, whatever bytes they get. Run as a script, it fuzzes one."""

import contextlib
import io
import re
import struct
import sys
import warnings
from unittest import mock

import model
import numpy as np

from countmin import CountMinSketch, SketchFormatError, TopK, WindowedSketch
from countmin._inputs.lines import Lines

BOM = b"\xef\xbb\xbf"


def repaired(data):
    """With the size and the checksum made right, so that the parser proper is reached."""
    body = data[:-4].ljust(25, b"\0")
    return model.sealed(body[:16] + struct.pack("<Q", len(body) + 4) + body[24:])


def stored(data):
    """It is refused, or it is a sketch that keeps every promise."""
    data = repaired(data)
    cls = {2: TopK, 3: WindowedSketch}.get(data[24], CountMinSketch)
    options = {"clock": None} if cls is WindowedSketch else {}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            sketch = cls.from_bytes(data, **options)
        except SketchFormatError:
            return
        check_sound(sketch)
        again = cls.from_bytes(sketch.to_bytes(sketch.metadata), **options)
        assert (again, again.metadata) == (sketch, sketch.metadata)
        for change in (add_some, add_itself, age):
            with contextlib.suppress(OverflowError):
                change(sketch)
            check_sound(sketch)
            assert cls.from_bytes(sketch.to_bytes(), **options) == sketch


def check_sound(sketch):
    lower, upper = sketch.bounds("a")
    assert 0 <= lower <= upper <= sketch.total()
    assert sketch.table.max() <= sketch.total()
    if getattr(sketch, "capacity", 0):
        assert sketch.cutoff <= sketch.total()
        for hot in sketch.ranking(sys.maxsize - 1):
            assert hot.lower <= hot.estimate <= sketch.total()
            # Another platform's long double comes back rounded to this one's.
            assert sketch[hot.key] == hot.estimate or "longdouble" in repr(hot.key)


def add_some(sketch):
    if isinstance(sketch, WindowedSketch) and sketch.now is None:
        sketch.advance(0)
    keys = [*range(50), "a long key, which is kept by its bytes"]
    sketch.update(keys)
    assert sketch.estimate_many(keys).all()


def add_itself(sketch):
    sketch.merge(sketch)


def age(sketch):
    if isinstance(sketch, WindowedSketch):
        assert sketch.snapshot().total() == sketch.total()
        assert sketch.span > 0
        sketch.advance(min((sketch.now or 0) + sketch.window / 2, 8e9))
    else:
        sketch.decay(0.3)


def expected_keys(text, field, terminator):
    """The keys, and how many lines were blank or lacked the field."""
    lines = text.removesuffix(terminator).split(terminator) if text else []
    lines = [line.rstrip(b"\r").removeprefix(BOM) for line in lines]
    filled = [line for line in lines if line.strip(b" \t")]
    fields = (re.findall(rb"[^ \t]+", line) for line in filled)
    keys = [found[field - 1] for found in fields if len(found) >= field] if field else filled
    return keys, len(lines) - len(filled), len(filled) - len(keys)


def lines(data):
    """The first two bytes choose the field and the size of a block, and the rest is the text."""
    from countmin._cli import sources

    field, block_bytes = data[:2].ljust(2, b"\0")
    field, text = field % 12, data[2:]
    for terminator in b"\n\r":
        # A copy of exactly its size, so that a sanitizer sees any read outside it.
        exact = np.frombuffer(text, np.uint8).copy()
        split = Lines(exact, field, terminator)
        keys = [key for some in split.key_lists() for key in some]
        assert (keys, split.blank, split.lacking) == expected_keys(text, field, bytes([terminator]))
        sketch = TopK(3, width=9)
        for chunk in Lines(exact, field, terminator):
            sketch.update(chunk)
        assert sketch == TopK(3, keys, width=9)

    blocks = []
    with mock.patch.object(sources, "BLOCK_BYTES", 8 + block_bytes):
        try:
            sources.read_blocks(
                io.BytesIO(text), lambda view, end: blocks.append((bytes(view), end))
            )
        except ValueError as error:
            assert str(error).startswith("this is ")
            return
    assert b"".join(block for block, _ in blocks) == text
    assert all(block[-1] == end for block, end in blocks[:-1])
    assert len({end for _, end in blocks}) <= 1


TARGETS = {"stored": stored, "lines": lines}

if __name__ == "__main__":
    import atheris

    import countmin._cli.sources  # noqa: F401

    for name in (
        "_storage.format",
        "_keys.decoding",
        "_sketches.window",
        "_sketches.base",
        "_cli.sources",
    ):
        for value in vars(sys.modules[f"countmin.{name}"]).values():
            if getattr(value, "__module__", "") == f"countmin.{name}" and hasattr(
                value, "__code__"
            ):
                atheris.instrument_func(value)
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
