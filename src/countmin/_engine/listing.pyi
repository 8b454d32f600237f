from collections.abc import Iterator

from typing_extensions import disjoint_base

from countmin._engine.engine import Engine

@disjoint_base
class Listing:
    @property
    def total(self) -> int: ...
    @property
    def cutoff(self) -> int: ...
    def __iter__(self) -> Iterator[tuple[int, int, int, bytes, bytes]]: ...

def listing_of(engine: Engine, limit: int) -> Listing: ...
