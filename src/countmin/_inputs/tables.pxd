cdef object container_chunks(object container)
cdef tuple take_named_columns(object keys, object counts, object at)
