# The loops over cells. They use no intrinsics: the compiler vectorises them for the instruction
# set of the module that includes this file, which also says whether it has WIDE_VECTORS.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, UINT64_MAX

from countmin._keys.encoding cimport AS_INT, Key, key_of_integer, key_state
from countmin._support.shims cimport prefetch_far
from countmin.cmsketch_core cimport BLOCK, MAX_DEPTH, Kernels, Pair, Table, cell_t, murmur_finish

ctypedef fused packed_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    LOOKAHEAD = 64  # cells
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


cdef inline uint32_t mix(uint32_t low, uint32_t high, uint32_t low_factor,
                         uint32_t high_factor) noexcept nogil:
    """A row's own 32-bit hash."""
    return low * low_factor + high * high_factor


cdef inline size_t column_of(uint32_t mixed, size_t width) noexcept nogil:
    return <uint64_t>mixed * width >> 32


# The step from a mixed hash to its column is taken by one of these two: in the vector loop that
# mixes where vectors are wide, and else in the scalar loop that visits the cells.
cdef inline uint32_t staged(uint32_t mixed, size_t width) noexcept nogil:
    return <uint32_t>column_of(mixed, width) if WIDE_VECTORS else mixed


cdef inline size_t column_at(uint32_t mixed, size_t width) noexcept nogil:
    return mixed if WIDE_VECTORS else column_of(mixed, width)


cdef inline uint32_t mix_one(const Table* table, size_t row, uint64_t hash) noexcept nogil:
    return mix(<uint32_t>hash, <uint32_t>(hash >> 32), table.hashing.low_factors[row],
               table.hashing.high_factors[row])


cdef inline void split(const uint64_t* hashes, size_t n, Halves* halves) noexcept nogil:
    cdef size_t i
    for i in range(n):
        halves.low[i] = <uint32_t>hashes[i]
        halves.high[i] = <uint32_t>(hashes[i] >> 32)


cdef inline void mix_many(const Table* table, size_t row, const Halves* halves, size_t start,
                          size_t n, uint32_t* mixed) noexcept nogil:
    cdef uint32_t low_factor = table.hashing.low_factors[row]
    cdef uint32_t high_factor = table.hashing.high_factors[row]
    cdef uint32_t width = <uint32_t>table.width
    cdef size_t i
    for i in range(n):
        mixed[i] = staged(
            mix(halves.low[start + i], halves.high[start + i], low_factor, high_factor), width)


cdef inline cell_t raised(cell_t cell, uint64_t count, bint* capped) noexcept nogil:
    cdef uint64_t room = <cell_t>UINT64_MAX - cell
    if cell_t is not uint64_t:
        capped[0] |= count > room
        count = min(count, room)
    return <cell_t>(cell + count)


cdef inline uint64_t raise_least(cell_t* cells, size_t width, size_t depth, const uint32_t* mixed,
                                 size_t stride, uint64_t count, bint* capped) noexcept nogil:
    """A conservative add: lift the key's cells only as far as its new estimate."""
    cdef cell_t* places[MAX_DEPTH]
    cdef cell_t least = <cell_t>UINT64_MAX
    cdef size_t row
    for row in range(depth):
        places[row] = cells + row * width + column_at(mixed[row * stride], width)
        least = min(least, places[row][0])
    least = raised(least, count, capped)
    for row in range(depth):
        places[row][0] = max(least, places[row][0])
    return least


cdef uint64_t add_one(cell_t* cells, Table* table, uint64_t hash, uint64_t count) noexcept nogil:
    cdef uint32_t[MAX_DEPTH] mixed
    cdef cell_t* place
    cdef uint64_t least = UINT64_MAX
    cdef bint capped = False
    cdef size_t row, width = table.width, depth = table.depth
    if table.conservative:
        for row in range(depth):
            mixed[row] = staged(mix_one(table, row, hash), width)
        least = raise_least(cells, width, depth, mixed, 1, count, &capped)
    else:
        for row in range(depth):
            place = cells + row * width + column_of(mix_one(table, row, hash), width)
            place[0] = raised(place[0], count, &capped)
            least = min(least, <uint64_t>place[0])
    table.saturated |= capped
    return least


cdef uint64_t estimate_one(cell_t* cells, Table* table, uint64_t hash) noexcept nogil:
    cdef cell_t least = <cell_t>UINT64_MAX
    cdef size_t row, width = table.width
    for row in range(table.depth):
        least = min(least, cells[row * width + column_of(mix_one(table, row, hash), width)])
    return least


cdef inline bint raise_tile(cell_t* cells, size_t width, size_t depth, const uint32_t* mixed,
                            const uint64_t* counts, size_t n, uint64_t* estimates) noexcept nogil:
    cdef bint capped = False
    cdef size_t i
    for i in range(n):
        estimates[i] = raise_least(
            cells, width, depth, mixed + i, TILE, counts[i] if counts else 1, &capped)
    return capped


cdef bint add_conservatively(cell_t* cells, const Table* table, const Halves* halves,
                             const uint64_t* counts, size_t n, uint64_t* estimates) noexcept nogil:
    cdef uint32_t[MAX_DEPTH * TILE] mixed
    cdef uint64_t[TILE] unwanted
    cdef const uint64_t* weights
    cdef uint64_t* results
    cdef bint capped = False
    cdef size_t start = 0, size, row, i, width = table.width, depth = table.depth
    while start < n:
        size = min(n - start, <size_t>TILE)
        for row in range(depth):
            mix_many(table, row, halves, start, size, &mixed[row * TILE])
            if table.waits_on_memory:
                for i in range(size):
                    prefetch_far(cells + row * width + column_at(mixed[row * TILE + i], width))
        weights = counts + start if counts else NULL
        results = estimates + start if estimates else &unwanted[0]
        # With a constant depth, a key's cells stay in registers between the two passes.
        if depth == 2:
            capped |= raise_tile(cells, width, 2, mixed, weights, size, results)
        elif depth == 3:
            capped |= raise_tile(cells, width, 3, mixed, weights, size, results)
        elif depth == 4:
            capped |= raise_tile(cells, width, 4, mixed, weights, size, results)
        elif depth == 5:
            capped |= raise_tile(cells, width, 5, mixed, weights, size, results)
        elif depth == 7:
            capped |= raise_tile(cells, width, 7, mixed, weights, size, results)
        else:
            capped |= raise_tile(cells, width, depth, mixed, weights, size, results)
        start += size
    return capped


cdef inline void visit(cell_t* place, size_t i, bint adding, const uint64_t* counts,
                       cell_t* seen, bint* capped) noexcept nogil:
    cdef cell_t cell = place[0]
    if adding:
        cell = raised(cell, counts[i] if counts else 1, capped)
        place[0] = cell
    if seen:
        seen[i] = cell


cdef inline bint sweep(cell_t* cells, const Table* table, const Halves* halves, size_t n,
                       bint adding, const uint64_t* counts, uint64_t* estimates) noexcept nogil:
    """Add to each key's cells, take their least, or both, a row at a time.

    Callers pass constants, so that each use compiles to a loop with no tests in it.
    """
    cdef uint32_t[BLOCK] mixed
    cdef cell_t[BLOCK] row_cells
    cdef cell_t* seen = &row_cells[0] if estimates else NULL
    cdef bint capped = False
    cdef size_t row, i, j, width = table.width
    for row in range(table.depth):
        mix_many(table, row, halves, 0, n, mixed)
        i = 0
        if table.waits_on_memory:
            for j in range(min(n, <size_t>LOOKAHEAD)):
                prefetch_far(cells + column_at(mixed[j], width))
            while i + LOOKAHEAD < n:
                prefetch_far(cells + column_at(mixed[i + LOOKAHEAD], width))
                visit(cells + column_at(mixed[i], width), i, adding, counts, seen, &capped)
                i += 1
        while i + 8 <= n:  # unrolled, as the loop's own counting would be a third of the work
            for j in range(8):
                visit(cells + column_at(mixed[i + j], width), i + j, adding, counts, seen, &capped)
            i += 8
        while i < n:
            visit(cells + column_at(mixed[i], width), i, adding, counts, seen, &capped)
            i += 1
        if estimates:
            for i in range(n):
                estimates[i] = min(estimates[i], <uint64_t>seen[i]) if row else seen[i]
        cells += width
    return capped


cdef void add(cell_t* cells, Table* table, const uint64_t* hashes, const uint64_t* counts,
              size_t n, uint64_t* estimates) noexcept nogil:
    cdef Halves halves
    split(hashes, n, &halves)
    if table.conservative:
        table.saturated |= add_conservatively(cells, table, &halves, counts, n, estimates)
    elif estimates and counts:
        table.saturated |= sweep(cells, table, &halves, n, True, counts, estimates)
    elif estimates:
        table.saturated |= sweep(cells, table, &halves, n, True, NULL, estimates)
    elif counts:
        table.saturated |= sweep(cells, table, &halves, n, True, counts, NULL)
    else:
        table.saturated |= sweep(cells, table, &halves, n, True, NULL, NULL)


cdef void estimate(cell_t* cells, Table* table, const uint64_t* hashes, size_t n,
                   uint64_t* estimates) noexcept nogil:
    cdef Halves halves
    cdef uint32_t[MAX_DEPTH * TILE] mixed
    cdef cell_t[8] least
    cdef cell_t* row_cells
    cdef size_t start = 0, row, i, j, width = table.width, depth = table.depth
    split(hashes, n, &halves)
    if table.waits_on_memory and estimates:
        sweep(cells, table, &halves, n, False, NULL, estimates)
        return
    # A table in cache is read quicker by keys, eight at a time, with their minima in registers.
    while start + TILE <= n:
        for row in range(depth):
            mix_many(table, row, &halves, start, TILE, &mixed[row * TILE])
        for i in range(0, <size_t>TILE, 8):
            for j in range(8):
                least[j] = <cell_t>UINT64_MAX
            row_cells = cells
            for row in range(depth):
                for j in range(8):
                    least[j] = min(least[j], row_cells[column_at(mixed[row * TILE + i + j], width)])
                row_cells += width
            for j in range(8):
                estimates[start + i + j] = least[j]
        start += TILE
    for i in range(start, n):
        estimates[i] = estimate_one(cells, table, hashes[i])


cdef bint merge(cell_t* cells, const cell_t* other, size_t n) noexcept nogil:
    """Returns whether a cell was capped."""
    cdef cell_t room, excess = 0
    cdef size_t i
    for i in range(n):
        if cell_t is uint64_t:
            cells[i] += other[i]
        else:
            # Unlike raised(), this stays as narrow as the cells, so it vectorises.
            room = min(<cell_t>~cells[i], other[i])
            excess |= other[i] - room
            cells[i] += room
    return excess != 0


cdef uint64_t bits_used(cell_t* cells, size_t n) noexcept nogil:
    cdef cell_t bits = 0
    cdef size_t i
    for i in range(n):
        bits |= cells[i]
    return bits


cdef inline void narrow(cell_t* cells, size_t n, packed_t* packed) noexcept nogil:
    cdef size_t i
    for i in range(n):
        packed[i] = <packed_t>cells[i]


cdef void pack(cell_t* cells, size_t n, void* packed, size_t packed_bytes) noexcept nogil:
    """Copy the cells into narrower ones."""
    if packed_bytes == 1:
        narrow(cells, n, <uint8_t*>packed)
    elif packed_bytes == 2:
        narrow(cells, n, <uint16_t*>packed)
    else:
        narrow(cells, n, <uint32_t*>packed)


cdef Kernels[9] by_cell_bytes


cdef void register(cell_t* _width) noexcept:
    cdef Kernels* entry = &by_cell_bytes[sizeof(cell_t)]
    entry.hash_integers = hash_integers
    entry.finish_hashes = finish_hashes
    # Through void*, because each takes its own type of cell where the struct says void.
    (<void**>&entry.add_one)[0] = <void*>add_one[cell_t]
    (<void**>&entry.estimate_one)[0] = <void*>estimate_one[cell_t]
    (<void**>&entry.add)[0] = <void*>add[cell_t]
    (<void**>&entry.estimate)[0] = <void*>estimate[cell_t]
    (<void**>&entry.merge)[0] = <void*>merge[cell_t]
    (<void**>&entry.bits_used)[0] = <void*>bits_used[cell_t]
    (<void**>&entry.pack)[0] = <void*>pack[cell_t]


register(<uint8_t*>NULL)
register(<uint16_t*>NULL)
register(<uint32_t*>NULL)
register(<uint64_t*>NULL)
kernels = PyCapsule_New(by_cell_bytes, "countmin.kernels", NULL)
