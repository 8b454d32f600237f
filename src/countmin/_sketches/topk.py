"""TopK."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from countmin._sketches.base import Decaying
from countmin._sketches.hot_keys import Ranked, default_shape, tracking_for
from countmin._sketches.methods import with_own_methods
from countmin._sketches.ranking import Ranking
from countmin._sketches.sizing import table_shape
from countmin._storage.format import Kind, Stored, StoredTable

if TYPE_CHECKING:
    from typing_extensions import Self


@with_own_methods
class TopK(Ranking, Ranked, Decaying):
    """A sketch that also names its `k` hottest keys, with hard bounds on their counts.

    Estimates may be too high and are never too low. A key can be missed only if its count is at
    most `cutoff`. It keeps at most `capacity` candidate keys. That and the table's size default to
    what suits `k`; the sizing keywords are CountMinSketch's.
    """

    __module__ = "countmin"
    __slots__ = ("__weakref__",)
    _kind = Kind.TOP_K

    def __init__(
        self,
        k: int,
        keys: Any = None,
        *,
        capacity: int | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        width: int | None = None,
        depth: int | None = None,
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        tracking = tracking_for("k", k, capacity)
        shape = table_shape(
            epsilon, delta, width, depth, memory, seed, default=default_shape(tracking.k)
        )
        self._setup(**shape, **tracking._asdict())
        self.update(keys)

    @property
    def k(self) -> int:
        """How many keys most_common() and ranking() give by default. They may give fewer."""
        return self._k

    def _options(self) -> dict[str, Any]:
        return self._tracking()._asdict()

    def _blank(self) -> Self:
        return self._new(self._shape(), **self._options())

    def _store(self) -> Stored:
        frozen = self._frozen()
        table = StoredTable(*frozen._export_table(), *frozen._candidates(None)[1:])
        return Stored(self._shape(), [table], self._tracking())

    @classmethod
    def _restore(cls, stored: Stored) -> Self:
        sketch = cls._new(stored.shape, **stored.tracking._asdict())
        sketch._restore_table(stored.tables[0])
        sketch._restore_candidates(stored.tables[0])
        return sketch
