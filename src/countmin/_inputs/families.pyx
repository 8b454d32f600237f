"""Tells containers apart, once for each type: the questions cost more than a short batch does."""

import array
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set

from countmin._inputs.pandas import is_pandas

cdef enum:
    MOST_TYPES = 256  # so that classes made on the fly are not kept for ever

cdef dict families = {}


cdef Family classify(object kind) except *:
    if issubclass(kind, str):
        return TEXT
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return BINARY
    if issubclass(kind, Mapping) and not issubclass(kind, Iterator):
        return MAPPING
    if is_pandas(kind):
        return PANDAS
    if hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__"):
        # len() alone is no sign of data in memory: on a DuckDB relation it runs the query.
        if hasattr(kind, "__len__") and (hasattr(kind, "null_count") or hasattr(kind, "num_rows")):
            return ARROW_IN_MEMORY
        return ARROW_STREAM
    if hasattr(kind, "__array__") or kind is array.array:
        return ARRAY
    if issubclass(kind, Set):
        return UNORDERED
    if issubclass(kind, (Sequence, MappingView)):
        return ORDERED
    return ITERABLE if hasattr(kind, "__iter__") else SCALAR


cdef Family family_of(object container) except *:
    kind = type(container)
    family = families.get(kind)
    if family is None:
        if len(families) >= MOST_TYPES:
            families.clear()
        family = families[kind] = <int>classify(kind)
    return <Family><int>family
