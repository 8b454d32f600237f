"""Writing a file as open() would, but so that it is wholly the old one or wholly the new.

The bytes go to a draft, which is then renamed over the file. A rename makes another file of the
same name, so it asks for other permissions than open() does and keeps nothing of the old file.
Most of this module makes up for that.
"""

import errno
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

MOST_LINKS = 40  # as in Linux, which reports a longer chain when the path is opened
DESCRIPTOR = re.compile(r"(?:/dev|(/proc/\d+)(?:/task/\d+)?)/fd/(\d+)")


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    It is empty, seekable and readable, unless `path` is a pipe, a device or a descriptor such
    as /dev/stdout. Those are written directly, and `readable()` is false.
    """
    path = os.fsdecode(path)
    try:
        with _open(path) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None  # and not the draft's name


@contextmanager
def _open(path: str) -> Iterator[BinaryIO]:
    target = path
    for _ in range(MOST_LINKS):  # realpath() would also tidy "missing/../name" and "name/"
        folder, name = os.path.split(target)
        if name.isdigit() and (found := DESCRIPTOR.fullmatch(f"{os.path.realpath(folder)}/{name}")):
            ours = found[1] in (None, os.path.realpath("/proc/self"))
            os.stat(target)  # is it open?
            # Opening the path again waits for a slow reader, where the descriptor would not.
            direct = ours and os.get_blocking(int(name))
            with _open_descriptor(int(name)) if direct else open(target, "wb") as stream:
                yield stream
            return
        if not os.path.islink(target):
            break
        target = os.path.join(folder, os.readlink(target))

    try:
        with _open_existing(path) as old:  # refuses whatever open() would refuse
            if not stat.S_ISREG(os.fstat(old.fileno()).st_mode):
                yield old
                return
        exists = True
    except FileNotFoundError:
        if not path:
            raise
        exists = False
    if not name:
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    with _replacing(target, exists) as draft:
        yield draft


def _open_existing(path: str) -> BinaryIO:
    keep = ~(os.O_CREAT | os.O_TRUNC)
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags & keep))


def _open_descriptor(descriptor: int) -> BinaryIO:
    """Goes on from where the descriptor stands, so that what was written before is kept."""
    import fcntl  # Windows has neither this nor names for descriptors

    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # replaced or closed
            if stream.fileno() == descriptor:
                stream.flush()
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        if position < status.st_size:
            os.ftruncate(descriptor, position)
    return open(descriptor, "wb", closefd=False)


@contextmanager
def _replacing(target: str, exists: bool) -> Iterator[BinaryIO]:
    folder = os.path.dirname(target) or os.curdir
    name = os.path.join(folder, f".countmin-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if exists else 0o666  # the old file may be private
    try:
        nameless = _open_nameless(folder, mode)
        draft = nameless or _open_named(name, mode)
    except OSError as error:
        if not exists or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        draft = None
    if draft is None:  # the file may be written, but its folder may not
        with tempfile.TemporaryFile() as elsewhere:
            yield elsewhere
            _overwrite(target, elsewhere)
        return

    try:
        with draft:
            yield draft
            _sync(draft)
            if nameless:  # only with a dir_fd does os.link follow the link on every Python
                os.link(f"/proc/self/fd/{draft.fileno()}", name, src_dir_fd=draft.fileno())
            if exists and not _make_alike(draft.fileno(), target):
                _overwrite(target, draft)
                return
        try:
            os.replace(name, target)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a file that is mounted by itself, as in a container
                raise
            with open(name, "rb") as finished:
                _overwrite(target, finished)
    finally:
        with suppress(OSError):
            os.unlink(name)
    # This makes the new name durable. Windows and some file systems have no such call.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _open_nameless(folder: str, mode: int) -> BinaryIO | None:
    """A file that vanishes if the process is killed, where the system has such files."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "r+b")
    return None


def _open_named(path: str, mode: int) -> BinaryIO:
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, mode))


def _make_alike(draft: int, target: str) -> bool:
    """Gives the draft the target's owner and permissions. False if a rename would lose some."""
    try:
        old, new = os.stat(target), os.fstat(draft)
        if old.st_nlink > 1:
            return False
        if sys.platform != "win32":
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.fchown(draft, old.st_uid, old.st_gid)
            wanted, present = _attributes(target), _attributes(draft)
            for name in present.keys() - wanted.keys():
                os.removexattr(draft, name)
            for name, value in wanted.items() - present.items():
                os.setxattr(draft, name, value)
            if old.st_mode != os.fstat(draft).st_mode:
                os.fchmod(draft, stat.S_IMODE(old.st_mode))
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # deleted meanwhile, so nothing is lost
    return True


def _attributes(file: int | str) -> dict[str, bytes]:
    """Linux's extended attributes, which include access lists."""
    try:
        names = os.listxattr(file)
    except (AttributeError, OSError):
        return {}
    return {name: os.getxattr(file, name) for name in names}


def _overwrite(target: str, draft: BinaryIO) -> None:
    """Copies the draft into the file. It grows the file first, so a full disk changes nothing."""
    with _open_existing(target) as file:
        old_size = file.seek(0, os.SEEK_END)
    try:
        with _open_existing(target) as file:
            file.seek(old_size)
            draft.seek(old_size)
            shutil.copyfileobj(draft, file)
            _sync(file)
    except BaseException:
        os.truncate(target, old_size)
        raise
    try:
        _copy(draft, target)
    except KeyboardInterrupt:  # the old bytes are gone, so finish
        _copy(draft, target)
        raise


def _copy(draft: BinaryIO, target: str) -> None:
    with _open_existing(target) as file:
        draft.seek(0)
        shutil.copyfileobj(draft, file)
        file.truncate()
        _sync(file)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
