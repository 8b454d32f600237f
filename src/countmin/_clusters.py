"""What the Dask and Spark adapters share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from countmin import CountMinSketch, TopK

Mergeable = TypeVar("Mergeable", CountMinSketch, TopK)


def blank_maker(like: Mergeable) -> Callable[[], Mergeable]:
    """Makes empty sketches like this one, and is small to send however large they are."""
    if not isinstance(like, CountMinSketch | TopK):
        raise TypeError(f"like must be a CountMinSketch or a TopK, not {type(like).__name__}")
    return partial(type(like)._empty, like._parameters)


def merged(new_sketch: Callable[[], Mergeable], sketches: Iterable[Mergeable]) -> Mergeable:
    """Into a new sketch, so that a task that is run again finds its inputs unchanged."""
    result = new_sketch()
    for sketch in sketches:
        result.merge(sketch)
    return result
