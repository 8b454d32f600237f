from libc.stdint cimport int64_t, uint64_t

from countmin._engine.candidates cimport candidates_observe
from countmin._engine.key_set cimport Candidates
from countmin._engine.lock_state cimport LockState
from countmin._engine.timeline cimport Timeline
from countmin._keys.encoding cimport Key
from countmin.cmsketch_core cimport BLOCK, Decay, Hashing, Table, table_update


# Where a window stands in time. A sketch that is no window has one part, which is the present.
cdef struct Present:
    int64_t now
    int64_t since  # the earliest time observed
    int64_t bucket  # the one that `now` is in,
    int64_t start  # from this time
    int64_t end  # to just before this one,
    uint64_t part  # and the part that counts it
    uint64_t dropped
    int64_t checked  # the time when the clock was last checked for a step,
    int64_t elapsed_then  # and what the clock that nobody can set read then, or 0 if unknown

# A change of many steps that is under way, from which another process can finish it.
cdef struct Journal:
    uint64_t change
    uint64_t first_part  # of those to clear
    uint64_t part_count
    Present after
    Decay decay

# The start of a sketch's memory. It holds no pointers.
cdef struct Header:
    LockState lock
    uint64_t rest_of_its_cache_line[6]
    Present present
    Journal journal

# A table and the candidates for its hottest keys, over one part of the stream.
cdef struct Part:
    Table table
    Candidates top

# One process's view of everything that a sketch has counted.
cdef struct Counts:
    Header* header
    Table table  # of all parts: their sum, or the one part's own
    Part* parts
    size_t part_count
    bint keeps_keys
    Hashing hashing
    Timeline line  # a window's

cdef size_t counts_place(Counts* counts, char* memory, bint shared, object parameters) except? 0
cdef void counts_free(Counts* counts) noexcept nogil
cdef uint64_t counts_estimate(const Counts* counts, const Key* key, uint64_t* lower) noexcept nogil
cdef void part_merge(Part* part, const Part* other) noexcept nogil
cdef void counts_expire(Counts* counts, size_t first, size_t n, Present after) noexcept nogil
cdef void counts_decay(Counts* counts, uint64_t high, uint64_t low) noexcept nogil
cdef void sum_parts(Counts* counts) noexcept nogil
cdef bint counts_attach(Counts* counts, bint is_first) noexcept nogil
cdef void counts_recover(void* counts) noexcept nogil


cdef inline void part_add(Part* part, const uint64_t* hashes, const Key* keys,
                          const uint64_t* counts, size_t n, uint64_t* estimates) noexcept nogil:
    """Count up to BLOCK keys. `keys` is null if the part keeps none."""
    cdef uint64_t[BLOCK] own_estimates
    if keys and not estimates:
        estimates = own_estimates
    table_update(&part.table, hashes, counts, n, estimates)
    if keys:
        candidates_observe(&part.top, keys, counts, estimates, n)
