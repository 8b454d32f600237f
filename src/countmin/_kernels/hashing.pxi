# From keys to hashes, and from hashes to columns, many at a time.

cdef enum:
    TILE = 64  # keys that take a step together, where a block is too many. It divides BLOCK.

# A block's hashes as 32-bit halves, which every instruction set can multiply in vectors.
cdef struct Halves:
    uint32_t low[BLOCK]
    uint32_t high[BLOCK]


cdef void hash_integers(const uint64_t* words, size_t n, bint is_unsigned, uint64_t seed,
                        uint64_t* hashes) noexcept nogil:
    # Wide vectors outrun memory, so they ask for the block that most likely follows. A wrong
    # guess cannot fault.
    cdef bint looks_ahead = WIDE_VECTORS and n == BLOCK
    cdef size_t start = 0, step = <size_t>TILE if looks_ahead else n, i
    cdef Key key
    while start < n:
        if looks_ahead:
            for i in range(0, <size_t>TILE, 8):
                prefetch_far(<void*>(<size_t>words + 8 * (BLOCK + start + i)))
        for i in range(start, start + step):
            key_of_integer(&key, words[i], is_unsigned, AS_INT)
            hashes[i] = murmur_finish(key_state(&key, seed))
        start += step


cdef void finish_hashes(uint64_t* firsts, const uint64_t* seconds, size_t n) noexcept nogil:
    """Replace the first halves of MurmurHash3 states with the hashes."""
    cdef size_t i
    for i in range(n):
        firsts[i] = murmur_finish(Pair(firsts[i], seconds[i]))


# The step from a mixed hash to its column is taken by one of these two: in the vector loop that
# mixes where vectors are wide, and else in the scalar loop that visits the cells.
cdef inline uint32_t staged(uint32_t mixed, size_t width) noexcept nogil:
    return <uint32_t>column_of(mixed, width) if WIDE_VECTORS else mixed


cdef inline size_t column_at(uint32_t mixed, size_t width) noexcept nogil:
    return mixed if WIDE_VECTORS else column_of(mixed, width)


cdef inline void split(const uint64_t* hashes, size_t n, Halves* halves) noexcept nogil:
    cdef size_t i
    for i in range(n):
        halves.low[i] = <uint32_t>hashes[i]
        halves.high[i] = <uint32_t>(hashes[i] >> 32)


cdef inline void mix_many(const Table* table, size_t row, const Halves* halves, size_t start,
                          size_t n, bint staging, uint32_t* mixed) noexcept nogil:
    cdef uint32_t low_factor = table.hashing.low_factors[row]
    cdef uint32_t high_factor = table.hashing.high_factors[row]
    cdef uint32_t own, width = <uint32_t>table.width
    cdef size_t i
    for i in range(n):
        own = mix(halves.low[start + i], halves.high[start + i], low_factor, high_factor)
        mixed[i] = staged(own, width) if staging else own
