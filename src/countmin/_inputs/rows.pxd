from countmin._inputs.chunks cimport Chunk

cdef Chunk tuples_chunk(list fields, Py_ssize_t length)
cdef Chunk field_of(Chunk rows, Py_ssize_t place)
cdef Chunk fields_of(Chunk rows, list places)
