"""Containers that are read in chunks, series of tables, and columns that counts= or at= name."""

cimport numpy as cnp

from countmin._inputs.chunks cimport ChunkSource
from countmin._inputs.families cimport (
    ARRAY, ARROW_IN_MEMORY, CHUNK_SOURCE, ITERABLE, ORDERED, PANDAS, Family, family_of, is_table,
)

import reprlib
from collections import deque
from functools import partial

import numpy as np

from countmin._inputs.arrays import array_chunks
from countmin._inputs.arrow import arrow_chunks, arrow_parts
from countmin._inputs.pandas import pandas_chunks, pandas_columns, pandas_values
from countmin._inputs.rows import column_places, row_chunks

cnp.import_array()


cdef object container_chunks(object container):
    """Of a container of the family ARRAY or a later one."""
    cdef Family family = family_of(container)
    if family == ARRAY:
        return array_chunks(np.asanyarray(container))
    if family == CHUNK_SOURCE:
        return container._chunks()
    if family == PANDAS:
        return pandas_chunks(pandas_values(container))
    return arrow_chunks(container)


cdef object checked_table(object item):
    if not is_table(item):
        raise TypeError(f"expected a record batch or a data frame, not {type(item).__name__}")
    return item


def table_chunks(tables):
    """Of an iterable of record batches or data frames."""
    for table in tables:
        yield from container_chunks(checked_table(table))


def key_chunks(columns):
    if len(columns) == 1:
        return container_chunks(columns[0])
    return row_chunks([container_chunks(column) for column in columns])


cdef bint has_named_fields(object container) except -1:
    return cnp.PyArray_Check(container) and container.dtype.names is not None


def table_parts(table, named):
    """For each stretch of a table's rows, what opens its keys and each named column."""
    if has_named_fields(table):
        names, columns = list(table.dtype.names), [table[name] for name in table.dtype.names]
    elif family_of(table) == PANDAS:
        names, columns = pandas_columns(table)
    else:
        for chunks in arrow_parts(table, named):
            yield [partial(iter, [chunk]) for chunk in chunks]
        return
    rest, taken = column_places(names, named)
    groups = [[columns[place] for place in rest], *[[columns[place]] for place in taken]]
    yield [partial(key_chunks, group) for group in groups]


def series_parts(tables, named):
    for table in tables:
        yield from table_parts(checked_table(table), named)


def stored_chunks(parts, index):
    for part in parts:
        yield from part[index]()


def streamed_chunks(parts, queues, index):
    """Whichever column is read first takes the next part, and leaves the others theirs."""
    while True:
        if not queues[index]:
            for queue, open_chunks in zip(queues, next(parts, ())):
                queue.append(open_chunks)
            if not queues[index]:
                return
        yield from queues[index].popleft()()


cdef tuple take_named_columns(object keys, object counts, object at):
    """The arguments of update(), with each name replaced by that column, taken out of the keys."""
    named = [name for name in (counts, at) if isinstance(name, str)]
    cdef Family family = family_of(keys)
    if family == ITERABLE or (family == ORDERED and (not len(keys) or is_table(next(iter(keys))))):
        parts = series_parts(keys, named)
    elif has_named_fields(keys) or is_table(keys) or family > PANDAS:
        parts = table_parts(keys, named)
    else:
        wanted = "at must be epoch seconds or aware times"
        if isinstance(counts, str):
            wanted = "counts must be numbers"
        raise TypeError(
            f"{wanted}, not the str {reprlib.repr(named[0])}: only a table has columns to name, "
            f"and the keys are a {type(keys).__name__}, not a table"
        )
    indexes = range(1 + len(named))
    if ARRAY <= family <= ARROW_IN_MEMORY:  # so that its counts are checked before any is added
        parts = list(parts)
        sources = [ChunkSource(partial(stored_chunks, parts, i), len(keys)) for i in indexes]
    else:
        queues = [deque() for _ in indexes]
        sources = [ChunkSource(partial(streamed_chunks, parts, queues, i), -1) for i in indexes]
        (<ChunkSource>sources[0]).origin = keys
    return (
        sources[0],
        sources[1] if isinstance(counts, str) else counts,
        sources[len(named)] if isinstance(at, str) else at,
    )
