from libc.stdint cimport uint32_t, uint64_t

from countmin._engine.engine cimport Engine
from countmin._engine.key_set cimport Candidate, Candidates, CandidateState


# A set's places, from which the hottest can be taken one at a time.
cdef struct Order:
    const Candidates* top
    uint32_t* heap
    size_t size

cdef bint order_init(Order* order, const Candidates* top) noexcept nogil
cdef Candidate order_next(Order* order) noexcept nogil


cdef class Listing:
    cdef Candidates top
    cdef CandidateState state
    cdef readonly uint64_t total

    cdef Listing hottest(self, size_t n)

cdef Listing list_candidates(Engine engine, size_t limit)
