"""CountMinSketch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from countmin._engine import whole
from countmin._engine.parameters import Parameters, SketchClass
from countmin._sketches.base import Sketch, WithDecay
from countmin._sketches.key_types import Keys, KeyT
from countmin._sketches.owner import with_own_methods
from countmin._sketches.sizing import (
    DEFAULT_DEPTH,
    DEFAULT_WIDTH,
    PACKED_DEPTH,
    checked_seed,
    sized,
)
from countmin._storage.format import Path
from countmin._support.arguments import flag, shown
from countmin.cmsketch_core import PACKED_CELL

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@with_own_methods
class CountMinSketch(WithDecay[KeyT]):
    """Counts keys in fixed memory, and never undercounts.

    The default size tells hot keys from cold ones. To count rare keys too, pass `packed=True` and
    a `memory` of about 8 bytes for each distinct key.

    Args:
        keys, counts: Anything that update() takes, to count at once.
        epsilon: The most that an estimate is too high by, as a share of the total (0.001).
        delta: The chance that one key's estimate is higher still (0.001).
        width: Cells in a row, in place of `epsilon`.
        depth: Rows, in place of `delta`.
        memory: The table's size in place of `epsilon`, as bytes or as text such as "64M".
        seed: Chooses the hash functions. Only sketches with the same seed can merge.
        conservative: Raise only the counters that must rise, which about halves the error. The
            table then depends on the order of the keys.
        dtype: "uint32", "uint16" or "uint8" fits more cells in the memory, and caps their counts.
        packed: Keep up to 16 small counters in each cell. This caps nothing and has far less error.
            It is conservative and has a depth of 4, unless told otherwise.
        shared: The path of a file through which all processes that name it count together.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _class = SketchClass.CountMinSketch

    def __init__(
        self,
        keys: Keys[KeyT] | None = None,
        *,
        counts: Any = None,
        epsilon: float | None = None,
        delta: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        memory: int | str | None = None,
        seed: int = 0,
        conservative: bool | None = None,
        dtype: DTypeLike = "uint64",
        packed: bool = False,
        shared: Path | None = None,
    ) -> None:
        cell_type, default_depth = _cell_bytes(dtype), DEFAULT_DEPTH
        if packed := flag("packed", packed):
            if cell_type != 8:
                raise ValueError("packed cells are 64-bit words, so leave dtype out")
            cell_type, default_depth = PACKED_CELL, PACKED_DEPTH
        conservative = packed if conservative is None else flag("conservative", conservative)
        defaults = Parameters(
            self._class, DEFAULT_WIDTH, default_depth, checked_seed(seed), cell_type, conservative
        )
        self._open(sized(defaults, epsilon, delta, width, depth, memory), shared)
        self.update(keys, counts)

    def inner_product(self, other: CountMinSketch[Any]) -> int:
        """The sum, over all keys, of the two counts' product: maybe too high, never too low."""
        if not isinstance(other, Sketch):
            raise TypeError(f"expected a sketch, not {type(other).__name__}")
        return whole.inner_product(self._engine, other._engine)


def _cell_bytes(dtype: DTypeLike) -> int:
    try:
        cell = np.dtype(dtype)
    except (TypeError, ValueError):
        cell = None
    if cell is None or cell.kind != "u":
        raise ValueError(f"dtype must be uint8, uint16, uint32 or uint64, not {shown(dtype)}")
    return cell.itemsize
