from typing import SupportsIndex

from typing_extensions import disjoint_base

from countmin._sketches.methods import _Key
from countmin._sketches.tracking import Tracking
from countmin._storage.format import StoredTable

@disjoint_base
class Ranking(Tracking):
    def _setup(  # type: ignore[override]
        self, width: int, depth: int, seed: int, *, k: int, capacity: int
    ) -> None: ...
    def add(self, key: _Key, count: SupportsIndex = 1) -> None: ...
    def _restore_candidates(self, stored: StoredTable) -> None: ...
