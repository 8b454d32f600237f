"""The kernels, compiled for AVX-512."""

include "_kernels.pxi"
