"""One column of a CSV, TSV, JSON Lines or Parquet file, read by DuckDB."""

import csv
import glob
import os
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import duckdb

from countmin._cli.sources import BLOCK_BYTES, CR, LINE_LIMIT, opened, read_blocks
from countmin._inputs.arrow import arrow_chunks
from countmin._inputs.chunks import Chunk, as_text

SUFFIXES = {"csv": "csv", "tsv": "tsv", "tab": "tsv", "parquet": "parquet", "pq": "parquet"}
SUFFIXES |= dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl")
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
CSV_RULES = "auto_detect=false, header=false, compression='none', quote='\"', escape='\"'"
NEITHER_QUOTE_NOR_BREAK = bytes(set(range(256)) - set(b'"\n'))
DELIMITERS = ",\t;|"
NO_DELIMITER = "\x1f\x1e"
TITLE_ROWS = 30


@contextmanager
def column_chunks(
    path: str, column: str, table_format: str | None, busy: Callable[[], None]
) -> Iterator[Iterator[Chunk]]:
    """The column as text. `busy` is called now and then before the first chunk is ready."""
    table_format = table_format or _format_of(path)
    with tempfile.TemporaryDirectory(prefix="countmin-") as folder:
        copied = not _can_read_in_place(path, table_format, busy)
        if copied:
            path = _copy(path, os.path.join(folder, "table"), table_format, busy)
        # Absolute and escaped, so that DuckDB takes it for neither a URL nor a pattern.
        source = f"{_literal(glob.escape(os.path.abspath(path)))}, hive_partitioning=false"
        try:
            with duckdb.connect(config={**SETTINGS, "temp_directory": folder}) as database:
                database.execute("set enable_progress_bar = false")
                if table_format in ("csv", "tsv"):
                    query = _csv_query(path, source, column, escaped=copied)
                elif table_format == "jsonl":
                    query = _json_query(database, source, column)
                else:
                    query = _parquet_query(database, source, column)
                yield map(as_text, arrow_chunks(database.sql(query)))
        except (duckdb.Error, OSError, RuntimeError) as error:
            summary = _summary(error)
            # How DuckDB passes Ctrl-C on. The rest of a message may quote the user's file.
            if summary.lower().startswith(("interrupt", "query interrupted")):
                raise KeyboardInterrupt from None
            raise ValueError(summary) from None


def _format_of(path: str) -> str:
    for suffix in os.path.basename(path).lower().split(".")[:0:-1]:
        if suffix in SUFFIXES:
            return SUFFIXES[suffix]
    return "csv"


def _summary(error: Exception) -> str:
    """DuckDB's message, less its advice on options that this command does not have."""
    text = str(error).removeprefix("the Arrow stream failed: ")
    for advice in ("Possible fixes", "Possible Solution", "LINE 1", "Try "):
        text = text.partition(advice)[0]
    lines = [line.strip() for line in text.splitlines() if not line.startswith("Original Line")]
    return "; ".join(filter(None, lines))[:400]


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _identifier(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))


# DuckDB needs a plain file it can seek in, in UTF-8, with one kind of line end.


def _can_read_in_place(path: str, table_format: str, busy: Callable[[], None]) -> bool:
    if path == "-" or not os.path.isfile(path):
        return False
    line_ends: set[str] = set()
    clean = True

    def check(text: memoryview, terminator: int) -> None:
        nonlocal clean
        block = bytes(text)
        pairs = block.count(b"\r\n") if CR in block else 0
        line_ends.update({"\r\n"} if pairs else (), {"\n"} if block.count(b"\n") > pairs else ())
        clean &= terminator != CR and len(line_ends) < 2 and not block.startswith(BOM_UTF8)
        clean &= block.isascii() or block.decode(errors="ignore").encode() == block
        busy()

    with opened(path) as (stream, raw):
        if stream is not raw:
            return False
        if table_format != "parquet":
            read_blocks(stream, check)
    return clean


def _copy(path: str, destination: str, table_format: str, busy: Callable[[], None]) -> str:
    with opened(path) as (stream, _), open(destination, "wb") as copy:

        def write(text: memoryview, terminator: int) -> None:
            block = bytes(text).removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
            block = block.replace(bytes([terminator]), b"\n")
            copy.write(block if table_format == "jsonl" else _escaped(block).encode())
            busy()

        if table_format == "parquet":
            shutil.copyfileobj(stream, copy)
        else:
            read_blocks(stream, write)
    return destination


def _escaped(data: bytes) -> str:
    """ASCII that DuckDB casts back to the very same bytes, UTF-8 or not."""
    return data.replace(b"\\", rb"\x5c").decode("ascii", "backslashreplace")


# Queries


def _places(column: str, names: list[str]) -> list[int]:
    """Where the name stands: as written or, failing that, in any case."""
    fold = str if column in names else str.casefold
    return [place for place, name in enumerate(names) if fold(name) == fold(column)]


def _unknown_column(column: str, names: list[str]) -> ValueError:
    listed = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
    return ValueError(f"there is no column {column!r}: found {listed or 'no columns'}")


def _parquet_query(database: duckdb.DuckDBPyConnection, source: str, column: str) -> str:
    table = database.sql(f"from read_parquet({source})")
    places = _places(column, table.columns)
    if not places:
        raise _unknown_column(column, table.columns)
    is_binary = str(table.types[places[0]]) == "BLOB"
    cast = "blob" if is_binary else "varchar"
    return f"select #{places[0] + 1}::{cast} from read_parquet({source})"


def _json_query(database: duckdb.DuckDBPyConnection, source: str, column: str) -> str:
    source += ", compression='uncompressed'"
    # Naming the one column means that it is found even if the first rows lack it.
    query = f"from read_json({source}, columns={{{_literal(column)}: 'varchar'}})"
    if not database.sql(f"{query} where {_identifier(column)} is not null limit 1").fetchall():
        names = database.sql(f"from read_json({source})").columns
        if column not in names and database.sql(f"{query} limit 1").fetchall():
            raise _unknown_column(column, names)
    return query


def _csv_query(path: str, source: str, column: str, escaped: bool) -> str:
    """Nothing is left to DuckDB's sniffer, which reads `1,5;2,5` as three columns."""
    with open(path, encoding="utf-8", newline="") as file:
        first_lines = list(islice(file, TITLE_ROWS))
    header = _find_header(first_lines, _escaped(os.fsencode(column)) if escaped else column)
    columns = ", ".join(f"c{place}: 'varchar'" for place in range(len(header.cells)))
    delimiter = header.delimiter if len(header.cells) > 1 else NO_DELIMITER
    value = f"c{header.place}"
    if header.cells[header.place].startswith(" "):  # the file has a space after each delimiter
        value = f"nullif(ltrim({value}, ' '), '')"
    return (
        f"select {value}{'::blob' if escaped else ''} "
        f"from read_csv({source}, {CSV_RULES}, delim={_literal(delimiter)}, "
        f"skip={header.row_number}, null_padding={not _has_open_quotes(path)}, "
        f"columns={{{columns}}})"
    )


def _has_open_quotes(path: str) -> bool:
    """Whether a value may span lines. DuckDB can then not also pad rows that are short.

    It can with parallel=false, but then drops an unterminated value and all after it, silently.
    """
    with open(path, "rb") as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            if b'"' in block.translate(None, NEITHER_QUOTE_NOR_BREAK).replace(b'""', b""):
                return True
    return False


class Header(NamedTuple):
    cells: list[str]
    place: int
    delimiter: str
    row_number: int


def _find_header(lines: list[str], column: str) -> Header:
    """The first row that names the column, under only shorter rows such as a title."""
    csv.field_size_limit(LINE_LIMIT)
    fitting: list[Header] = []
    fullest: list[str] = []
    for delimiter in DELIMITERS:
        most_above = 0
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter), 1):
            names = [cell.strip().strip('"') for cell in cells]
            filled = list(filter(None, names))
            if len(filled) > most_above or most_above == 1:
                places = _places(column.strip(), names)
                fitting += [Header(cells, place, delimiter, number) for place in places]
            most_above = max(most_above, len(filled))
            fullest = max(fullest, filled, key=len)
    if not fitting:
        raise _unknown_column(column, fullest)
    header = min(fitting, key=lambda row: (row.row_number, -len(row.cells)))
    if sum(row.cells is header.cells for row in fitting) > 1:
        raise ValueError(f"the header has more than one column {column!r}")
    return header
