"""Splitting text into lines and fields, against Python's own."""

import io
import random
import re

import pytest

from countmin import TopK
from countmin._inputs.lines import Lines

sources = pytest.importorskip("countmin._cli.sources", reason="needs the cli extra")


@pytest.mark.parametrize("field", [0, 1, 2, 5, 13])
def test_against_a_regular_expression(field):
    chance = random.Random(field)
    parts = [b" ", b" ", b"\t", b"a", b"bc", b"\xa0\x89\0", b"a long stretch".replace(b" ", b"_")]
    lines = [b"".join(chance.choices(parts, k=chance.randrange(40))) for _ in range(40_000)]
    filled = [line for line in lines if line.strip(b" \t")]
    fields = (re.findall(rb"[^ \t]+", line) for line in filled)
    expected = [found[field - 1] for found in fields if len(found) >= field] if field else filled
    text = b"".join(line + chance.choice([b"\n", b"\r\n"]) for line in lines)

    split = Lines(text, field, 10)
    assert [key for keys in split.key_lists() for key in keys] == expected
    assert (split.blank, split.lacking) == (len(lines) - len(filled), len(filled) - len(expected))
    sketch = TopK(5)
    for chunk in Lines(text, field, 10):
        sketch.update(chunk)
    assert sketch == TopK(5, expected)


def keys_of(stream, eager=False):
    keys = []

    def take(text, terminator):
        keys.extend(key for some in Lines(text, 0, terminator).key_lists() for key in some)

    sources.read_blocks(stream, take, eager)
    return keys


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(min(size, 3))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("eager", [False, True])
def test_lines_that_straddle_blocks(monkeypatch, ending, eager):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 16)
    lines = [b"x" * size for size in (*range(1, 70), 3, 15, 16)]
    for first in range(20):
        assert keys_of(Trickle(ending.join(lines[first:])), eager) == lines[first:]


def test_blocks_that_are_still_held_are_not_reused(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 16)
    blocks = []

    def take(text, _terminator):
        blocks.append((text, bytes(text)))
        assert all(view == original for view, original in blocks[-4:])

    sources.read_blocks(io.BytesIO(b"".join(b"%d\n" % n for n in range(999))), take, held=3)
    assert len({id(view.obj) for view, _ in blocks}) == 5


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
def test_the_limit_on_a_lines_length(ending):
    longest = b"x" * 2**24
    assert keys_of(io.BytesIO(b"a\n" + longest + ending)) == [b"a", longest]
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        keys_of(io.BytesIO(b"a\n" + longest + b"x" + ending))
