from typing import SupportsIndex

from typing_extensions import disjoint_base

from countmin._counting import _Key
from countmin._format import StoredTable
from countmin._tracking import Tracking

@disjoint_base
class Ranking(Tracking):
    def _setup(  # type: ignore[override]
        self, width: int, depth: int, seed: int, *, k: int, capacity: int
    ) -> None: ...
    def add(self, key: _Key, count: SupportsIndex = 1) -> None: ...
    def _restore_candidates(self, stored: StoredTable) -> None: ...
