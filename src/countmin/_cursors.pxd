cimport cython
from libc.stdint cimport uint64_t

from countmin._chunks cimport Chunk
from countmin._columns cimport Column


cdef enum Role:
    KEYS
    COUNTS
    TIMES


@cython.final
cdef class Cursor:
    cdef Role role
    cdef Py_ssize_t length  # of a container in memory, or -1 for a stream
    cdef Chunk chunk
    cdef Column rest  # the chunk's unread part
    cdef object chunks  # an iterator of those that follow, or None
    cdef object items  # an iterator, if the container is only that

    cdef Py_ssize_t available(self) except -1

cdef bint speaks_arrow(object kind) except -1
cdef Cursor open_cursor(object container, Role role)
