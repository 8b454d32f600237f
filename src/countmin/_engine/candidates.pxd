from libc.stdint cimport uint64_t

from countmin._engine.key_set cimport Candidates
from countmin._keys.encoding cimport Key
from countmin.cmsketch_core cimport Scale, Table

cdef void candidates_observe(Candidates* top, const Key* keys, const uint64_t* counts,
                             uint64_t* estimates, size_t n) noexcept nogil
cdef uint64_t candidates_estimate(const Candidates* top, const Table* table, const Key* key,
                                  uint64_t* lower) noexcept nogil
cdef void candidates_merge(Candidates* top, const Table* table, const Candidates* other,
                           const Table* other_table) noexcept nogil
cdef void decay_lower_bounds(Candidates* top, Scale scale) noexcept nogil
cdef void decay_upper_bounds(Candidates* top, Scale scale) noexcept nogil
cdef void candidates_repair(Candidates* top, const Table* table) noexcept nogil
cdef bint candidates_are_intact(const Candidates* top, const Table* table) noexcept nogil
cdef bint candidates_fit_table(const Candidates* top, const Table* table) noexcept nogil
