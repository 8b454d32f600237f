cimport cython

from countmin._inputs.chunks cimport Chunk
from countmin._keys.writer cimport Writer
from countmin._support.buffer cimport Buffer

cdef enum:
    # So few that they stay in cache, and are counted without handing over the GIL.
    ENCODED_KEYS = 1000


@cython.final
cdef class EncodedKeys:
    cdef Buffer keys
    cdef Writer writer  # their bytes, at the offsets that their `data` hold until finish()
    cdef Py_ssize_t length
    cdef int nesting

    cdef Py_ssize_t append_objects(self, object objects) except -1
    cdef int append_chunk(self, Chunk chunk) except -1
    cdef Chunk finish(self)

cdef object next_objects(Chunk chunk)
