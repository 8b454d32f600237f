"""Listing the hottest keys: what TopK and WindowedSketch(top=k) share."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from countmin._keys.decoding import decode_key
from countmin._sketches.base import Sketch
from countmin._sketches.sizing import proportion, whole_number
from countmin._sketches.tracking import CAPACITY_LIMIT
from countmin._sketches.tracking import Tracking as TrackingEngine
from countmin._storage.format import StoredKey, Tracking

K_LIMIT = 10_000_000


class HotKey(NamedTuple):
    """A key with hard bounds on its count: `lower <= true count <= estimate`."""

    key: Any
    estimate: int
    lower: int
    certain: bool


HotKey.__module__ = "countmin"
HotKey.key.__doc__ = "The key, exactly, as the built-in type that it had on admission."
HotKey.estimate.__doc__ = "Its count: maybe too high, never too low."
HotKey.lower.__doc__ = "Its count: maybe too low, never too high."
HotKey.certain.__doc__ = "Whether it is proved to be in the true top n. If not, it may be or not."


def tracking_for(name: str, k: int, capacity: int | None) -> Tracking:
    k = whole_number(name, k, 1, K_LIMIT)
    if capacity is None:
        capacity = max(8 * k, 256)
    return Tracking(k, whole_number("capacity", capacity, k, CAPACITY_LIMIT))


def default_shape(k: int) -> tuple[int, int]:
    """A width and depth whose noise stays well under the k-th count of a skewed stream."""
    return min(max(200 * k, 8192), 1 << 22), 3


class Ranked(TrackingEngine, Sketch):
    __slots__ = ()

    def _listing(self, limit: int | None) -> tuple[int, int, list[StoredKey]]:
        if not self._k:
            raise TypeError("this window keeps no keys: make it with top=k to list the hottest")
        return self._candidates(limit)

    def ranking(self, n: int | None = None) -> list[HotKey]:
        """The n hottest keys (k by default), each with hard bounds on its count.

        A key that is not `certain` may have taken the place of a hotter one.
        """
        n = self._k if n is None else whole_number("n", n, 0, sys.maxsize)
        _, cutoff, candidates = self._listing(n + 1)
        return _hot_keys(candidates, n, cutoff)

    def most_common(self, n: int | None = None) -> list[tuple[Any, int]]:
        """The n hottest keys (k by default) and their estimates, as Counter gives them.

        A count may be too high, never too low, so close keys may swap places: see ranking().
        """
        return [(hot.key, hot.estimate) for hot in self.ranking(n)]

    def heavy_hitters(self, share: float) -> list[HotKey]:
        """Every key whose true count may reach `share` of the total.

        It may list a key that falls short, but never misses one: it raises ValueError instead.
        """
        ratio = proportion("share", share)
        total, cutoff, candidates = self._listing(None)
        least = math.ceil(ratio * total)
        if cutoff and cutoff >= least:
            raise ValueError(
                f"a key that is not tracked may have a share of {cutoff / total:.3g}, so those "
                f"that reach {share} cannot all be listed: ask for a larger share, or count "
                "with a larger capacity or width"
            )
        return _hot_keys(candidates, sum(estimate >= least for estimate, *_ in candidates), cutoff)

    @property
    def cutoff(self) -> int:
        """No key outside the candidates has a true count above this. It may be too high."""
        return self._listing(0)[1]

    def _tracking(self) -> Tracking:
        return Tracking(self._k, self.capacity)


def _hot_keys(candidates: Sequence[StoredKey], n: int, cutoff: int) -> list[HotKey]:
    best_rival = max(cutoff, candidates[n][0] if n < len(candidates) else 0)
    return [
        HotKey(decode_key(kind, data, forms), estimate, lower, lower >= best_rival)
        for estimate, lower, kind, data, forms in candidates[:n]
    ]
