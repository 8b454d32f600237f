from libc.stdint cimport int64_t, uint64_t

from countmin._blocks.numbers cimport no_time
from countmin._engine.timeline cimport Timeline, floor_divide
from countmin._sketches.tracking cimport Tracking
from countmin.cmsketch_core cimport Table

cdef enum Clock:
    EVENT_TIME
    SYSTEM_CLOCK  # time.time, which is read without calling Python
    CUSTOM_CLOCK


cdef class Ring(Tracking):
    cdef Table* tables
    cdef Timeline line
    cdef Clock clock_kind
    cdef int64_t max_jump
    cdef bint drops_late
    cdef uint64_t late_total

    cdef int64_t now
    cdef int64_t since  # the earliest time observed
    cdef int64_t present  # now's bucket,
    cdef int64_t present_start, present_end
    cdef size_t present_slot

cdef void turn(Ring ring, int64_t time) noexcept nogil


cdef inline size_t slot_of(Ring ring, int64_t bucket) noexcept nogil:
    cdef int64_t slots = ring.part_count
    return bucket - floor_divide(bucket, slots) * slots


cdef inline void move_to(Ring ring, int64_t time) noexcept nogil:
    if time > ring.now:
        if time >= ring.present_end or ring.now == no_time():
            turn(ring, time)
        ring.now = time
