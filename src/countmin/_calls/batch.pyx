"""Takes flat memory through a sketch, block by block, without the GIL.

Keys are hashed before the lock is taken, so threads that share a sketch overlap that much.
"""

from libc.stdlib cimport calloc, free
from libc.string cimport memset

from countmin cimport COUNTMIN_BAD_INPUT, COUNTMIN_BAD_TIME, COUNTMIN_OK, COUNTMIN_OVERFLOW
from countmin._blocks.column cimport ABSENT, UNSIGNED, column_skip
from countmin._blocks.column_keys cimport read_keys, tally_positions
from countmin._blocks.column_numbers cimport read_counts, read_times
from countmin._engine.engine cimport PLAIN
from countmin._engine.lock cimport lock_enter, lock_enter_in_turn, lock_leave
from countmin.cmsketch_core cimport BLOCK, table_room

cdef enum:
    MAX_TALLIES = 1 << 15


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


cdef bint count_by_dictionary(Engine engine, Run* run, Block* block, Access access) noexcept nogil:
    """Add each item of a short dictionary once, with its tally. False if that does not suit."""
    if (
        not run.keys.dictionary
        or not 0 < run.keys.dictionary.length <= min(run.keys.length // 4, <Py_ssize_t>MAX_TALLIES)
        or run.counts.layout != ABSENT
        or engine.species != PLAIN  # the others depend on order
        or engine.whole.conservative
    ):
        return False
    cdef uint64_t* tallies = <uint64_t*>calloc(run.keys.dictionary.length, 8)
    cdef uint64_t reserved = run.keys.length
    cdef Run items = run[0]
    # A dictionary that could fault would leave no prefix of the keys counted.
    cdef bint suits = (
        tallies != NULL
        and tally_positions(run.keys, block, tallies)
        and is_readable(run.keys.dictionary[0], block)
        and reserve(engine, reserved, access)
    )
    if suits:
        items.keys, items.reserved = run.keys.dictionary[0], &reserved
        memset(&items.counts, 0, sizeof(Column))
        items.counts.layout, items.counts.data = UNSIGNED, <const char*>tallies
        items.counts.item_size = items.counts.stride = 8
        work_through(engine, &items, block, True, access)
        release(engine, reserved, access)
        advance(run, run.keys.length)
    free(tallies)
    return suits


cdef bint is_readable(Column keys, Block* block) noexcept nogil:
    while keys.length and not read_keys(&keys, min(keys.length, <Py_ssize_t>BLOCK), block):
        column_skip(&keys, block.size)
    return not keys.length


cdef countmin_status work_through(Engine engine, Run* run, Block* block, bint counting,
                                  Access access) noexcept nogil:
    """Count or estimate the whole run."""
    cdef countmin_status status = COUNTMIN_OK
    if counting and count_by_dictionary(engine, run, block, access):
        return status
    while run.keys.length and not status:
        status = read_keys(&run.keys, min(run.keys.length, <Py_ssize_t>BLOCK), block)
        if status:
            break
        if counting:
            status = count_block(engine, run, block, access)
        else:
            estimate_block(engine, run, block, access)
    return status
