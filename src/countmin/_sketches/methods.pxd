from countmin._engine.engine cimport Engine


cdef class Counting(Engine):
    pass
