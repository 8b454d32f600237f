"""A ring of tables, one for each bucket of time, and a table of their sum.

The ring has two slots more than the window has buckets: one for the bucket now filling, so that
the full window is always covered, and one for events stamped a little ahead of the clock. Every
add goes to its bucket and to the sum, so a query reads one table. An expiring bucket is
subtracted from the sum. Callers hold the lock.
"""

from cpython.time cimport time_ns
from libc.stdlib cimport calloc, free

from countmin cimport (
    COUNTMIN_BAD_TIME, COUNTMIN_LATE, COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_OVERFLOW,
    COUNTMIN_TOO_FAR_AHEAD, countmin_status,
)
from countmin._blocks.block cimport Block
from countmin._engine.candidates cimport (
    Candidates, candidates_add, candidates_clear, candidates_update,
)
from countmin._engine.engine cimport WINDOW, Engine
from countmin._engine.timeline cimport bucket_of, bucket_start, further_than
from countmin._keys.encoding cimport Key
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport (
    saturating_sum, table_add, table_clear, table_free, table_merge, table_room, table_subtract,
    table_update,
)


cdef class Ring(Tracking):
    def __cinit__(self):
        self.species = WINDOW
        self.now = self.since = no_time()

    def __dealloc__(self):
        cdef size_t i
        if self.tables:
            for i in range(self.part_count):
                table_free(&self.tables[i])
            free(self.tables)

    cdef countmin_status observe(self, int64_t at) noexcept nogil:
        # A custom clock needs the GIL, so a C caller's times stand in for it.
        if self.clock_kind == SYSTEM_CLOCK:
            move_to(self, time_ns())
        elif jumps(self, at):
            return COUNTMIN_TOO_FAR_AHEAD
        else:
            move_to(self, at)
        return COUNTMIN_OK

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
        elif status == COUNTMIN_LATE and self.drops_late:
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
            elif status == COUNTMIN_LATE and self.drops_late:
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


cdef inline bint holds(Ring ring, int64_t bucket) noexcept nogil:
    return ring.now != no_time() and -ring.line.buckets <= bucket - ring.present <= 1


cdef inline bint jumps(Ring ring, int64_t at) noexcept nogil:
    return at > ring.now != no_time() and further_than(at, ring.now, ring.max_jump)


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
        if not ring.present_start <= at < ring.present_end or (leads and at - now > ring.max_jump):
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
