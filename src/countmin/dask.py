"""Counts a Dask collection where it lies. Needs the `dask` extra."""

import reprlib
from collections.abc import Callable
from typing import Any

import dask

from countmin._clusters import Mergeable, empty_maker, merged

__all__ = ["aggregate"]

FAN_IN = 8
# Dask's schedulers ignore a keyword that they do not know, so it is checked here.
COMPUTE_OPTIONS = {
    *("scheduler", "optimize_graph", "num_workers", "pool", "chunksize", "cache", "callbacks"),
    *("rerun_exceptions_locally", "initializer", "func_loads", "func_dumps"),
    *("workers", "allow_other_workers", "resources", "retries", "priority", "fifo_timeout"),
    "direct",
}


def aggregate(
    collection: Any, like: Mergeable, *, counts: Any = None, **compute_options: Any
) -> Mergeable:
    """Count a bag, a series, or the values or rows of an array or a data frame, into a new sketch.

    `like` gives the class and parameters, and is neither read nor changed. `counts` names a
    frame's column of weights or, for an array, is a Dask array of them. Other keywords go to
    `compute`. Each partition is counted into a fresh sketch, and those merge as a tree.
    A retried task counts once, so estimates may be too high as in any sketch, and never too low.
    """
    new_sketch = empty_maker(like)
    if unknown := sorted(compute_options.keys() - COMPUTE_OPTIONS):
        raise TypeError(
            f"aggregate() got the keyword {reprlib.repr(unknown[0])}, which is neither its own nor "
            "an option of Dask's compute()"
        )
    count, merge = dask.delayed(_count_partition), dask.delayed(merged)
    level = [count(new_sketch, *batch) for batch in _batches(collection, counts)]
    while len(level) > 1:
        level = [merge(new_sketch, level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    result: Mergeable = level[0].compute(**compute_options) if level else new_sketch()
    return result


def _batches(collection: Any, counts: Any) -> list[tuple[Any, Any]]:
    """Each partition, with the `counts` that update() takes for it."""
    cls = type(collection)
    if not hasattr(cls, "to_delayed"):
        raise TypeError(f"expected a Dask bag, array, series or data frame, not {cls.__name__}")
    if _is_array(collection):
        return _array_batches(collection, counts)
    if counts is not None and not (isinstance(counts, str) and getattr(collection, "ndim", 1) == 2):
        # Two collections need not have the same partitions, or their rows in the same order.
        raise TypeError(
            "counts must name a column of a data frame: put the keys and their weights in one, "
            'and pass counts="its name"'
        )
    return [(partition, counts) for partition in collection.to_delayed()]


def _is_array(collection: object) -> bool:
    return hasattr(type(collection), "rechunk") and hasattr(type(collection), "to_delayed")


def _array_batches(array: Any, counts: Any) -> list[tuple[Any, Any]]:
    if array.ndim not in (1, 2):
        raise ValueError(f"expected an array of values or of rows, not of {array.ndim} dimensions")
    if array.ndim == 2 and array.numblocks[1] > 1:
        array = array.rechunk({1: -1})
    blocks = array.to_delayed().ravel()
    if counts is None or isinstance(counts, str):  # which names a field of its records
        return [(block, counts) for block in blocks]
    if not _is_array(counts):
        raise TypeError(f"counts for a Dask array must be one too, not {type(counts).__name__}")
    if counts.shape != array.shape[:1] or not array.size >= 0 <= counts.size:  # NaN if unknown
        raise ValueError(
            f"counts of shape {counts.shape} do not match keys of shape {array.shape}; "
            "compute_chunk_sizes() finds a shape that is unknown"
        )
    return list(zip(blocks, counts.rechunk(array.chunks[:1]).to_delayed(), strict=True))


def _count_partition(new_sketch: Callable[[], Mergeable], keys: Any, counts: Any) -> Mergeable:
    sketch = new_sketch()
    sketch.update(keys, counts)
    return sketch
