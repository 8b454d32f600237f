import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from countmin._cli.readers.rows import Rows

@disjoint_base
class Lines(Rows):
    def __init__(
        self,
        text: bytes | memoryview,
        fields: Sequence[int] = (0,),
        weight: int | None = None,
        delimiter: bytes | None = None,
        quoted: bool = False,
    ) -> None: ...

@disjoint_base
class PlainRows(Lines):
    def __init__(
        self,
        text: bytes | memoryview,
        fields: Sequence[int],
        weight: int | None,
        delimiter: bytes,
        quoted: bool,
        line_numbers: NDArray[np.uint32],
    ) -> None: ...

@disjoint_base
class Matches(Lines):
    def __init__(
        self,
        text: bytes | memoryview,
        pattern: re.Pattern[str],
        groups: Sequence[int],
        weight: int | str | None = None,
        delimiter: bytes | None = None,
        quoted: bool = False,
    ) -> None: ...
