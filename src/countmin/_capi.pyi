from typing_extensions import Self, disjoint_base

from countmin._engine.engine import Engine

ADDRESSES: dict[str, int]
MESSAGES: list[str]
table: object

@disjoint_base
class OwnedHandle:
    def __new__(cls, sketch: Engine) -> Self: ...
    @property
    def address(self) -> int: ...
    def unlock(self) -> None: ...
