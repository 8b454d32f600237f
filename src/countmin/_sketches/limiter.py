"""RateLimiter."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from countmin._engine.engine import Engine
from countmin._engine.parameters import LONGEST_WINDOW, SECOND, Parameters, SketchClass
from countmin._sketches.owner import with_own_methods
from countmin._sketches.sizing import checked_seed, sized
from countmin._sketches.token_buckets import DEPTH, TokenBuckets
from countmin._storage import shared_file
from countmin._storage.format import Path
from countmin._support.arguments import Duration, check_clock, nanoseconds, whole_number

if TYPE_CHECKING:
    from typing_extensions import Self

MOST_TOKENS = 2**48
MOST_TICKS = 2**56  # to fill a bucket, unless that takes more nanoseconds


@with_own_methods
class RateLimiter(TokenBuckets):
    """A token bucket for every key, in fixed memory. No key ever gets more than its limit.

    A key within its limit is refused only if other keys have used up all four of its cells. The
    default size takes 55,000 busy keys before that happens to one key in 10,000.

    Args:
        limit: The tokens that a key gets in each period.
        per: The period, in seconds or as a timedelta.
        burst: The most tokens that a key can save up. `limit` by default.
        memory: The table's size, as bytes or as text such as "16M".
        shared: The path of a file through which all processes that name it share the buckets.
        clock: A function that gives seconds. By default, a clock that nobody can set.
        seed: Chooses the hash functions. By default it is random, or the shared file's.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)

    def __init__(
        self,
        limit: int,
        per: Duration = 60,
        burst: int | None = None,
        memory: int | str = "16M",
        shared: Path | None = None,
        clock: Callable[[], Any] | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        limit = whole_number("limit", limit, 1, MOST_TOKENS)
        burst = limit if burst is None else whole_number("burst", burst, 1, MOST_TOKENS)
        period = nanoseconds("per", per)
        if period * max(burst, limit) > LONGEST_WINDOW * limit:
            raise ValueError("per must be at most ten years, and so must the time to save up burst")
        check_clock(clock)
        if clock in (time.time, time.monotonic):  # only the time that passes matters
            clock = None
        own_seed = int.from_bytes(os.urandom(8), "little") if seed is None else checked_seed(seed)
        defaults = Parameters(
            SketchClass.RateLimiter, 1, DEPTH, own_seed, window=period, limit=limit, burst=burst
        )
        parameters = sized(defaults, None, None, None, None, memory)
        if shared is None:
            self._open(Engine(parameters, clock))
        else:
            any_seed = seed is None
            self._open(
                shared_file.attach(shared, parameters, clock, may_make=True, any_seed=any_seed)
            )

    def _open(self, engine: Engine) -> None:
        limit, burst, period = (
            engine.parameters.limit,
            engine.parameters.burst,
            engine.parameters.window,
        )
        # A token's time is exact in ticks if the range allows that, and is otherwise rounded up.
        exact = limit // math.gcd(limit, period)
        scale = max(1, min(exact, MOST_TICKS * limit // (burst * period)))
        self._start(engine)
        self._set_rate(burst, -(-period * scale // limit), scale)

    @classmethod
    def _attach(cls, path: str, parameters: Parameters, clock: Callable[[], Any] | None) -> Self:
        limiter = cls.__new__(cls)
        limiter._open(shared_file.attach(path, parameters, clock))
        return limiter

    @property
    def limit(self) -> int:
        """The tokens that a key gets in each period."""
        return self._parameters.limit

    @property
    def per(self) -> float:
        """The period, in seconds."""
        return self._parameters.window / SECOND

    @property
    def burst(self) -> int:
        """The most tokens that a key can save up."""
        return self._parameters.burst

    @property
    def seed(self) -> int:
        """The number that the hash functions are drawn from. Keep it from clients."""
        return self._parameters.seed

    @property
    def nbytes(self) -> int:
        """The bytes that the cells take."""
        return self._engine.nbytes()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.shared is None:
            raise TypeError(
                "a copy of a private RateLimiter would give each key a second allowance: to limit "
                "across processes, make it with shared=path"
            )
        arguments = self.shared, self._parameters, self._engine.clock
        return type(self)._attach, arguments, getattr(self, "__dict__", None)

    def __repr__(self) -> str:
        if self.closed:
            return f"<{type(self).__name__} closed>"
        shared = "" if self.shared is None else f" shared={self.shared!r}"
        rate = f"limit={self.limit} per={self.per:g} burst={self.burst}"
        return f"<{type(self).__name__} {rate}{shared}>"
