"""What the Dask and Spark adapters share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

from countmin import CountMinSketch, TopK
from countmin._engine.parameters import Parameters

Mergeable = TypeVar("Mergeable", bound=CountMinSketch[Any] | TopK[Any])


def empty_maker(like: Mergeable) -> Callable[[], Mergeable]:
    """Makes empty sketches like this one, and is small to send however large they are."""
    if not isinstance(like, CountMinSketch | TopK):
        raise TypeError(f"like must be a CountMinSketch or a TopK, not {type(like).__name__}")
    return partial(_empty, type(like), like._parameters, dict(getattr(like, "__dict__", {})))


def _empty(cls: type[Mergeable], parameters: Parameters, attributes: dict[str, Any]) -> Mergeable:
    sketch = cast(Mergeable, cls._empty(parameters))
    sketch.__setstate__(({}, attributes))  # a subclass's own, as copy() gives them
    return sketch


def merged(new_sketch: Callable[[], Mergeable], sketches: Iterable[Mergeable]) -> Mergeable:
    """Into a new sketch, so that a task that is run again finds its inputs unchanged."""
    result = new_sketch()
    for sketch in sketches:
        result.merge(sketch)
    return result
