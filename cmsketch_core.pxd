# The table, the hash, and the calls that must inline into their callers.
# cmsketch_core.pyx explains the design.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, UINT64_MAX
from libc.string cimport memcpy

from countmin._support.shims cimport likely, prefetch


cdef enum:
    MAX_DEPTH = 64
    BLOCK = 2048  # keys hashed before any row is touched

ctypedef fused cell_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


# MurmurHash3_x64_128, of which only the first 64 bits are used.

cdef struct Pair:
    uint64_t first
    uint64_t second


cdef inline uint64_t load_word(const void* address) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, address, 8)
    return word


cdef inline uint64_t rotate(uint64_t word, int bits) noexcept nogil:
    return word << bits | word >> (64 - bits)


cdef inline uint64_t scramble_first(uint64_t word) noexcept nogil:
    return rotate(word * 0x87C37B91114253D5ULL, 31) * 0x4CF5AD432745937FULL


cdef inline uint64_t scramble_second(uint64_t word) noexcept nogil:
    return rotate(word * 0x4CF5AD432745937FULL, 33) * 0x87C37B91114253D5ULL


cdef inline uint64_t avalanche(uint64_t word) noexcept nogil:
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCDULL
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53ULL
    return word ^ word >> 33


cdef inline Pair murmur_block(Pair state, const uint8_t* data) noexcept nogil:
    state.first = rotate(state.first ^ scramble_first(load_word(data)), 27)
    state.first = (state.first + state.second) * 5 + 0x52DCE729
    state.second = rotate(state.second ^ scramble_second(load_word(data + 8)), 31)
    state.second = (state.second + state.first) * 5 + 0x38495AB5
    return state


cdef inline Pair murmur_body(const uint8_t* data, size_t size, uint64_t seed) noexcept nogil:
    """The state after the key's whole 16-byte blocks."""
    cdef Pair state
    cdef size_t i
    state.first = state.second = seed
    while not likely(size < 128):  # unrolling and prefetching save a long key a sixth of its time
        prefetch(data + 384)
        prefetch(data + 448)
        for i in range(8):
            state = murmur_block(state, data + 16 * i)
        data += 128
        size -= 128
    while size >= 16:
        state = murmur_block(state, data)
        data += 16
        size -= 16
    return state


cdef inline Pair murmur_tail(const uint8_t* data, size_t size, bint preceded) noexcept nogil:
    """The key's last size % 16 bytes, padded with zeros.

    Lengths are unpredictable, so this does not branch on them: it loads words that end inside
    the key and shifts out what came before. `preceded` says that 8 bytes before `data` may be
    read. Nothing past the key ever is.
    """
    cdef Pair tail
    cdef size_t i, odd = size & 7
    cdef uint64_t last, whole, two_words = 0 - (size >> 3 & 1)  # a mask
    if likely(preceded or size >= 8):
        # Two shifts, because one of 64 bits is undefined.
        last = load_word(data + size - 8) >> 8 >> (56 - 8 * odd)
        whole = load_word(data + size - 8 - (odd & two_words))
        tail.second = last & two_words
        tail.first = whole & two_words | last ^ tail.second
    else:
        tail.first = tail.second = 0
        for i in range(size):
            tail.first |= <uint64_t>data[i] << 8 * i
    return tail


cdef inline Pair murmur_absorb(Pair state, Pair tail, uint64_t size) noexcept nogil:
    state.first ^= scramble_first(tail.first) ^ size
    state.second ^= scramble_second(tail.second) ^ size
    state.first += state.second
    state.second += state.first
    return state


cdef inline uint64_t murmur_finish(Pair state) noexcept nogil:
    """A step of its own, because batches take it in vectors, whatever their keys' types."""
    return avalanche(state.first) + avalanche(state.second)


# The table.

cdef struct Hashing:
    uint32_t murmur_seed  # a key's kind goes into bits 29 and 30
    uint32_t low_factors[MAX_DEPTH]
    uint32_t high_factors[MAX_DEPTH]


cdef struct Table:
    void* cells  # depth rows of width cells, owned by the caller
    size_t width
    size_t depth
    size_t cell_bytes
    bint conservative
    bint saturated
    bint waits_on_memory  # too large for the nearer caches, so its cells are prefetched
    const Hashing* hashing
    const Kernels* kernels

    uint64_t total
    uint64_t reserved  # promised to batches under way, so that none overflows halfway
    uint64_t rounding  # the most that decay's flooring has added to any key's error
    uint64_t adds  # keys added, and
    uint64_t rewrites  # other changes: together they date a cached error bound

    # Single adds wait here, already in the total, and reach the cells as one batch.
    uint64_t* queued_hashes
    uint64_t* queued_counts
    size_t queued
    size_t queue_size
    long viewers  # while anyone watches the cells, nothing waits
    # If set, this is told each queued key's estimate after its add, as the queue empties.
    void (*listener)(void* context, const uint64_t* counts, uint64_t* estimates,
                     size_t n) noexcept nogil
    void* listener_context


# One instruction set's loops for one cell width. `cells` is the table's own pointer.
cdef struct Kernels:
    void (*hash_integers)(const uint64_t* words, size_t n, bint is_unsigned, uint64_t seed,
                          uint64_t* hashes) noexcept nogil
    void (*finish_hashes)(uint64_t* firsts, const uint64_t* seconds, size_t n) noexcept nogil
    uint64_t (*add_one)(void* cells, Table* table, uint64_t hash, uint64_t count) noexcept nogil
    uint64_t (*estimate_one)(void* cells, Table* table, uint64_t hash) noexcept nogil
    void (*add)(void* cells, Table* table, const uint64_t* hashes, const uint64_t* counts,
                size_t n, uint64_t* estimates) noexcept nogil
    void (*estimate)(void* cells, Table* table, const uint64_t* hashes, size_t n,
                     uint64_t* estimates) noexcept nogil
    bint (*merge)(void* cells, const void* other, size_t n) noexcept nogil
    uint64_t (*bits_used)(void* cells, size_t n) noexcept nogil
    void (*pack)(void* cells, size_t n, void* packed, size_t packed_bytes) noexcept nogil


# A factor below 1, as a 128-bit binary fraction.
cdef struct Factor:
    uint64_t high
    uint64_t low


cdef void hashing_init(Hashing* hashing, uint64_t seed) noexcept nogil
cdef bint table_init(Table* table, void* cells, size_t width, size_t depth, size_t cell_bytes,
                     bint conservative, const Hashing* hashing) noexcept nogil
cdef void table_free(Table* table) noexcept nogil
cdef void table_flush(Table* table) noexcept nogil
cdef void table_update(Table* table, const uint64_t* hashes, const uint64_t* counts, size_t n,
                       uint64_t* estimates) noexcept nogil
cdef void table_query(Table* table, const uint64_t* hashes, size_t n,
                      uint64_t* estimates) noexcept nogil
cdef void table_merge(Table* table, Table* other) noexcept nogil
cdef void table_subtract(Table* table, Table* part) noexcept nogil
cdef void table_clear(Table* table) noexcept nogil
cdef void table_decay(Table* table, Factor factor) noexcept nogil
cdef uint64_t scaled(uint64_t count, Factor factor) noexcept nogil
cdef Pair table_inner_product(Table* table, Table* other) noexcept nogil


cdef inline size_t table_cells(const Table* table) noexcept nogil:
    return table.width * table.depth


cdef inline uint64_t table_room(const Table* table) noexcept nogil:
    """How much more may be counted. Callers check this before they add or merge."""
    return UINT64_MAX - table.total - table.reserved


cdef inline uint64_t saturating_sum(uint64_t a, uint64_t b) noexcept nogil:
    return a + b if a + b >= a else UINT64_MAX


cdef inline void table_settle(Table* table) noexcept nogil:
    """Call before reading cells."""
    if table.queued:
        table_flush(table)


cdef inline void table_add(Table* table, uint64_t hash, uint64_t count) noexcept nogil:
    cdef size_t queued = table.queued
    table.queued_hashes[queued] = hash
    table.queued_counts[queued] = count
    table.queued = queued + 1
    table.total += count
    table.adds += 1
    if queued + 1 == table.queue_size or table.viewers:
        table_flush(table)


cdef inline uint64_t table_add_and_estimate(
    Table* table, uint64_t hash, uint64_t count
) noexcept nogil:
    table_settle(table)
    table.total += count
    table.adds += 1
    return table.kernels.add_one(table.cells, table, hash, count)


cdef inline uint64_t table_estimate(Table* table, uint64_t hash) noexcept nogil:
    table_settle(table)
    return table.kernels.estimate_one(table.cells, table, hash)
