from countmin._engine.engine cimport Engine

cdef object estimate_many(Engine engine, object keys)
