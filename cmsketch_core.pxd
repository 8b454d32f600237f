# The table, the hash, and the calls that must inline into their callers.
# cmsketch_core.pyx explains the design.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, UINT64_MAX
from libc.string cimport memcpy

from countmin._support.shims cimport in_order, likely, prefetch


cdef enum:
    MAX_DEPTH = 64
    BLOCK = 2048  # keys hashed before any row is touched
    # A type of cell is its size in bytes, or this: a 64-bit word of up to 16 counters.
    PACKED = 16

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


cdef inline Pair murmur_products(uint64_t first, uint64_t second) noexcept nogil:
    """What MurmurHash3 first does to two words. It is linear, which n-grams make use of."""
    return Pair(first * 0x87C37B91114253D5ULL, second * 0x4CF5AD432745937FULL)


cdef inline Pair scramble(Pair products) noexcept nogil:
    return Pair(rotate(products.first, 31) * 0x4CF5AD432745937FULL,
                rotate(products.second, 33) * 0x87C37B91114253D5ULL)


cdef inline uint64_t avalanche(uint64_t word) noexcept nogil:
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCDULL
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53ULL
    return word ^ word >> 33


cdef inline Pair murmur_step(Pair state, Pair products) noexcept nogil:
    cdef Pair words = scramble(products)
    state.first = rotate(state.first ^ words.first, 27)
    state.first = (state.first + state.second) * 5 + 0x52DCE729
    state.second = rotate(state.second ^ words.second, 31)
    state.second = (state.second + state.first) * 5 + 0x38495AB5
    return state


cdef inline Pair murmur_block(Pair state, const uint8_t* data) noexcept nogil:
    return murmur_step(state, murmur_products(load_word(data), load_word(data + 8)))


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
    tail = scramble(murmur_products(tail.first, tail.second))
    state.first ^= tail.first ^ size
    state.second ^= tail.second ^ size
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


cdef enum:  # a table's flags
    SATURATED = 1  # a narrow cell was capped
    OVERLAPPING = 2  # one count may lie in several counters of a row, so they must not be summed
    UNSUMMED = 4  # a counter may hold the greatest of its keys' counts, and not their sum
    INTERRUPTED = 8  # a process died in the middle of a change, so a row may lack some of it

# What a table knows besides its cells. It starts as zeros, and may lie in a shared file.
cdef struct TableState:
    uint64_t total
    uint64_t slack  # the most error that a key may have and the other cells do not show
    uint64_t flags
    uint64_t decays  # how many there were, which chooses the next one's rounding
    uint64_t cap_drop  # how far decay has lowered the capped cells
    uint64_t adds  # keys added, and
    uint64_t rewrites  # other changes: together they date a measurement of the noise


# One process's view of a table. The caller owns all that it points to.
cdef struct Table:
    TableState* state
    void* cells  # depth rows of width cells
    size_t width
    size_t depth
    bint conservative
    bint waits_on_memory  # too large for the nearer caches, so its cells are prefetched
    const Hashing* hashing
    const Kernels* kernels


# count * factor + offset, rounded down. Both are binary fractions, of 128 and 64 bits.
cdef struct Scale:
    uint64_t high
    uint64_t low
    uint64_t offset


cdef struct Summary:
    Pair sum  # of the counters, low word first
    uint64_t largest
    bint valid  # every cell is one that counting can make


cdef enum:
    MOST_LEVELS = 5
    FIRST_SLOTS = -1  # as a level to read at: a joined counter is in its first slot, and 0 after

# All that is done to cells, for one type of cell and one instruction set. Each key has a slot in
# each row. A plain cell is one slot, and a packed one is 16, which join in groups of 2**level.
cdef struct Kernels:
    size_t cell_bytes
    size_t slot_bits  # a cell has 2**slot_bits slots, and slot_bits + 1 levels
    uint64_t most[MOST_LEVELS]  # the largest counter of each level
    uint64_t full  # a counter of this value stands for the total

    void (*hash_integers)(const uint64_t* words, size_t n, bint is_unsigned, uint64_t seed,
                          uint64_t* hashes) noexcept nogil
    void (*hash_integer_ngrams)(const uint64_t* words, size_t n, size_t width, uint64_t seed,
                                uint64_t* hashes) noexcept nogil  # null where it would not pay
    void (*finish_hashes)(uint64_t* firsts, const uint64_t* seconds, size_t n) noexcept nogil

    # By key. `cells` is the table's own.
    uint64_t (*add_one)(void* cells, const Table* table, uint64_t hash,
                        uint64_t count) noexcept nogil
    uint64_t (*estimate_one)(void* cells, const Table* table, uint64_t hash) noexcept nogil
    void (*add)(void* cells, const Table* table, const uint64_t* hashes, const uint64_t* counts,
                size_t n, uint64_t* estimates) noexcept nogil
    void (*estimate)(void* cells, const Table* table, const uint64_t* hashes, size_t n,
                     uint64_t* estimates) noexcept nogil

    # By slot. `read` gives, for every `step`th slot from `first`, the sum of the counters in its
    # group at `level`. `write` fills n zeroed cells from a value for each of their slots.
    void (*read)(void* cells, size_t first, size_t step, size_t n, int level,
                 uint64_t* values) noexcept nogil
    void (*write)(void* cells, const Table* table, size_t n, const uint64_t* values) noexcept nogil

    # On n cells from `cells` on.
    void (*merge)(void* cells, const Table* table, const Table* other, size_t n) noexcept nogil
    void (*subtract)(void* cells, const void* other, size_t n) noexcept nogil
    void (*scale)(void* cells, const Table* table, const void* old, size_t n,
                  Scale scale) noexcept nogil
    Summary (*summarise)(void* cells, size_t n) noexcept nogil
    uint64_t (*bits_used)(void* cells, size_t n) noexcept nogil
    void (*narrow)(void* cells, size_t n, void* out, size_t out_bytes) noexcept nogil


cdef enum:
    DECAY_STEP = 512  # bytes

# A decay under way, from which another process can finish it.
cdef struct Decay:
    Scale scale
    TableState after
    uint64_t done  # bytes
    uint64_t saved_end  # where the cells in `saved` end
    uint64_t saved[DECAY_STEP >> 3]


cdef void hashing_init(Hashing* hashing, uint64_t seed) noexcept nogil
cdef void table_init(Table* table, TableState* state, void* cells, size_t width, size_t depth,
                     size_t cell_type, bint conservative, const Hashing* hashing) noexcept nogil
cdef void table_update(const Table* table, const uint64_t* hashes, const uint64_t* counts, size_t n,
                       uint64_t* estimates) noexcept nogil
cdef void table_query(const Table* table, const uint64_t* hashes, size_t n,
                      uint64_t* estimates) noexcept nogil
cdef void table_merge(const Table* table, const Table* other) noexcept nogil
cdef void table_subtract(const Table* table, const Table* part) noexcept nogil
cdef void table_clear(const Table* table) noexcept nogil
cdef void plan_decay(const Table* table, uint64_t high, uint64_t low, Decay* decay) noexcept nogil
cdef void table_decay(const Table* table, Decay* decay) noexcept nogil
cdef void table_resize(const Table* table, const Table* source) noexcept nogil
cdef bint table_equals(const Table* table, const Table* other) noexcept nogil
cdef void table_inner_product(const Table* table, const Table* other,
                              uint64_t* words) noexcept nogil


cdef inline size_t table_cells(const Table* table) noexcept nogil:
    return table.width * table.depth


cdef inline size_t table_bytes(const Table* table) noexcept nogil:
    return table_cells(table) * table.kernels.cell_bytes


cdef inline uint32_t mix(uint32_t low, uint32_t high, uint32_t low_factor,
                         uint32_t high_factor) noexcept nogil:
    return low * low_factor + high * high_factor


cdef inline uint32_t row_hash(const Table* table, size_t row, uint64_t hash) noexcept nogil:
    return mix(<uint32_t>hash, <uint32_t>(hash >> 32), table.hashing.low_factors[row],
               table.hashing.high_factors[row])


cdef inline size_t column_of(uint32_t mixed, size_t width) noexcept nogil:
    """The column for a row's hash."""
    return <uint64_t>mixed * width >> 32


cdef inline bint sums_counters(const Table* table) noexcept nogil:
    """Whether counters that become one are added up. Otherwise the greatest is kept."""
    return not (table.conservative or table.state.flags & OVERLAPPING)


cdef inline uint64_t count_of(const Table* table, uint64_t counter) noexcept nogil:
    return counter if likely(counter != table.kernels.full) else table.state.total


cdef inline uint64_t table_add(const Table* table, uint64_t hash, uint64_t count) noexcept nogil:
    """Returns the key's new estimate. Callers first check that the total has room."""
    table.state.total += count
    table.state.adds += 1
    in_order()
    return count_of(table, table.kernels.add_one(table.cells, table, hash, count))


cdef inline uint64_t table_estimate(const Table* table, uint64_t hash) noexcept nogil:
    return count_of(table, table.kernels.estimate_one(table.cells, table, hash))


cdef inline uint64_t saturating_sum(uint64_t a, uint64_t b) noexcept nogil:
    return a + b if a + b >= a else UINT64_MAX


cdef inline Pair wide_product(uint64_t a, uint64_t b) noexcept nogil:
    """The low and high words of a * b."""
    cdef uint64_t a_low = <uint32_t>a, b_low = <uint32_t>b
    cdef uint64_t cross = (a >> 32) * b_low + (a_low * b_low >> 32)
    cdef uint64_t carry = a_low * (b >> 32) + <uint32_t>cross
    return Pair(a * b, (a >> 32) * (b >> 32) + (cross >> 32) + (carry >> 32))


cdef inline uint64_t scaled(uint64_t count, Scale scale) noexcept nogil:
    cdef Pair upper = wide_product(count, scale.high)
    cdef uint64_t middle = upper.first + wide_product(count, scale.low).second
    return upper.second + (middle < upper.first) + (middle + scale.offset < middle)
