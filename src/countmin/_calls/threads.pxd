cimport cython

from countmin._calls.owned_batch cimport OwnedBatch
from countmin._engine.engine cimport Engine


@cython.final
cdef class Team:
    cdef Engine engine
    cdef size_t threads
    cdef Py_ssize_t least_keys, round_keys
    cdef list batches  # of the round being gathered
    cdef Py_ssize_t gathered
    cdef Py_ssize_t counted

    cdef Py_ssize_t room(self) noexcept
    cdef int assign(self, OwnedBatch owned) except -1
    cdef int finish_round(self) except -1
