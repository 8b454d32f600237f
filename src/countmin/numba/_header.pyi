from typing_extensions import Self, disjoint_base

ADDRESSES: dict[str, int]
MESSAGES: tuple[str, ...]
NOW: float
INT64: int
UINT64: int
BYTES: int
TEXT: int
OVERFLOW: int
INCOMPATIBLE: int
NO_MEMORY: int
LATE: int

@disjoint_base
class OwnedHandle:
    def __new__(cls, sketch: object) -> Self: ...
    @property
    def address(self) -> int: ...
    @property
    def state(self) -> int: ...
    def unlock(self) -> None: ...
