"""What must hold of the command's readers, whatever bytes they get. As a script, it fuzzes one."""

import io
import re
import sys
from unittest import mock

import numpy as np

from countmin import TopK
from countmin._inputs.lines import Lines

BOM = b"\xef\xbb\xbf"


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


TARGETS = {"lines": lines}

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["countmin._cli"]):
        import countmin._cli.sources  # noqa: F401
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
