"""What the readers are asked for, and where they put it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from countmin._cli.readers.rows import Rows

Job: TypeAlias = Iterable[Rows]


class Request(NamedTuple):
    """A key is the `columns`, the match of `pattern`, or the `fields`, where 0 is the line."""

    fields: Sequence[int] = (0,)
    columns: Sequence[str] = ()
    pattern: re.Pattern[str] | None = None
    weight: int | str | None = None
    delimiter: bytes | None = None
    quoted: bool = False
    format: str | None = None
    skip: int | None = None
    encoding: str | None = None
    eager: bool = False  # pass lines on as they come, and not in full blocks

    def names(self, exists: Callable[[str], object]) -> list[str]:
        """The key's columns and then the weight's. A comma divides names, unless it is in one."""
        names = [
            name
            for column in self.columns
            for name in ([column] if exists(column) else column.split(","))
        ]
        return names if self.weight is None else [*names, str(self.weight)]


class Workers(Protocol):
    most_pending: int  # how many of the latest jobs may still be reading their blocks

    def add(self, job: Job) -> None: ...


class Sink(Workers, Protocol):
    unit: str  # what places in the file are counted in

    def finish_file(self) -> None:
        """Wait for the file's jobs."""

    def suspect(self, cause: ValueError) -> None:
        """If the whole run gives no key, this is why."""

    def note(self, message: str) -> None:
        """Tell the user something about the file."""

    def advance(self, size: int) -> None:
        """That many more of the file's own bytes have been read."""


def unknown_column(name: str, found: Sequence[str], advice: str = "") -> ValueError:
    listed = ", ".join(repr(name[:60]) for name in found[:20]) + ", ..." * (len(found) > 20)
    if not advice and re.search("[\udc80-\udcff]", "".join(found)):
        advice = "; the file is not UTF-8, so name its encoding with --encoding"
    return ValueError(f"there is no column {name!r}: found {listed or 'no columns'}{advice}")


def place_of(name: str, names: Sequence[str]) -> list[int]:
    """Where a name stands: as written or, failing that, in any case."""
    name = name if name in names else name.strip()
    fold = str if name in names else str.casefold
    return [place for place, other in enumerate(names) if fold(other) == fold(name)]
