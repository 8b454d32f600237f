"""A ring of parts, one for each bucket of time, and how a clock turns it.

The ring has two parts more than the window has buckets: one for the bucket now filling, so that
the full window is always covered, and one for events stamped a little ahead of the clock.

Clocks get set. When one is found to have stepped, the parts are given new bucket numbers, so that
counts keep their ages. The nogil functions' callers hold the lock.
"""

from cpython.time cimport time_ns

from countmin._blocks.numbers cimport as_time, max_time
from countmin._engine.counts cimport counts_expire
from countmin._engine.engine cimport catch_up, enter, settle
from countmin._engine.lock cimport lock_leave
from countmin._engine.timeline cimport bucket_of, bucket_start, further_than
from countmin._support.shims cimport atomic_load, in_order, likely
from countmin._support.system cimport elapsed_time

from time import time as system_clock

cdef enum:  # nanoseconds
    LEAST_STEP = 100_000_000  # the two clocks may drift apart by less
    AT_ONCE = 10_000_000  # two readings that lie further apart were interrupted


cdef class Ring(Engine):
    def __cinit__(self, parameters, clock=None, shared_file=None):
        self.present = &self.counts.header.present
        self.bucket_length = self.counts.line.window // self.counts.line.buckets
        self.has_clock, self.needs_times = clock is not None, clock is None
        self.on_system_clock = clock is system_clock

    cdef int read_clock(self) except -1:
        cdef int64_t reading = 0
        # Another thread may move the present while this one calls the clock, and that is no step.
        cdef int64_t before = <int64_t>atomic_load(<uint64_t*>&self.present.now)
        if not self.on_system_clock:
            reading = as_time(self.clock())
        cdef int entered = enter(self)
        if self.on_system_clock:
            follow_system_clock(self)
        elif reading != self.present.checked:  # a clock that stands still does not undo advance()
            if not is_behind(self, reading):
                move_to(self, reading)
                self.present.checked = reading
            elif self.present.now == before:
                renumber(self, reading)
                self.present.checked = reading
        lock_leave(&self.lock, entered)
        return 0

    cdef Present present_when_empty(self) noexcept nogil:
        cdef Present empty = self.present[0]
        if not self.has_clock:  # so that a log can be replayed again
            empty.now = no_time()
        empty.since, empty.dropped = empty.now, 0
        return empty

    def advance(self, int64_t time):
        catch_up(self)
        cdef int entered = enter(self)
        if time > self.present.now:
            move_to(self, time)
            if self.on_system_clock:
                note_check(self.present, elapsed_time())
        lock_leave(&self.lock, entered)

    def times(self):
        """One moment's now, how long the counts cover, and the sum of the dropped counts."""
        catch_up(self)
        cdef int entered = enter(self)
        cdef Present present = self.present[0]
        lock_leave(&self.lock, entered)
        if present.now == no_time():
            return None, 0, present.dropped
        cdef int64_t oldest = bucket_start(
            self.counts.line, present.bucket - self.counts.line.buckets)
        return present.now, present.now - max(present.since, oldest), present.dropped


cdef size_t expiring_at(Ring ring, int64_t time) noexcept nogil:
    """How many parts, from the oldest on, a move to `time` would empty."""
    if time <= ring.present.now or ring.present.now == no_time():
        return 0
    cdef int64_t turns = bucket_of(ring.counts.line, time) - ring.present.bucket
    return min(turns, <int64_t>ring.counts.part_count)


cdef uint64_t expiring_total(Ring ring, int64_t time) noexcept nogil:
    cdef uint64_t total = 0
    cdef int64_t i
    for i in range(<int64_t>expiring_at(ring, time)):
        total += ring.counts.parts[part_of(ring, oldest_bucket(ring) + i)].table.state.total
    return total


cdef Present present_at(Ring ring, int64_t time) noexcept nogil:
    cdef Present after = ring.present[0]
    after.now, after.bucket = time, bucket_of(ring.counts.line, time)
    after.start = bucket_start(ring.counts.line, after.bucket)
    after.end = bucket_start(ring.counts.line, after.bucket + 1)
    return after


cdef void turn(Ring ring, int64_t time) noexcept nogil:
    cdef Present after = present_at(ring, time)
    after.part = part_of(ring, after.bucket)
    if ring.present.now == no_time():
        after.since = time
    settle(ring)
    counts_expire(&ring.counts, part_of(ring, oldest_bucket(ring)), expiring_at(ring, time), after)


cdef inline bint is_behind(Ring ring, int64_t reading) noexcept nogil:
    """A clock that is less than a bucket behind is simply waited for."""
    cdef int64_t now = ring.present.now
    return reading < now and further_than(now, reading, ring.bucket_length)


cdef void renumber(Ring ring, int64_t reading) noexcept nogil:
    """Call the present moment `reading`. No count expires sooner than it would have."""
    cdef Present before = ring.present[0], after = present_at(ring, reading)
    cdef int64_t into_bucket = before.now - before.start
    cdef int64_t oldest = bucket_start(ring.counts.line, oldest_bucket(ring))
    cdef int64_t covered = before.now - max(before.since, oldest)
    cdef size_t ahead = part_of(ring, before.bucket + 1)
    settle(ring)
    if reading - after.start > into_bucket:
        # The reading's bucket ends sooner than ours would, so ours must become the next one.
        if ring.counts.parts[ahead].table.state.total:
            after = present_at(ring, min(after.end + into_bucket, max_time()))
        else:
            after.part = part_of(ring, before.bucket - 1)
    after.since = max(after.now - covered, -max_time())
    after.elapsed_then = 0
    counts_expire(&ring.counts, 0, 0, after)


cdef void follow_system_clock(Ring ring) noexcept nogil:
    cdef int64_t elapsed, expected, reading = time_ns()
    if likely(reading < ring.present.end and not is_behind(ring, reading)):
        move_to(ring, reading)
        return
    while True:
        reading, elapsed = time_ns(), elapsed_time()
        if <uint64_t>(time_ns() - reading) < AT_ONCE:
            break
    reading = min(reading, max_time())
    expected = reading
    if 0 < ring.present.elapsed_then <= elapsed:  # or it was loaded, or the machine has restarted
        expected = min(ring.present.checked + (elapsed - ring.present.elapsed_then), max_time())
    if not -LEAST_STEP <= <int64_t>(<uint64_t>reading - <uint64_t>expected) <= LEAST_STEP:
        move_to(ring, expected)
        ring.present.now = max(expected, ring.present.start)  # it may have followed the step
        renumber(ring, reading)
    elif is_behind(ring, reading):
        renumber(ring, reading)
    else:
        move_to(ring, reading)
    note_check(ring.present, elapsed)


cdef void note_check(Present* present, int64_t elapsed) noexcept nogil:
    present.elapsed_then = 0
    in_order()
    present.checked = present.now
    in_order()
    present.elapsed_then = elapsed
