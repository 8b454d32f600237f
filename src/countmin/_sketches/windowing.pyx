"""A Ring for Python callers: its clock, its arguments and errors, and its buckets in and out."""

from cpython.time cimport time_ns
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc

from countmin cimport COUNTMIN_BAD_TIME, COUNTMIN_LATE, COUNTMIN_TOO_FAR_AHEAD, countmin_status
from countmin._blocks.numbers cimport as_count, as_time, no_time
from countmin._calls.single cimport ADD, ADD_AND_ESTIMATE, Answer, visit
from countmin._calls.update cimport update
from countmin._engine.engine cimport Engine, catch_up, enter
from countmin._engine.lock cimport lock_leave
from countmin._engine.timeline cimport Timeline, bucket_start
from countmin._sketches.ring cimport CUSTOM_CLOCK, SYSTEM_CLOCK, Ring, move_to, slot_of
from countmin.cmsketch_core cimport Table, table_cells, table_init, table_merge

from time import time as system_clock

from countmin._support.errors import LateEventError

BUCKETS_LIMIT = 100_000


cdef class Windowing(Ring):
    cdef readonly object _clock

    def _setup(self, size_t width, size_t depth, uint64_t seed, *, int64_t window, int64_t buckets,
               size_t k, size_t capacity, clock, bint drops_late, int64_t max_jump):
        cdef size_t i, slots = buckets + 2
        if not 0 < buckets <= min(BUCKETS_LIMIT, window):
            raise ValueError(f"no window has {buckets} buckets in {window} ns")
        cdef char* cells = self.allocate(slots + 1, width, depth, seed, 8, False)
        self.allocate_parts(slots, k, capacity)
        self.tables = <Table*>calloc(slots, sizeof(Table))
        if not self.tables:
            raise MemoryError()
        for i in range(slots):
            cells += 8 * table_cells(&self.whole)
            self.parts[i].table = &self.tables[i]
            if not table_init(&self.tables[i], cells, width, depth, 8, False, &self.hashing):
                raise MemoryError()
        self.line = Timeline(window, buckets)
        self._clock, self.drops_late, self.max_jump = clock, drops_late, max_jump
        self.has_clock = clock is not None
        if self.has_clock:
            self.clock_kind = SYSTEM_CLOCK if clock is system_clock else CUSTOM_CLOCK
        self.open_for_use()

    # Time

    cdef int read_clock(self) except -1:
        cdef int64_t reading
        if self.clock_kind == SYSTEM_CLOCK:
            reading = time_ns()
        else:
            reading = as_time(self._clock())
        cdef bint locked = enter(self)
        move_to(self, reading)
        lock_leave(&self.lock, locked)
        return 0

    cdef object refusal(self, countmin_status status, int64_t at):
        if status == COUNTMIN_BAD_TIME:
            return ValueError("a window without a clock needs a time: pass at=")
        if status != COUNTMIN_LATE and status != COUNTMIN_TOO_FAR_AHEAD:
            return Engine.refusal(self, status, at)
        gap = f"{abs(<object>at - self.now) / 1e9:g} s"
        if status == COUNTMIN_LATE:
            return LateEventError(
                f"the event at {at / 1e9} is {gap} old, which is outside the window: "
                'late="drop" skips such events'
            )
        if self.has_clock:
            return ValueError(
                f"the event at {at / 1e9} is {gap} ahead of the clock, which is more than one "
                "bucket: to follow the events' own times, use clock=None"
            )
        return ValueError(
            f"the event at {at / 1e9} is {gap} after the latest, which is more than max_jump: "
            "if the time is right, call advance() first"
        )

    def advance(self, to):
        """Move the present forward to the time `to`, however far. It never moves back.

        Only whole buckets expire, so up to one bucket of older events stays counted.
        """
        self._advance(as_time(to))

    def _advance(self, int64_t time):
        cdef bint locked = enter(self)
        move_to(self, time)
        lock_leave(&self.lock, locked)

    def _times(self):
        """One moment's (now, since, when the oldest bucket starts, dropped), in nanoseconds."""
        catch_up(self)
        return self._last_times()

    def _last_times(self):
        cdef bint locked = enter(self)
        cdef int64_t now = self.now, since = self.since
        cdef int64_t oldest = bucket_start(self.line, self.present - self.line.buckets)
        cdef uint64_t dropped = self.late_total
        lock_leave(&self.lock, locked)
        return now, since, oldest, dropped

    @property
    def _window(self):
        return self.line.window

    @property
    def _max_jump(self):
        return self.max_jump

    @property
    def _drops_late(self):
        return self.drops_late

    @property
    def buckets(self):
        """How many buckets the window has. Counts may be too high by the events of one."""
        return self.line.buckets

    # Adding

    def add(self, key, count=1, at=None):
        """Count `key`, `count` times, at the time `at` or now.

        No count is ever lost: one that cannot be taken raises, or goes into `dropped`.
        """
        add_timed(self, key, count, at, NULL)

    def add_and_estimate(self, key, count=1, at=None):
        """Count `key` and return its new estimate, atomically: maybe too high, never too low."""
        cdef Answer answer
        add_timed(self, key, count, at, &answer)
        return answer.estimate

    def update(self, keys=None, counts=None, at=None, *, threads=1):
        """Count the keys of an iterable, array, column or mapping, or add another window.

        `at` is one time for all keys, or one for each. No count is ever lost: if this raises, the
        error's `counted` says how many leading keys were taken or went into `dropped`.
        """
        update(self, keys, counts, at, threads)

    # Storage

    def _export_buckets(self):
        """Each bucket's table and candidates, oldest first. For a copy that nothing else sees."""
        self.check_ready()
        cdef size_t slot
        cdef int64_t bucket
        for bucket in range(self.present - self.line.buckets, self.present + 2):
            slot = slot_of(self, bucket)
            yield (
                *self.export_table(&self.tables[slot]),
                *self.export_candidates(&self.parts[slot], 1, None)[1:],
            )

    def _restore_buckets(self, now, since, uint64_t dropped, stored_buckets):
        self.check_ready()
        cdef size_t slot
        self.late_total = dropped
        move_to(self, now)
        self.since = since
        for age, stored in enumerate(stored_buckets, -self.line.buckets):
            slot = slot_of(self, self.present + age)
            self.restore_table(&self.tables[slot], stored)
            self.restore_candidates(&self.parts[slot], stored)
            table_merge(&self.whole, &self.tables[slot])

    def _export_sum(self):
        """The whole window as one table and one set. For a copy that nothing else sees."""
        return (
            *self.export_table(&self.whole),
            *self.export_candidates(self.parts, self.part_count, None)[1:],
        )


cdef inline int add_timed(Ring ring, key, count, at, Answer* answer) except -1:
    cdef uint64_t weight = as_count(count)
    cdef int64_t time = no_time() if at is None else as_time(at)
    catch_up(ring)
    return visit(ring, key, ADD_AND_ESTIMATE if answer else ADD, weight, time, NULL, answer)
