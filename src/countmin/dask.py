"""Counts a Dask collection where it lies. Needs the `dask` extra."""

from collections.abc import Callable
from typing import Any

import dask

from countmin._clusters import Mergeable, blank_maker, merged

__all__ = ["aggregate"]

FAN_IN = 8


def aggregate(collection: Any, like: Mergeable, **compute_options: Any) -> Mergeable:
    """Count a bag, a one-dimensional array or a series into a new sketch.

    `like` gives the class and parameters, and is neither read nor changed. Each partition is
    counted into a fresh sketch, and those merge as a tree. Other keywords go to `compute`.
    A retried task counts once, so estimates may be too high as in any sketch, and never too low.
    """
    new_sketch = blank_maker(like)
    if not hasattr(type(collection), "to_delayed"):
        raise TypeError(f"expected a Dask bag, array or series, not {type(collection).__name__}")
    if hasattr(type(collection), "columns"):
        if len(collection.columns) != 1:
            raise TypeError("expected one column of the DataFrame: pass frame[name]")
    elif getattr(collection, "ndim", 1) != 1:
        raise ValueError("expected a one-dimensional array: pass array.ravel()")
    count, merge = dask.delayed(_count_partition), dask.delayed(merged)
    level = [count(new_sketch, partition) for partition in collection.to_delayed()]
    while len(level) > 1:
        level = [merge(new_sketch, level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    result: Mergeable = level[0].compute(**compute_options) if level else new_sketch()
    return result


def _count_partition(new_sketch: Callable[[], Mergeable], partition: Any) -> Mergeable:
    sketch = new_sketch()
    sketch.update(partition)
    return sketch
