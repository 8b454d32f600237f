from typing import NamedTuple, final

import numpy as np
from numpy.typing import NDArray

@final
class Pile:
    def __init__(self, room: memoryview) -> None: ...
    @property
    def text(self) -> memoryview: ...
    @property
    def lines(self) -> NDArray[np.uint32]: ...
    @property
    def ends(self) -> NDArray[np.uint32]: ...

class Sorted(NamedTuple):
    size: int
    lines: int
    plain: Pile
    regular: Pile
    odd: Pile
    has_quotes: bool
    inside: int
    first_inside: int

@final
class RowFinder:
    def __init__(self, delimiter: bytes, width: int, header: bytes, spaced: bool) -> None: ...
    def sort(self, text: memoryview, ended: bool, full: bool) -> Sorted: ...
