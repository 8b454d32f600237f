"""Writing a file so that it is wholly the old one or wholly the new, whatever happens."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    It is empty, seekable and readable, unless `path` is a pipe or a device: see `readable()`.
    """
    path = os.fsdecode(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return

    target = os.path.realpath(path)  # write through a link, as open() would
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".countmin-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "x+b") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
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
