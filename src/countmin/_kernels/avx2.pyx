"""The kernels, compiled for AVX2."""

cdef enum:
    WIDE_VECTORS = 0

include "loops.pxi"
