"""Takes flat memory through a sketch, block by block, without the GIL.

Keys are hashed before the lock is taken, so threads that share a sketch overlap that much.
"""

from libc.stdlib cimport calloc, free
from libc.string cimport memset

from countmin cimport COUNTMIN_BAD_INPUT, COUNTMIN_BAD_TIME, COUNTMIN_OK, COUNTMIN_OVERFLOW
from countmin._blocks.column cimport ABSENT, UNSIGNED, column_skip
from countmin._blocks.column_keys cimport read_keys, tally_positions
from countmin._blocks.column_numbers cimport read_counts, read_times
from countmin._engine.counts cimport counts_estimate
from countmin._engine.engine cimport ignores_order, interruption, room_in, settle, total_of
from countmin._engine.lock cimport (
    CTRL_C, FROM_C, RELEASED_GIL, lock_enter, lock_enter_in_turn, lock_leave,
)
from countmin._engine.noise cimport widen_bounds
from countmin._support.system cimport elapsed_time
from countmin.cmsketch_core cimport BLOCK, table_query

cdef enum:
    MOST_TALLIES = 1 << 15
    ATTENTION_SPAN = 50_000_000  # nanoseconds, after which Python looks at Ctrl-C and the clock
    MOST_BLOCK_BYTES = 1 << 26  # of keys of one size, so that a block fits in that span


cdef countmin_status reserve_room(Engine engine, uint64_t amount, Caller caller) noexcept nogil:
    """Set room aside for a batch, so that no other thread can make it overflow halfway."""
    cdef int entered = lock_enter(&engine.lock, caller)
    if entered == CTRL_C:
        return interruption()
    cdef bint fits = amount <= room_in(engine)
    if fits:
        atomic_add(&engine.reserved, amount)
    lock_leave(&engine.lock, entered)
    return COUNTMIN_OK if fits else COUNTMIN_OVERFLOW


cdef void advance(Batch* batch, size_t n) noexcept nogil:
    column_skip(&batch.keys, n)
    column_skip(&batch.counts, n)
    column_skip(&batch.times, n)
    batch.done += n
    if batch.estimates:
        batch.estimates += n
    if batch.lower_bounds:
        batch.lower_bounds += n


cdef size_t leading_that_fit(const Block* block, uint64_t room) noexcept nogil:
    cdef size_t n = 0
    if not block.counts:
        return min(block.size, room)
    while n < block.size and block.counts[n] <= room:
        room -= block.counts[n]
        n += 1
    return n


cdef countmin_status count_block(Engine engine, Batch* batch, Block* block,
                                 Caller caller) noexcept nogil:
    """Count a block of the batch's next keys, up to the first that cannot be counted."""
    cdef countmin_status stop = COUNTMIN_OK
    block.times = NULL
    block.at = batch.at
    block.from_c = batch.from_c
    block.estimates = batch.estimates
    if batch.times.layout != ABSENT and not read_times(&batch.times, block):
        stop = COUNTMIN_BAD_TIME
    if not read_counts(&batch.counts, block):
        stop = COUNTMIN_BAD_INPUT

    cdef int entered = lock_enter_in_turn(&engine.lock, caller)
    if entered == CTRL_C:
        return interruption()
    cdef uint64_t used = min(batch.reserved[0], block.count_sum)
    batch.reserved[0] -= used
    release_room(engine, used)
    if block.sum_overflows or block.count_sum > room_in(engine):
        block.size = leading_that_fit(block, room_in(engine))
        stop = COUNTMIN_OVERFLOW
    cdef countmin_status status = engine.add_block(block)
    lock_leave(&engine.lock, entered)

    advance(batch, block.done)
    if status:
        if block.times:
            batch.at = block.times[block.done]
        return status
    batch.bad_count = stop == COUNTMIN_BAD_INPUT
    batch.bad_time = stop == COUNTMIN_BAD_TIME
    return stop


cdef countmin_status estimate_block(Engine engine, Batch* batch, Block* block,
                                    Caller caller) noexcept nogil:
    cdef uint64_t* lower = batch.lower_bounds
    cdef uint64_t unwanted = 0
    cdef size_t i
    cdef int entered = lock_enter_in_turn(&engine.lock, caller)
    if entered == CTRL_C:
        return interruption()
    settle(engine)
    if engine.counts.keeps_keys:
        for i in range(block.size):
            batch.estimates[i] = counts_estimate(
                &engine.counts, &block.keys[i], &lower[i] if lower else &unwanted)
    else:
        table_query(&engine.counts.table, block.hashes, block.size, batch.estimates)
        if lower:
            memset(lower, 0, 8 * block.size)
    for i in range(block.size if lower else 0):
        widen_bounds(&engine.counts.table, batch.noise, &lower[i], &batch.estimates[i])
    batch.totals |= total_of(engine)
    lock_leave(&engine.lock, entered)
    if block.any_missing:
        for i in range(block.size):
            batch.estimates[i] &= <uint64_t>block.missing[i] - 1
        for i in range(block.size if lower else 0):
            lower[i] &= <uint64_t>block.missing[i] - 1
    advance(batch, block.size)
    return COUNTMIN_OK


cdef countmin_status work_on_block(Engine engine, Batch* batch, Block* block, bint counting,
                                   Caller caller) noexcept nogil:
    if counting:
        return count_block(engine, batch, block, caller)
    return estimate_block(engine, batch, block, caller)


cdef countmin_status count_by_dictionary(Engine engine, Batch* batch, Block* block,
                                         Caller caller) noexcept nogil:
    """Add each item of a short dictionary once, with its tally, if that suits the batch."""
    if (
        not batch.keys.dictionary
        or not 0 < batch.keys.dictionary.length <= min(
            batch.keys.length // 4, <Py_ssize_t>MOST_TALLIES)
        or batch.counts.layout != ABSENT
        or not ignores_order(engine)
    ):
        return COUNTMIN_OK
    cdef uint64_t* tallies = <uint64_t*>calloc(batch.keys.dictionary.length, 8)
    cdef uint64_t reserved = batch.keys.length
    cdef countmin_status status = COUNTMIN_BAD_INPUT
    cdef Batch items = batch[0]
    # Stopping halfway would leave no prefix of the keys counted, so nothing may fault or interrupt.
    if tallies and tally_positions(batch.keys, block, tallies) and is_readable(
        batch.keys.dictionary[0], block
    ):
        status = reserve_room(engine, reserved, caller)
    if not status:
        items.keys, items.reserved = batch.keys.dictionary[0], &reserved
        memset(&items.counts, 0, sizeof(Column))
        items.counts.layout, items.counts.data = UNSIGNED, <const char*>tallies
        items.counts.item_size = items.counts.stride = 8
        status = work_through(
            engine, &items, block, True, FROM_C if caller == RELEASED_GIL else caller)
        release_room(engine, reserved)
        if items.done:
            advance(batch, batch.keys.length)
    free(tallies)
    return status if status == interruption() else COUNTMIN_OK


cdef bint is_readable(Column keys, Block* block) noexcept nogil:
    while keys.length and not read_keys(&keys, min(keys.length, <Py_ssize_t>BLOCK), block):
        column_skip(&keys, block.size)
    return not keys.length


cdef countmin_status work_through(Engine engine, Batch* batch, Block* block, bint counting,
                                  Caller caller) noexcept nogil:
    """Count or estimate the batch. For Python without the GIL, only as much as takes a moment."""
    cdef Py_ssize_t most = BLOCK
    if batch.keys.item_size > MOST_BLOCK_BYTES // BLOCK:
        most = MOST_BLOCK_BYTES // batch.keys.item_size + 1
    cdef int64_t start = elapsed_time() if caller == RELEASED_GIL else 0
    cdef countmin_status status = COUNTMIN_OK
    if counting:
        status = count_by_dictionary(engine, batch, block, caller)
    while batch.keys.length and not status:
        status = read_keys(&batch.keys, min(batch.keys.length, most), block)
        if not status:
            status = work_on_block(engine, batch, block, counting, caller)
        if start and elapsed_time() - start > ATTENTION_SPAN:
            break
    return status
