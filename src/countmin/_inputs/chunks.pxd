from countmin._blocks.column cimport Column


cdef class Chunk:
    cdef Column column
    cdef object owner  # keeps the column's memory alive

cdef Chunk array_chunk(object array)
cdef Chunk sequence_chunk(object items)
