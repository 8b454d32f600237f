# Up to BLOCK keys on their way to a table, with their counts and times.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from countmin cimport countmin_span
from countmin._keys.encoding cimport Key, key_state
from countmin._support.buffer cimport Buffer, buffer_fits, buffer_grow
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK, Pair, Table

cdef enum:
    ARENA_BYTES = 120_000

# What a reader of keys stores. Each loop is compiled for its own case.
cdef enum Output:
    HASHES = 1
    KEYS_ONLY = 2  # for the items of tuples
    HASHES_AND_KEYS = 3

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


cdef inline uint8_t* missing_flags(Block* block) noexcept nogil:
    if not block.any_missing:
        memset(block.missing, 0, BLOCK)
        block.any_missing = True
    return block.missing


cdef inline void put_state(Block* block, size_t i, Pair state) noexcept nogil:
    """Keep a key's unfinished hash for finish_hashes."""
    block.hashes[i] = state.first
    block.words[i] = state.second


cdef inline void put_key(Block* block, size_t i, const Key* key, Output output,
                         uint64_t seed) noexcept nogil:
    if output != KEYS_ONLY:
        put_state(block, i, key_state(key, seed))
    if output != HASHES:
        block.keys[i] = key[0]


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


cdef inline void finish_hashes(Block* block) noexcept nogil:
    cdef size_t i
    block.table.kernels.finish_hashes(block.hashes, block.words, block.size)
    if block.keys:
        for i in range(block.size):
            block.keys[i].hash = block.hashes[i]
