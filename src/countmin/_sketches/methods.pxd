from countmin._sketches.owner cimport EngineOwner


cdef class CompiledSketch(EngineOwner):
    cdef dict measurements  # of the noise, by confidence
    cdef object notes
