"""The kernels, compiled for any processor: SSE2 on x86-64, NEON on arm64."""

cdef enum:
    WIDE_VECTORS = 0

include "loops.pxi"
