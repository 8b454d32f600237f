cimport cython
from cpython.list cimport PyList_CheckExact
from cpython.tuple cimport PyTuple_CheckExact

from countmin._blocks.block cimport Block
from countmin._calls.batch cimport Batch
from countmin._engine.engine cimport Engine
from countmin._inputs.cursor cimport starts_with_table

cdef enum:
    SHORT_LIST = 48  # is done sooner key by key
    MOST_KEYS = 1 << 22  # in one batch


@cython.final
cdef class OwnedBatch:
    cdef Batch batch
    cdef object owners  # the chunks that the batch points into
    cdef bint abandoned  # by the thread that was waiting for it

    cdef OwnedBatch split(self, Py_ssize_t n)
    cdef int work(self, Engine engine, bint counting) except -1

cdef Block* new_block(Engine engine) except NULL


cdef inline bint is_short_list(object keys) except -1:
    return (
        (PyList_CheckExact(keys) or PyTuple_CheckExact(keys))
        and len(keys) < SHORT_LIST
        and not starts_with_table(keys)
    )
