"""What `top` counted and when, as it is kept in a saved sketch's metadata."""

from collections.abc import Iterable
from typing import Any

from countmin._cli import output
from countmin._cli.readers.request import Request
from countmin._cli.text import time_text

ENTRY = "counted"
SUBJECT = ("key", "weight")


def metadata_for(request: Request, started: float, ended: float) -> dict[str, Any]:
    splitting = ", quoted" * request.quoted
    if request.delimiter and not request.columns:
        splitting = f", split at {request.delimiter.decode()!r}{splitting}"
    if request.columns:
        key = f"column {','.join(request.columns)}"
    elif request.pattern:
        key = f"regex {request.pattern.pattern}"
    else:
        fields = ",".join(map(str, request.fields))
        key = "line" if fields == "0" else f"field {fields}{splitting}"
    if isinstance(request.weight, int):
        weight = f"field {request.weight}{splitting}"
    else:
        source = "column" if request.columns else "group"
        weight = "none" if request.weight is None else f"{source} {request.weight}"
    times = {"from": time_text(started), "to": time_text(ended)}
    return {ENTRY: {"key": key, "weight": weight, **times}}


def counted(metadata: dict[str, Any]) -> dict[str, str]:
    """Empty for a sketch that a program saved, whose metadata may hold anything."""
    record = metadata.get(ENTRY)
    names = (*SUBJECT, "from", "to")
    if isinstance(record, dict) and all(isinstance(record.get(name), str) for name in names):
        return {name: record[name] for name in names}
    return {}


def report_differences(records: Iterable[tuple[str, dict[str, str]]]) -> None:
    """`records` are each file's name and what it counted."""
    known = [(path, record) for path, record in records if record]
    for name in SUBJECT:
        ways = {record[name]: path for path, record in reversed(known)}
        if len(ways) > 1:
            listed = "; ".join(f"{path} has {way}" for way, path in reversed(ways.items()))
            output.say(f"the sketches differ in their {name}: {listed}")


def merged(metadatas: list[dict[str, Any]]) -> dict[str, Any]:
    """The first one's metadata. It says what was counted only if they all do."""
    records = list(map(counted, metadatas))
    rest = {name: value for name, value in metadatas[0].items() if name != ENTRY or not records[0]}
    if not all(records):
        return rest
    subject = {
        name: " + ".join(
            dict.fromkeys(way for record in records for way in record[name].split(" + "))
        )
        for name in SUBJECT
    }
    first, last = min(record["from"] for record in records), max(record["to"] for record in records)
    return {**rest, ENTRY: {**subject, "from": first, "to": last}}
