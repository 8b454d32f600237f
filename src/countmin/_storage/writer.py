"""A sketch to bytes or to a file."""

import shutil
import tempfile
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from countmin._engine.engine import Engine
from countmin._storage.atomic import writing
from countmin._storage.export import export
from countmin._storage.format import (
    CHECKSUM,
    MAGIC,
    PARAMETERS,
    PREFIX,
    STEP,
    VERSION,
    Path,
    pack_parameters,
)
from countmin._storage.metadata import encode_metadata
from countmin._storage.shared_file import is_shared_file, system_file

HEAD_SIZE = PREFIX.size + PARAMETERS.size
RECORDS_OF_A_PART = 80  # bytes, at most


def _head(engine: Engine, counts_size: int, notes: bytes) -> bytes:
    size = HEAD_SIZE + counts_size + len(notes) + CHECKSUM.size
    return PREFIX.pack(MAGIC, VERSION, len(notes), size) + pack_parameters(engine.parameters)


def to_bytes(engine: Engine, metadata: Mapping[str, Any] | None) -> bytes:
    notes = encode_metadata(metadata)
    buffer = np.empty(engine.nbytes() + RECORDS_OF_A_PART * engine.parameters.parts, np.uint8)
    while (size := export(engine, buffer)) > len(buffer):  # another thread has added candidates
        buffer = np.empty(2 * size, np.uint8)
    head, counts = _head(engine, size, notes), buffer.data[:size]
    checksum = zlib.crc32(notes, zlib.crc32(counts, zlib.crc32(head)))
    return b"".join([head, counts, notes, CHECKSUM.pack(checksum)])


def save(engine: Engine, path: Path, metadata: Mapping[str, Any] | None) -> None:
    notes = encode_metadata(metadata)
    if is_shared_file(path):
        raise ValueError(
            f"{path} is a shared sketch, which processes may be using: save to another path, or "
            "delete it first"
        )
    with writing(path) as file:
        if file.readable():
            _write(engine, file, notes)
        else:  # a slow reader of a pipe must not keep the sketch locked
            with tempfile.TemporaryFile() as draft:
                _write(engine, draft, notes)
                draft.seek(0)
                shutil.copyfileobj(draft, file)


def _write(engine: Engine, file: BinaryIO, notes: bytes) -> None:
    """To an empty file, which is then read back for its checksum."""
    file.write(bytes(HEAD_SIZE))
    file.flush()
    size = export(engine, np.empty(STEP, np.uint8), system_file(file.fileno()))
    file.seek(0, 2)
    file.write(notes)
    file.seek(0)
    file.write(_head(engine, size, notes))
    file.seek(0)
    checksum = 0
    while data := file.read(STEP):
        checksum = zlib.crc32(data, checksum)
    file.write(CHECKSUM.pack(checksum))
