from collections.abc import Callable
from typing import Any, final

from countmin._engine.engine import Engine
from countmin._engine.parameters import Parameters
from countmin._engine.ring import Ring

@final
class WindowEngine(Ring): ...

def new_engine(
    parameters: Parameters, clock: Callable[[], Any] | None = None, shared_file: Any = None
) -> Engine: ...
