"""Reads NumPy, Arrow and C callers' memory into blocks of hashed keys, without the GIL."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isnan, ldexp
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint32_t, INT64_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memchr, memcpy

from countmin cimport COUNTMIN_BAD_INPUT, COUNTMIN_NO_MEMORY, COUNTMIN_OK
from countmin._keys cimport (
    AS_FLOAT, BYTES_KEY, INTEGER_KEY, MAX_FLOAT_BYTES, Kind, buffer_free, buffer_init,
    key_of_bytes, key_of_integer, seed_for, write_float, write_utf8,
)
from countmin._numbers cimport is_count, max_time, no_time, time_of_seconds, time_of_ticks
from countmin._shims cimport likely
from countmin.cmsketch_core cimport load_word


cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct npy_static_string:
        size_t size
        const char* buf
    ctypedef struct PyArray_StringDTypeObject:
        void* na_object
        char has_string_na
        npy_static_string default_string
    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject* descriptor)
    void NpyString_release_allocator(npy_string_allocator* allocator)
    int NpyString_load(npy_string_allocator* allocator, const npy_packed_static_string* packed,
                       npy_static_string* unpacked)

cnp.import_array()

ctypedef fused number_t:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    float

# The functions below take a Column by value, so that the compiler knows that their stores cannot
# change it. `picks` chooses among a dictionary's items; null means the next n in order.


cdef Block* block_new(const Table* table, bint keeps_keys) noexcept nogil:
    cdef Block* block = <Block*>malloc(sizeof(Block) + (BLOCK * sizeof(Key) if keeps_keys else 0))
    if block:
        block.keys = <Key*>(block + 1) if keeps_keys else NULL
        block.table = table
        buffer_init(&block.arena)
        block.arena.capacity = 0  # the first claim then takes a full arena
    return block


cdef void block_free(Block* block) noexcept nogil:
    if block:
        buffer_free(&block.arena)
        free(block)


cdef inline Py_ssize_t index_at(const Column* column, const uint64_t* picks,
                                size_t i) noexcept nogil:
    return column.start + <Py_ssize_t>(picks[i] if picks else i)


cdef inline const char* address_at(const Column* column, const uint64_t* picks,
                                   size_t i) noexcept nogil:
    return column.data + index_at(column, picks, i) * column.stride


cdef inline bint bit_at(const uint8_t* bits, Py_ssize_t index) noexcept nogil:
    return bits[index >> 3] >> (index & 7) & 1


cdef inline double as_double(uint64_t word) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &word, 8)
    return value


cdef void mark_missing(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    cdef uint8_t* missing
    cdef Bitmap present
    cdef size_t level, i
    for level in range(2):
        present = column.present[level]
        if present.bits:
            missing = missing_flags(block)
            for i in range(block.size):
                missing[i] |= not bit_at(present.bits, present.offset + index_at(&column, picks, i))


cdef size_t leading_present(const Column* column, size_t n) noexcept nogil:
    cdef Bitmap present
    cdef size_t level, i
    for level in range(2):
        present = column.present[level]
        if present.bits:
            for i in range(n):
                if not bit_at(present.bits, present.offset + index_at(column, NULL, i)):
                    n = i
                    break
    return n


# Numbers

cdef inline void widen(number_t item, Column column, const uint64_t* picks, size_t n,
                       uint64_t* words) noexcept nogil:
    cdef double value
    cdef size_t i
    for i in range(n):
        memcpy(&item, address_at(&column, picks, i), sizeof(item))
        if number_t is float:
            value = item
            words[i] = load_word(&value)
        else:
            words[i] = <uint64_t><int64_t>item


cdef double widen_half(uint64_t bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31
    cdef double value = <double>(bits & 1023)
    if exponent == 31:
        value = NAN if value else INFINITY
    else:
        value = ldexp(value + 1024, exponent - 25) if exponent else ldexp(value, -24)
    return -value if bits >> 15 else value


cdef const uint64_t* read_words(Column column, const uint64_t* picks, size_t n,
                                uint64_t* words) noexcept nogil:
    """Numbers as int64, uint64 or double, in `words` unless the column already is so."""
    cdef bint is_signed = column.layout == SIGNED
    cdef double value
    cdef size_t i
    if column.layout == BOOLEAN_BITS:
        for i in range(n):
            words[i] = bit_at(<const uint8_t*>column.data, index_at(&column, picks, i))
    elif column.layout == BOOLEAN_BYTES:
        for i in range(n):
            words[i] = address_at(&column, picks, i)[0] != 0
    elif column.item_size == 8:
        if not picks and column.stride == 8 and <size_t>column.data % 8 == 0:
            return <const uint64_t*>column.data + column.start
        widen(<int64_t>0, column, picks, n, words)
    elif column.item_size == 4:
        if column.layout == FLOATING:
            widen(<float>0, column, picks, n, words)
        elif is_signed:
            widen(<int32_t>0, column, picks, n, words)
        else:
            widen(<uint32_t>0, column, picks, n, words)
    elif column.item_size == 2 and is_signed:
        widen(<int16_t>0, column, picks, n, words)
    elif column.item_size == 2:
        widen(<uint16_t>0, column, picks, n, words)
        if column.layout == FLOATING:
            for i in range(n):
                value = widen_half(words[i])
                words[i] = load_word(&value)
    elif is_signed:
        widen(<int8_t>0, column, picks, n, words)
    else:
        widen(<uint8_t>0, column, picks, n, words)
    return words


cdef void hash_integers(Column column, const uint64_t* words, Block* block) noexcept nogil:
    cdef bint is_unsigned = column.layout == UNSIGNED
    cdef uint64_t seed = seed_for(block.table.hashing.murmur_seed, INTEGER_KEY)
    cdef size_t i
    block.table.kernels.hash_integers(words, block.size, is_unsigned, seed, block.hashes)
    if block.keys:
        for i in range(block.size):
            key_of_integer(&block.keys[i], words[i], is_unsigned, column.form, 0)
            block.keys[i].hash = block.hashes[i]


cdef void hash_floats(const uint64_t* words, Block* block) noexcept nogil:
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef Kind kind = INTEGER_KEY
    cdef Key key
    cdef uint8_t* encoded = NULL
    cdef double value
    cdef size_t i, size = 0
    for i in range(block.size):
        value = as_double(words[i])
        if isnan(value):
            missing_flags(block)[i] = True
            value = 0
        if not encoded or (size >= 16 and block.keys):  # the last key still needs its bytes
            encoded = block_claim(block, MAX_FLOAT_BYTES)
            if not encoded:
                block.size = i
                return
        size = write_float(value, encoded, &kind)
        put_state(block, i, key_of_bytes(&key, encoded, size, True, kind, AS_FLOAT, seed))
        if block.keys:
            block.keys[i] = key


# Strings

cdef inline size_t without_padding(const char* data, size_t size) noexcept nogil:
    while size >= 8 and not load_word(data + size - 8):
        size -= 8
    while size and not data[size - 1]:
        size -= 1
    return size


cdef inline bint find_by_offsets(number_t offset, Column column, const uint64_t* picks, size_t n,
                                 countmin_span* spans) noexcept nogil:
    cdef number_t end = 0
    cdef int64_t signs = 0
    cdef const char* address
    cdef size_t i
    for i in range(n):
        address = column.data + index_at(&column, picks, i) * sizeof(offset)
        memcpy(&offset, address, sizeof(offset))
        memcpy(&end, address + sizeof(offset), sizeof(offset))
        spans[i].data = column.text + <int64_t>offset
        spans[i].size = <int64_t>end - <int64_t>offset
        signs |= <int64_t>offset | <int64_t>spans[i].size
    return signs >= 0


cdef bint find_by_views(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    cdef uint32_t[4] view  # size, prefix, buffer, offset; or size and up to 12 bytes
    cdef const char* address
    cdef size_t i
    for i in range(block.size):
        address = address_at(&column, picks, i)
        memcpy(view, address, 16)
        if block.any_missing and block.missing[i]:
            view[0] = 0  # a null's view may hold anything
        block.spans[i].size = view[0]
        if view[0] <= 12:
            block.spans[i].data = address + 4
        elif view[2] < column.buffer_count and (
            <int64_t>view[3] + view[0] <= column.buffer_sizes[view[2]]
        ):
            block.spans[i].data = column.buffers[view[2]] + view[3]
        else:
            return False
    return True


cdef void transcode_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    cdef const char* address
    cdef uint8_t* text
    cdef size_t i, units
    for i in range(block.size):
        address = address_at(&column, picks, i)
        units = (without_padding(address, column.item_size) + 3) // 4
        text = block_claim(block, 4 * units)
        if not text:
            block.size = i
            return
        block.spans[i].data = text
        block.spans[i].size = write_utf8(address, 4, units, text)
        block.arena.size -= 4 * units - block.spans[i].size


cdef bint copy_numpy_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    """Copies, because another thread may move the strings once the allocator is released."""
    cdef const PyArray_StringDTypeObject* dtype = <const PyArray_StringDTypeObject*>column.text
    cdef npy_string_allocator* allocator = NpyString_acquire_allocator(dtype)
    cdef npy_static_string string
    cdef uint8_t* text
    cdef int outcome = 0
    cdef size_t i
    for i in range(block.size):
        outcome = NpyString_load(
            allocator, <const npy_packed_static_string*>address_at(&column, picks, i), &string)
        if outcome < 0:
            break
        if outcome:
            string = dtype.default_string
            if dtype.na_object and not dtype.has_string_na:
                missing_flags(block)[i] = True
        text = block_claim(block, string.size)
        if not text:
            block.size = i
            break
        if string.size:
            memcpy(text, string.buf, string.size)
        block.spans[i].data = text
        block.spans[i].size = string.size
    NpyString_release_allocator(allocator)
    return outcome >= 0


cdef bint find_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    """Fill block.spans. False means that the column is malformed."""
    cdef countmin_span* spans = block.spans
    cdef size_t i
    if column.layout == OFFSETS and column.item_size == 4:
        return find_by_offsets(<int32_t>0, column, picks, block.size, spans)
    if column.layout == OFFSETS:
        return find_by_offsets(<int64_t>0, column, picks, block.size, spans)
    if column.layout == VIEWS:
        return find_by_views(column, picks, block)
    if column.layout == NUMPY_STRINGS:
        return copy_numpy_strings(column, picks, block)
    if column.layout == CODE_POINTS:
        transcode_strings(column, picks, block)
    elif column.layout == SPANS:
        for i in range(block.size):
            memcpy(&spans[i], address_at(&column, picks, i), sizeof(countmin_span))
    else:
        for i in range(block.size):
            spans[i].data = address_at(&column, picks, i)
            spans[i].size = column.item_size
            if column.layout == ZERO_PADDED:
                spans[i].size = without_padding(<const char*>spans[i].data, column.item_size)
    return True


cdef inline void hash_strings(Block* block, Key* keys, Form form, size_t lowest) noexcept nogil:
    """Strings at `lowest` and above have 8 readable bytes before them."""
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef countmin_span span
    cdef Key key
    cdef size_t i
    for i in range(block.size):
        span = block.spans[i]
        put_state(block, i, key_of_bytes(&key, <const uint8_t*>span.data, span.size,
                                         <size_t>span.data >= lowest, BYTES_KEY, form, seed))
        if keys:
            keys[i] = key


# Whole blocks

cdef void finish_hashes(Block* block) noexcept nogil:
    cdef size_t i
    block.table.kernels.finish_hashes(block.hashes, block.words, block.size)
    if block.keys:
        for i in range(block.size):
            block.keys[i].hash = block.hashes[i]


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
        mark_missing(column, NULL, block)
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
    mark_missing(column[0], NULL, block)
    if column.dictionary:
        if read_positions(column, block):
            picks = block.positions
            column = column.dictionary
            mark_missing(column[0], picks, block)
        elif not block.any_missing or memchr(block.missing, 0, n):
            return COUNTMIN_BAD_INPUT
    if column.layout == NULLS or column.dictionary:  # the latter: all null, with no dictionary
        memset(missing_flags(block), 1, n)
        memset(block.hashes, 0, 8 * n)
        if block.keys:
            memset(block.keys, 0, sizeof(Key) * n)
    elif holds_numbers(column):
        words = read_words(column[0], picks, n, block.words)
        if column.layout == FLOATING:
            hash_floats(words, block)
            finish_hashes(block)
        else:
            hash_integers(column[0], words, block)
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


cdef bint read_counts(const Column* column, Block* block) noexcept nogil:
    """Give the block's keys their counts. At a bad one, end the block and return False."""
    cdef size_t i, n = block.size
    cdef const uint64_t* counts = NULL
    cdef uint64_t low = 0, high = 0, bits = 0
    if column.layout != ABSENT:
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
    cdef int64_t tick = column.tick or 1000000000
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


cdef object item_at(const Column* column):
    """The next number of a column, or None if it is missing: for error messages."""
    cdef uint64_t word = 0
    if not leading_present(column, 1):
        return None
    word = read_words(column[0], NULL, 1, &word)[0]
    if column.layout == FLOATING:
        return as_double(word)
    if column.layout == SIGNED:
        return <int64_t>word
    return word
