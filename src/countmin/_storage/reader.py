"""A stored sketch of any format to an engine, a little at a time."""

import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from countmin._engine import whole
from countmin._engine.engine import Engine
from countmin._engine.parameters import Parameters, SketchClass
from countmin._engine.window import new_engine
from countmin._keys.decoding import decode_key
from countmin._storage import format, shared_file
from countmin._storage.format import CHECKSUM, MAGIC, PREFIX, STEP, VERSION, Bytes, Path
from countmin._storage.metadata import BYTES_LIMIT, decode_metadata
from countmin._storage.restore import (
    cells_of,
    require,
    restore_candidates,
    restore_table,
    restore_time,
)
from countmin._support.arguments import check_clock
from countmin._support.errors import SketchFormatError

Clock: TypeAlias = Callable[[], Any] | None
Loaded: TypeAlias = tuple[Engine, dict[str, Any]]

# The records that format 1 has in place of format 2's.
SHAPE_1 = struct.Struct("<BBBBIQ")
TRACKING_1 = struct.Struct("<II")
TIMING_1 = struct.Struct("<qqqqQIBBH")
TABLE_1 = struct.Struct("<QQBB6s")


class Default(Enum):
    """The system clock for a window that was stored with a clock, and none otherwise."""

    AS_STORED = "as stored"


def from_bytes(data: Bytes, clock: Clock | Default) -> Loaded:
    return _Reader.of_bytes(data).sketch(clock)


def load(path: Path, clock: Clock | Default) -> Loaded:
    if shared_file.is_shared_file(path):
        shared = shared_file.attach(path)  # with no clock, so that looking changes nothing
        return from_engine(shared, clock), {}
    with _opened(path) as reader:
        return reader.sketch(clock)


def from_engine(engine: Engine, clock: Clock | Default) -> Engine:
    parameters, clock = _with_clock(engine.parameters, clock)
    if parameters.sketch_class == SketchClass.RateLimiter:
        raise SketchFormatError("this is a RateLimiter's file, which holds no counts")
    return whole.copy(engine, parameters, clock)


def stored_parameters(path: Path) -> Parameters:
    if shared_file.is_shared_file(path):
        return shared_file.attach(path).parameters
    with _opened(path) as reader, _Refusing():
        return reader.parameters()[0]


def _with_clock(parameters: Parameters, clock: Clock | Default) -> tuple[Parameters, Clock]:
    if not parameters.buckets:
        return parameters, None
    if isinstance(clock, Default):
        clock = time.time if parameters.has_clock else None
    check_clock(clock)
    return parameters._replace(has_clock=clock is not None), clock


@contextmanager
def _opened(path: Path) -> Iterator["_Reader"]:
    with open(shared_file.checked_path(path), "rb") as file:
        if not file.seekable():
            data = bytearray(file.read(PREFIX.size))
            size = _check_prefix(data)[2]  # before reading gigabytes of something else
            while len(data) <= size and (part := file.read(STEP)):
                data += part
            yield _Reader.of_bytes(data)
            return

        def read(start: int, size: int) -> bytes:
            file.seek(start)
            return file.read(size)

        yield _Reader(read, file.seek(0, 2))


class _Refusing:
    """A class, since with a generator the error is in a cycle that keeps a refused table alive."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, ValueError | OverflowError | RecursionError | struct.error):
            raise SketchFormatError(f"the sketch is inconsistent: {error}") from None


def _check_prefix(start: Bytes) -> tuple[int, int, int]:
    """The version, and the sizes of the metadata and of the whole."""
    if not MAGIC.startswith(bytes(start[: len(MAGIC)])):
        raise SketchFormatError("not a countmin sketch: it does not start as one")
    if len(start) < PREFIX.size:
        raise SketchFormatError(f"the sketch is cut short, after {len(start)} bytes")
    _, version, metadata_size, size = PREFIX.unpack_from(start)
    if not 1 <= version <= VERSION:
        raise SketchFormatError(
            f"the sketch has format version {version}, and this release reads up to {VERSION}: "
            "it is damaged, or needs a newer countmin"
        )
    return version, metadata_size, size


class _Reader:
    def __init__(self, read: Callable[[int, int], Bytes], length: int) -> None:
        self.read, self.position, self.end = read, PREFIX.size, length - CHECKSUM.size
        self.version, self.metadata_size, size = _check_prefix(read(0, PREFIX.size))
        if size != length:
            fault = "is cut short or damaged" if size > length else "is damaged or has extra bytes"
            raise SketchFormatError(
                f"the sketch {fault}: it should have {size} bytes, not {length}"
            )

    @classmethod
    def of_bytes(cls, data: Bytes) -> "_Reader":
        view = memoryview(data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        return cls(lambda start, size: view[start : start + size], len(view))

    def take(self, size: int) -> Bytes:
        require(self.position + size <= self.end, "its parts' sizes")
        self.position += size
        return self.read(self.position - size, size)

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.take(layout.size))

    def sketch(self, clock: Clock | Default) -> Loaded:
        checksum = 0
        for start in range(0, self.end, STEP):
            checksum = zlib.crc32(self.read(start, min(STEP, self.end - start)), checksum)
        if CHECKSUM.pack(checksum) != self.read(self.end, CHECKSUM.size):
            raise SketchFormatError("the sketch is damaged: its checksum does not match")
        with _Refusing():
            parameters, times = self.parameters()
            cells = parameters.parts * parameters.width * parameters.depth
            require(cells <= self.end - self.position, "its parts' sizes")  # before allocating
            engine = new_engine(*_with_clock(parameters, clock))
            for index in range(parameters.parts):
                self.table(engine, index)
                if parameters.k:
                    cutoff, count = self.unpack(format.CANDIDATES)
                    restore_candidates(engine, index, cutoff, map(self.candidate, range(count)))
            if times:
                restore_time(engine, *times)
            require(
                self.end - self.position == self.metadata_size <= BYTES_LIMIT, "its parts' sizes"
            )
            return engine, decode_metadata(bytes(self.take(self.metadata_size)))

    def parameters(self) -> tuple[Parameters, tuple[int, ...]]:
        """And a window's times."""
        if self.version == 1:
            parameters, times = self.parameters_of_format_1()
        else:
            parameters = format.unpack_parameters(self.take(format.PARAMETERS.size))
            times = self.unpack(format.TIME) if parameters.buckets else ()
        require(parameters.sketch_class != SketchClass.RateLimiter, "its class")
        parameters.check()
        return parameters, times

    def parameters_of_format_1(self) -> tuple[Parameters, tuple[int, ...]]:
        number, cell_type, conservative, depth, width, seed = self.unpack(SHAPE_1)
        require(cell_type <= 8, "its type of cell")
        fields: list[Any] = [SketchClass(number), width, depth, seed, cell_type, conservative]
        if number != SketchClass.CountMinSketch:
            fields += self.unpack(TRACKING_1)
        if number != SketchClass.WindowedSketch:
            return Parameters(*fields), ()
        window, max_jump, now, since, dropped, buckets, *options, padding = self.unpack(TIMING_1)
        require(not padding, "its window's options")
        fields += [window, buckets, max_jump, *options]
        return Parameters(*fields), (now, since, dropped)

    def table(self, engine: Engine, index: int) -> None:
        cells = cells_of(engine, index)
        if self.version == 1:
            total, slack, size, flags, padding = self.unpack(TABLE_1)
            require(flags <= 1 and not any(padding), "its table's flags")
            # After a decay, format 1 does not say which cells had been capped, so any may have.
            decays, cap_drop = 0, 256**cells.itemsize - 1 if flags and slack else 0
        else:
            total, slack, decays, cap_drop, flags, size = self.unpack(format.TABLE)
        require(size in (1, 2, 4, 8) and size <= cells.itemsize, "its cells' size")
        for start in range(0, len(cells), STEP // size):
            some = cells[start : start + STEP // size]
            stored = np.frombuffer(self.take(len(some) * size), f"<u{size}")
            if total:
                some[:] = stored
            else:  # so that an empty table's pages are never touched
                require(not stored.any(), "its total")
        restore_table(engine, index, total, slack, decays, cap_drop, flags)

    def candidate(self, _number: int) -> tuple[int, int, int, bytes, bytes]:
        estimate, lower, kind, size, form_count = self.unpack(format.CANDIDATE)
        data, forms = bytes(self.take(size)), bytes(self.take(form_count))
        decode_key(kind, data, forms)
        return estimate, lower, kind, data, forms
