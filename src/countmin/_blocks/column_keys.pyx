"""Hashes a column's keys into a block, without the GIL."""

from libc.math cimport isnan
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memset

from countmin cimport COUNTMIN_BAD_INPUT, COUNTMIN_NO_MEMORY, COUNTMIN_OK, countmin_span
from countmin._blocks.block cimport (
    ARENA_BYTES, block_claim, block_free, block_new, finish_hashes, missing_flags, put_state,
)
from countmin._blocks.column cimport (
    CODE_POINTS, FLOATING, NULLS, NUMPY_STRINGS, RECORDS, UNSIGNED, as_double, column_skip,
    has_bitmap, holds_numbers, mark_missing, read_words,
)
from countmin._blocks.column_strings cimport find_strings
from countmin._keys.encoding cimport (
    AS_TUPLE, BYTES_KEY, ITEM_HEADER, MAX_FLOAT_BYTES, TUPLE_KEY, Form, Key, key_of_bytes,
    key_of_float, key_of_huge_float, key_of_integer, key_state, write_item,
)
from countmin.cmsketch_core cimport BLOCK


cdef inline void note_missing(const Column* column, const uint64_t* picks,
                              Block* block) noexcept nogil:
    if has_bitmap(column):
        mark_missing(column[0], picks, block.size, missing_flags(block))


cdef void hash_integers(Column column, const uint64_t* words, Block* block) noexcept nogil:
    cdef bint is_unsigned = column.layout == UNSIGNED
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef size_t i
    block.table.kernels.hash_integers(words, block.size, is_unsigned, seed, block.hashes)
    if block.keys:
        for i in range(block.size):
            key_of_integer(&block.keys[i], words[i], is_unsigned, column.form)
            block.keys[i].hash = block.hashes[i]


cdef bint hash_odd_float(double value, size_t i, Block* block) noexcept nogil:
    """False if the block must end before it."""
    cdef Key key
    cdef uint8_t[MAX_FLOAT_BYTES] local
    cdef uint8_t* room = &local[0]
    if isnan(value):
        missing_flags(block)[i] = True
        key_of_float(&key, 0)
    else:
        if block.keys:
            room = block_claim(block, MAX_FLOAT_BYTES)
            if not room:
                return False
        key_of_huge_float(&key, value, room)
    put_state(block, i, key_state(&key, block.table.hashing.murmur_seed))
    if block.keys:
        block.keys[i] = key
    return True


cdef inline void hash_floats(Block* block, Key* keys, const uint64_t* words) noexcept nogil:
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        if key_of_float(&key, as_double(words[i])):
            put_state(block, i, key_state(&key, seed))
            if keys:
                keys[i] = key
        elif not hash_odd_float(as_double(words[i]), i, block):
            block.size = i
            return


cdef inline void hash_strings(Block* block, Key* keys, Form form, size_t lowest) noexcept nogil:
    """Strings at `lowest` and above have 8 readable bytes before them."""
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef countmin_span span
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        span = block.spans[i]
        key_of_bytes(&key, <const uint8_t*>span.data, span.size, <size_t>span.data >= lowest,
                     BYTES_KEY, form)
        put_state(block, i, key_state(&key, seed))
        if keys:
            keys[i] = key


cdef bint append_field(Column field, Block* items, uint8_t* rows, size_t row_bytes,
                       uint64_t* sizes) noexcept nogil:
    """Append each of the field's keys to its row. False means out of memory."""
    cdef size_t i
    while field.length:
        if read_keys(&field, field.length, items):
            return False
        for i in range(items.size):
            write_item(rows + sizes[0], &items.keys[i])
            sizes[0] += ITEM_HEADER + items.keys[i].size
            rows += row_bytes
            sizes += 1
        column_skip(&field, items.size)
    return True


cdef void hash_records(Column column, Block* block) noexcept nogil:
    """This leaves the block empty if memory runs out."""
    cdef size_t i, place, row_bytes = column.item_size + 16
    cdef size_t n = min(block.size, max(<size_t>ARENA_BYTES // row_bytes, <size_t>1))
    cdef uint8_t* rows = block_claim(block, n * row_bytes)
    cdef Block* items = block_new(block.table, True)
    cdef uint64_t* sizes = block.positions
    cdef Column field
    cdef Key key
    memset(sizes, 0, 8 * n)
    for place in range(column.field_count):
        field = column.fields[place]
        field.start, field.length = column.start, n
        if not (rows and items and append_field(field, items, rows, row_bytes, sizes)):
            n = 0
    block_free(items)
    block.size = n
    for i in range(n):
        key_of_bytes(&key, rows, sizes[i], True, TUPLE_KEY, AS_TUPLE)
        put_state(block, i, key_state(&key, block.table.hashing.murmur_seed))
        if block.keys:
            for place in range(column.field_count):
                rows[key.size + place] = column.fields[place].form
            key.item_forms = <uint32_t>column.field_count
            block.keys[i] = key
        rows += row_bytes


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


cdef countmin_status read_keys(const Column* column, size_t n, Block* block) noexcept nogil:
    """Hash up to n keys, and at least one, into the block."""
    cdef const uint64_t* picks = NULL
    cdef const uint64_t* words
    cdef size_t lowest
    block.size = n
    block.any_missing = False
    block.arena.size = 0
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
        if block.keys:
            memset(block.keys, 0, sizeof(Key) * n)
    elif holds_numbers(column):
        words = read_words(column[0], picks, n, block.words)
        if column.layout != FLOATING:
            hash_integers(column[0], words, block)
            return COUNTMIN_OK
        # Each call is compiled for its own case.
        if block.keys:
            hash_floats(block, block.keys, words)
        else:
            hash_floats(block, NULL, words)
        finish_hashes(block)
    elif column.layout == RECORDS:
        hash_records(column[0], block)
        finish_hashes(block)
    elif find_strings(column[0], picks, block):
        lowest = <size_t>column.floor + 8 if column.floor else <size_t>-1
        if column.layout == CODE_POINTS or column.layout == NUMPY_STRINGS:
            lowest = 0
        if block.keys:
            hash_strings(block, block.keys, column.form, lowest)
        else:
            hash_strings(block, NULL, column.form, lowest)
        finish_hashes(block)
    else:
        return COUNTMIN_BAD_INPUT
    return COUNTMIN_OK if block.size else COUNTMIN_NO_MEMORY
