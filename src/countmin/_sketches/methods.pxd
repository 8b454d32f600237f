from libc.stdint cimport uint64_t

from countmin._sketches.owner cimport EngineOwner


cdef class CompiledSketch(EngineOwner):
    cdef dict measurements  # of the noise, by confidence
    cdef object notes

    cdef bint expects_write
    cdef object read_key
    cdef uint64_t read_hash, read_estimate, read_changes
