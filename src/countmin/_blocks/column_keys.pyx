"""Hashes a column's keys into a block, without the GIL."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, INT64_MIN
from libc.string cimport memchr, memcpy, memset

from countmin cimport (
    COUNTMIN_BAD_INPUT, COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_WRONG_TYPE, countmin_span,
)
from countmin._blocks.block cimport (
    HASHES, HASHES_AND_KEYS, KEYS_ONLY, Output, block_claim, finish_hashes, missing_flags, put_key,
)
from countmin._blocks.column cimport (
    CODE_POINTS, DECIMALS, ENCODED, FLOATING, NGRAMS, NULLS, NUMPY_STRINGS, SIGNED, UNSIGNED,
    address_at, as_double, column_skip, has_bitmap, holds_numbers, holds_tuples, leading_present,
    mark_missing, read_words,
)
from countmin._blocks.column_strings cimport find_strings
from countmin._blocks.column_tuples cimport read_tuples
from countmin._keys.decimals cimport COLUMN_LIMBS, key_of_stored_decimal
from countmin._keys.encoding cimport (
    BYTES_KEY, MAX_FLOAT_BYTES, TIME_BYTES, Form, Key, key_extent, key_of_bytes, key_of_float,
    key_of_huge_float, key_of_integer, key_of_none, key_of_tagged,
)
from countmin._keys.objects cimport tuple_size_error
from countmin._keys.times cimport ticks_tail
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK


cdef inline void note_missing(const Column* column, const uint64_t* picks,
                              Block* block) noexcept nogil:
    if has_bitmap(column):
        mark_missing(column[0], picks, block.size, missing_flags(block))


cdef inline void put_integers(Column column, const uint64_t* words, Block* block, Output output,
                              uint64_t seed) noexcept nogil:
    cdef bint is_unsigned = column.layout == UNSIGNED
    cdef size_t i
    if output != KEYS_ONLY:
        block.table.kernels.hash_integers(words, block.size, is_unsigned, seed, block.hashes)
    if output != HASHES:
        for i in range(block.size):
            key_of_integer(&block.keys[i], words[i], is_unsigned, column.form)
            block.keys[i].hash = block.hashes[i]


cdef inline void put_times(Column column, const uint64_t* words, Block* block, Output output,
                           uint64_t seed) noexcept nogil:
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        if not likely(<int64_t>words[i] != INT64_MIN):  # NaT
            missing_flags(block)[i] = True
        key_of_tagged(&key, ticks_tail(column.tag, <int64_t>words[i], column.tick), TIME_BYTES)
        put_key(block, i, &key, output, seed)


cdef bint put_passing_key(Block* block, size_t i, Key* key, Output output,
                          uint64_t seed) noexcept nogil:
    """For a key whose bytes are about to go. False if the block must end before it."""
    cdef uint8_t* copy
    if output != HASHES and key_extent(key):
        copy = block_claim(block, key.size)
        if not copy:
            block.size = i
            return False
        key.data = <const uint8_t*>memcpy(copy, key.data, key.size)
    put_key(block, i, key, output, seed)
    return True


cdef bint put_odd_float(double value, size_t i, Block* block, Output output,
                        uint64_t seed) noexcept nogil:
    cdef Key key
    cdef uint8_t[MAX_FLOAT_BYTES] room
    if isnan(value):
        missing_flags(block)[i] = True
        key_of_none(&key)
    else:
        key_of_huge_float(&key, value, room)
    return put_passing_key(block, i, &key, output, seed)


cdef inline void put_floats(const uint64_t* words, Block* block, Output output,
                            uint64_t seed) noexcept nogil:
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        if key_of_float(&key, as_double(words[i])):
            put_key(block, i, &key, output, seed)
        elif not put_odd_float(as_double(words[i]), i, block, output, seed):
            return


cdef void put_decimals(Column column, const uint64_t* picks, Block* block, Output output,
                       uint64_t seed) noexcept nogil:
    cdef uint32_t[COLUMN_LIMBS] room
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        key_of_stored_decimal(&key, address_at(&column, picks, i), column.item_size, column.scale,
                              room)
        key.form = column.form
        if not put_passing_key(block, i, &key, output, seed):
            return


cdef inline void put_strings(Block* block, Form form, size_t lowest, Output output,
                             uint64_t seed) noexcept nogil:
    """Strings at `lowest` and above have 8 readable bytes before them."""
    cdef countmin_span span
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        span = block.spans[i]
        key_of_bytes(&key, <const uint8_t*>span.data, span.size, <size_t>span.data >= lowest,
                     BYTES_KEY, form)
        put_key(block, i, &key, output, seed)


cdef bint hash_integer_ngrams(const Column* column, Block* block, uint64_t seed) noexcept nogil:
    """False, with nothing done, unless the tokens all fit int64 and the processor is suited."""
    cdef Column tokens = column.fields[0]
    cdef size_t i, extra = column.field_count - 1, n = min(block.size, BLOCK - extra)
    cdef uint64_t bits = 0
    tokens.start += column.start
    if (
        not block.table.kernels.hash_integer_ngrams
        or (tokens.layout != SIGNED and tokens.layout != UNSIGNED)
        or tokens.tick
        or tokens.dictionary
        or leading_present(&tokens, n + extra) < n + extra
    ):
        return False
    cdef const uint64_t* words = read_words(tokens, NULL, n + extra, block.words)
    for i in range(n + extra if tokens.layout == UNSIGNED else 0):
        bits |= words[i]
    if bits >> 63:
        return False
    block.table.kernels.hash_integer_ngrams(words, n, column.field_count, seed, block.hashes)
    block.size = n
    return True


cdef bint read_positions(const Column* column, Block* block) noexcept nogil:
    cdef const uint64_t* words = read_words(column[0], NULL, block.size, block.words)
    cdef uint64_t limit = column.dictionary.length, faults = 0
    cdef uint64_t* positions = block.positions
    cdef size_t i, n = block.size
    if block.any_missing:
        for i in range(n):
            positions[i] = words[i] & <uint64_t>block.missing[i] - 1
    else:
        memcpy(positions, words, 8 * n)
    for i in range(n):  # by sign bits, which vectorises
        faults |= positions[i] | limit - 1 - positions[i]
    return not faults >> 63


cdef bint tally_positions(Column column, Block* block, uint64_t* tallies) noexcept nogil:
    """Count how often the column names each item of its dictionary. False if it is malformed."""
    cdef size_t i, n
    while column.length:
        n = block.size = min(column.length, <Py_ssize_t>BLOCK)
        block.any_missing = False
        note_missing(&column, NULL, block)
        if not read_positions(&column, block):
            return False
        for i in range(n):
            tallies[block.positions[i]] += not (block.any_missing and block.missing[i])
        column_skip(&column, n)
    return True


cdef inline countmin_status read_column(const Column* column, size_t n, Block* block,
                                        Output output) noexcept nogil:
    cdef uint64_t seed = 0 if output == KEYS_ONLY else block.table.hashing.murmur_seed
    cdef const uint64_t* picks = NULL
    cdef const uint64_t* words
    cdef countmin_status status
    cdef size_t i, lowest
    block.size = n
    block.any_missing = False
    note_missing(column, NULL, block)
    if column.dictionary:
        if read_positions(column, block):
            picks = block.positions
            column = column.dictionary
            note_missing(column, picks, block)
        elif not block.any_missing or memchr(block.missing, 0, n):
            return COUNTMIN_BAD_INPUT
    if column.layout == NULLS or column.dictionary:  # the latter: all null, with no dictionary
        memset(missing_flags(block), 1, n)
        memset(block.hashes, 0, 8 * n)
        if output != HASHES:
            memset(block.keys, 0, sizeof(Key) * n)
        return COUNTMIN_OK
    if holds_numbers(column):
        words = read_words(column[0], picks, n, block.words)
        if column.layout == FLOATING:
            put_floats(words, block, output, seed)
        elif column.tick:
            put_times(column[0], words, block, output, seed)
        else:
            put_integers(column[0], words, block, output, seed)
            return COUNTMIN_OK
    elif column.layout == DECIMALS:
        put_decimals(column[0], picks, block, output, seed)
    elif column.layout == ENCODED:
        for i in range(n):
            put_key(block, i, <const Key*>address_at(column, picks, i), output, seed)
    elif output == HASHES and column.layout == NGRAMS and hash_integer_ngrams(column, block, seed):
        return COUNTMIN_OK
    elif holds_tuples(column):
        status = read_tuples(column, block, output, read_items)
        if status:
            return status
    elif find_strings(column[0], picks, block):
        lowest = <size_t>column.floor + 8 if column.floor else <size_t>-1
        if column.layout == CODE_POINTS or column.layout == NUMPY_STRINGS:
            lowest = 0
        put_strings(block, column.form, lowest, output, seed)
    else:
        return COUNTMIN_BAD_INPUT
    if output != KEYS_ONLY:
        finish_hashes(block)
    return COUNTMIN_OK if block.size else COUNTMIN_NO_MEMORY


cdef countmin_status read_items(const Column* column, size_t n, Block* block) noexcept nogil:
    """Put up to n keys in the block as a tuple would hold them: unhashed, and None if missing.

    This adds to the arena, so COUNTMIN_NO_MEMORY may only mean that the arena is full.
    """
    cdef countmin_status status = read_column(column, n, block, KEYS_ONLY)
    cdef size_t i
    if block.any_missing and not status:
        for i in range(block.size):
            if block.missing[i]:
                key_of_none(&block.keys[i])
    return status


cdef countmin_status read_keys(const Column* column, size_t n, Block* block) noexcept nogil:
    """Hash up to n keys, and at least one, into the block."""
    block.arena.size = 0
    if block.keys:
        return read_column(column, n, block, HASHES_AND_KEYS)
    return read_column(column, n, block, HASHES)


cdef object key_error(countmin_status status):
    """The exception for a status that read_keys or read_items returned."""
    if status == COUNTMIN_NO_MEMORY:
        return MemoryError()
    if status == COUNTMIN_WRONG_TYPE:
        return tuple_size_error()
    return ValueError("the column is malformed: an offset or index in it is out of range")
