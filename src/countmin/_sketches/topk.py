"""TopK."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from countmin._engine.parameters import Parameters, SketchClass
from countmin._sketches.base import WithDecay
from countmin._sketches.hot_keys import WithHotKeys
from countmin._sketches.key_types import Keys, KeyT
from countmin._sketches.owner import with_own_methods
from countmin._sketches.sizing import checked_seed, k_and_capacity, shape_for_top, sized
from countmin._storage.format import Path
from countmin._support.arguments import flag
from countmin.cmsketch_core import PACKED_CELL


@with_own_methods
class TopK(WithHotKeys[KeyT], WithDecay[KeyT]):
    """A sketch that also names its `k` hottest keys, with hard bounds on their counts.

    A key can be missed only if its count is at most `cutoff`.

    Args:
        k: How many keys most_common() and ranking() give by default.
        keys, counts: Anything that update() takes, to count at once.
        capacity: The most candidate keys to keep: 8 * k by default, and at least 256.
        epsilon, delta, width, depth, memory, seed, shared: As for CountMinSketch. The table's
            default size suits `k`, and `memory` does not cover the candidates.
        packed: Use a packed, conservative table, which finds the top keys in far less memory.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _class = SketchClass.TopK

    def __init__(
        self,
        k: int,
        keys: Keys[KeyT] | None = None,
        *,
        counts: Any = None,
        capacity: int | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        memory: int | str | None = None,
        seed: int = 0,
        packed: bool = False,
        shared: Path | None = None,
    ) -> None:
        if keys is None and isinstance(k, Iterable) and getattr(k, "shape", None) != ():
            raise TypeError(
                f"k must be a whole number, not a {type(k).__name__}: the keys come second, as in "
                "TopK(10, keys)"
            )
        k, capacity = k_and_capacity("k", k, capacity)
        cells = (PACKED_CELL, True) if flag("packed", packed) else (8, False)
        defaults = Parameters(
            self._class, *shape_for_top(k), checked_seed(seed), *cells, k, capacity
        )
        self._open(sized(defaults, epsilon, delta, width, depth, memory), shared)
        self.update(keys, counts)

    @property
    def k(self) -> int:
        """How many keys most_common() and ranking() give by default."""
        return self._parameters.k
