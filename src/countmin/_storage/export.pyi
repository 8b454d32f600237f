import numpy as np
from numpy.typing import NDArray

from countmin._engine.engine import Engine

def export(engine: Engine, buffer: NDArray[np.uint8], file: int | None = None) -> int: ...
