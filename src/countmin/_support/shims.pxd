from libc.stdint cimport uint32_t, uint64_t


cdef extern from "shims.h" nogil:
    const bint FREE_THREADED "SHIM_FREE_THREADED"

    bint likely "shim_likely" (bint condition)
    size_t bit_length "shim_bit_length" (uint64_t word)
    void prefetch "shim_prefetch" (const void* address)
    # Only into the second-level cache, which can have more lines on their way.
    void prefetch_far "shim_prefetch_far" (const void* address)

    long atomic_load "shim_load" (long* flag)
    bint atomic_take "shim_take" (long* flag)
    void atomic_drop "shim_drop" (long* flag)
    void atomic_add "shim_add" (long* flag, long step)
    void pause_processor "shim_pause" ()
    void yield_processor "shim_yield" ()
    void nap "shim_nap" ()

    # Off x86-64, both give zeros.
    void cpuid "shim_cpuid" (int leaf, uint32_t* registers)
    uint64_t saved_registers "shim_saved_registers" ()


cdef extern from "shims.h":
    const uint32_t* digits_of "shim_digits" (object number)
    Py_ssize_t digit_count "shim_digit_count" (object number)
