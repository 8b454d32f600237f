from typing_extensions import disjoint_base

from countmin._format import StoredTable
from countmin._tracking import Tracking

@disjoint_base
class Ranking(Tracking):
    def _setup(  # type: ignore[override]
        self, width: int, depth: int, seed: int, *, k: int, capacity: int
    ) -> None: ...
    def _restore_candidates(self, stored: StoredTable) -> None: ...
