"""CountMinSketch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from countmin._sketches.base import Decaying
from countmin._sketches.methods import with_own_methods
from countmin._sketches.sizing import table_shape
from countmin._storage.format import Kind, Stored, StoredTable

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Self


@with_own_methods
class CountMinSketch(Decaying):
    """Counts keys in fixed memory, and never undercounts.

    An estimate exceeds the truth by more than `epsilon * total()` with a chance of at most `delta`.
    Both default to 0.001. `width` or `memory` (in bytes) can replace `epsilon`, and `depth` can
    replace `delta`. `conservative=True` lowers the error at some cost in speed. A `dtype` narrower
    than uint64 fits more cells in the same memory, and caps counts at its maximum.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _kind = Kind.PLAIN

    def __init__(
        self,
        keys: Any = None,
        *,
        epsilon: float | None = None,
        delta: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        memory: int | None = None,
        seed: int = 0,
        conservative: bool = False,
        dtype: DTypeLike = "uint64",
    ) -> None:
        cell = _cell_type(dtype)
        if conservative not in (True, False):
            raise TypeError(f"conservative must be True or False, not {conservative!r}")
        shape = table_shape(epsilon, delta, width, depth, memory, seed, cell.itemsize)
        self._setup(**shape, dtype=cell, conservative=conservative)
        self.update(keys)

    def inner_product(self, other: CountMinSketch) -> int:
        """The sum, over all keys, of the two counts' product: maybe too high, never too low."""
        if self.conservative:
            raise ValueError("the inner product of conservative sketches would undercount")
        product = self._inner_product(other)
        if product is None:
            raise ValueError("the inner product of a saturated sketch would undercount")
        return product

    def _options(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "conservative": self.conservative}

    def _store(self) -> Stored:
        return Stored(self._shape(), [StoredTable(*self._export_table())])

    @classmethod
    def _restore(cls, stored: Stored) -> Self:
        shape = stored.shape
        sketch = cls._new(shape, dtype=f"u{shape.cell_bytes}", conservative=shape.conservative)
        sketch._restore_table(stored.tables[0])
        return sketch

    def _blank(self) -> Self:
        return self._new(self._shape(), **self._options())


def _cell_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        cell = np.dtype(dtype)
    except TypeError:
        cell = None
    if cell is None or cell.kind != "u":
        raise ValueError(f"dtype must be uint8, uint16, uint32 or uint64, not {dtype!r}")
    return cell
