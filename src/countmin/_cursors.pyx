"""Any container of keys, counts or times as a series of Columns."""

cimport cython
cimport numpy as cnp
from cpython.iterator cimport PyIter_Check
from cpython.list cimport PyList_CheckExact
from cpython.tuple cimport PyTuple_CheckExact

from countmin._chunks cimport array_chunk, sequence_chunk
from countmin._columns cimport (
    NULLS, SEQUENCE, SIGNED, holds_numbers, holds_objects,
)
from countmin._numbers cimport as_count, as_time
from countmin.cmsketch_core cimport BLOCK

import array
from collections.abc import Mapping, MappingView, Sequence, Set
from types import GeneratorType

import numpy as np

from countmin._arrow import arrow_chunks
from countmin._chunks import array_chunks
from countmin._pandas import pandas_chunks, pandas_values

cnp.import_array()

cdef tuple ROLE_NAMES = ("keys", "counts", "at")
# These skip the slower questions about arrays and columns.
cdef frozenset BUILTIN_ITERABLES = frozenset({
    list, tuple, set, frozenset, range, map, GeneratorType,
    type({}.keys()), type({}.values()), type({}.items()),
})


@cython.final
cdef class Cursor:
    cdef Py_ssize_t available(self) except -1:
        """How many items `rest` holds, after moving on to the next chunk if need be."""
        if self.rest.layout == SEQUENCE:  # a list can change while it is read
            self.rest.length = max(0, len(self.chunk.owner) - self.rest.start)
        while not self.rest.length and self.chunks is not None:
            self.chunk = None  # so that a stream holds one chunk at a time
            self.chunk = <Chunk?>next(self.chunks, END)
            if self.chunk is END:
                self.chunks = None
            elif self.role != KEYS and holds_objects(&self.chunk.column):
                self.chunks = converted_chunks(self.chunk, self.chunks, self.role)
            else:
                begin(self, self.chunk)
        return self.rest.length


cdef Chunk END = Chunk()


cdef int begin(Cursor cursor, Chunk chunk) except -1:
    cdef const Column* column = &chunk.column
    if cursor.role == KEYS:
        if column.tick:
            raise TypeError("timestamps are not keys: convert them to integers or strings")
    elif column.length and (
        not holds_numbers(column)
        or column.dictionary != NULL
        or (cursor.role == COUNTS and column.tick != 0)
    ):
        raise TypeError(
            f"{ROLE_NAMES[cursor.role]} must be a plain column of numbers"
            f"{' or timestamps' if cursor.role == TIMES else ''}"
            f"{', but all of it is missing' if column.layout == NULLS else ''}"
        )
    cursor.chunk = chunk
    cursor.rest = column[0]
    return 0


def number_chunks(items, Role role):
    """Python objects as chunks of counts or times. Those before a bad one come out first."""
    cdef uint64_t* numbers
    cdef Py_ssize_t n = BLOCK
    cdef Chunk chunk
    items = iter(items)
    while n == BLOCK:
        chunk = array_chunk(np.empty(BLOCK, np.uint64))
        numbers = <uint64_t*>chunk.column.data
        n = 0
        failure = None
        try:
            for item in items:
                numbers[n] = as_count(item) if role == COUNTS else <uint64_t>as_time(item)
                n += 1
                if n == BLOCK:
                    break
        except BaseException as error:
            failure = error
        chunk.column.length = n
        if role == TIMES:
            chunk.column.layout, chunk.column.tick = SIGNED, 1
        yield chunk
        if failure is not None:
            raise failure


def converted_chunks(Chunk first, others, Role role):
    yield from number_chunks(first.owner[0], role)
    for chunk in others:
        if holds_objects(&(<Chunk>chunk).column):
            yield from number_chunks((<Chunk>chunk).owner[0], role)
        else:
            yield chunk


cdef bint speaks_arrow(object kind) except -1:
    return hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")


cdef int open_column(Cursor cursor, object container) except -1:
    """Returns whether the container is an array or a column."""
    kind = type(container)
    if not PyIter_Check(container) and (values := pandas_values(container)) is not None:
        cursor.chunks, cursor.length = pandas_chunks(values), len(values)
    elif speaks_arrow(kind):
        cursor.chunks = arrow_chunks(container)
        # len() alone is no sign of data in memory: on a DuckDB relation it runs the query.
        if hasattr(kind, "__len__") and (hasattr(kind, "null_count") or hasattr(kind, "num_rows")):
            cursor.length = len(container)
    elif hasattr(kind, "__array__") or kind is array.array:
        values = np.asanyarray(container)
        array_chunk(values)  # refuses other shapes and types
        cursor.chunks, cursor.length = array_chunks(values), len(values)
    else:
        return False
    return True


cdef Cursor open_cursor(object container, Role role):
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cdef Chunk chunk = None
    cursor.role = role
    cursor.length = -1
    if role == KEYS and (PyList_CheckExact(container) or PyTuple_CheckExact(container)):
        chunk = sequence_chunk(container)
    elif cnp.PyArray_CheckExact(container):
        chunk = array_chunk(container)
    elif type(container) is Chunk:
        chunk = <Chunk>container
    if chunk is not None and (role == KEYS or not holds_objects(&chunk.column)):
        cursor.length = chunk.column.length
        begin(cursor, chunk)
        return cursor

    name = ROLE_NAMES[role]
    if role == KEYS and isinstance(container, (str, bytes, bytearray, memoryview)):
        raise TypeError(
            f"expected many keys, not one {type(container).__name__}: use add() or estimate() "
            "for one key, or put it in a list"
        )
    cdef bint is_builtin = type(container) in BUILTIN_ITERABLES
    if not is_builtin and open_column(cursor, container):
        return cursor
    if role != KEYS and type(container) not in (list, tuple) and (
        isinstance(container, (str, Mapping, Set))
    ):
        raise TypeError(f"{name} must be a sequence, not a {type(container).__name__}")
    try:
        cursor.items = iter(container)
    except TypeError:
        if hasattr(type(container), "__iter__"):
            raise
        raise TypeError(
            f"{name} must be an iterable, an array or a column, not {type(container).__name__}"
            f"{': use add() or estimate() for one key' if role == KEYS else ''}"
        ) from None
    # Other things with a len(), such as a progress bar, may guess it, or be read only once.
    if type(container) is list or isinstance(container, (Sequence, Set, Mapping, MappingView)):
        cursor.length = len(container)
    if role != KEYS:
        cursor.chunks = number_chunks(cursor.items, role)
    return cursor
