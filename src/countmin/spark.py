"""Counts Spark columns where they lie. Needs the `spark` extra, on the executors too."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column

from countmin._clusters import Mergeable, empty_maker, merged

__all__ = ["aggregate"]

# The driver receives one sketch for each 1,024 partitions. The number of levels is fixed
# because Spark may not know how many partitions there are until it has run.
FAN_IN, LEVELS = 32, 2
SCHEMA = "branch long, place long, sketch binary"
COUNT_TYPES = {"boolean", "byte", "short", "integer", "long", "float", "double", "decimal"}
KEY_TYPES = COUNT_TYPES | {
    *("string", "varchar", "char", "binary", "void"),
    *("date", "timestamp", "timestamp_ntz", "daytimeinterval"),
}


def aggregate(df: Any, column: Any, like: Mergeable, *, counts: Any = None) -> Mergeable:
    """Count a column of a DataFrame, or the rows of a list of columns, into a new sketch.

    A column, like the weights in `counts`, is given by name or as a Column. `like` gives the class
    and parameters, and is neither read nor changed. Each partition's Arrow batches are counted
    into a fresh sketch, and those merge as a tree. A null is skipped alone, and is None in a row.
    A retried task counts once, so estimates may be too high as in any sketch, and never too low.
    """
    new_sketch = empty_maker(like)
    keys = _selected(df, list(column) if isinstance(column, list | tuple) else [column], counts)
    counts_name = None if counts is None else keys.columns[-1]

    def count_partition(batches: Iterable[Any]) -> Iterator[Any]:
        sketch = new_sketch()
        for batch in batches:
            sketch.update(batch, counts_name)
        yield _row(TaskContext.get().partitionId(), sketch)

    def merge_branch(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        return pa.Table.from_batches([_row(rows[0]["branch"], _merge_rows(new_sketch, rows))])

    level = keys.mapInArrow(count_partition, SCHEMA)
    for _ in range(LEVELS):
        level = level.groupBy("branch").applyInArrow(merge_branch, SCHEMA)
    return _merge_rows(new_sketch, level.collect())


def _selected(df: Any, columns: list[Any], counts: Any) -> Any:
    """The keys' columns and then any counts, checked, and under names that cannot clash."""
    fields = df.select(*columns).schema.fields
    if not fields:
        raise TypeError("expected at least one column to make a key of")
    for field in fields:
        _check_key_type(field)
    if counts is not None:
        is_column = isinstance(counts, str | Column)
        types = (
            [field.dataType.typeName() for field in df.select(counts).schema] if is_column else []
        )
        if len(types) != 1 or types[0] not in COUNT_TYPES:
            raise TypeError("counts must be one column of numbers, given by name or as a Column")
        columns = [*columns, counts]
    selected = df.select(*columns)
    return selected.toDF(*(f"c{place}" for place in range(len(selected.columns))))


def _check_key_type(field: Any) -> None:
    type_name = field.dataType.typeName()
    if type_name == "struct":
        for inner in field.dataType.fields:
            _check_key_type(inner)
    elif type_name not in KEY_TYPES:
        is_nested = type_name in ("array", "map")
        raise TypeError(
            f"the column {reprlib.repr(field.name)} is of type {type_name}, which is no key: "
            + ("explode() it to count its items" if is_nested else "cast it to string")
        )


def _row(place: int, sketch: Mergeable) -> Any:
    columns = {"branch": [place // FAN_IN], "place": [place], "sketch": [sketch.to_bytes()]}
    return pa.record_batch(columns)


def _merge_rows(new_sketch: Callable[[], Mergeable], rows: Iterable[Any]) -> Mergeable:
    # In order of place, since a TopK's bounds depend on the order of its merges.
    read = cast(Callable[[bytes], Mergeable], type(new_sketch()).from_bytes)
    ordered = sorted(rows, key=lambda row: row["place"])
    return merged(new_sketch, (read(row["sketch"]) for row in ordered))
