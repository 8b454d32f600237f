"""What must hold of the command's readers, whatever bytes they get. As a script, it fuzzes one."""

import contextlib
import csv
import io
import json
import re
import sys
from collections import Counter
from decimal import Decimal
from unittest import mock

import numpy as np

from countmin import TopK
from countmin._cli.readers import blocks, files
from countmin._cli.readers.csv_rows import RowFinder
from countmin._cli.readers.json_rows import find_records
from countmin._cli.readers.lines import Lines, PlainRows
from countmin._cli.readers.request import Request
from countmin._cli.readers.rows import Gap
from countmin._cli.readers.streams import Stream

BOM = b"\xef\xbb\xbf"
NOTES = {Gap.UNCLOSED_QUOTE, Gap.INSIDE_QUOTES}


class Exact:
    """Takes the readers' jobs as the command's tally does, and has room for every key."""

    most_pending, unit = 0, "line"

    def __init__(self):
        self.sketch = TopK(1, capacity=10**6, width=9)
        self.keys = self.lines = 0
        self.gaps, self.firsts, self.notes = Counter(), {}, []

    def add(self, job):
        lines, firsts = 0, []
        for rows in job:
            for keys, weights in rows:
                self.sketch.update(keys, weights)
                self.keys += len(keys)
            lines += rows.lines
            for gap, (count, first) in rows.gaps().items():
                self.gaps[gap] += count
                firsts.append((self.lines + first + 1, gap))
        for first, gap in sorted(firsts):
            self.firsts.setdefault(gap, first)
        self.lines += lines

    def suspect(self, cause):
        self.notes.append(str(cause))

    def note(self, message):
        self.notes.append(message)

    def counts(self):
        return +Counter({as_bytes(hot.key): hot.estimate for hot in self.sketch.ranking(10**6)})


def as_bytes(key):
    if isinstance(key, tuple):
        return tuple(map(as_bytes, key))
    return key.encode("utf-8", "surrogatepass") if isinstance(key, str) else key


def exactly(text):
    """A copy of exactly its size, so that a sanitizer sees any read outside it."""
    return np.frombuffer(text, np.uint8).copy()


def read(text, request, block_bytes=1 << 16, piece_bytes=1 << 16):
    exact = Exact()
    pieces = (text[start : start + piece_bytes] for start in range(0, len(text), piece_bytes))
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        files.read_text(Stream(pieces), set(), request, exact)
    return exact


def lines_of(text):
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    return [line.rstrip(b"\r").lstrip(b"\0").removeprefix(BOM) for line in lines]


# Lines


def fields_of(line, delimiter, quoted):
    """As far as they can be told."""
    separator = re.escape(delimiter or b" \t")
    fields = []
    while line := line if delimiter else line.lstrip(b" \t"):
        marked = 0
        if quoted and line[:1] in b'"[' and not (marked := marked_length(line)):
            return fields
        size = marked + len(re.match(b"[^%s]*" % separator, line[marked:])[0])
        fields.append(line[1 : size - 1] if marked and size == marked else line[:size])
        if size == len(line):
            return fields
        line = line[size + 1 :]
    return [*fields, b""] if delimiter else fields


def marked_length(line):
    if line[:1] == b'"':
        found = re.match(rb'(?s)"(?:[^"\\]|\\.|"")*"(?!")', line)
        return found.end() if found else 0
    depths = np.cumsum([(byte == 91) - (byte == 93) for byte in line]).tolist()
    return depths.index(0) + 1 if 0 in depths else 0


def weight_of(text):
    number = re.fullmatch(rb"[ \t]*((\d+\.?\d*|\.\d+)([eE]\+?\d+)?)[ \t]*", text)
    if not number or len(text) > 64 or re.fullmatch(rb"[1-9]\d?\d?\.\d\d\d", number[1]):
        return None
    if int(number[3][1:] if number[3] else 0) > 999:
        return None
    value = Decimal(number[1].decode())
    return int(value) if value < 2**64 and value == int(value) else None


def expected_counts(text, fields, weight=None, delimiter=None, quoted=False):
    """The counts, and how many lines were blank or lacked something."""
    counts, blank, lacking = Counter(), 0, 0
    for line in lines_of(text):
        found = [line, *fields_of(line, delimiter, quoted)]
        if not line.strip(b" \t"):
            blank += 1
        elif max(*fields, weight or 0) >= len(found) or (
            weight and weight_of(found[weight]) is None
        ):
            lacking += 1
        else:
            key = tuple(found[field] for field in fields)
            counts[key if len(key) > 1 else key[0]] += weight_of(found[weight]) if weight else 1
    return +counts, blank, lacking


def check_lines(text, *how):
    exact, (counts, blank, lacking) = Exact(), expected_counts(text, *how)
    try:
        exact.add([Lines(exactly(text), *how)])
    except OverflowError:
        assert counts.total() >= 2**64
        return
    assert (exact.counts(), exact.gaps[Gap.BLANK]) == (counts, blank)
    assert (exact.gaps.total(), exact.lines) == (blank + lacking, len(lines_of(text)))


def lines(data):
    """The first three bytes choose the fields, how to split, and the size of a block."""
    (first, second, block_bytes), text = data[:3].ljust(3, b"\0"), data[3:]
    fields = [first % 12, *([first >> 4] if second & 1 else [])]
    weight = second >> 4 if second & 2 and second >> 4 else None
    check_lines(text, fields, weight, b"," if second & 4 else None, bool(second & 8))

    for eager in (False, True):
        try:
            exact = read(text, Request(eager=eager), 8 + block_bytes, 1 + block_bytes % 7)
        except ValueError as error:
            assert str(error).startswith("this ")
            continue
        is_plain = not text.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" not in text
        endings = [text, text.replace(b"\r", b"\n")]
        assert not is_plain or exact.counts() in [expected_counts(t, [0])[0] for t in endings]


# CSV


def csv_table(data):
    """The first byte chooses the delimiter, the width and the size of a block."""
    choice, body = data[:1].ljust(1, b"\0")[0], data[1:]
    delimiter, width = b",\t"[choice & 1 :][:1], 1 + (choice >> 1) % 3
    header = delimiter.join([b"k", b"second", b"third"][:width])

    # Whatever is called regular, Python's csv reads as that many rows of that many values.
    text = exactly(body)
    rows = RowFinder(delimiter, width, header, bool(choice & 8)).sort(text, True, False)
    assert (rows.size, rows.lines) == (len(body), len(lines_of(body)))
    regular = io.StringIO(bytes(rows.regular.text).decode("latin-1"), newline="")
    if sys.version_info >= (3, 11) or b"\0" not in body:
        widths = map(len, csv.reader(regular, delimiter=delimiter.decode(), strict=True))
        assert list(widths) == [width] * len(rows.regular.lines)

    # Whatever is called plain, we split as Python's csv does.
    plain = bytes(rows.plain.text)
    if plain and not re.search(rb"\0|\r(?!\n)", plain):
        texts = [line.decode("latin-1") for line in lines_of(plain) if line.strip(b" \t")]
        table = csv.reader(texts, delimiter=delimiter.decode(), strict=True)
        last = [row[-1].encode("latin-1") for row in table if len(row) == width and row[-1]]
        exact, numbers = Exact(), rows.plain.lines
        exact.add([PlainRows(exactly(plain), [width], None, delimiter, rows.has_quotes, numbers)])
        assert exact.counts() == Counter(last)

    # Every row is a key or a gap.
    request = Request(columns=["k"], delimiter=delimiter, skip=0, eager=bool(choice & 16))
    try:
        exact = read(header + b"\n" + body, request, 32 + choice, 1 + choice % 11)
    except ValueError as error:
        assert re.match("this |there is no column", str(error))
        return
    skipped = sum(count for gap, count in exact.gaps.items() if gap not in NOTES)
    if b"\0" not in body:  # a run of them is no line
        assert exact.lines == len(lines_of(body)) + 1
        assert exact.keys + skipped <= exact.lines - 1
        assert exact.keys + skipped == exact.lines - 1 or body.count(b'"') > 1


# JSON


def json_key(line):
    """The text of a.b, or a Gap, or None where readers may differ."""
    try:
        record = json.loads(line.decode(), parse_int=str, parse_float=str, parse_constant=str)
    except UnicodeDecodeError:
        return None
    except (ValueError, RecursionError):
        return Gap.NOT_JSON
    if re.search(rb"NaN|Infinity|\\u[dD]", line):
        return None
    value = record.get("a.b", record.get("a")) if isinstance(record, dict) else None
    if isinstance(record, dict) and "a.b" not in record:
        value = value.get("b") if isinstance(value, dict) else None
    if isinstance(value, list | dict):
        return None
    return (
        Gap.NO_KEY
        if value is None
        else as_bytes(json.dumps(value) if value in (True, False) else value)
    )


def json_table(data):
    from countmin._cli.readers.json_rows import Records
    from countmin._cli.readers.json_table import Paths

    paths = Paths(["a.b"])
    for line in filter(lambda line: line.strip(b" \t"), lines_of(data)):
        exact = Exact()
        exact.add([Records(exactly(b" " + line), paths, False)])
        (found,) = [*exact.counts(), *exact.gaps]
        assert json_key(line) in (found, None)

    size, bounds = find_records(exactly(data), True)
    assert size == len(data)
    exact = Exact()
    exact.add([Records(exactly(data), paths, False, bounds)])
    assert exact.keys + exact.gaps.total() >= len(bounds)
    with contextlib.suppress(ValueError, RecursionError):
        document = json.loads(data.decode())
        if isinstance(document, list) and not any(isinstance(item, list) for item in document):
            found = [json.dumps(json.loads(data[start:end].decode())) for start, end, _ in bounds]
            assert found == list(map(json.dumps, document))
    # The records found are the same wherever the text is cut.
    used, early = find_records(exactly(data[: len(data) // 2]), False)
    _, late = find_records(exactly(data[used:]), True)
    assert [*early[:, 1], *late[:, 1] + used] == [*bounds[:, 1]]


TARGETS = {"lines": lines, "csv": csv_table, "json": json_table}
LIBRARIES = {"csv": ["pyarrow"], "json": ["msgspec"]}

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["countmin._cli.readers"]):
        import countmin._cli.readers.csv_table
        import countmin._cli.readers.json_table  # noqa: F401
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
