"""Makes, checks and maps the file of a sketch that processes share. docs/format.md specifies it.

Whoever finds the file empty makes it, under a file lock, and only then marks it as ready. So a
maker that is killed leaves a file that the next one knows to make again.
"""

import errno
import mmap
import os
import stat
import struct
import sys
import time
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from countmin._engine.engine import Engine, shared_bytes
from countmin._engine.parameters import Parameters, SketchClass, differences
from countmin._engine.window import new_engine
from countmin._storage import format
from countmin._storage.format import CHECKSUM, Path
from countmin._support.arguments import shown
from countmin._support.errors import IncompatibleSketchError, SketchFormatError
from countmin._support.file_locks import try_lock, unlock

MAGIC = b"COUNTSHM"
VERSION = 1
MAKING, READY = b"m", b"R"
# magic, version, parameters, limit, burst; then a checksum of those, and MAKING or READY
DESCRIPTION = struct.Struct(f"<8sI{format.PARAMETERS.size}sQQ")
STAGE_AT = DESCRIPTION.size + CHECKSUM.size
HEAD_SIZE = 4096


def checked_path(path: Path) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"expected a file's path, not {shown(path)}")
    return os.fsdecode(path)


def system_file(descriptor: int) -> int:
    """What the system's own calls take for an open file."""
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.get_osfhandle(descriptor)
    return descriptor


def is_shared_file(path: Path) -> bool:
    if os.path.isfile(checked_path(path)):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    return False


class SharedFile:
    """One attachment's mapping, and the opening of the file by which others know that it lives."""

    def __init__(self, path: str, file: BinaryIO, is_new: bool) -> None:
        self.path, self.is_new = path, is_new
        self.memory = memoryview(mmap.mmap(file.fileno(), 0))[HEAD_SIZE:]
        # The engine makes this an opening of its own, as forked children keep the mapping's alive.
        descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor).atexit = False
        status = os.fstat(descriptor)
        self.identity = status.st_dev % 2**64, status.st_ino % 2**64
        self.lock_file = system_file(descriptor)
        self.reopening_path = os.fsencode(_path_of(descriptor, path))

    def damaged(self, reason: str) -> SketchFormatError:
        return _damaged(self.path, reason)


def _path_of(descriptor: int, path: str) -> str:
    """On Linux, one that still works once the file is renamed or deleted."""
    own = f"/proc/self/fd/{descriptor}"
    return own if sys.platform == "linux" and os.path.exists(own) else path


def _damaged(path: str, reason: str) -> SketchFormatError:
    return SketchFormatError(f"the shared sketch {path} is damaged: {reason}")


def attach(
    path: Path,
    wanted: Parameters | None = None,
    clock: Callable[[], Any] | None = None,
    *,
    may_make: bool = False,
    any_seed: bool = False,
) -> Engine:
    """An engine on the file, which must have the `wanted` parameters if any are given."""
    if not os.path.isabs(path := checked_path(path)):  # a deploy may have deleted our folder
        path = os.path.join(os.getcwd(), path)
    flags = os.O_CREAT if may_make else 0
    while True:
        with open(
            path, "r+b", 0, opener=lambda name, how: os.open(name, how | flags, 0o600)
        ) as file:
            stored = _stored_parameters(path, file)
            if stored is not None:
                _check_parameters(path, stored, wanted or stored, any_seed)
                return new_engine(stored, clock, SharedFile(path, file, is_new=False))
            if not (may_make and wanted):
                raise SketchFormatError(f"the shared sketch {path} has not been made yet")
            if engine := _make_if_first(path, file, wanted, clock):
                return engine
        time.sleep(0.002)


def _stored_parameters(path: str, file: BinaryIO) -> Parameters | None:
    """None if the file is still to be made."""
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        raise SketchFormatError(f"{path} is not a regular file, so it cannot hold a shared sketch")
    file.seek(0)
    head = file.read(STAGE_AT + 1)
    if not head:
        return None
    if head.startswith(format.MAGIC):
        raise SketchFormatError(
            f"{path} is a saved sketch, not a shared one: share another path, and merge "
            "countmin.load() of this one into it"
        )
    if not head.startswith(MAGIC):
        raise SketchFormatError(
            f"{path} holds other data than a shared sketch, so it is left alone"
        )
    if len(head) <= STAGE_AT:
        raise _damaged(path, "it is cut short")
    _, version, fields, limit, burst = DESCRIPTION.unpack_from(head)
    if version != VERSION:
        raise SketchFormatError(
            f"the shared sketch {path} has version {version}, and this release reads {VERSION}: "
            "it is damaged, or needs a newer countmin"
        )
    if head[DESCRIPTION.size : STAGE_AT] != CHECKSUM.pack(zlib.crc32(head[: DESCRIPTION.size])):
        raise _damaged(path, "its checksum does not match")
    if head[STAGE_AT:] == MAKING:
        return None
    try:
        parameters = format.unpack_parameters(fields)._replace(limit=limit, burst=burst)
        if parameters.sketch_class == SketchClass.RateLimiter:
            parameters._replace(window=0).check()
        else:
            parameters.check()
    except ValueError as error:
        raise _damaged(path, str(error)) from None
    size, length = HEAD_SIZE + shared_bytes(parameters), file.seek(0, 2)
    if length != size:
        raise _damaged(path, f"it should have {size} bytes, not {length}")
    if head[STAGE_AT:] != READY:
        raise _damaged(path, "it is not marked as ready")
    return parameters


def _check_parameters(path: str, stored: Parameters, wanted: Parameters, any_seed: bool) -> None:
    if any_seed:
        wanted = wanted._replace(seed=stored.seed)
    if stored != wanted:
        raise IncompatibleSketchError(
            f"the shared sketch {path} and this one differ in "
            f"{differences(stored.all_arguments(), wanted.all_arguments())}: use another path, or "
            "delete the file once no process uses it"
        )


def _make_if_first(
    path: str, file: BinaryIO, parameters: Parameters, clock: Callable[[], Any] | None
) -> Engine | None:
    """None if another process is making the file, or has just made it."""
    locked = try_lock(system_file(file.fileno()))
    if locked < 0:
        raise OSError(errno.ENOLCK, "its file system cannot lock files", path)
    if not locked:
        return None
    try:
        if _stored_parameters(path, file) is not None or not _is_at(path, file):
            return None
        try:
            return _make(path, file, parameters, clock)
        except OSError as error:
            with suppress(OSError):  # give the room back
                _cut_to_description(file)
                os.unlink(path)
            raise OSError(error.errno, error.strerror, path) from None
    finally:
        unlock(system_file(file.fileno()))


def _is_at(path: str, file: BinaryIO) -> bool:
    """False if a maker that failed has deleted it."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


def _make(
    path: str, file: BinaryIO, parameters: Parameters, clock: Callable[[], Any] | None
) -> Engine:
    fields = format.pack_parameters(parameters), parameters.limit, parameters.burst
    description = DESCRIPTION.pack(MAGIC, VERSION, *fields)
    _cut_to_description(file)
    file.seek(0)
    file.write(description + CHECKSUM.pack(zlib.crc32(description)) + MAKING)
    _claim_room(file, HEAD_SIZE + shared_bytes(parameters))
    engine = new_engine(parameters, clock, SharedFile(path, file, is_new=True))
    os.fsync(file.fileno())
    file.seek(STAGE_AT)
    file.write(READY)
    return engine


def _cut_to_description(file: BinaryIO) -> None:
    """Not to nothing, or a process that is reading it could see zeros."""
    file.truncate(min(file.seek(0, 2), STAGE_AT + 1))


def _claim_room(file: BinaryIO, size: int) -> None:
    """A mapped page that the disk has no room for would kill the process that touches it."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # as some file systems say
                raise
    while left := size - file.tell():
        file.write(bytes(min(left, format.STEP)))
