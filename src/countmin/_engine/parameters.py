"""The one description of a sketch, from which it is made, merged, stored and sent to workers."""

from enum import IntEnum
from typing import NamedTuple

from countmin._support.errors import IncompatibleSketchError
from countmin.cmsketch_core import DEPTH_LIMIT, PACKED_CELL

SECOND = 10**9
WIDTH_LIMIT = 1 << 31
CAPACITY_LIMIT = 1 << 28
BUCKETS_LIMIT = 100_000
LONGEST_WINDOW = 3660 * 86_400 * SECOND
SHORTEST_BUCKET = 1000


class SketchClass(IntEnum):
    CountMinSketch = 1
    TopK = 2
    WindowedSketch = 3
    RateLimiter = 4


class Parameters(NamedTuple):
    """Durations are nanoseconds. What a class does not use is 0."""

    sketch_class: SketchClass
    width: int
    depth: int
    seed: int
    cell_type: int = 8
    conservative: bool = False
    k: int = 0
    capacity: int = 0
    window: int = 0
    buckets: int = 0
    # Sketches that differ only in these can merge.
    max_jump: int = 0
    has_clock: bool = False
    drops_late: bool = False
    # A rate limiter's, with `window` as its period.
    limit: int = 0
    burst: int = 0

    @property
    def merge_fields(self) -> tuple[int, ...]:
        return self[:10]

    @property
    def packed(self) -> bool:
        return self.cell_type == PACKED_CELL

    @property
    def cell_bytes(self) -> int:
        return min(self.cell_type, 8)

    @property
    def parts(self) -> int:
        """A window has two more than its buckets: the one now filling, and one ahead of it."""
        return self.buckets + 2 if self.buckets else 1

    @property
    def tables(self) -> int:
        """Several parts have a table of their sum too."""
        return self.parts + (self.parts > 1)

    def arguments(self) -> dict[str, object]:
        """The merge fields, as the constructor's arguments."""
        named: dict[str, object] = {}
        if self.buckets:
            named = {"window": self.window / SECOND, "buckets": self.buckets, "top": self.k or None}
        elif self.k:
            named = {"k": self.k}
        else:
            named = {"dtype": f"uint{8 * self.cell_bytes}", "conservative": bool(self.conservative)}
        if self.buckets or self.k:
            named["capacity"] = self.capacity
        if not self.buckets:
            named["packed"] = self.packed
        return {**named, "width": self.width, "depth": self.depth, "seed": self.seed}

    def all_arguments(self) -> dict[str, object]:
        named = {"class": self.sketch_class.name, **self.arguments()}
        if self.buckets:
            late = "drop" if self.drops_late else "raise"
            named |= {"max_jump": self.max_jump / SECOND, "late": late}
            named["clock"] = "a clock" if self.has_clock else None
        if self.limit:
            named |= {"limit": self.limit, "per": self.window / SECOND, "burst": self.burst}
        return named

    def check(self) -> None:
        """Raises ValueError, naming a part, unless a constructor could have made these."""
        windowed = self.sketch_class == SketchClass.WindowedSketch
        top_k = self.sketch_class == SketchClass.TopK
        cells = self.cell_type, self.conservative
        timing = self.window, self.buckets, self.max_jump, self.has_clock, self.drops_late
        rules = {
            "shape": 0 < self.width <= WIDTH_LIMIT and 0 < self.depth <= DEPTH_LIMIT,
            "type of cell": (
                cells == (8, False) or (top_k and cells == (PACKED_CELL, True))
                if windowed or top_k
                else self.cell_type in (1, 2, 4, 8, PACKED_CELL) and self.conservative <= 1
            ),
            "k and capacity": (
                0 < self.k <= self.capacity <= CAPACITY_LIMIT
                if top_k or (windowed and self.k)
                else self.k == self.capacity == 0
            ),
            "window's options": (
                0 < self.buckets <= BUCKETS_LIMIT
                and SHORTEST_BUCKET * self.buckets <= self.window <= LONGEST_WINDOW
                and self.max_jump > 0
                and max(self.has_clock, self.drops_late) <= 1
                if windowed
                else not any(timing)
            ),
        }
        for subject, holds in rules.items():
            if not holds:
                raise ValueError(f"its {subject} cannot be right")


def differences(ours: dict[str, object], theirs: dict[str, object]) -> str:
    names = ["class"] if ours["class"] != theirs["class"] else ours
    return ", ".join(
        f"{name} ({ours[name]} and {theirs[name]})" for name in names if ours[name] != theirs[name]
    )


def incompatible(ours: Parameters, theirs: Parameters) -> IncompatibleSketchError:
    """Says why two sketches cannot merge."""
    named = ({"class": each.sketch_class.name, **each.arguments()} for each in (ours, theirs))
    message = f"the sketches differ in {differences(*named)}"
    sizes = {name: getattr(ours, name) for name in ("width", "depth", "k", "capacity")}
    if theirs._replace(**sizes).merge_fields == ours.merge_fields and bool(ours.k) == bool(
        theirs.k
    ):
        message += ": resized() gives one of them the other's size"
    return IncompatibleSketchError(message)
