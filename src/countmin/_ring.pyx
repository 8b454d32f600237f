"""A ring of tables, one for each bucket of time, and a table of their sum.

The ring has two slots more than the window has buckets: one for the bucket now filling, so that
the full window is always covered, and one for events stamped a little ahead of the clock. Every
add goes to its bucket and to the sum, so a query reads one table. An expiring bucket is
subtracted from the sum.
"""

from cpython.time cimport time_ns
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from countmin cimport (
    COUNTMIN_BAD_TIME, COUNTMIN_LATE, COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_OVERFLOW,
    COUNTMIN_TOO_FAR_AHEAD, countmin_status,
)
from countmin._batches cimport update
from countmin._block cimport Block
from countmin._candidates cimport Candidates, candidates_add, candidates_clear, candidates_update
from countmin._engine cimport WINDOW, Engine, catch_up, enter
from countmin._keys cimport Key
from countmin._lock cimport lock_leave
from countmin._numbers cimport as_count, as_time, no_time
from countmin._shims cimport likely
from countmin._singles cimport ADD, ADD_AND_ESTIMATE, Answer, visit
from countmin._timeline cimport Timeline, bucket_of, bucket_start, floor_divide, further_than
from countmin._tracking cimport Tracking
from countmin.cmsketch_core cimport (
    Table, saturating_sum, table_add, table_cells, table_clear, table_free, table_init,
    table_merge, table_room, table_subtract, table_update,
)

from time import time as system_clock

from countmin._errors import LateEventError

cdef enum Clock:
    EVENT_TIME
    SYSTEM_CLOCK  # time.time, which is read without calling Python
    CUSTOM_CLOCK

BUCKETS_LIMIT = 100_000


cdef class Ring(Tracking):
    cdef Table* tables
    cdef Timeline line
    cdef Clock clock_kind
    cdef readonly object _clock
    cdef readonly int64_t _max_jump
    cdef readonly bint _drops_late
    cdef uint64_t late_total

    cdef int64_t now
    cdef int64_t since  # the earliest time observed
    cdef int64_t present  # now's bucket,
    cdef int64_t present_start, present_end
    cdef size_t present_slot

    def __cinit__(self):
        self.species = WINDOW
        self.now = self.since = no_time()

    def __dealloc__(self):
        cdef size_t i
        if self.tables:
            for i in range(self.part_count):
                table_free(&self.tables[i])
            free(self.tables)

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
        self._clock, self._drops_late, self._max_jump = clock, drops_late, max_jump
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

    cdef countmin_status observe(self, int64_t at) noexcept nogil:
        # A custom clock needs the GIL, so a C caller's times stand in for it.
        if self.clock_kind == SYSTEM_CLOCK:
            move_to(self, time_ns())
        elif jumps(self, at):
            return COUNTMIN_TOO_FAR_AHEAD
        else:
            move_to(self, at)
        return COUNTMIN_OK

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
        """Move the present forward to the time `to`, however far. It never moves back."""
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
    def buckets(self):
        """How many buckets the window is divided into."""
        return self.line.buckets

    # Adding

    def add(self, key, count=1, at=None):
        """Count `key`, `count` times, at the time `at` or now."""
        add_timed(self, key, count, at, NULL)

    def add_and_estimate(self, key, count=1, at=None):
        """Count `key` and return its new estimate, in one atomic step."""
        cdef Answer answer
        add_timed(self, key, count, at, &answer)
        return answer.estimate

    def update(self, keys=None, counts=None, at=None, *, threads=1):
        """Count the keys of an iterable, array, column or mapping, or add another window.

        `at` is one time for all keys, or one for each.
        """
        update(self, keys, counts, at, threads)

    cdef countmin_status add_key(self, const Key* key, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil:
        cdef size_t slot = 0
        cdef uint64_t lower = 0
        cdef countmin_status status = judge(self, at, self.clock_kind == EVENT_TIME, &slot)
        if likely(status == COUNTMIN_OK):
            if count > table_room(&self.whole) and count > room_at(self, at):
                return COUNTMIN_OVERFLOW
            accept(self, at, self.clock_kind == EVENT_TIME)
            table_add(&self.whole, key.hash, count)
            if self.keeps_keys:
                candidates_add(&self.parts[slot], key, count)
            else:
                table_add(&self.tables[slot], key.hash, count)
        elif status == COUNTMIN_LATE and self._drops_late:
            self.late_total = saturating_sum(self.late_total, count)
        else:
            return status
        if estimate:
            estimate[0] = self.estimate_key(key, &lower)
        return COUNTMIN_OK

    cdef countmin_status add_block(self, Block* block) noexcept nogil:
        cdef bint leads = self.clock_kind == EVENT_TIME
        cdef countmin_status status = COUNTMIN_OK
        cdef size_t end, slot = 0
        cdef int64_t at
        if block.from_c:
            self.observe(no_time())
            leads = self.clock_kind != SYSTEM_CLOCK
        block.done = 0
        cdef size_t summed = 0  # the sum takes the keys of many buckets in one go
        while block.done < block.size:
            if block.any_missing and block.missing[block.done]:
                block.done += 1
                continue
            at = block.times[block.done] if block.times else block.at
            status = judge(self, at, leads, &slot)
            if status or (leads and at >= self.present_end):
                add_to_sum(self, block, summed, block.done)
                summed = block.done
            end = block.done + 1
            if status == COUNTMIN_OK:
                accept(self, at, leads)
                if not block.estimates:
                    end = end_of_stretch(self, block, slot, leads)
                add_to_bucket(self, block, slot, end)
            elif status == COUNTMIN_LATE and self._drops_late:
                status = COUNTMIN_OK
                self.late_total = saturating_sum(
                    self.late_total, block.counts[block.done] if block.counts else 1)
                summed = end
            else:
                break
            if block.estimates:
                add_to_sum(self, block, summed, end)
                summed = end
                block.estimates[block.done] = estimate_in_block(self, block)
            block.done = end
        add_to_sum(self, block, summed, block.done)
        return status

    # Whole windows

    cdef bint matches(self, Engine other) noexcept nogil:
        return (
            Tracking.matches(self, other)
            and self.line.window == (<Ring>other).line.window
            and self.line.buckets == (<Ring>other).line.buckets
        )

    cdef countmin_status absorb(self, Engine other) noexcept nogil:
        return merge_rings(self, <Ring>other)

    cdef void reset(self) noexcept nogil:
        Tracking.reset(self)
        self.late_total = 0
        if not self.has_clock:  # so that a log can be replayed again
            self.now = no_time()
        self.since = self.now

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


# The rest is called with the lock held.

cdef inline size_t slot_of(Ring ring, int64_t bucket) noexcept nogil:
    cdef int64_t slots = ring.part_count
    return bucket - floor_divide(bucket, slots) * slots


cdef inline bint holds(Ring ring, int64_t bucket) noexcept nogil:
    return ring.now != no_time() and -ring.line.buckets <= bucket - ring.present <= 1


cdef inline bint jumps(Ring ring, int64_t at) noexcept nogil:
    return at > ring.now != no_time() and further_than(at, ring.now, ring._max_jump)


cdef inline void move_to(Ring ring, int64_t time) noexcept nogil:
    if time > ring.now:
        if time >= ring.present_end or ring.now == no_time():
            turn(ring, time)
        ring.now = time


cdef size_t expiring_at(Ring ring, int64_t time) noexcept nogil:
    """How many slots, from the oldest on, a move to `time` would empty."""
    if time <= ring.now or ring.now == no_time():
        return 0
    return min(bucket_of(ring.line, time) - ring.present, <int64_t>ring.part_count)


cdef inline size_t slot_by_age(Ring ring, size_t rank) noexcept nogil:
    return slot_of(ring, ring.present - ring.line.buckets + <int64_t>rank)


cdef void turn(Ring ring, int64_t time) noexcept nogil:
    cdef size_t rank, slot, expiring = expiring_at(ring, time)
    # Summing the survivors afresh keeps a long jump as cheap as clearing the ring.
    cdef bint afresh = 2 * expiring > ring.part_count
    if afresh:
        table_clear(&ring.whole)
        for rank in range(expiring, ring.part_count):
            table_merge(&ring.whole, &ring.tables[slot_by_age(ring, rank)])
    for rank in range(expiring):
        slot = slot_by_age(ring, rank)
        if not afresh:
            table_subtract(&ring.whole, &ring.tables[slot])
        table_clear(&ring.tables[slot])
        candidates_clear(&ring.parts[slot])
    if ring.now == no_time():
        ring.since = time
    ring.present = bucket_of(ring.line, time)
    ring.present_start = bucket_start(ring.line, ring.present)
    ring.present_end = bucket_start(ring.line, ring.present + 1)
    ring.present_slot = slot_of(ring, ring.present)


cdef uint64_t expiring_total(Ring ring, int64_t time) noexcept nogil:
    cdef uint64_t total = 0
    cdef size_t rank
    for rank in range(expiring_at(ring, time)):
        total += ring.tables[slot_by_age(ring, rank)].total
    return total


cdef uint64_t room_at(Ring ring, int64_t at) noexcept nogil:
    """The room that an event at `at` finds, once what it makes expire has gone."""
    return table_room(&ring.whole) + (
        expiring_total(ring, at) if ring.clock_kind == EVENT_TIME else 0)


cdef inline countmin_status judge(Ring ring, int64_t at, bint leads, size_t* slot) noexcept nogil:
    """Find an event's slot, changing nothing. If it `leads`, its time can move the present."""
    cdef int64_t bucket
    slot[0] = ring.present_slot
    if at == no_time():
        return COUNTMIN_BAD_TIME if ring.now == no_time() else COUNTMIN_OK
    if jumps(ring, at) if leads else at > ring.now and further_than(
        at, ring.now, ring.line.window // ring.line.buckets
    ):
        return COUNTMIN_TOO_FAR_AHEAD
    if ring.now == no_time() or not ring.present_start <= at < ring.present_end:
        bucket = bucket_of(ring.line, at)
        if at < ring.now and not holds(ring, bucket):
            return COUNTMIN_LATE
        slot[0] = slot_of(ring, bucket)
    return COUNTMIN_OK


cdef inline void accept(Ring ring, int64_t at, bint leads) noexcept nogil:
    if at != no_time():
        if leads:
            move_to(ring, at)
        ring.since = min(ring.since, at)


cdef size_t end_of_stretch(Ring ring, const Block* block, size_t slot, bint leads) noexcept nogil:
    """Accept the events after block.done for as long as they fall in the present bucket too."""
    cdef size_t end = block.done + 1
    cdef int64_t at, now = ring.now, since = ring.since
    if not block.times:
        return block.size
    if slot != ring.present_slot:
        return end
    while end < block.size and not (block.any_missing and block.missing[end]):
        at = block.times[end]
        if not ring.present_start <= at < ring.present_end or (leads and at - now > ring._max_jump):
            break
        now, since = max(now, at), min(since, at)
        end += 1
    ring.since = since
    if leads:
        ring.now = now
    return end


cdef inline void add_range(Table* table, const Block* block, size_t start,
                           size_t end) noexcept nogil:
    table_update(table, block.hashes + start, block.counts + start if block.counts else NULL,
                 end - start, NULL)


cdef inline void add_to_sum(Ring ring, const Block* block, size_t start, size_t end) noexcept nogil:
    add_range(&ring.whole, block, start, end)


cdef inline void add_to_bucket(Ring ring, Block* block, size_t slot, size_t end) noexcept nogil:
    if ring.keeps_keys:
        candidates_update(&ring.parts[slot], block, block.done, end - block.done)
    else:
        add_range(&ring.tables[slot], block, block.done, end)


cdef uint64_t estimate_in_block(Ring ring, const Block* block) noexcept nogil:
    cdef Key hashed
    cdef uint64_t lower = 0
    hashed.hash = block.hashes[block.done]
    return ring.estimate_key(&block.keys[block.done] if block.keys else &hashed, &lower)


cdef countmin_status merge_rings(Ring ring, Ring other) noexcept nogil:
    cdef int64_t bucket, now = max(ring.now, other.now)
    cdef size_t rank, slot, first = expiring_at(other, now)
    cdef uint64_t incoming = other.whole.total - expiring_total(other, now)
    if other.now == no_time():
        return COUNTMIN_OK
    if incoming > table_room(&ring.whole) + expiring_total(ring, now):
        return COUNTMIN_OVERFLOW

    # Everything that can fail comes first.
    cdef Candidates* joined = <Candidates*>calloc(ring.part_count, sizeof(Candidates))
    if not joined:
        return COUNTMIN_NO_MEMORY
    cdef bint complete = True
    for rank in range(first, ring.part_count):
        bucket = other.present - ring.line.buckets + <int64_t>rank
        slot = slot_of(ring, bucket)
        complete &= ring.join_pair(
            &joined[slot], &ring.parts[slot] if holds(ring, bucket) else NULL, &other.parts[slot])

    if complete:
        move_to(ring, now)
        ring.since = min(ring.since, other.since)
        ring.late_total = saturating_sum(ring.late_total, other.late_total)
        if not first:
            table_merge(&ring.whole, &other.whole)
        for rank in range(first, ring.part_count):
            slot = slot_by_age(other, rank)
            if first:
                table_merge(&ring.whole, &other.tables[slot])
            table_merge(&ring.tables[slot], &other.tables[slot])
            joined[slot].table = &ring.tables[slot]
            ring.parts[slot], joined[slot] = joined[slot], ring.parts[slot]
    for slot in range(ring.part_count):
        candidates_clear(&joined[slot])
    free(joined)
    return COUNTMIN_OK if complete else COUNTMIN_NO_MEMORY
