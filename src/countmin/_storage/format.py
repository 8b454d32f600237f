"""The stored form, as docs/format.md specifies it. This knows records and bytes, not sketches."""

import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from countmin._engine.engine import DEPTH_LIMIT, WIDTH_LIMIT
from countmin._keys.decoding import decode_key
from countmin._support.errors import SketchFormatError

Bytes: TypeAlias = bytes | bytearray | memoryview
# estimate, lower, kind, bytes, forms
StoredKey: TypeAlias = tuple[int, int, int, bytes, bytes]

MAGIC = b"COUNTMIN"
VERSION = 1
METADATA_BYTES_LIMIT = 1 << 20
METADATA_NESTING_LIMIT = 32
NO_TIME = -(2**63)

PREFIX = struct.Struct("<8sIIQ")  # magic, version, metadata size, size of the whole
SHAPE = struct.Struct("<BBBBIQ")
TRACKING = struct.Struct("<II")
TIMING = struct.Struct("<qqqqQIBBH")
TABLE = struct.Struct("<QQBB6s")
CANDIDATES = struct.Struct("<QI")
CANDIDATE = struct.Struct("<QQBQI")
CHECKSUM = struct.Struct("<I")


class Kind(IntEnum):
    PLAIN = 1
    TOP_K = 2
    WINDOW = 3


class Shape(NamedTuple):
    kind: Kind
    cell_bytes: int
    conservative: bool
    depth: int
    width: int
    seed: int


class Tracking(NamedTuple):
    k: int = 0
    capacity: int = 0


class Timing(NamedTuple):
    window: int
    max_jump: int
    now: int
    since: int
    dropped: int
    buckets: int
    has_clock: bool
    drops_late: bool


class StoredTable(NamedTuple):
    cells: NDArray[np.unsignedinteger[Any]]
    total: int
    rounding: int
    saturated: bool
    cutoff: int = 0
    candidates: Sequence[StoredKey] = ()


class Stored(NamedTuple):
    shape: Shape
    tables: Sequence[StoredTable]
    tracking: Tracking = Tracking()
    timing: Timing | None = None


def encode(stored: Stored, metadata: Mapping[str, Any] | None) -> list[Bytes]:
    """The stored form, in parts, so that a large table is not copied again on its way to a file."""
    notes = _encode_metadata(metadata)
    parts = [*_encode_body(stored), notes]
    size = PREFIX.size + sum(map(len, parts)) + CHECKSUM.size
    parts.insert(0, PREFIX.pack(MAGIC, VERSION, len(notes), size))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [*parts, CHECKSUM.pack(checksum)]


def _encode_body(stored: Stored) -> Iterator[Bytes]:
    yield SHAPE.pack(*stored.shape)
    if stored.shape.kind != Kind.PLAIN:
        yield TRACKING.pack(*stored.tracking)
    if stored.timing is not None:
        yield TIMING.pack(*stored.timing, 0)
    for table in stored.tables:
        yield TABLE.pack(table.total, table.rounding, table.cells.itemsize, table.saturated, b"")
        yield table.cells.data.cast("B")
        if stored.tracking.k:
            yield CANDIDATES.pack(table.cutoff, len(table.candidates))
            yield b"".join(
                CANDIDATE.pack(estimate, lower, kind, len(data), len(forms)) + data + forms
                for estimate, lower, kind, data, forms in table.candidates
            )


def _encode_metadata(metadata: Mapping[str, Any] | None) -> bytes:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    if not metadata:
        return b""
    notes = json.dumps(_as_json(metadata, 1), separators=(",", ":")).encode()
    if len(notes) > METADATA_BYTES_LIMIT:
        raise ValueError(f"metadata takes {len(notes)} bytes as JSON, and the limit is 1 MiB")
    return notes


def _as_json(value: Any, nesting: int) -> Any:
    """Refuses what JSON would silently change, since a resume point must come back as it went."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"metadata cannot hold {value}, since JSON cannot")
    if value is None or isinstance(value, str | int | float):
        return value
    if nesting > METADATA_NESTING_LIMIT:
        raise ValueError(f"metadata nests at most {METADATA_NESTING_LIMIT} deep")
    if isinstance(value, list):
        return [_as_json(item, nesting + 1) for item in value]
    if not isinstance(value, Mapping):
        raise TypeError(
            f"metadata cannot hold a {type(value).__name__}: "
            "use dicts, lists, strings, numbers, booleans and None"
        )
    for name in value:
        if not isinstance(name, str):
            raise TypeError(f"metadata keys must be strings, not {name!r}")
    return {name: _as_json(item, nesting + 1) for name, item in value.items()}


def check_prefix(start: Bytes) -> tuple[int, int]:
    """The sizes of the metadata and of the whole, from a stored sketch's first bytes."""
    if not MAGIC.startswith(bytes(start[: len(MAGIC)])):
        raise SketchFormatError("not a countmin sketch: it does not start as one")
    if len(start) < PREFIX.size:
        raise SketchFormatError(f"the sketch is cut short, after {len(start)} bytes")
    _, version, metadata_size, size = PREFIX.unpack_from(start)
    if version != VERSION:
        raise SketchFormatError(
            f"the sketch has format version {version}, and this release reads version {VERSION}: "
            "it is damaged, or needs a newer countmin"
        )
    return metadata_size, size


def decode(data: Bytes) -> tuple[Stored, dict[str, Any]]:
    """The records, whose cells are views of `data`, and the metadata."""
    view = memoryview(data)
    view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    metadata_size, size = check_prefix(view)
    if size != len(view):
        fault = "is cut short or damaged" if size > len(view) else "is damaged or has extra bytes"
        raise SketchFormatError(f"the sketch {fault}: it should have {size} bytes, not {len(view)}")
    end = size - CHECKSUM.size
    if zlib.crc32(view[:end]) != CHECKSUM.unpack_from(view, end)[0]:
        raise SketchFormatError("the sketch is damaged: its checksum does not match")
    try:
        reader = _Reader(view[PREFIX.size : end])
        stored = _decode_body(reader)
        _require(len(reader.rest) == metadata_size <= METADATA_BYTES_LIMIT, "its parts' sizes")
        metadata = json.loads(str(reader.rest, "utf-8")) if metadata_size else {}
        _require(isinstance(metadata, dict), "its metadata")
        metadata = _as_json(metadata, 1)  # so that what is loaded can be saved
    except (ValueError, OverflowError, RecursionError, struct.error) as error:
        raise inconsistent(error) from None
    return stored, metadata


def inconsistent(reason: Exception) -> SketchFormatError:
    return SketchFormatError(f"the sketch is inconsistent: {reason}")


def _require(holds: object, subject: str) -> None:
    if not holds:
        raise ValueError(f"{subject} cannot be right")


class _Reader:
    def __init__(self, rest: memoryview) -> None:
        self.rest = rest

    def take(self, size: int) -> memoryview:
        _require(size <= len(self.rest), "its parts' sizes")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.take(layout.size))


def _decode_body(reader: _Reader) -> Stored:
    kind, *fields = reader.unpack(SHAPE)
    shape = Shape(Kind(kind), *fields)
    _require(0 < shape.width <= WIDTH_LIMIT and 0 < shape.depth <= DEPTH_LIMIT, "its shape")
    _require(shape.cell_bytes in (1, 2, 4, 8) and shape.conservative <= 1, "its type of cell")
    if shape.kind == Kind.PLAIN:
        return Stored(shape, [_decode_table(reader, shape, Tracking())])

    _require(shape.cell_bytes == 8 and not shape.conservative, "its type of cell")
    tracking = Tracking(*reader.unpack(TRACKING))
    untracked = shape.kind == Kind.WINDOW and tracking == Tracking()
    _require(untracked or 0 < tracking.k <= tracking.capacity, "its k and capacity")
    if shape.kind == Kind.TOP_K:
        return Stored(shape, [_decode_table(reader, shape, tracking)], tracking)

    *fields, padding = reader.unpack(TIMING)
    timing = Timing(*fields)
    _require(max(timing.has_clock, timing.drops_late) <= 1 and not padding, "its window's options")
    tables = [_decode_table(reader, shape, tracking) for _ in range(timing.buckets + 2)]
    total = sum(table.total for table in tables)
    _require(total < 2**64 and not any(table.rounding for table in tables), "its buckets' totals")
    if timing.now == NO_TIME:
        _require(timing.since == NO_TIME and not total and not timing.dropped, "its times")
    else:
        _require(-8 * 10**18 <= timing.since <= timing.now <= 8 * 10**18, "its times")
    return Stored(shape, tables, tracking, timing)


def _decode_table(reader: _Reader, shape: Shape, tracking: Tracking) -> StoredTable:
    total, rounding, size, saturated, padding = reader.unpack(TABLE)
    _require(size in (1, 2, 4, 8) and size <= shape.cell_bytes, "its cells' size")
    _require(saturated <= (shape.cell_bytes < 8) and not any(padding), "its table's flags")
    cells = np.frombuffer(reader.take(shape.depth * shape.width * size), f"<u{size}")
    cells = cells.reshape(shape.depth, shape.width)
    # What keeps a uint64 cell from wrapping is that it is no more than the total.
    sums = _row_sums(cells)
    exact = not (shape.conservative or saturated or rounding)
    _require(max(sums) <= total and (min(sums) == total or not exact), "its total")
    if not tracking.k:
        return StoredTable(cells, total, rounding, saturated)
    cutoff, count = reader.unpack(CANDIDATES)
    _require(cutoff <= total and count <= tracking.capacity, "its candidates")
    candidates = [_decode_candidate(reader) for _ in range(count)]
    return StoredTable(cells, total, rounding, saturated, cutoff, candidates)


def _row_sums(cells: NDArray[np.unsignedinteger[Any]]) -> list[int]:
    if cells.itemsize < 8:
        return list(cells.sum(axis=1, dtype=np.uint64).tolist())
    halves = cells.view("<u4")  # whose sums cannot wrap
    lows, highs = _row_sums(halves[:, ::2]), _row_sums(halves[:, 1::2])
    return [low + (high << 32) for low, high in zip(lows, highs, strict=True)]


def _decode_candidate(reader: _Reader) -> StoredKey:
    estimate, lower, kind, size, form_count = reader.unpack(CANDIDATE)
    data, forms = bytes(reader.take(size)), bytes(reader.take(form_count))
    _require(estimate and lower <= estimate, "a candidate's bounds")
    decode_key(kind, data, forms)
    return estimate, lower, kind, data, forms
