from typing_extensions import disjoint_base

from countmin._sketches.methods import Counting
from countmin._storage.format import StoredKey

CAPACITY_LIMIT: int

@disjoint_base
class Tracking(Counting):
    @property
    def _k(self) -> int: ...
    @property
    def capacity(self) -> int: ...
    def _candidates(self, limit: int | None) -> tuple[int, int, list[StoredKey]]: ...
