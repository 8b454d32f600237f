"""What ends a run, as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

NEEDS_EXTRA = 'the command needs its extra: pip install "countmin[cli]"'


class UsageError(Exception):
    """A fault in the arguments."""


class InputError(Exception):
    """A fault in a named file."""


def file_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turns whatever goes wrong into one line that names the file."""
    try:
        yield
    except (InputError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, ModuleNotFoundError):
            reason = f"to read this, {NEEDS_EXTRA}"
        raise InputError(f"{file_name(path)}: {reason}") from None
