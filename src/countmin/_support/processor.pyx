"""Asks the processor which of the kernels it can run."""

from libc.stdint cimport uint32_t, uint64_t

from countmin._support.shims cimport cpuid, saved_registers

import importlib.util


cdef inline bint has_all(uint64_t word, uint64_t bits) noexcept:
    return word & bits == bits


def available_kernels():
    """The instruction sets that this build has and this processor runs, the fastest last."""
    cdef uint32_t[4] highest, basic, extended
    names = ["baseline"]
    cpuid(0, highest)
    cpuid(1, basic)
    if highest[0] < 7 or not has_all(basic[2], 0x18001000):  # FMA, OSXSAVE, AVX
        return names
    cpuid(7, extended)
    if has_all(extended[1], 0x128) and has_all(saved_registers(), 0x6):  # BMI1, AVX2, BMI2
        names.append("avx2")
        # AVX-512 F, DQ, CD, BW and VL
        if has_all(extended[1], 0xD0030000U) and has_all(saved_registers(), 0xE6):
            names.append("avx512")
    return [name for name in names if importlib.util.find_spec(f"countmin._kernels.{name}")]
