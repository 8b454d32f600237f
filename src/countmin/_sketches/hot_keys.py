"""Listing the hottest keys: what TopK and WindowedSketch(top=k) share."""

from __future__ import annotations

import math
import sys
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from countmin._engine.listing import Listing, listing_of
from countmin._keys.decoding import decode_key
from countmin._sketches.base import Sketch
from countmin._sketches.key_types import KeyT
from countmin._support.arguments import proportion, whole_number

if TYPE_CHECKING:

    class HotKey(NamedTuple, Generic[KeyT]):
        key: KeyT
        estimate: int
        lower: int
        certain: bool

else:  # Python 3.10 has no generic NamedTuple, but any tuple type takes a subscript

    class HotKey(NamedTuple):
        """A key with hard bounds on its count: `lower <= true count <= estimate`."""

        key: Any
        estimate: int
        lower: int
        certain: bool

    HotKey.__module__ = "countmin"
    HotKey.key.__doc__ = "The key, exactly, as the standard type that it had on admission."
    HotKey.estimate.__doc__ = "Its count: maybe too high, never too low."
    HotKey.lower.__doc__ = "Its count: maybe too low, never too high."
    HotKey.certain.__doc__ = "Whether it is proved to be in the true top n."


class WithHotKeys(Sketch[KeyT]):
    __slots__ = ()

    def _listing(self, limit: int) -> Listing:
        if not self.capacity:
            raise TypeError("this window keeps no keys: make it with top=k to list the hottest")
        return listing_of(self._engine, limit)

    def ranking(self, n: int | None = None) -> list[HotKey[KeyT]]:
        """The n hottest candidates (k by default), each with hard bounds on its count.

        A key that is not `certain` may have taken the place of a hotter one.
        """
        n = self._parameters.k if n is None else whole_number("n", n, 0, sys.maxsize)
        limit = min(n, self.capacity) + 1
        listing = self._listing(limit)
        return _hot_keys(list(islice(listing, limit)), n, listing.cutoff)

    def most_common(self, n: int | None = None) -> list[tuple[KeyT, int]]:
        """The n hottest keys (k by default) and their estimates, as Counter gives them.

        A key is listed only if at least half of its estimate was really seen. So a count is never
        too low or more than twice too high, and the list is short if few keys stand out from the
        noise. ranking() shows the others too.
        """
        return [(hot.key, hot.estimate) for hot in self.ranking(n) if 2 * hot.lower >= hot.estimate]

    def heavy_hitters(self, share: float) -> list[HotKey[KeyT]]:
        """Every key whose true count may reach `share` of the total.

        It may list a key that falls short, but never misses one: it raises ValueError instead.
        """
        ratio = proportion("share", share)
        listing = self._listing(self.capacity)
        least = math.ceil(ratio * listing.total)
        if listing.cutoff and listing.cutoff >= least:
            raise ValueError(
                f"a key that is not tracked may have a share of "
                f"{listing.cutoff / max(listing.total, 1):.3g}, so those that reach {share} cannot "
                "all be listed: ask for a larger share, or count with a larger capacity or width"
            )
        candidates, n = [], 0
        for candidate in listing:
            candidates.append(candidate)
            if candidate[0] < least:
                break
            n += 1
        return _hot_keys(candidates, n, listing.cutoff)

    @property
    def cutoff(self) -> int:
        """No key outside the candidates has a true count above this."""
        return self._listing(0).cutoff

    @property
    def capacity(self) -> int:
        """The most candidates that are kept. In a window, that is for each bucket."""
        return self._parameters.capacity


def _hot_keys(
    candidates: list[tuple[int, int, int, bytes, bytes]], n: int, cutoff: int
) -> list[HotKey[KeyT]]:
    best_rival = max(cutoff, candidates[n][0] if n < len(candidates) else 0)
    return [
        HotKey(decode_key(kind, data, forms), estimate, lower, lower >= best_rival)
        for estimate, lower, kind, data, forms in candidates[:n]
    ]
