from countmin._engine.engine cimport Engine

cdef int update(Engine engine, object keys, object counts, object at, object threads) except -1
