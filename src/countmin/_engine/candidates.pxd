from libc.stdint cimport uint32_t, uint64_t

from countmin._blocks.block cimport Block
from countmin._keys.encoding cimport Key
from countmin.cmsketch_core cimport Factor, Table


cdef struct Candidate:
    Key key
    uint64_t estimate
    uint64_t lower

cdef struct HeapItem:
    uint64_t estimate  # as it was when last looked at, so never too high
    uint64_t hash
    size_t index

cdef struct Candidates:
    Table* table
    size_t capacity
    uint64_t cutoff
    size_t size
    size_t allocated
    size_t key_bytes
    Candidate* entries
    HeapItem* heap  # in order only when full
    uint32_t* slots  # open addressing: an entry's index plus 1, or 0
    size_t slot_mask

cdef void candidates_init(Candidates* top, Table* table, size_t capacity) noexcept nogil
cdef void candidates_clear(Candidates* top) noexcept nogil
cdef size_t candidates_bytes(const Candidates* top) noexcept nogil
cdef Candidate* candidates_find(const Candidates* top, const Key* key) noexcept nogil
cdef bint candidates_insert(Candidates* top, const Candidate* candidate) noexcept nogil
cdef uint64_t candidates_add(Candidates* top, const Key* key, uint64_t count) noexcept nogil
cdef void candidates_observe(Candidates* top, const Key* keys, const uint64_t* counts,
                             uint64_t* estimates, size_t n) noexcept nogil
cdef void candidates_update(Candidates* top, Block* block, size_t start, size_t n) noexcept nogil
cdef void candidates_decay(Candidates* top, Factor factor) noexcept nogil
cdef uint64_t candidates_estimate(Candidates* parts, size_t n, const Key* key,
                                  uint64_t* lower) noexcept nogil
cdef bint candidates_join(Candidates* joined, Candidates* parts, size_t n) noexcept nogil
