from typing_extensions import disjoint_base

from countmin._engine.engine import Engine

@disjoint_base
class Ring(Engine):
    def advance(self, time: int) -> None: ...
    def times(self) -> tuple[int | None, int, int]: ...
