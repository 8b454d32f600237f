from countmin._engine cimport Engine

cdef object estimate_many(Engine engine, object keys)
