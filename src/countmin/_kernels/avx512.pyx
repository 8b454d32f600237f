"""The kernels, compiled for AVX-512."""

cdef enum:
    WIDE_VECTORS = 1

include "loops.pxi"
