from libc.stdint cimport uint32_t, uint64_t


cdef extern from "shims.h" nogil:
    const bint FREE_THREADED "SHIM_FREE_THREADED"

    bint likely "shim_likely" (bint condition)
    size_t bit_length "shim_bit_length" (uint64_t word)
    size_t top_bit_count "shim_top_bit_count" (uint64_t word)
    void prefetch "shim_prefetch" (const void* address)
    # Only into the second-level cache, which can have more lines on their way.
    void prefetch_far "shim_prefetch_far" (const void* address)

    uint64_t atomic_load "shim_load" (const uint64_t* word)
    void atomic_store "shim_store" (uint64_t* word, uint64_t value)
    bint atomic_replace "shim_replace" (uint64_t* word, uint64_t old, uint64_t new)
    void atomic_drop "shim_drop" (uint64_t* word)  # to 0
    uint64_t atomic_add "shim_add" (uint64_t* word, uint64_t step)  # gives the sum
    # Stores before this are done before those after it, so that a kill finds them so.
    void in_order "shim_in_order" ()
    void pause_processor "shim_pause" ()

    # Off x86-64, both give zeros.
    void cpuid "shim_cpuid" (int leaf, uint32_t* registers)
    uint64_t saved_registers "shim_saved_registers" ()


cdef extern from "shims.h":
    const uint32_t* digits_of "shim_digits" (object number)
    Py_ssize_t digit_count "shim_digit_count" (object number)
