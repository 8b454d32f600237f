cimport cython
from cpython.list cimport PyList_CheckExact
from cpython.tuple cimport PyTuple_CheckExact

from countmin._blocks.block cimport Block
from countmin._calls.batch cimport Run
from countmin._engine.engine cimport Engine

cdef enum:
    SHORT_LIST = 48  # is done sooner key by key
    PIECE_KEYS = 1 << 22  # between two looks at Ctrl-C and the clock


@cython.final
cdef class Piece:
    cdef Run run
    cdef object owners  # the chunks that the run points into

    cdef Piece split(self, Py_ssize_t n)
    cdef int work(self, Engine engine, bint counting) except -1

cdef Block* new_block(Engine engine) except NULL


cdef inline bint is_short_list(object keys) noexcept:
    return (PyList_CheckExact(keys) or PyTuple_CheckExact(keys)) and len(keys) < SHORT_LIST
