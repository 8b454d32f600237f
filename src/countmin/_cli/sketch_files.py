"""Opens a sketch's file as it stands, for the commands that read one."""

import time
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import countmin
from countmin import CountMinSketch, TopK, WindowedSketch
from countmin._cli import output, provenance
from countmin._cli.errors import blaming
from countmin._cli.text import duration_text, time_text
from countmin._storage.reader import stored_parameters
from countmin._storage.shared_file import is_shared_file

AnySketch: TypeAlias = CountMinSketch | TopK | WindowedSketch
# A window's time that is earlier than this is taken for that of a clock such as time.monotonic.
EARLIEST_DATE = 365 * 86_400 * 10


class SketchFile(NamedTuple):
    path: str
    sketch: AnySketch
    counts: CountMinSketch | TopK  # the sketch, or a window's counts
    saved_at: float | None  # the time of a saved window

    @property
    def counted(self) -> dict[str, str]:
        return provenance.counted(self.sketch.metadata)

    @property
    def age(self) -> float | None:
        return max(time.time() - self.saved_at, 0) if _is_date(self.saved_at) else None

    def report_age(self) -> None:
        if self.saved_at is not None:
            when = f"time {self.saved_at:g} on its own clock"
            if (age := self.age) is not None:
                when = f"{time_text(self.saved_at)}, {duration_text(age)} ago"
            output.say(f"{self.path}: these are the window's counts as of {when}")


def open_sketch(path: str) -> SketchFile:
    """A saved window is shown as it was saved, and a shared one as it is now."""
    with blaming(path):
        sketch = countmin.load(path, clock=None)
        if not isinstance(sketch, WindowedSketch):
            return SketchFile(path, sketch, sketch, None)
        saved_at = sketch.now
        if is_shared_file(path) and stored_parameters(path).has_clock and _is_date(saved_at):
            sketch, saved_at = WindowedSketch.load(path), None
        return SketchFile(path, sketch, sketch.snapshot(), saved_at)


def bounds_of(counts: CountMinSketch | TopK, keys: list[Any]) -> tuple[list[int], list[int]]:
    lowers, uppers = counts.bounds_many(keys, dtype="uint64")
    return lowers.tolist(), uppers.tolist()


def _is_date(seconds: float | None) -> TypeGuard[float]:
    return seconds is not None and seconds >= EARLIEST_DATE
