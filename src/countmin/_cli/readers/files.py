"""Tells by a file's content how to read it, and reads it."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import FileIO
from pathlib import PurePath
from typing import IO, cast

from countmin._cli.readers.blocks import LINE_LIMIT, Blocks
from countmin._cli.readers.lines import Lines, Matches
from countmin._cli.readers.request import Job, Request, Sink
from countmin._cli.readers.streams import FileStream, Stream, decompressed, in_utf8

PARQUET = b"PAR1\x15"
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
TSV_SUFFIXES = {".tsv", ".tab"}
SAMPLE_BYTES = 1 << 20
# How many lines a live table may take to show its header.
LIVE_SAMPLE_LINES = 30


def parts_of(folder: str) -> Iterator[str]:
    """The files of a table that is a folder, less those such as _SUCCESS that writers add."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith((".", "_")) or "=" in entry.name:
            yield from parts_of(entry.path) if entry.is_dir() else [entry.path]


def opened(path: str) -> FileIO:
    return FileIO(0, closefd=False) if path == "-" else FileIO(path)


def read_file(path: str, folder: str | None, request: Request, sink: Sink) -> None:
    """`folder` is the table that the file is a part of, if any."""
    with opened(path) as file:
        raw = FileStream(file, sink.advance)
        stream = decompressed(raw)
        if not stream.start():
            return
        if stream.start().startswith(PARQUET) or request.format == "parquet":
            if not request.columns:
                raise ValueError("this is a Parquet file: say what to count with --column NAME")
            folders = PurePath(path).relative_to(folder).parts[:-1] if folder else ()
            _read_parquet(file if stream is raw else None, stream, folders, request, sink)
        elif folder is not None:
            raise ValueError("this is not Parquet, and only Parquet parts are read as a folder")
        else:
            read_text(stream, set(PurePath(path.lower()).suffixes), request, sink)


def read_text(stream: Stream, suffixes: set[str], request: Request, sink: Sink) -> None:
    blocks = Blocks(in_utf8(stream, request.encoding), sink, request.eager)
    blocks.skip_lines(request.skip or 0)
    if request.columns:
        _read_table(blocks, suffixes, request, sink)
    else:
        _read_lines(blocks, request, sink)
    if blocks.interrupted:
        raise KeyboardInterrupt


def lines_as_they_come(path: str) -> Iterator[list[bytes]]:
    """For a few lines, or for an answer to each: it makes an object of every one."""
    with opened(path) as file:
        stream = in_utf8(decompressed(FileStream(file, lambda _: None)), None)
        blocks = Blocks(stream, _Refusing(), eager=True)
        for text in blocks:
            lines = bytes(text).removesuffix(b"\n").split(b"\n")
            yield [line.rstrip(b"\r").removeprefix(BOM_UTF8) for line in lines]
            blocks.drop(len(text))


class _Refusing:
    """All that Blocks adds of itself is a line that is too long."""

    most_pending = 0

    def add(self, job: Job) -> None:
        raise ValueError(f"a line is longer than the limit of {LINE_LIMIT >> 20} MiB")


def _read_lines(blocks: Blocks, request: Request, sink: Sink) -> None:
    pattern, weight, splitting = (
        request.pattern,
        request.weight,
        (request.delimiter, request.quoted),
    )
    for text in blocks:
        if pattern:
            weight_group = pattern.groupindex.get(str(weight))
            groups = [group for group in range(1, pattern.groups + 1) if group != weight_group]
            sink.add([Matches(text, pattern, groups or [0], weight, *splitting)])
        else:
            sink.add([Lines(text, request.fields, cast(int | None, weight), *splitting)])
        blocks.drop(len(text))


def _read_parquet(
    file: FileIO | None, stream: Stream, folders: tuple[str, ...], request: Request, sink: Sink
) -> None:
    import tempfile

    from countmin._cli.readers.parquet_table import read_parquet

    if file is not None and file.seekable():
        read_parquet(cast(IO[bytes], file), folders, request, sink)
        return
    with tempfile.TemporaryFile() as copy:  # Parquet's index is at its end
        copy.writelines(iter(stream.read, b""))
        copy.flush()
        read_parquet(copy, folders, request, sink)


def _read_table(blocks: Blocks, suffixes: set[str], request: Request, sink: Sink) -> None:
    """Reads on until the start of the text shows what kind of table it is."""
    first_line = (request.skip or 0) + 1
    may_be_json = request.format in (None, "json", "jsonl") and not request.delimiter
    while True:
        text, is_all = blocks.at_hand(), blocks.ended or blocks.full
        sample = bytes(text[:SAMPLE_BYTES]).decode("utf-8", "replace").lstrip("\ufeff\0 \t\r\n")
        if not sample and blocks.ended and len(text) <= SAMPLE_BYTES:
            _read_lines(blocks, Request(), sink)  # which reports them as blank
            return
        has_line = is_all or "\n" in sample or len(text) >= SAMPLE_BYTES
        is_named_json = request.format or suffixes & JSON_SUFFIXES
        if may_be_json and has_line and (is_named_json or _is_json(sample)):
            from countmin._cli.readers.json_table import read_json

            read_json(blocks, _is_json_document(sample), request, sink)
            return
        if _read_delimited(blocks, bool(suffixes & TSV_SUFFIXES), first_line, request, sink):
            return
        blocks.read_more()


def _read_delimited(
    blocks: Blocks, tabs_likely: bool, first_line: int, request: Request, sink: Sink
) -> bool:
    """False if the lines that settle which is the header may be yet to come."""
    from countmin._cli.readers.csv_header import find_header, sample_lines
    from countmin._cli.readers.csv_table import read_csv

    lines = sample_lines(blocks.whole_lines())
    if blocks.full and not lines:
        raise ValueError(f"the first line is longer than the limit of {LINE_LIMIT >> 20} MiB")
    is_settled = blocks.ended or blocks.full or len(lines) >= LIVE_SAMPLE_LINES
    try:
        header = find_header(lines, request, tabs_likely, first_line)
    except ValueError:
        if is_settled:
            raise
        return False
    has_row = any(line[:1] not in "#" for line in lines[header.end :])
    if not (is_settled or (request.eager and has_row)):
        return False
    if header.line:
        sink.note(f"line {first_line + header.line} was taken for the header")
    blocks.skip_lines(header.end)
    read_csv(blocks, header, lines[header.line], request, sink)
    return True


def _is_json(sample: str) -> bool:
    """Whether it starts as JSON does, or has a record after a program's banner."""
    return bool(
        re.match(r'\[\s*(\{\s*["}]|\]\s*$)|\{\s*["}]', sample)
        or re.search(r'^\{\s*"[^"\n]+"\s*:.*\}\s*$', sample[: 1 << 16], re.M)
    )


def _is_json_document(sample: str) -> bool:
    """Whether its records are anything but one to a line."""
    if re.match(r"\[\s*(\{|\]\s*$)|\{\s*\n", sample):
        return True
    try:
        _, end = json.JSONDecoder().raw_decode(sample)
    except (ValueError, RecursionError):
        return False
    return sample[0] == "{" and bool("\n" in sample[:end] or re.match(r"[ ,]*\{", sample[end:]))
