"""WindowedSketch."""

from __future__ import annotations

import time
from typing import Any, Literal, NoReturn, cast

from countmin._engine import whole
from countmin._engine.parameters import (
    BUCKETS_LIMIT,
    LONGEST_WINDOW,
    SECOND,
    SHORTEST_BUCKET,
    Parameters,
    SketchClass,
)
from countmin._engine.ring import Ring
from countmin._sketches.hot_keys import WithHotKeys
from countmin._sketches.key_types import KeyT
from countmin._sketches.methods import CompiledWindow
from countmin._sketches.owner import with_own_methods
from countmin._sketches.plain import CountMinSketch
from countmin._sketches.sizing import (
    DEFAULT_DEPTH,
    DEFAULT_WIDTH,
    checked_seed,
    k_and_capacity,
    shape_for_top,
    sized,
)
from countmin._sketches.topk import TopK
from countmin._storage.format import Path
from countmin._storage.reader import Clock
from countmin._support.arguments import Duration, check_clock, nanoseconds, shown, whole_number

DAY = 86_400 * SECOND


@with_own_methods
class WindowedSketch(CompiledWindow[KeyT], WithHotKeys[KeyT]):
    """Counts of the last `window` seconds, which expire one bucket at a time.

    An estimate is never too low. It may be too high as a CountMinSketch's is, and by up to one
    bucket of older events. To limit clients' rates, use a RateLimiter.

    Args:
        window: Seconds, or a timedelta.
        buckets: How many slices the window is kept in. More give a sharper edge.
        top: Also name this many of the hottest keys, as TopK does.
        clock: A function that gives epoch seconds, or None to take the time from the events.
        late: Whether an event older than the window raises, or is added to `dropped`.
        max_jump: With no clock, the furthest that one event may move the time. A day by default.
        capacity: With `top`, the most candidate keys to keep for each bucket.
        epsilon, delta, width, depth, memory, seed, shared: As for CountMinSketch. `memory` covers
            the tables of all buckets.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _class = SketchClass.WindowedSketch

    def __init__(
        self,
        window: Duration = 60,
        buckets: int = 6,
        top: int | None = None,
        clock: Clock = time.time,
        late: Literal["raise", "drop"] = "raise",
        *,
        max_jump: Duration | None = None,
        capacity: int | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        memory: int | str | None = None,
        seed: int = 0,
        shared: Path | None = None,
    ) -> None:
        length = nanoseconds("window", window)
        buckets = whole_number("buckets", buckets, 1, BUCKETS_LIMIT)
        if not SHORTEST_BUCKET * buckets <= length <= LONGEST_WINDOW:
            raise ValueError("window must be from a microsecond for each bucket to ten years")
        check_clock(clock)
        if not isinstance(late, str) or late not in ("raise", "drop"):
            raise ValueError(f'late must be "raise" or "drop", not {shown(late)}')
        if top is None and capacity is not None:
            raise ValueError("capacity is for a window that keeps keys: pass top=k too")
        k, capacity = (0, 0) if top is None else k_and_capacity("top", top, capacity)
        defaults = Parameters(
            self._class,
            *(shape_for_top(k) if k else (DEFAULT_WIDTH, DEFAULT_DEPTH)),
            checked_seed(seed),
            k=k,
            capacity=capacity,
            window=length,
            buckets=buckets,
            max_jump=max(DAY, length) if max_jump is None else nanoseconds("max_jump", max_jump),
            has_clock=clock is not None,
            drops_late=late == "drop",
        )
        self._open(sized(defaults, epsilon, delta, width, depth, memory), shared, clock)
        self._times()  # the span starts now

    def _times(self) -> tuple[int | None, int, int]:
        return cast(Ring, self._engine).times()

    @property
    def window(self) -> float:
        """The seconds that are never undercounted."""
        return self._parameters.window / SECOND

    @property
    def buckets(self) -> int:
        """How many slices the window is kept in."""
        return self._parameters.buckets

    @property
    def top(self) -> int | None:
        """How many keys most_common() gives by default, or None if no keys are kept."""
        return self._parameters.k or None

    @property
    def now(self) -> float | None:
        """The present in epoch seconds, or None before there is any."""
        now = self._times()[0]
        return None if now is None else now / SECOND

    @property
    def span(self) -> float:
        """The seconds that the counts cover: divide by this for a rate.

        A young window covers only the time since it began, counted as at least a second (or a
        bucket, if shorter). So this is never 0.
        """
        least = min(SECOND, self._parameters.window // self.buckets)
        return max(self._times()[1], least) / SECOND

    @property
    def dropped(self) -> int:
        """The sum of the counts that late="drop" has skipped."""
        return self._times()[2]

    def snapshot(self) -> CountMinSketch | TopK:
        """The present counts as a private sketch that does not expire: a TopK if `top` is set."""
        own = self._parameters
        cls = TopK if own.k else CountMinSketch
        flat = Parameters(
            cls._class, own.width, own.depth, own.seed, k=own.k, capacity=own.capacity
        )
        return cls._around(whole.flatten(self._engine, flat))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a window's counts can expire between a read and a write: use add()")
