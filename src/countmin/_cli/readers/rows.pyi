from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from countmin._inputs.chunks import Chunk

class Gap(IntEnum):
    BLANK = 0
    NO_KEY = 1
    NO_WEIGHT = 2
    TOO_LONG = 3
    NOT_JSON = 4
    TOO_MANY_VALUES = 5
    COMMENT = 6
    REPEATED_HEADER = 7
    UNCLOSED_QUOTE = 8
    INSIDE_QUOTES = 9

@disjoint_base
class Rows:
    def __init__(self, parts: int, weighted: bool) -> None: ...
    @property
    def lines(self) -> int: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Chunk, NDArray[np.uint64] | None]: ...
    def gaps(self) -> dict[Gap, tuple[int, int]]: ...

@disjoint_base
class Listed(Rows):
    def __init__(
        self,
        items: Iterable[tuple[int, Gap | Sequence[str | bytes | None]]],
        lines: int,
        parts: int = 1,
        weighted: bool = False,
    ) -> None: ...

@disjoint_base
class Cells(Rows):
    def __init__(
        self,
        arrays: list[Any],
        weighted: bool,
        line_numbers: NDArray[np.uint32] | None = None,
        trims: bool = False,
    ) -> None: ...
