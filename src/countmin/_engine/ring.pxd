from libc.stdint cimport int64_t, uint64_t

from countmin._blocks.numbers cimport no_time
from countmin._engine.counts cimport Present
from countmin._engine.engine cimport Engine
from countmin._engine.timeline cimport floor_divide
from countmin._support.system cimport rough_time

cdef enum:
    ROUGH_MARGIN = 100_000_000  # nanoseconds, far more than the rough time is ever late by


cdef class Ring(Engine):
    cdef Present* present
    cdef int64_t bucket_length  # rounded down
    cdef bint on_system_clock  # time.time, which is read without calling Python

cdef size_t expiring_at(Ring ring, int64_t time) noexcept nogil
cdef uint64_t expiring_total(Ring ring, int64_t time) noexcept nogil
cdef void turn(Ring ring, int64_t time) noexcept nogil
cdef void follow_system_clock(Ring ring) noexcept nogil


cdef inline size_t part_of(Ring ring, int64_t bucket) noexcept nogil:
    cdef int64_t parts = ring.counts.part_count
    cdef int64_t part = <int64_t>ring.present.part + bucket - ring.present.bucket
    return part - floor_divide(part, parts) * parts


cdef inline int64_t oldest_bucket(Ring ring) noexcept nogil:
    return ring.present.bucket - ring.counts.line.buckets


cdef inline bint is_surely_present(Ring ring) noexcept nogil:
    """Whether a quick look at the system clock shows that no bucket is about to turn.

    This needs no lock: whichever of the two ends it sees, they are those of a recent present.
    """
    cdef int64_t time = rough_time() if ring.on_system_clock else no_time()
    return ring.present.start <= time < ring.present.end - ROUGH_MARGIN


cdef inline int catch_up_roughly(Engine engine) except -1:
    """Bring any sketch to the present bucket, where `now` may be left behind."""
    if engine.has_clock and not is_surely_present(<Ring>engine):
        engine.read_clock()
    return 0


cdef inline void move_to(Ring ring, int64_t time) noexcept nogil:
    """Let time pass."""
    if time > ring.present.now:
        if time >= ring.present.end or ring.present.now == no_time():
            turn(ring, time)
        ring.present.now = time
