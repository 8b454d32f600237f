"""Finds a CSV or TSV file's header and delimiter, and reads single rows with Python's csv."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from countmin._cli.readers.blocks import LINE_LIMIT
from countmin._cli.readers.request import Request, place_of, unknown_column

DELIMITERS = ",\t;|"
NO_DELIMITER = "\x1f"  # for a table of one column, whose values may hold commas
SAMPLE_LINES = 200  # not counting comments and blank lines
MOST_SAMPLE_LINES = 10_000
FIELDS_DIRECTIVE = re.compile(r"#fields(?::( )|([\t,;|]))", re.I)  # in W3C and Zeek logs

csv.field_size_limit(2 * LINE_LIMIT)


class Header(NamedTuple):
    line: int  # counted from 0
    end: int  # the line after it
    delimiter: str
    names: list[str]
    width: int  # how many values most rows have
    spaced: bool  # a space follows each delimiter


class Row(NamedTuple):
    line: int
    end: int
    values: list[str]
    is_comment: bool

    @property
    def filled(self) -> int:
        return sum(bool(value.strip()) for value in self.values)


def readings(text: str, delimiter: str, spaced: bool) -> Iterator[list[str]]:
    """The values of one row, in each way that programs write them, the likeliest first."""

    def by_csv(**dialect: Any) -> Iterator[list[str]]:
        try:
            yield next(csv.reader([text], delimiter=delimiter, skipinitialspace=spaced, **dialect))
        except csv.Error:
            return

    if '"' in text:
        yield from by_csv(strict=True)
        yield from by_csv(strict=True, escapechar="\\")
    yield [value.lstrip(" ") if spaced else value for value in text.split(delimiter)]
    if '"' in text:
        yield from by_csv()


def sample_lines(text: memoryview) -> list[str]:
    lines, left = [], SAMPLE_LINES
    for found in re.finditer(rb"[^\n]*\n|[^\n]+", text):
        line = found[0].decode("utf-8", "surrogateescape")
        lines.append(line.rstrip("\r\n").lstrip("\0").removeprefix("\ufeff"))
        left -= bool(lines[-1].strip()) and not lines[-1].startswith("#")
        if not left or len(lines) == MOST_SAMPLE_LINES:
            break
    return lines


def find_header(lines: list[str], request: Request, tabs_likely: bool, first_line: int) -> Header:
    """The one row that can be the header. `first_line` is the number of lines[0], for messages."""
    delimiters: Sequence[str] = [*DELIMITERS, NO_DELIMITER]
    directive = next(filter(None, map(FIELDS_DIRECTIVE.match, lines)), None)
    if request.delimiter or request.format == "tsv":
        delimiters = (request.delimiter or b"\t").decode()
    elif directive:
        delimiters = directive[1] or directive[2]
    tables = {delimiter: _rows(lines, delimiter) for delimiter in delimiters}

    ranked: list[tuple[tuple[bool, bool, int], Header]] = []
    refused: list[Header] = []
    for delimiter, rows in tables.items():
        has_header = False
        for index, row in enumerate(rows):
            if directive and lines[row.line] != directive.string:
                continue
            if len(row.values) == 1 < len(tables) and delimiter != NO_DELIMITER:
                continue
            if _missing(_names(row, drops_first=False), request) is not None:
                continue
            header, fit = _as_header(rows, index, delimiter, bool(directive))
            chosen = request.skip is not None and not any(map(str.strip, lines[: row.line]))
            if _missing(header.names, request) is not None:
                continue
            if chosen or directive or _can_be_header(rows, index, fit, has_header):
                ranked.append(((chosen, not row.is_comment, fit), header))
                has_header |= not row.is_comment
            else:
                refused.append(header)
            if directive:
                break
    if not ranked:
        raise _no_header(tables, request, refused, bool(directive), first_line)

    best = max(rank for rank, _ in ranked)
    headers = [header for rank, header in ranked if rank == best]
    if tabs_likely:
        headers = [header for header in headers if header.delimiter == "\t"] or headers
    if len(headers) > 1:
        raise _two_headers(headers[0], headers[1], first_line)
    return headers[0]


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    """Those that are not blank."""
    rows, line = [], 0
    while line < len(lines):
        text, length = lines[line], 1
        is_comment = text.startswith("#") and not text.startswith(f"#{delimiter}")
        following = (f"{lines[later]}\n" for later in range(line, min(line + 100, len(lines))))
        reader = csv.reader(following, delimiter=delimiter, strict=True)
        try:
            values = next(reader)
            length = reader.line_num
        except csv.Error:
            values = next(readings(text, delimiter, False))
        if f'{delimiter} "' in text and length == 1:
            first, *others = next(readings(text, delimiter, True))
            values = [first, *(f" {value}" for value in others)]
        if text.strip():
            rows.append(Row(line, line + length, values, is_comment))
        line += length
    return rows


def _names(row: Row, drops_first: bool) -> list[str]:
    return [value.strip().strip('"') for value in row.values[drops_first:]]


def places(names: list[str], name: str) -> list[int]:
    """A header that is a comment may have its first name asked for without the #."""
    return place_of(name, names) or place_of(name, [first.lstrip("# ") for first in names[:1]])


def _missing(names: list[str], request: Request) -> str | None:
    wanted = request.names(lambda name: places(names, name))
    return next((name for name in wanted if not places(names, name)), None)


def _as_header(rows: list[Row], index: int, delimiter: str, directive: bool) -> tuple[Header, int]:
    """The row as a header, and how well the rows under it fit it, from 0 to 3."""
    row = rows[index]
    body = [later.values for later in rows[index + 1 : index + 1000] if not later.is_comment]
    widths = Counter(map(len, body))
    width = max(widths, key=lambda width: (widths[width], width == len(row.values)), default=0)
    is_marker = row.values[0].strip() == "#" and width == len(row.values) - 1
    names = _names(row, drops_first=directive or is_marker)
    # Some programs end the header, or every row, with one more delimiter.
    surplus = names[width:] + [
        value for values in body if len(values) == width for value in values[len(names) :]
    ]
    fits = bool(body) and not any(map(str.strip, surplus))
    fit = 2 if delimiter == NO_DELIMITER else 3 if fits and width > 1 else int(not body or fits)
    spaced = len(names) > 1 and all(value.startswith(" ") for value in row.values[1:] if value)
    spaced &= any(row.values[1:])
    return Header(row.line, row.end, delimiter, names, width if fits else len(names), spaced), fit


def _can_be_header(rows: list[Row], index: int, fit: int, has_header: bool) -> bool:
    """Whether what stands above it is no part of the same table."""
    row = rows[index]
    above = [earlier for earlier in rows[:index] if not earlier.is_comment]
    if row.is_comment:
        return not above and (fit > 0 or not row.line)
    if all(earlier.filled < row.filled for earlier in above):
        return True
    set_apart = rows[index - 1].end < row.line or not rows[index - 1].filled
    return not has_header and (
        set_apart or all(len(earlier.values) != len(row.values) for earlier in above)
    )


def _no_header(
    tables: dict[str, list[Row]],
    request: Request,
    refused: list[Header],
    directive: bool,
    first_line: int,
) -> ValueError:
    likely = [
        _as_header(rows, index, delimiter, directive)
        for delimiter, rows in tables.items()
        for index, row in enumerate(rows)
        if (row.values[0].lower().startswith("#fields") if directive else not row.is_comment)
    ]
    header = max(
        likely, key=lambda pair: (pair[1], len(set(pair[0].names) - {""}) > 1), default=None
    )
    names = header[0].names if header else []
    advice = ""
    if refused:
        line = first_line + refused[0].line
        advice = f"; line {line} has it, and if that is the header, add --skip {line - 1}"
    missing = _missing(names, request) or request.columns[0]
    return unknown_column(missing, list(filter(None, names)), advice)


def _two_headers(one: Header, other: Header, first_line: int) -> ValueError:
    if one.line == other.line:
        return ValueError(
            f"the delimiter may be {one.delimiter!r} or {other.delimiter!r}: "
            "say which with --delimiter"
        )
    first, second = sorted((first_line + one.line, first_line + other.line))
    return ValueError(
        f"the header may be line {first} or line {second}: "
        f"say which with --skip {first - 1} or --skip {second - 1}"
    )
