from libc.stdint cimport uint64_t

from countmin.cmsketch_core cimport MOST_LEVELS, Table


# A measurement of a table's noise at one confidence. It starts as zeros, but for `share`.
cdef struct Noise:
    double share  # of the slots that may be above the bound
    bint measured
    uint64_t rewrites
    uint64_t adds
    uint64_t spare_adds  # how many more the lasting bounds hold for
    uint64_t bounds[MOST_LEVELS]
    uint64_t lasting_bounds[MOST_LEVELS]

cdef uint64_t error_bound(const Table* table, Noise* noise, uint64_t estimate) noexcept nogil
cdef void widen_bounds(const Table* table, Noise* noise, uint64_t* lower,
                       uint64_t* upper) noexcept nogil
cdef uint64_t typical_noise(const Table* table) noexcept nogil
