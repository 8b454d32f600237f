"""Whole files in and out."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from countmin._storage.format import PREFIX, Bytes, check_prefix

Path: TypeAlias = str | os.PathLike[str]


def read_sketch(path: Path) -> bytearray:
    with open(os.fspath(path), "rb") as file:
        data = bytearray(file.read(PREFIX.size))
        _, size = check_prefix(data)  # before reading gigabytes of something else
        while len(data) <= size and (part := file.read(1 << 20)):
            data += part
    return data


def write_atomically(path: Path, parts: Sequence[Bytes]) -> None:
    """Afterwards the file is wholly the old one or wholly the new, whatever happens."""
    path = os.fsdecode(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device must not be replaced
        with open(path, "wb") as file:
            file.writelines(parts)
        return

    target = os.path.realpath(path)  # write through a link, as open() would
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".countmin-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
    # This makes the new name durable. Windows and some file systems have no such call.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
