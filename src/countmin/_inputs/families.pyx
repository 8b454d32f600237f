"""Tells containers apart, once for each type: the questions cost more than a short batch does."""

from countmin._inputs.chunks cimport ChunkSource

import array
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set

from countmin._inputs.pandas import is_pandas

cdef enum:
    MOST_TYPES = 256  # so that classes made on the fly are not kept for ever

cdef dict families = {}


cdef Family classify(object cls) except *:
    if issubclass(cls, str):
        return TEXT
    if issubclass(cls, (bytes, bytearray, memoryview)):
        return BINARY
    if issubclass(cls, Mapping) and not issubclass(cls, Iterator):
        return MAPPING
    if issubclass(cls, ChunkSource):
        return CHUNK_SOURCE
    if is_pandas(cls):
        return PANDAS
    if hasattr(cls, "__arrow_c_stream__") or hasattr(cls, "__arrow_c_array__"):
        # len() alone is no sign of data in memory: on a DuckDB relation it runs the query.
        if hasattr(cls, "__len__") and (hasattr(cls, "null_count") or hasattr(cls, "num_rows")):
            return ARROW_IN_MEMORY
        return QUERY if hasattr(cls, "sql_query") else ARROW_STREAM
    if hasattr(cls, "__array__") or cls is array.array:
        return ARRAY
    if issubclass(cls, Set):
        return UNORDERED
    if issubclass(cls, (Sequence, MappingView)):
        return ORDERED
    return ITERABLE if hasattr(cls, "__iter__") else SCALAR


cdef Family family_of(object container) except *:
    cls = type(container)
    family = families.get(cls)
    if family is None:
        if len(families) >= MOST_TYPES:
            families.clear()
        family = families[cls] = <int>classify(cls)
    return <Family><int>family


cdef bint is_table(object item) except -1:
    """Whether it is a record batch or a data frame, of which an iterable may hold many."""
    return family_of(item) >= PANDAS and hasattr(type(item), "columns")
