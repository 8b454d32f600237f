from countmin._engine.candidates cimport Candidates
from countmin._sketches.methods cimport Counting


cdef class Tracking(Counting):
    cdef Candidates* parts  # each over its own table and its own part of the stream
    cdef size_t part_count
    cdef size_t top_k
    cdef size_t top_capacity

    cdef int allocate_parts(self, size_t count, size_t k, size_t capacity) except -1
    cdef tuple export_candidates(self, Candidates* parts, size_t count, object limit)
    cdef int restore_candidates(self, Candidates* top, object stored) except -1
    cdef bint join_pair(self, Candidates* joined, Candidates* ours,
                        Candidates* theirs) noexcept nogil
