"""Any container of keys, counts or times as a series of Columns."""

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_CheckExact
from cpython.set cimport PyAnySet_CheckExact
from cpython.tuple cimport PyTuple_CheckExact

from countmin._blocks.column cimport (
    DECIMALS, NULLS, SEQUENCE, SIGNED, column_skip, holds_numbers, holds_objects, holds_tuples,
)
from countmin._blocks.column_numbers cimport number_error, read_counts, read_times
from countmin._blocks.numbers cimport as_count, as_time
from countmin._inputs.arrays cimport array_chunk
from countmin._inputs.chunks cimport ChunkSource, sequence_chunk
from countmin._inputs.families cimport (
    ARRAY, ARROW_IN_MEMORY, ARROW_STREAM, BINARY, CHUNK_SOURCE, MAPPING, ORDERED, PANDAS, QUERY,
    SCALAR, TEXT, UNORDERED, family_of, is_table,
)
from countmin._keys.encoding cimport DURATION_TAG
from countmin.cmsketch_core cimport BLOCK

from itertools import chain

import numpy as np

from countmin._inputs.arrays import array_chunks
from countmin._inputs.arrow import arrow_chunks
from countmin._inputs.chunks import set_chunks
from countmin._inputs.pandas import pandas_chunks, pandas_values
from countmin._inputs.tables import table_chunks

cnp.import_array()

cdef enum:
    LARGE_SET = 2048  # a smaller one is likely to be in cache

cdef tuple ARGUMENTS = ("keys", "counts", "at")
cdef tuple NOUNS = ("keys", "counts", "times")
cdef Chunk END = Chunk()


@cython.final
@cython.freelist(4)
cdef class Cursor:
    cdef Py_ssize_t available(self) except -1:
        """How many items `rest` holds, after moving on to the next chunk if need be."""
        if self.rest.layout == SEQUENCE:  # a list can change while it is read
            self.rest.length = max(0, len(self.chunk.owner) - self.rest.start)
        while not self.rest.length:
            if self.failure is not None:
                failure, self.failure = self.failure, None
                raise failure
            if self.items is not None:
                begin(self, convert_numbers(self))
            elif self.chunks is not None:
                self.chunk = None  # so that a stream holds one chunk at a time
                self.chunk = <Chunk?>next(self.chunks, END)
                if self.chunk is END:
                    self.chunks = None
                else:
                    begin(self, self.chunk)
            else:
                break
        return self.rest.length

    cdef Py_ssize_t serves(self, Py_ssize_t n) except -1:
        """For how many of n keys the present chunk has numbers, which is at least one."""
        if not self.available():
            raise ValueError(f"there are fewer {NOUNS[self.role]} than keys")
        return min(n, self.rest.length)

    cdef object lend(self, Py_ssize_t n, Column* column):
        """Move the next n items to `column`, and return what owns them."""
        column[0] = self.rest
        column.length = n
        column_skip(&self.rest, n)
        return self.chunk

    cdef uint64_t next_number(self, Block* block) except? 0:
        """One count or time. An iterator is not read ahead: it may depend on the keys' own."""
        if self.items is not None and not self.rest.length and self.failure is None:
            item = next(self.items, END)
            if item is not END:
                return as_number(item, self.role)
            self.items = None
        block.size, block.any_missing = self.serves(1), False
        if not (read_counts if self.role == COUNTS else read_times)(&self.rest, block):
            raise number_error(&self.rest, self.role == COUNTS)
        column_skip(&self.rest, 1)
        return block.counts[0] if self.role == COUNTS else <uint64_t>block.times[0]

    cdef int check_length(self, Py_ssize_t keys) except -1:
        if 0 <= keys != self.length >= 0:
            raise ValueError(f"there are {keys} keys but {self.length} {NOUNS[self.role]}")
        return 0

    cdef int check_order(self, Cursor other) except -1:
        """Refuse two inputs whose items need not come in the same order."""
        if min(self.family, other.family) >= ARROW_STREAM and QUERY in (self.family, other.family):
            raise TypeError(
                f"the {NOUNS[other.role]} and the {NOUNS[self.role]} would each run the query, and "
                "their rows might come in different orders: pass one relation with both, and name "
                f"the column, as in {ARGUMENTS[self.role]}=\"n\""
            )
        return 0

    cdef int read_as_tables(self, first) except -1:
        """Go on in chunks, since the first of the items is a table."""
        self.chunks, self.items = table_chunks(chain([first], self.items)), None
        self.length = -1
        return 0

    cdef int look_for_tables(self) except -1:
        """Take the first of the items to see if they are tables. This makes them slower to read."""
        if self.items is not None and (first := next(self.items, END)) is not END:
            if is_table(first):
                return self.read_as_tables(first)
            self.items = chain([first], self.items)
        return 0

    cdef int check_spent(self) except -1:
        if self.available():
            raise ValueError(f"there are more {NOUNS[self.role]} than keys")
        return 0


cdef inline bint suits(const Column* column, Role role) noexcept:
    """Whether a column holds counts, or times."""
    if column.dictionary:
        return False
    if role == COUNTS:
        return (holds_numbers(column) and not column.tick) or column.layout == DECIMALS
    return holds_numbers(column) and column.tag != DURATION_TAG


cdef int begin(Cursor cursor, Chunk chunk) except -1:
    cdef const Column* column = &chunk.column
    if cursor.role != KEYS and holds_objects(column):
        cursor.items = iter(chunk.owner)
        return 0
    if cursor.role != KEYS and column.length and not suits(column, cursor.role):
        raise TypeError(
            f"{ARGUMENTS[cursor.role]} must be a plain column of numbers"
            f"{' or timestamps' if cursor.role == TIMES else ''}"
            f"{', but all of it is missing' if column.layout == NULLS else ''}"
            f"{', not several columns' if holds_tuples(column) else ''}"
        )
    cursor.chunk = chunk
    cursor.rest = column[0]
    return 0


cdef inline uint64_t as_number(object item, Role role) except? 0:
    return as_count(item) if role == COUNTS else <uint64_t>as_time(item)


cdef Chunk convert_numbers(Cursor cursor):
    """The next objects as counts or times, up to a bad one."""
    # One more than a short container has, so that its end is seen at once.
    cdef cnp.npy_intp n = 0, room = cursor.length + 1 if 0 <= cursor.length < BLOCK else BLOCK
    cdef Chunk chunk = array_chunk(cnp.PyArray_EMPTY(1, &room, cnp.NPY_UINT64, False))
    cdef uint64_t* numbers = <uint64_t*>chunk.column.data
    items, cursor.items = cursor.items, None
    try:
        for item in items:
            numbers[n] = as_number(item, cursor.role)
            n += 1
            if n == room:
                cursor.items = items
                break
    except BaseException as error:
        cursor.failure = error
    chunk.column.length = n
    if cursor.role == TIMES:
        chunk.column.layout, chunk.column.tick = SIGNED, 1
    return chunk


cdef int open_array(Cursor cursor, object array) except -1:
    cdef bint is_plain = cnp.PyArray_CheckExact(array)
    cdef Chunk chunk = array_chunk(array if is_plain else np.asarray(array))  # which may refuse it
    cursor.length = len(array)
    if chunk is not None and is_plain:
        return begin(cursor, chunk)
    cursor.chunks = array_chunks(array)
    return 0


cdef int open_iterable(Cursor cursor, object container, Family family) except -1:
    name = ARGUMENTS[cursor.role]
    if cursor.role == KEYS and (family == TEXT or family == BINARY):
        raise TypeError(
            f"expected many keys, not one {type(container).__name__}: use add() or estimate() "
            "for one key, or put it in a list"
        )
    if cursor.role != KEYS and family in (TEXT, UNORDERED, MAPPING):
        raise TypeError(f"{name} must be a sequence, not a {type(container).__name__}")
    if family == SCALAR and hasattr(type(container), "collect"):  # iter() would index it
        raise TypeError(f"this {type(container).__name__} is lazy: collect it, whole or in batches")
    try:
        cursor.items = iter(container)
    except TypeError:
        if family != SCALAR:
            raise
        raise TypeError(
            f"{name} must be an iterable, an array or a column, not {type(container).__name__}"
            f"{': use add() or estimate() for one key' if cursor.role == KEYS else ''}"
        ) from None
    if family in (BINARY, ORDERED, UNORDERED, MAPPING):
        cursor.length = len(container)
    if family == ORDERED and cursor.role == KEYS and type(container) is not range:
        if is_table(next(iter(container), None)):
            cursor.read_as_tables(next(cursor.items))
    return 0


cdef Cursor open_cursor(object container, Role role):
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cdef Family family
    cursor.role = role
    cursor.length = -1
    if role == KEYS and (PyList_CheckExact(container) or PyTuple_CheckExact(container)):
        if not starts_with_table(container):
            container = sequence_chunk(container)
    if type(container) is Chunk:
        cursor.length = (<Chunk>container).column.length
        begin(cursor, <Chunk>container)
    elif cnp.PyArray_CheckExact(container):
        open_array(cursor, container)
    elif role == KEYS and PyAnySet_CheckExact(container) and len(container) >= LARGE_SET:
        cursor.chunks, cursor.length = set_chunks(container), len(container)
    elif (family := family_of(container)) < ARRAY:
        open_iterable(cursor, container, family)
    elif family == ARRAY:
        open_array(cursor, np.asanyarray(container))
    elif family == CHUNK_SOURCE:
        cursor.chunks, cursor.length = container._chunks(), (<ChunkSource>container).length
        cursor.family = family_of((<ChunkSource>container).origin)
    elif family == PANDAS:
        values = pandas_values(container)
        if cnp.PyArray_Check(values):
            open_array(cursor, values)
        else:
            cursor.chunks, cursor.length = pandas_chunks(values), len(values)
    else:
        cursor.chunks, cursor.family = arrow_chunks(container), family
        if family == ARROW_IN_MEMORY:
            cursor.length = len(container)
    return cursor
