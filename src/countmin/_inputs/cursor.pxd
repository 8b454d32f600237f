cimport cython
from libc.stdint cimport uint64_t

from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column
from countmin._inputs.chunks cimport Chunk
from countmin._inputs.families cimport Family, is_table


cdef enum Role:
    KEYS
    COUNTS
    TIMES


@cython.final
cdef class Cursor:
    cdef Role role
    cdef Family family  # of what the chunks come from, at least if that is Arrow data
    cdef Py_ssize_t length  # of a container in memory, or -1 for a stream
    cdef Chunk chunk
    cdef Column rest  # the chunk's unread part
    cdef object chunks  # an iterator of those that follow, or None
    cdef object items  # an iterator of objects: keys to take singly, or numbers to convert
    cdef object failure  # to raise once the numbers before it are read

    cdef Py_ssize_t available(self) except -1
    cdef Py_ssize_t serves(self, Py_ssize_t n) except -1
    cdef object lend(self, Py_ssize_t n, Column* column)
    cdef uint64_t next_number(self, Block* block) except? 0
    cdef int check_length(self, Py_ssize_t keys) except -1
    cdef int check_order(self, Cursor other) except -1
    cdef int read_as_tables(self, first) except -1
    cdef int look_for_tables(self) except -1
    cdef int check_spent(self) except -1

cdef Cursor open_cursor(object container, Role role)


cdef inline bint starts_with_table(object items) except -1:
    """For a list or a tuple. The commonest keys are ruled out by their type's flags."""
    for first in items:
        return not isinstance(first, (str, int, bytes, tuple)) and is_table(first)
    return False
