from countmin._engine cimport Engine

cdef int update(Engine engine, object keys, object counts, object at, object threads) except -1
cdef object estimate_many(Engine engine, object keys)
