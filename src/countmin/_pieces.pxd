cimport cython

from countmin._columns cimport Block, Column
from countmin._engine cimport Engine
from countmin._runs cimport Run


@cython.final
cdef class Piece:
    cdef Run run
    cdef object owners  # the chunks that the run points into

    cdef Piece split(self, Py_ssize_t n)
    cdef int work(self, Engine engine, bint counting) except -1

cdef Block* new_block(Engine engine) except NULL
cdef object number_error(const Column* column, bint of_counts)
