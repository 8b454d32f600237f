"""WindowedSketch."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from countmin._sketches.hot_keys import Ranked, default_shape, tracking_for
from countmin._sketches.methods import with_own_methods
from countmin._sketches.plain import CountMinSketch
from countmin._sketches.sizing import DEFAULT_SHAPE, real_number, table_shape, whole_number
from countmin._sketches.topk import TopK
from countmin._sketches.windowing import BUCKETS_LIMIT, Windowing
from countmin._storage import format as _format
from countmin._storage.format import NO_TIME, Bytes, Kind, Stored, StoredTable, Timing, Tracking

if TYPE_CHECKING:
    from typing_extensions import Self

Clock: TypeAlias = Callable[[], Any] | None
Duration: TypeAlias = float | timedelta | np.timedelta64

SECOND = 10**9
DAY = 86_400 * SECOND
LONGEST_WINDOW = 3660 * DAY
SHORTEST_BUCKET = 1000
LONGEST_JUMP = 2**63 - 1


class Default(Enum):
    """The system clock for a window that was stored with a clock, and none otherwise."""

    AS_STORED = "as stored"


@with_own_methods
class WindowedSketch(Windowing, Ranked):
    """Counts of the last `window` seconds, which expire one of `buckets` buckets at a time.

    An estimate is never too low. It may be too high as a CountMinSketch's is, and by up to one
    bucket of older events.

    With `top=k` it also names the hottest keys, as TopK does. `clock=None` takes the time from
    the events, which then may not jump ahead by more than `max_jump`. `late` says whether an event
    older than the window raises or is dropped. The sizing keywords are CountMinSketch's, and
    `memory` covers all buckets.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _kind = Kind.WINDOW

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
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        length = _nanoseconds("window", window)
        buckets = whole_number("buckets", buckets, 1, BUCKETS_LIMIT)
        jump = max(DAY, length) if max_jump is None else _nanoseconds("max_jump", max_jump)
        _check_durations(length, buckets, jump)
        _check_clock(clock)
        if late not in ("raise", "drop"):
            raise ValueError(f'late must be "raise" or "drop", not {late!r}')
        if top is None and capacity is not None:
            raise ValueError("capacity is for a window that keeps keys: pass top=k too")
        tracking = Tracking() if top is None else tracking_for("top", top, capacity)
        default = default_shape(tracking.k) if tracking.k else DEFAULT_SHAPE
        shape = table_shape(epsilon, delta, width, depth, memory, seed, 8 * (buckets + 3), default)
        self._setup(
            **shape,
            **tracking._asdict(),
            window=length,
            buckets=buckets,
            clock=clock,
            drops_late=late == "drop",
            max_jump=jump,
        )
        self._times()  # the span starts now

    @property
    def window(self) -> float:
        """The seconds that are never undercounted. Up to a bucket more may be counted."""
        return self._window / SECOND

    @property
    def top(self) -> int | None:
        """How many keys most_common() gives by default, or None. It may give fewer."""
        return self._k or None

    @property
    def now(self) -> float | None:
        """The present in epoch seconds, which never moves back, or None before there is any."""
        now = self._times()[0]
        return None if now == NO_TIME else now / SECOND

    @property
    def span(self) -> float:
        """The seconds that the counts cover: divide by this for a rate.

        A young window covers only the time since it began, counted as at least a second (or a
        bucket, if shorter). So this is never 0, and a rate in the first second is too low.
        """
        now, since, oldest, _ = self._times()
        covered = 0 if now == NO_TIME else now - max(since, oldest)
        return max(covered, min(SECOND, self._window // self.buckets)) / SECOND

    @property
    def dropped(self) -> int:
        """The exact sum of the counts that late="drop" has skipped, up to 2**64 - 1."""
        return self._times()[3]

    def snapshot(self) -> CountMinSketch | TopK:
        """The present counts as a sketch that does not expire: a TopK if `top` is set.

        Like the window's, its estimates may be too high, and are never too low.
        """
        cls = TopK if self._k else CountMinSketch
        table = StoredTable(*self._frozen()._export_sum())
        return cls._restore(Stored(self._shape(), [table], self._tracking()))

    @classmethod
    def from_bytes(cls, data: Bytes, clock: Clock | Default = Default.AS_STORED) -> Self:
        """Exactly the window that to_bytes() wrote, less what has expired since.

        A custom clock is not stored, so pass it again.
        """
        return cls._from_records(*_format.decode(data), clock=clock)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(), self._clock), self.__getstate__()

    def _options(self) -> dict[str, Any]:
        tracking = {"top": self.top, "capacity": self.capacity}
        return {"window": self.window, "buckets": self.buckets, **tracking}

    def _contents(self) -> list[Any]:
        # With the oldest bucket's start: the same counts at another time are not the same.
        _, _, oldest, dropped = self._times()
        return [oldest if self else None, dropped, *super()._contents()]

    def _blank(self) -> Self:
        blank = self._new(
            self._shape(),
            **self._tracking()._asdict(),
            window=self._window,
            buckets=self.buckets,
            clock=self._clock,
            drops_late=self._drops_late,
            max_jump=self._max_jump,
        )
        blank._advance(self._times()[0])
        return blank

    def _store(self) -> Stored:
        frozen = self._frozen()
        now, since, _, dropped = frozen._last_times()
        has_clock = self._clock is not None
        timing = Timing(
            self._window, self._max_jump, now, since, dropped, self.buckets, has_clock,
            self._drops_late,
        )  # fmt: skip
        tables = [StoredTable(*bucket) for bucket in frozen._export_buckets()]
        return Stored(self._shape(), tables, self._tracking(), timing)

    @classmethod
    def _restore(cls, stored: Stored, clock: Clock | Default = Default.AS_STORED) -> Self:
        timing = stored.timing
        assert timing is not None
        _check_durations(timing.window, timing.buckets, timing.max_jump)
        if isinstance(clock, Default):
            clock = time.time if timing.has_clock else None
        _check_clock(clock)
        sketch = cls._new(
            stored.shape,
            **stored.tracking._asdict(),
            window=timing.window,
            buckets=timing.buckets,
            clock=clock,
            drops_late=timing.drops_late,
            max_jump=timing.max_jump,
        )
        sketch._restore_buckets(timing.now, timing.since, timing.dropped, stored.tables)
        return sketch


def _nanoseconds(name: str, duration: Duration) -> int:
    if isinstance(duration, timedelta):
        return min(duration // timedelta(microseconds=1) * 1000, LONGEST_JUMP)
    if isinstance(duration, np.timedelta64):
        duration = float(duration / np.timedelta64(1, "s"))
    if not real_number(name, duration) > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {duration}")
    seconds = float(min(duration, 1e10))
    return min(int(seconds) * SECOND + round(seconds % 1 * SECOND), LONGEST_JUMP)


def _check_durations(window: int, buckets: int, max_jump: int) -> None:
    if not SHORTEST_BUCKET * buckets <= window <= LONGEST_WINDOW:
        raise ValueError("window must be from a microsecond for each bucket to ten years")
    if max_jump <= 0:
        raise ValueError("max_jump must be positive")


def _check_clock(clock: object) -> None:
    if clock is not None and not callable(clock):
        raise TypeError(f"clock must be a function that gives the time, or None, not {clock!r}")
