from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from countmin._inputs.chunks import Chunk

CHUNK_BYTES: int

def chunk_length(dtype: np.dtype[Any]) -> int: ...
def masked_chunk(values: NDArray[Any], missing: Any, dictionary: Chunk | None = None) -> Chunk: ...
def array_chunks(array: NDArray[Any], nesting: int = 0) -> Iterator[Chunk]: ...
def as_aware(chunk: Chunk) -> Chunk: ...
