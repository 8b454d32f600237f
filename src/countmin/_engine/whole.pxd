from libc.stdint cimport uint64_t

from countmin._engine.engine cimport Engine

cdef bint can_merge(Engine engine, Engine other) noexcept nogil
cdef bint is_same_file(Engine engine, Engine other) noexcept nogil
cdef int merge_reserved(Engine engine, Engine other, uint64_t* reserved) except -1
cpdef Engine blank(Engine engine)
