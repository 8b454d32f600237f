cimport cython

from countmin._calls.pieces cimport Piece
from countmin._engine.engine cimport Engine


@cython.final
cdef class Team:
    cdef Engine engine
    cdef size_t threads
    cdef Py_ssize_t least_share, round_keys
    cdef list pieces  # of the round being gathered
    cdef Py_ssize_t gathered
    cdef object pool
    cdef Py_ssize_t counted

    cdef Py_ssize_t room(self) noexcept
    cdef int assign(self, Piece piece) except -1
    cdef int finish_round(self) except -1
    cdef int disband(self) except -1
