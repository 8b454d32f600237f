from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from countmin._engine.engine import Engine

def require(holds: object, subject: str) -> None: ...
def cells_of(engine: Engine, index: int) -> NDArray[Any]: ...
def restore_table(
    engine: Engine, index: int, total: int, slack: int, decays: int, cap_drop: int, flags: int
) -> None: ...
def restore_candidates(
    engine: Engine,
    index: int,
    cutoff: int,
    candidates: Iterable[tuple[int, int, int, bytes, bytes]],
) -> None: ...
def restore_time(engine: Engine, now: int, since: int, dropped: int) -> None: ...
