from typing import NamedTuple, final

import numpy as np
from numpy.typing import NDArray

class Sorted(NamedTuple):
    size: int
    lines: int
    regular_size: int
    regular_lines: NDArray[np.uint32]
    is_quoted: bool
    odd_text: bytes
    odd_rows: NDArray[np.uint32]
    inside: int
    first_inside: int

@final
class RowFinder:
    def __init__(self, delimiter: bytes, width: int, header: bytes, spaced: bool) -> None: ...
    def sort(self, text: memoryview, ended: bool, full: bool) -> Sorted: ...
