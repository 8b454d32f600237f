"""Reads JSON Lines, and JSON documents that are a series or an array of records, with msgspec."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from countmin._cli.readers.blocks import LINE_LIMIT, Blocks
from countmin._cli.readers.json_rows import Place, Records, find_records
from countmin._cli.readers.request import Request, Sink, unknown_column

MOST_DOTS = 32
SAMPLE_RECORDS = 100

_decode_string = msgspec.json.Decoder(str).decode


class Paths:
    """Decodes only the named values of a record, and leaves each as its own text.

    Each name has a chain of `places` that may hold it. The longest key comes first, so that a key
    with a dot in it wins.
    """

    errors = msgspec.DecodeError, ValueError, RecursionError

    def __init__(self, names: Sequence[str], known: dict[str, Paths] | None = None) -> None:
        for name in names:
            if name.count(".") > MOST_DOTS or re.search(r'["\\\0-\x1f\ud800-\udfff]', name):
                raise ValueError(
                    f"{name!r} cannot be read from JSON: a name may have up to {MOST_DOTS} dots, "
                    "and no quote mark, backslash or control character"
                )
        keys = {name[: dot.start()] for name in names for dot in re.finditer(r"\.|$", name)}
        attributes = {key: f"value{number}" for number, key in enumerate(keys)}
        record = msgspec.defstruct(
            "Record",
            [(attribute, msgspec.Raw, None) for attribute in attributes.values()],
            rename={attribute: key for key, attribute in attributes.items()},
            gc=False,
        )
        decoder = msgspec.json.Decoder(record)
        self.decode, self.decode_all = decoder.decode, decoder.decode_lines

        known = {} if known is None else known
        self.places: list[Place | None] = []
        for name in names:
            place = None
            for dot in re.finditer(r"\.|$", name):
                key, rest = name[: dot.start()], name[dot.end() :]
                if dot[0] and rest not in known:
                    known[rest] = Paths([rest], known)
                inner = known[rest] if dot[0] else None
                place = Place(getattr(record, attributes[key]), inner, place)
            self.places.append(place)

    def decode_unusual(self, source: bytes) -> Any:
        """What msgspec refuses and Python's json writes, such as NaN. None if it is not JSON."""
        try:
            value = json.loads(source.decode("utf-8", "surrogateescape"), parse_constant=str)
            text = json.dumps(value if isinstance(value, dict) else {}, ensure_ascii=False)
            return self.decode(_encoded(text))
        except self.errors:
            return None

    @staticmethod
    def text_of(raw: msgspec.Raw) -> str | bytes:
        """A string without its escapes, or any other value without its spaces."""
        source = bytes(raw)
        if not source.startswith(b'"'):
            return msgspec.json.format(source, indent=-1)
        try:
            return _decode_string(source)
        except Paths.errors:  # bytes that are not UTF-8
            return _encoded(json.loads(source.decode("utf-8", "surrogateescape")))


def _encoded(text: str) -> bytes:
    """Some surrogates stand for bytes. The others were escapes, and are kept as they are."""
    return b"".join(
        piece.encode("utf-8", "surrogateescape" if index % 2 else "surrogatepass")
        for index, piece in enumerate(re.split("([\udc80-\udcff]+)", text))
    )


def read_json(blocks: Blocks, is_document: bool, request: Request, sink: Sink) -> None:
    found = list(dict.fromkeys(_sample_names(blocks.at_hand(), is_document)))
    names = request.names(found.__contains__)
    paths, weighted = Paths(names), request.weight is not None
    if is_document:
        _read_document(blocks, paths, weighted, sink)
    else:
        for text in blocks:
            sink.add([Records(text, paths, weighted)])
            blocks.drop(len(text))
    # Records need not be alike, so only the end shows that none of them has a name.
    if found and (missing := [name for name in names if name not in found]):
        sink.suspect(unknown_column(missing[0], found))


def _read_document(blocks: Blocks, paths: Paths, weighted: bool, sink: Sink) -> None:
    while True:
        text = blocks.at_hand()
        size, bounds = find_records(text, blocks.ended)
        if size:
            sink.add([Records(text[:size], paths, weighted, bounds)])
            blocks.drop(size)
        if blocks.full:
            raise ValueError(f"a JSON object is longer than the limit of {LINE_LIMIT >> 20} MiB")
        if not blocks.read_more():
            return


def _sample_names(text: memoryview, is_document: bool) -> Iterator[str]:
    if is_document:
        bounds = find_records(text, True)[1][:SAMPLE_RECORDS].tolist()
        sources = [bytes(text[start:end]) for start, end, _ in bounds]
    else:
        sources = [line[0] for line in islice(re.finditer(rb"\{.*", text), SAMPLE_RECORDS)]
    for source in sources:
        with suppress(ValueError, RecursionError):
            yield from _names_in(json.loads(source.decode("utf-8", "surrogateescape")), MOST_DOTS)


def _names_in(value: Any, depth: int) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) and depth else ():
        yield key
        yield from (f"{key}.{name}" for name in _names_in(inner, depth - 1))
