from countmin._blocks.column cimport Column


cdef class Chunk:
    cdef Column column
    cdef object owner  # keeps the column's memory alive. Of objects, it is their list or array.
    cdef list fields  # the chunks that a column of tuples is made of
    cdef int nesting  # the most levels of tuples in a key

    cdef Chunk part(self, Py_ssize_t start, Py_ssize_t length)


cdef class ChunkSource:
    cdef readonly Py_ssize_t length  # -1 if it is unknown, and the chunks may come only once
    cdef object open_chunks
    cdef object origin  # the container that the chunks come from, if its order matters

cdef Chunk sequence_chunk(object items)
