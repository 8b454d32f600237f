"""Counts a Spark column where it lies. Needs the `spark` extra, on the executors too."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from countmin._clusters import Mergeable, blank_maker, merged

__all__ = ["aggregate"]

# The driver receives one sketch for each 1,024 partitions. The number of levels is fixed
# because Spark may not know how many partitions there are until it has run.
FAN_IN, LEVELS = 32, 2
SCHEMA = "branch long, place long, sketch binary"
KEY_TYPES = {
    *("string", "varchar", "char", "binary", "boolean", "void"),
    *("byte", "short", "integer", "long", "float", "double"),
}


def aggregate(df: Any, column: Any, like: Mergeable) -> Mergeable:
    """Count one column of a DataFrame, given by name or as a Column, into a new sketch.

    `like` gives the class and parameters, and is neither read nor changed. Each partition's Arrow
    batches are counted into a fresh sketch, and those merge as a tree. Nulls are skipped.
    A retried task counts once, so estimates may be too high as in any sketch, and never too low.
    """
    new_sketch = blank_maker(like)
    keys = df.select(column)
    types = [field.dataType for field in keys.schema.fields]
    if len(types) != 1 or types[0].typeName() not in KEY_TYPES:
        raise TypeError(
            "expected one column of strings, binary, integers, floats or booleans, not "
            f"{', '.join(kind.simpleString() for kind in types)}: cast it to one of those"
        )

    def count_partition(batches: Iterable[Any]) -> Iterator[Any]:
        sketch = new_sketch()
        for batch in batches:
            sketch.update(batch)
        yield _row(TaskContext.get().partitionId(), sketch)

    def merge_branch(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        return pa.Table.from_batches([_row(rows[0]["branch"], _merge_rows(new_sketch, rows))])

    level = keys.mapInArrow(count_partition, SCHEMA)
    for _ in range(LEVELS):
        level = level.groupBy("branch").applyInArrow(merge_branch, SCHEMA)
    return _merge_rows(new_sketch, level.collect())


def _row(place: int, sketch: Mergeable) -> Any:
    columns = {"branch": [place // FAN_IN], "place": [place], "sketch": [sketch.to_bytes()]}
    return pa.record_batch(columns)


def _merge_rows(new_sketch: Callable[[], Mergeable], rows: Iterable[Any]) -> Mergeable:
    # In order of place, since a TopK's bounds depend on the order of its merges.
    read = type(new_sketch()).from_bytes
    ordered = sorted(rows, key=lambda row: row["place"])
    return merged(new_sketch, (read(row["sketch"]) for row in ordered))
