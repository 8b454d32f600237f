from countmin._inputs.chunks cimport Chunk

cdef Chunk array_chunk(object array)
