"""Reads and checks the columns that go with keys: counts and times."""

from libc.stdint cimport int64_t, uint32_t, INT64_MAX

from countmin._blocks.column cimport (
    ABSENT, DECIMALS, FLOATING, SIGNED, Layout, address_at, as_double, column_skip, leading_present,
    read_words,
)
from countmin._blocks.numbers cimport (
    NANOSECONDS, as_count, is_count, max_time, no_time, time_of_seconds, time_of_ticks,
    time_range_error,
)
from countmin._keys.decimals cimport COLUMN_LIMBS, key_of_stored_decimal
from countmin._keys.encoding cimport INTEGER_KEY, Key
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK, load_word

import decimal


cdef size_t read_decimal_counts(Column column, size_t n, uint64_t* counts) noexcept nogil:
    """How many lead the column."""
    cdef uint32_t[COLUMN_LIMBS] room
    cdef const char* stored
    cdef Key key
    cdef size_t i
    for i in range(n):
        stored = address_at(&column, NULL, i)
        if not column.scale and column.item_size == 16 and not load_word(stored + 8):
            counts[i] = load_word(stored)  # as SQL's sum() of integers is
            continue
        key_of_stored_decimal(&key, stored, column.item_size, column.scale, room)
        if key.kind != INTEGER_KEY or key.tail.second or key.size != 8 + (key.tail.first >> 63):
            return i
        counts[i] = key.tail.first
    return n


cdef bint read_counts(const Column* column, Block* block) noexcept nogil:
    """Give the block's keys their counts. At a bad one, end the block and return False."""
    cdef size_t i, n = block.size
    cdef const uint64_t* counts = NULL
    cdef uint64_t low = 0, high = 0, bits = 0
    if column.layout == DECIMALS:
        n = read_decimal_counts(column[0], leading_present(column, n), block.weights)
        counts = block.weights
    elif column.layout != ABSENT:
        n = leading_present(column, n)
        counts = read_words(column[0], NULL, n, block.weights)
    if column.layout == FLOATING:
        for i in range(n):
            if not is_count(as_double(counts[i])):
                n = i
                break
            block.weights[i] = <uint64_t>as_double(counts[i])
        counts = block.weights
    elif column.layout == SIGNED:
        for i in range(n):
            bits |= counts[i]
        if bits > INT64_MAX:
            n = 0
            while n < block.size and counts[n] <= INT64_MAX:
                n += 1
    if block.any_missing:
        for i in range(n):
            block.weights[i] = (counts[i] if counts else 1) & <uint64_t>block.missing[i] - 1
        counts = block.weights
    block.counts = counts
    if counts:
        for i in range(n):  # in halves, which cannot wrap
            low += <uint32_t>counts[i]
            high += counts[i] >> 32
    else:
        low = n
    block.count_sum = (high << 32) + low
    block.sum_overflows = high + (low >> 32) >> 32 != 0
    n, block.size = block.size, n
    return n == block.size


cdef bint read_times(const Column* column, Block* block) noexcept nogil:
    """Give the block's keys their times. At a bad one, end the block and return False."""
    cdef size_t i, n = leading_present(column, block.size)
    cdef const uint64_t* words = read_words(column[0], NULL, n, block.words)
    cdef int64_t* times = <int64_t*>block.words
    cdef int64_t tick = column.tick or NANOSECONDS
    cdef int64_t time, most = max_time() // tick
    cdef Layout layout = column.layout
    for i in range(n):
        if layout == FLOATING:
            time = time_of_seconds(as_double(words[i]))
        elif likely(layout == SIGNED or words[i] <= INT64_MAX):
            time = time_of_ticks(<int64_t>words[i], tick, most)
        else:
            time = no_time()
        if time == no_time():
            n = i
            break
        times[i] = time
    block.times = times
    n, block.size = block.size, n
    return n == block.size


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


cdef object item_at(const Column* column):
    """The next number of a column, or None if it is missing."""
    cdef uint64_t word = 0
    if not leading_present(column, 1):
        return None
    if column.layout == DECIMALS:
        stored = address_at(column, NULL, 0)[:column.item_size]
        return decimal.Decimal(f"{int.from_bytes(stored, 'little', signed=True)}e{-column.scale}")
    word = read_words(column[0], NULL, 1, &word)[0]
    if column.layout == FLOATING:
        return as_double(word)
    if column.layout == SIGNED:
        return <int64_t>word
    return word


cdef object number_error(const Column* column, bint of_counts):
    """The exception for a column's next item, which is no count or no time."""
    number = item_at(column)
    if number is None:
        return ValueError(f"a {'count' if of_counts else 'time'} is missing")
    if not of_counts:
        return time_range_error("NaT" if number == -(1 << 63) else number)
    try:
        as_count(number)
    except (ValueError, OverflowError) as error:
        return error
    return RuntimeError("the counts changed while they were being read")
