import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from countmin._cli.readers.json_table import Paths
from countmin._cli.readers.rows import Rows

@disjoint_base
class Records(Rows):
    def __init__(
        self,
        text: bytes | memoryview,
        paths: Paths,
        weighted: bool,
        bounds: NDArray[np.int64] | None = None,
    ) -> None: ...

def find_records(text: bytes | memoryview, ended: bool) -> tuple[int, NDArray[np.int64]]: ...
