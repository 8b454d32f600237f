"""Places events, and other windows' buckets, in a ring.

Every add goes to its bucket's part and to the table of their sum, so a query reads one table. An
expiring part is subtracted from the sum.
"""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int64_t, uint64_t

from countmin cimport (
    COUNTMIN_BAD_TIME, COUNTMIN_LATE, COUNTMIN_OK, COUNTMIN_OVERFLOW, COUNTMIN_TOO_FAR_AHEAD,
    countmin_status,
)
from countmin._blocks.block cimport Block
from countmin._blocks.numbers cimport no_time, time_of_seconds
from countmin._engine.counts cimport Present, counts_estimate, part_merge
from countmin._engine.engine cimport Engine, add_at_once, room_in, settle, total_of
from countmin._engine.ring cimport (
    Ring, expiring_at, expiring_total, follow_system_clock, move_to, oldest_bucket, part_of,
)
from countmin._engine.sorter cimport Sorter, sorter_add, sorter_finish, sorter_init
from countmin._engine.timeline cimport bucket_of, further_than
from countmin._keys.encoding cimport Key
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Pair, murmur_finish, saturating_sum, table_merge, table_update

from countmin._support.errors import LateEventError


@cython.final
cdef class WindowEngine(Ring):
    cdef int64_t max_jump
    cdef bint drops_late

    def __cinit__(self, parameters, clock=None, shared_file=None):
        self.max_jump, self.drops_late = parameters.max_jump, parameters.drops_late

    cdef object refusal(self, countmin_status status, int64_t at):
        if status == COUNTMIN_BAD_TIME:
            return ValueError("a window without a clock needs a time: pass at=")
        if status != COUNTMIN_LATE and status != COUNTMIN_TOO_FAR_AHEAD:
            return Engine.refusal(self, status, at)
        subject = "the other window is"
        if at != no_time():
            subject = f"the event at {at / 1e9} is {abs(<object>at - self.present.now) / 1e9:g} s"
        if status == COUNTMIN_LATE:
            return LateEventError(
                f'{subject} old, which is outside the window: late="drop" skips such events')
        if self.has_clock:
            return ValueError(
                f"{subject} ahead of the clock, by more than one bucket: check the clocks or, to "
                "follow the events' own times, use clock=None"
            )
        return ValueError(
            f"{subject} after the latest time, by more than max_jump: if that is right, call "
            "advance() first"
        )

    cdef countmin_status take_time(self, double seconds, int64_t* at) noexcept nogil:
        at[0] = time_of_seconds(seconds)
        if at[0] == no_time() and not isnan(seconds):
            return COUNTMIN_BAD_TIME
        # A custom clock needs the GIL, so a C caller's times stand in for it.
        if self.on_system_clock:
            follow_system_clock(self)
        elif jumps(self, at[0]):
            return COUNTMIN_TOO_FAR_AHEAD
        else:
            move_to(self, at[0])
        return COUNTMIN_OK

    cdef countmin_status add_key(self, Key* key, Pair state, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil:
        cdef size_t part = 0
        cdef uint64_t lower = 0
        cdef countmin_status status = find_part(self, at, self.needs_times, &part)
        if status == COUNTMIN_LATE and self.drops_late:
            drop(self, count)
            if estimate:
                settle(self)
                key.hash = murmur_finish(state)
                estimate[0] = counts_estimate(&self.counts, key, &lower)
            return COUNTMIN_OK
        if status:
            return status
        if count > room_in(self):
            settle(self)
            if count > room_in(self) + (expiring_total(self, at) if self.needs_times else 0):
                return COUNTMIN_OVERFLOW
        accept_time(self, at, self.needs_times)
        if likely(part == self.present.part):
            return Engine.add_key(self, key, state, count, at, estimate)
        key.hash = murmur_finish(state)
        count = add_at_once(self, part, key, count, estimate != NULL)
        if estimate:
            estimate[0] = count
        return COUNTMIN_OK

    cdef countmin_status add_block(self, Block* block) noexcept nogil:
        cdef bint leads = self.needs_times or (block.from_c and not self.on_system_clock)
        cdef countmin_status status = COUNTMIN_OK
        cdef size_t end, part = 0
        cdef int64_t at
        if block.from_c and self.on_system_clock:
            follow_system_clock(self)
        settle(self)
        block.done = 0
        cdef size_t summed = 0
        cdef Sorter sorter
        sorter_init(&sorter, &self.counts, block)
        while block.done < block.size:
            if block.any_missing and block.missing[block.done]:
                block.done += 1
                continue
            at = block.times[block.done] if block.times else block.at
            status = find_part(self, at, leads, &part)
            if status or (leads and at >= self.present.end):
                count_waiting(&sorter, summed, block.done)
                summed = block.done
            end = block.done + 1
            if status == COUNTMIN_OK:
                accept_time(self, at, leads)
                if not block.estimates:
                    end = end_of_stretch(self, block, part, leads)
                sorter_add(&sorter, part, block.done, end)
            elif status == COUNTMIN_LATE and self.drops_late:
                status = COUNTMIN_OK
                drop(self, block.counts[block.done] if block.counts else 1)
                summed = end
            else:
                break
            if block.estimates:
                count_waiting(&sorter, summed, end)
                summed = end
                block.estimates[block.done] = estimate_in_block(self, block)
            block.done = end
        count_waiting(&sorter, summed, block.done)
        return status

    cdef countmin_status absorb(self, Engine other) noexcept nogil:
        return merge_windows(self, <WindowEngine>other)


cdef inline bint jumps(WindowEngine window, int64_t at) noexcept nogil:
    cdef int64_t now = window.present.now
    return at > now != no_time() and further_than(at, now, window.max_jump)


cdef inline bint is_too_far_ahead(WindowEngine window, int64_t at, bint leads) noexcept nogil:
    """If a time `leads`, it can move the present."""
    if leads:
        return jumps(window, at)
    return at > window.present.now and further_than(at, window.present.now, window.bucket_length)


cdef inline void drop(WindowEngine window, uint64_t count) noexcept nogil:
    window.present.dropped = saturating_sum(window.present.dropped, count)


cdef inline countmin_status find_part(WindowEngine window, int64_t at, bint leads,
                                      size_t* part) noexcept nogil:
    """Find where an event belongs, changing nothing."""
    cdef const Present* present = window.present
    cdef int64_t bucket
    part[0] = present.part
    if at == no_time():
        return COUNTMIN_BAD_TIME if present.now == no_time() else COUNTMIN_OK
    if is_too_far_ahead(window, at, leads):
        return COUNTMIN_TOO_FAR_AHEAD
    if present.now == no_time() or not present.start <= at < present.end:
        bucket = bucket_of(window.counts.line, at)
        if at < present.now and bucket < oldest_bucket(window):
            return COUNTMIN_LATE
        part[0] = part_of(window, bucket)
    return COUNTMIN_OK


cdef inline void accept_time(WindowEngine window, int64_t at, bint leads) noexcept nogil:
    if at != no_time():
        if leads:
            move_to(window, at)
        window.present.since = min(window.present.since, at)


cdef size_t end_of_stretch(WindowEngine window, const Block* block, size_t part,
                           bint leads) noexcept nogil:
    """Accept the events after block.done for as long as they fall in the present bucket too."""
    cdef Present* present = window.present
    cdef size_t end = block.done + 1
    cdef int64_t at, now = present.now, since = present.since
    if not block.times:
        return block.size
    if part != present.part:
        return end
    while end < block.size and not (block.any_missing and block.missing[end]):
        at = block.times[end]
        if not present.start <= at < present.end or (leads and at - now > window.max_jump):
            break
        now, since = max(now, at), min(since, at)
        end += 1
    present.since = since
    if leads:
        present.now = now
    return end


cdef void count_waiting(Sorter* sorter, size_t summed, size_t end) noexcept nogil:
    """Count all that is waiting: the sum takes the keys of many buckets in one go."""
    cdef const Block* block = sorter.block
    if summed < end:
        table_update(&sorter.counts.table, block.hashes + summed,
                     block.counts + summed if block.counts else NULL, end - summed, NULL)
        sorter_finish(sorter)


cdef uint64_t estimate_in_block(WindowEngine window, const Block* block) noexcept nogil:
    cdef Key hashed
    cdef uint64_t lower = 0
    hashed.hash = block.hashes[block.done]
    return counts_estimate(
        &window.counts, &block.keys[block.done] if block.keys else &hashed, &lower)


cdef countmin_status merge_windows(WindowEngine window, WindowEngine other) noexcept nogil:
    """The other's time counts as an event's would: with a clock, it never moves the present."""
    cdef bint leads = window.needs_times or window.present.now == no_time()
    cdef int64_t bucket, theirs = other.present.now
    cdef int64_t now = max(window.present.now, theirs) if leads else window.present.now
    if theirs == no_time():
        return COUNTMIN_OK
    cdef int64_t last = min(other.present.bucket, bucket_of(window.counts.line, now)) + 1
    if is_too_far_ahead(window, theirs, leads) or (
        last == other.present.bucket
        and other.counts.parts[part_of(other, last + 1)].table.state.total
    ):
        return COUNTMIN_TOO_FAR_AHEAD
    cdef int64_t expired = expiring_at(other, now)
    if total_of(other) - expiring_total(other, now) > room_in(window) + expiring_total(window, now):
        return COUNTMIN_OVERFLOW
    move_to(window, now)
    window.present.since = min(window.present.since, other.present.since)
    drop(window, other.present.dropped)
    if not expired:
        table_merge(&window.counts.table, &other.counts.table)
    for bucket in range(oldest_bucket(other) + expired, last + 1):
        if expired:
            table_merge(&window.counts.table, &other.counts.parts[part_of(other, bucket)].table)
        part_merge(&window.counts.parts[part_of(window, bucket)],
                   &other.counts.parts[part_of(other, bucket)])
    return COUNTMIN_OK


def new_engine(parameters, clock=None, shared_file=None):
    """An engine of the class that the parameters need."""
    return (WindowEngine if parameters.buckets else Engine)(parameters, clock, shared_file)
