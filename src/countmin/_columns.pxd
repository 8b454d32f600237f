# Flat memory that holds keys, counts or times, and the block that it is read into.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from countmin cimport countmin_span, countmin_status
from countmin._keys cimport Buffer, Form, Key, buffer_fits, buffer_grow
from countmin._shims cimport likely
from countmin.cmsketch_core cimport BLOCK, Pair, Table


cdef enum:
    ARENA_BYTES = 120_000

cdef enum Layout:
    ABSENT
    # Numbers of item_size bytes
    SIGNED
    UNSIGNED
    FLOATING
    BOOLEAN_BYTES
    BOOLEAN_BITS
    # Strings
    FIXED  # item_size bytes
    ZERO_PADDED  # the same, less trailing zeros
    CODE_POINTS  # UCS-4, less trailing zeros
    OFFSETS  # integers of item_size bytes that divide `text`
    VIEWS  # Arrow's string views into `buffers`
    SPANS  # countmin_span
    NUMPY_STRINGS  # StringDType, whose descriptor is `text`
    NULLS
    # Python objects, which need the GIL
    OBJECTS  # pointers, among which missing values are skipped
    SEQUENCE  # `data` is a list or a tuple

cdef struct Bitmap:
    const uint8_t* bits  # null if no item is missing
    Py_ssize_t offset  # of item 0

cdef struct Column:
    Layout layout
    Form form
    const char* data
    Py_ssize_t stride
    size_t item_size
    Py_ssize_t start  # the next item
    Py_ssize_t length  # how many are left
    Bitmap present[2]  # the column's own, and that of a struct around it
    const Column* dictionary  # if set, the items are positions in it
    const char* text
    const char* floor  # if set, memory is readable from here up to any string
    const char* const* buffers
    const int64_t* buffer_sizes
    Py_ssize_t buffer_count
    int64_t tick  # nanoseconds in a timestamp's unit, or 0 if these are not timestamps

cdef struct Block:
    size_t size
    size_t done  # how many leading keys a sketch took
    uint64_t hashes[BLOCK]
    Key* keys  # only for sketches that keep keys
    bint any_missing
    uint8_t missing[BLOCK]
    const uint64_t* counts  # null: 1 each. A missing key's is 0.
    uint64_t count_sum
    bint sum_overflows
    const int64_t* times  # null: `at` for all
    int64_t at
    bint from_c
    uint64_t* estimates  # if set, gets each key's estimate after its add

    const Table* table
    Buffer arena  # key bytes that have no stable home elsewhere
    uint64_t positions[BLOCK]
    uint64_t words[BLOCK]
    uint64_t weights[BLOCK]
    countmin_span spans[BLOCK]

cdef Block* block_new(const Table* table, bint keeps_keys) noexcept nogil
cdef void block_free(Block* block) noexcept nogil
cdef void finish_hashes(Block* block) noexcept nogil
cdef countmin_status read_keys(const Column* column, size_t n, Block* block) noexcept nogil
cdef bint tally_positions(Column column, Block* block, uint64_t* tallies) noexcept nogil
cdef bint read_counts(const Column* column, Block* block) noexcept nogil
cdef bint read_times(const Column* column, Block* block) noexcept nogil
cdef object item_at(const Column* column)


cdef inline void column_skip(Column* column, Py_ssize_t n) noexcept nogil:
    column.start += n
    column.length -= n


cdef inline bint holds_numbers(const Column* column) noexcept nogil:
    return SIGNED <= column.layout <= BOOLEAN_BITS


cdef inline bint holds_objects(const Column* column) noexcept nogil:
    return column.layout >= OBJECTS


cdef inline uint8_t* missing_flags(Block* block) noexcept nogil:
    if not block.any_missing:
        memset(block.missing, 0, BLOCK)
        block.any_missing = True
    return block.missing


cdef inline void put_state(Block* block, size_t i, Pair state) noexcept nogil:
    """Keep a key's unfinished hash for finish_hashes."""
    block.hashes[i] = state.first
    block.words[i] = state.second


cdef inline uint8_t* block_claim(Block* block, size_t size) noexcept nogil:
    """Room in the arena for a key.

    Growing would move the earlier keys, so null means that the block must end before this one
    or, for its first key, that memory ran out.
    """
    if not likely(buffer_fits(&block.arena, size)):
        if block.arena.size or not buffer_grow(&block.arena, max(size, <size_t>ARENA_BYTES)):
            return NULL
    block.arena.size += size
    return block.arena.data + block.arena.size - size
