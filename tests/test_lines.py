"""The command's splitters and its blocks of lines, against plain Python."""

import csv
import io
import json
import random
import re
from collections import Counter

import fuzzing_text
import pytest
from fuzzing_text import Exact, check_lines, read

from countmin._cli.readers import blocks
from countmin._cli.readers.lines import Lines, Matches
from countmin._cli.readers.request import Request
from countmin._cli.readers.rows import Gap
from countmin._cli.readers.streams import Stream

PIECES = [b" ", b" ", b"\t", b",", b"a", b"7", b"12", b"\xa0\x89\0", b"a_long_stretch"]
MARKS = [b'"', b' "', b'" ', b',"', b'",', b"[", b" [", b"] ", b"\\", b"\r", b"\xef\xbb\xbf"]


def texts(seed, pieces, count, longest):
    chance = random.Random(seed)
    return [b"".join(chance.choices(pieces, k=chance.randrange(longest))) for _ in range(count)]


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize("delimiter", [None, b",", b" "])
@pytest.mark.parametrize(
    ("fields", "weight"),
    [([0], None), ([1], None), ([9], None), ([4, 2, 4], None), ([3], 1), ([0], 2)],
)
def test_fields_and_weights(fields, weight, delimiter, quoted):
    lines = texts(fields[0], PIECES * 3 + MARKS, 1000, 40)
    check_lines(b"\n".join(lines), fields, weight, delimiter, quoted)


def test_more_lines_than_a_chunk_holds():
    check_lines(b"".join(b"%d a %d\n" % (n % 99, n) for n in range(40_000)), [2, 1], 3)


@pytest.mark.parametrize(
    ("text", "weight"),
    {
        "0": 0,
        "007": 7,
        " 12 ": 12,
        "12.0": 12,
        "1.5e+3": 1500,
        "1E3": 1000,
        "1200.000": 1200,
        str(2**64 - 1): 2**64 - 1,
        str(2**64): None,
        "1e20": None,
        "12.000": None,
        **dict.fromkeys(["-", "", "-1", "1.5", "1e", "1e+", "0x1", "1,000", "nan", "1 2", "."]),
    }.items(),
)
def test_what_is_a_whole_number(text, weight):
    rows = Lines(f"a;{text}".encode(), [1], 2, b";")
    assert [weights.tolist() for _, weights in rows] == ([] if weight is None else [[weight]])
    assert rows.gaps() == ({Gap.NO_WEIGHT: (1, 0)} if weight is None else {})


def test_a_patterns_groups_see_characters_and_give_bytes():
    exact = Exact()
    text = "é=1 5\nx\n=2 6\né=1 -\n".encode() + b"\xff=3 7\r\n"
    exact.add([Matches(text, re.compile(r"^(.)?=(\d) .$"), [1, 2], 2)])
    assert exact.counts() == {("é".encode(), b"1"): 5, (b"", b"2"): 6, (b"\xff", b"3"): 7}
    assert exact.firsts == {Gap.NO_KEY: 2, Gap.NO_WEIGHT: 4}


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("eager", [False, True])
def test_lines_that_straddle_blocks(ending, eager):
    lines = [b"x" * size for size in (*range(1, 70), 3, 15, 16)]
    for first in range(20):
        exact = read(ending.join(lines[first:]), Request(eager=eager, skip=2), 16, 3)
        assert (exact.counts(), exact.gaps) == (Counter(lines[first + 2 :]), {})


@pytest.mark.parametrize("eager", [False, True])
def test_blocks_that_are_still_held_are_not_reused(monkeypatch, eager):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    held, workers = [], Exact()
    workers.most_pending = 3
    data = b"".join(b"%d\n" % n for n in range(999))
    source = blocks.Blocks(Stream(bytes([byte]) for byte in data), workers, eager)
    for text in source:
        held.append((text, bytes(text)))
        source.drop(len(text))
        assert all(view == original for view, original in held[-4:])
    assert len({id(view.obj) for view, _ in held}) == 5


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_line_past_the_limit_is_reported_and_the_rest_are_counted(ending):
    longest = b"x" * 2**24
    exact = read(
        ending.join([b"a", longest, b"b", longest * 2, b"a", b"", longest + b"xx"]), Request()
    )
    assert exact.counts() == {b"a": 2, longest: 1, b"b": 1}
    assert (exact.gaps[Gap.TOO_LONG], exact.firsts) == (2, {Gap.TOO_LONG: 4, Gap.BLANK: 6})


def test_any_number_of_nul_bytes_may_come_before_a_line():
    exact = read(bytes(20 << 20) + b"a\n" + bytes(20 << 20) + b"a\n\0\0a\n", Request())
    assert (exact.counts(), exact.gaps) == ({b"a": 3}, {})


@pytest.mark.parametrize("block_bytes", [64, 1 << 16])
@pytest.mark.parametrize(
    "dialect",
    [
        {},
        {"quoting": csv.QUOTE_ALL, "lineterminator": "\n"},
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
    ],
    ids=str,
)
def test_whatever_pythons_csv_writes_is_read_back(dialect, block_bytes):
    pytest.importorskip("pyarrow")
    pieces = [b"a", b"b", b"word", b" ", b",", b";", b'"', b"\n", b"\r\n", b"#", "é".encode()]
    if "escapechar" in dialect:  # there, a value that ends in a quote mark has two readings
        pieces = [piece.replace(b'"', b'"x') for piece in pieces]
    else:  # these mean something in a log, and nothing in a table
        pieces += [b"[", b"]", b"\\"]
    values = [value.decode() for value in texts(1, pieces, 6000, 5)]
    rows = list(zip(values[::3], values[1::3], values[2::3], strict=True))
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([("x", "y", "z"), *rows])
    exact = read(file.getvalue().encode(), Request(columns=["z,x"]), block_bytes)
    assert exact.counts() == Counter((z.encode(), x.encode()) for x, _, z in rows if x and z)
    assert exact.gaps[Gap.NO_KEY] + exact.gaps[Gap.BLANK] == sum(not (x and z) for x, _, z in rows)


@pytest.mark.parametrize("block_bytes", [64, 1 << 16])
def test_no_row_of_a_tsv_is_lost_to_quote_marks(block_bytes):
    pytest.importorskip("pyarrow")
    words = texts(2, [b'"', b'"', b"a", b"b ", b"\\"], 6000, 4)
    tags = [b"tag%d" % (n % 7) for n in range(2000)]
    rows = list(map(b"\t".join, zip(words[::3], words[1::3], tags, words[2::3], strict=True)))
    for place in range(1900, 0, -10):
        rows.insert(place, b'\n# text = "a sentence')
    exact = read(b"\n".join([b"a\tb\ttag\tc", *rows]), Request(columns=["tag"]), block_bytes)
    assert (exact.counts(), exact.gaps) == (Counter(tags), {Gap.BLANK: 190, Gap.COMMENT: 190})


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("block_bytes", [256, 1 << 16])
def test_whatever_pythons_json_writes_is_read_back(indent, block_bytes):
    pytest.importorskip("msgspec")
    pieces = [b"a", b'"', b"\\", b"{", b"}", b"[", b",", b"\n", "é😀".encode()]
    values = [value.decode() for value in texts(3, pieces, 1000, 5)]
    records = [{"x": [value, {}], "a": {"b": value}, "n": float("nan")} for value in values[:9]]
    records += [{"x": [value, {}], "a": {"b": value}} for value in values[9:]]
    each = [json.dumps(record, indent=indent) for record in records]
    for text in (json.dumps(records, indent=indent), "\n".join(each), "".join(each)):
        exact = read(text.encode(), Request(columns=["a.b"]), block_bytes)
        assert (exact.counts(), exact.gaps) == (Counter(map(str.encode, values)), {})


@pytest.mark.parametrize(
    ("target", "pieces"),
    {
        "lines": PIECES + MARKS + [b"\n", b"\n", b".", b"e"],
        "csv": [b"a", b",", b"\t", b'"', b"\n"] * 4 + [b"\r", b"\\", b" ", b"#", b"\0", MARKS[-1]],
        "json": [b'{"a":', b'{"b":', b'{"a.b":', b"1", b'"x"', b'"\\n"', b"null", b"}", b"}\n"] * 3
        + [b"[", b"]", b",", b'"', b"\\", b"\xff", b"NaN", b"true"],
    }.items(),
    ids=["lines", "csv", "json"],
)
def test_the_fuzz_targets_on_random_text(target, pieces):
    for library in fuzzing_text.LIBRARIES.get(target, []):
        pytest.importorskip(library)
    chance = random.Random(0)
    for text in texts(4, pieces, 600, 40):
        choices = chance.randbytes({"lines": 3, "csv": 1, "json": 0}[target])
        fuzzing_text.TARGETS[target](choices + text)
