from typing_extensions import Self, disjoint_base

ADDRESSES: dict[str, int]
MESSAGES: tuple[str, ...]
NOW: float
BATCH_SIZE: int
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
    def state(self) -> int: ...
