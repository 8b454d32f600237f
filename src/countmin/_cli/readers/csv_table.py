"""Reads the rows of a CSV or TSV file: the regular ones with pyarrow, and the odd ones with csv.

In a plain row there is nothing to join or unescape, so it is split as a log's line is.
"""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from countmin._cli.readers.blocks import Blocks
from countmin._cli.readers.csv_header import FIELDS_DIRECTIVE, Header, places, readings
from countmin._cli.readers.csv_rows import RowFinder, Sorted
from countmin._cli.readers.lines import PlainRows
from countmin._cli.readers.request import Request, Sink
from countmin._cli.readers.rows import Cells, Gap, Listed, Rows


def read_csv(blocks: Blocks, header: Header, line: str, request: Request, sink: Sink) -> None:
    """`line` is the header's text, and the blocks start after it."""
    table = Table(header, line, request)
    finder = RowFinder(
        header.delimiter.encode(),
        table.width,
        line.encode("utf-8", "surrogateescape"),
        header.spaced,
    )
    for text in blocks:
        rows = finder.sort(text, blocks.ended, blocks.full)
        if rows.size:
            sink.add(table.read(rows))
            blocks.drop(rows.size)


class Table:
    def __init__(self, header: Header, line: str, request: Request) -> None:
        self.header, self.line, self.weighted = header, line, request.weight is not None
        self.places = []
        for name in request.names(lambda name: places(header.names, name)):
            place, *others = places(header.names, name)
            if others:
                raise ValueError(f"the header has more than one column {name!r}")
            self.places.append(place)
        self.width = max(header.width, max(self.places) + 1)

    def read(self, rows: Sorted) -> Iterator[Rows]:
        if rows.plain.text:
            fields = [place + 1 for place in self.places]
            weight = fields.pop() if self.weighted else None
            delimiter = self.header.delimiter.encode()
            text, lines = rows.plain.text, rows.plain.lines
            yield PlainRows(text, fields, weight, delimiter, rows.has_quotes, lines)
        if rows.regular.text:
            yield self._read_regular(rows.regular.text, rows.regular.lines)
        parts = len(self.places) - self.weighted
        yield Listed(self._read_odd(rows), rows.lines, parts, self.weighted)

    def _read_regular(self, text: memoryview, lines: NDArray[np.uint32]) -> Rows:
        import pyarrow as pa  # which takes as long as half a million rows
        from pyarrow import csv

        names = [str(place) for place in range(self.width)]
        types = {names[place]: pa.large_binary() for place in self.places}
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(delimiter=self.header.delimiter, newlines_in_values=True),
            csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        arrays = [
            column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
            for column in (table[names[place]] for place in self.places)
        ]
        return Cells(arrays, self.weighted, lines, self.header.spaced)

    def _read_odd(self, rows: Sorted) -> Iterator[tuple[int, Gap | list[str | None]]]:
        yield from [(rows.first_inside, Gap.INSIDE_QUOTES)] * rows.inside
        start, texts = 0, bytes(rows.odd.text)
        for line, end in zip(rows.odd.lines.tolist(), rows.odd.ends.tolist(), strict=True):
            text = texts[start:end].decode("utf-8", "surrogateescape")
            start = end
            values = self._values(text)
            if isinstance(values, Gap):
                yield line, values
                continue
            if '"' in text and self._has_unclosed_quote(text):
                yield line, Gap.UNCLOSED_QUOTE
            values += [""] * (self.width - len(values))
            yield line, [values[place] or None for place in self.places]

    def _values(self, text: str) -> Gap | list[str]:
        if text == self.line and self.width > 1:
            return Gap.REPEATED_HEADER
        if text[0] == "#" and FIELDS_DIRECTIVE.match(text) and FIELDS_DIRECTIVE.match(self.line):
            raise ValueError("a later #fields line names other columns: count each part by itself")
        widths = self.width, len(self.header.names)
        first = None
        for values in readings(text, self.header.delimiter, self.header.spaced):
            if len(values) in widths:
                return values
            first = first or values
        if text[0] == "#":
            return Gap.COMMENT
        return first if first and len(first) <= max(widths) else Gap.TOO_MANY_VALUES

    def _has_unclosed_quote(self, text: str) -> bool:
        """In TSV a quote mark is often plain text, but in CSV it means that the row is damaged."""
        delimiter = self.header.delimiter
        if delimiter == "\t" or '\\"' in text or "\n" in text:
            return False
        return bool(text.count('"') % 2 and re.search(f'(^|{re.escape(delimiter)})"[^"]*$', text))
