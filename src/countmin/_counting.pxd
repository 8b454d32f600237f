from countmin._engine cimport Engine


cdef class Counting(Engine):
    pass
