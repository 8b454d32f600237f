"""Takes flat memory through a sketch, block by block, without the GIL.

Keys are hashed before the lock is taken, so threads that share a sketch overlap that much.
"""

from countmin cimport COUNTMIN_BAD_INPUT, COUNTMIN_BAD_TIME, COUNTMIN_OK, COUNTMIN_OVERFLOW
from countmin._columns cimport ABSENT, column_skip, read_counts, read_keys, read_times
from countmin._lock cimport lock_enter, lock_enter_in_turn, lock_leave
from countmin.cmsketch_core cimport BLOCK, table_room


cdef bint reserve(Engine engine, uint64_t amount, Access access) noexcept nogil:
    """Set room aside for a batch, so that no other thread can make it overflow halfway."""
    cdef bint locked = lock_enter(&engine.lock, access)
    cdef bint fits = amount <= table_room(&engine.whole)
    if fits:
        engine.whole.reserved += amount
    lock_leave(&engine.lock, locked)
    return fits


cdef void release(Engine engine, uint64_t amount, Access access) noexcept nogil:
    """Give back what a batch reserved and did not use."""
    cdef bint locked
    if amount:
        locked = lock_enter(&engine.lock, access)
        engine.whole.reserved -= amount
        lock_leave(&engine.lock, locked)


cdef bint sum_counts(Column* counts, Block* block, uint64_t* total, bint* overflows) noexcept nogil:
    """Add a column to `total`, consuming it. False means that its next item is no count."""
    cdef bint good = True
    block.any_missing = False
    while good and counts.length:
        block.size = min(counts.length, <Py_ssize_t>BLOCK)
        good = read_counts(counts, block)
        total[0] += block.count_sum
        overflows[0] |= block.sum_overflows or total[0] < block.count_sum
        column_skip(counts, block.size)
    return good


cdef void advance(Run* run, size_t n) noexcept nogil:
    column_skip(&run.keys, n)
    column_skip(&run.counts, n)
    column_skip(&run.times, n)
    run.done += n
    if run.estimates:
        run.estimates += n


cdef size_t leading_that_fit(const Block* block, uint64_t room) noexcept nogil:
    cdef size_t n = 0
    if not block.counts:
        return min(block.size, room)
    while n < block.size and block.counts[n] <= room:
        room -= block.counts[n]
        n += 1
    return n


cdef countmin_status count_block(Engine engine, Run* run, Block* block,
                                 Access access) noexcept nogil:
    """Count a block of the run's next keys, up to the first that cannot be counted."""
    cdef countmin_status stop = COUNTMIN_OK
    block.times = NULL
    block.at = run.at
    block.from_c = run.from_c
    block.estimates = run.estimates
    if run.times.layout != ABSENT and not read_times(&run.times, block):
        stop = COUNTMIN_BAD_TIME
    if not read_counts(&run.counts, block):
        stop = COUNTMIN_BAD_INPUT

    cdef bint locked = lock_enter_in_turn(&engine.lock, access)
    cdef uint64_t used = min(run.reserved[0], block.count_sum)
    run.reserved[0] -= used
    engine.whole.reserved -= used
    if block.sum_overflows or block.count_sum > table_room(&engine.whole):
        block.size = leading_that_fit(block, table_room(&engine.whole))
        stop = COUNTMIN_OVERFLOW
    cdef countmin_status status = engine.add_block(block)
    lock_leave(&engine.lock, locked)

    advance(run, block.done)
    if status:
        if block.times:
            run.at = block.times[block.done]
        return status
    run.bad_count = stop == COUNTMIN_BAD_INPUT
    run.bad_time = stop == COUNTMIN_BAD_TIME
    return stop


cdef void estimate_block(Engine engine, Run* run, Block* block, Access access) noexcept nogil:
    cdef size_t i
    cdef bint locked = lock_enter_in_turn(&engine.lock, access)
    engine.estimate_block(block, run.estimates)
    lock_leave(&engine.lock, locked)
    if block.any_missing:
        for i in range(block.size):
            run.estimates[i] &= <uint64_t>block.missing[i] - 1
    advance(run, block.size)


cdef countmin_status work_through(Engine engine, Run* run, Block* block, bint counting,
                                  Access access) noexcept nogil:
    """Count or estimate the whole run."""
    cdef countmin_status status = COUNTMIN_OK
    while run.keys.length and not status:
        status = read_keys(&run.keys, min(run.keys.length, <Py_ssize_t>BLOCK), block)
        if status:
            break
        if counting:
            status = count_block(engine, run, block, access)
        else:
            estimate_block(engine, run, block, access)
    return status
