from typing import final

import numpy as np
from numpy.typing import NDArray

from countmin._cli.readers.json_table import Paths
from countmin._cli.readers.rows import Rows

@final
class Place:
    def __init__(
        self, descriptor: object, inner: Paths | None, following: Place | None
    ) -> None: ...

@final
class Records(Rows):
    def __init__(
        self,
        text: bytes | memoryview,
        paths: Paths,
        weighted: bool,
        bounds: NDArray[np.int64] | None = None,
    ) -> None: ...

def find_records(text: bytes | memoryview, ended: bool) -> tuple[int, NDArray[np.int64]]: ...
