# Cells that are one unsigned counter each. Those narrower than 64 bits stop at their maximum.

ctypedef fused narrow_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    LOOKAHEAD = 64  # cells


cdef inline void note_capped(const Table* table, bint capped) noexcept nogil:
    if capped:
        table.state.flags |= SATURATED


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


cdef inline uint64_t touch_rows(cell_t* cells, const Table* table, size_t depth, uint64_t hash,
                                bint adding, uint64_t count) noexcept nogil:
    """A key's estimate, after a plain add if `adding`."""
    cdef const Hashing* hashing = table.hashing
    cdef cell_t* place
    cdef cell_t least = <cell_t>UINT64_MAX
    cdef bint capped = False
    cdef size_t row, width = table.width
    for row in range(depth):
        place = cells + column_of(mix(<uint32_t>hash, <uint32_t>(hash >> 32),
                                      hashing.low_factors[row], hashing.high_factors[row]), width)
        if adding:
            place[0] = raised(place[0], count, &capped)
        least = min(least, place[0])
        cells += width
    note_capped(table, capped)
    return least


cdef inline uint64_t touch_one(cell_t* cells, const Table* table, uint64_t hash, bint adding,
                               uint64_t count) noexcept nogil:
    if table.depth == 7:  # the default, unrolled
        return touch_rows(cells, table, 7, hash, adding, count)
    return touch_rows(cells, table, table.depth, hash, adding, count)


cdef uint64_t add_one(cell_t* cells, const Table* table, uint64_t hash,
                      uint64_t count) noexcept nogil:
    cdef uint32_t[MAX_DEPTH] mixed
    cdef bint capped = False
    cdef size_t row
    if not table.conservative:
        return touch_one(cells, table, hash, True, count)
    for row in range(table.depth):
        mixed[row] = staged(row_hash(table, row, hash), table.width)
    cdef uint64_t least = raise_least(cells, table.width, table.depth, mixed, 1, count, &capped)
    note_capped(table, capped)
    return least


cdef uint64_t estimate_one(cell_t* cells, const Table* table, uint64_t hash) noexcept nogil:
    return touch_one(cells, table, hash, False, 0)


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
            mix_many(table, row, halves, start, size, True, &mixed[row * TILE])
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


cdef inline void touch(cell_t* place, size_t i, bint adding, const uint64_t* counts,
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
        mix_many(table, row, halves, 0, n, True, mixed)
        i = 0
        if table.waits_on_memory:
            for j in range(min(n, <size_t>LOOKAHEAD)):
                prefetch_far(cells + column_at(mixed[j], width))
            while i + LOOKAHEAD < n:
                prefetch_far(cells + column_at(mixed[i + LOOKAHEAD], width))
                touch(cells + column_at(mixed[i], width), i, adding, counts, seen, &capped)
                i += 1
        while i + 8 <= n:  # unrolled, as the loop's own counting would be a third of the work
            for j in range(8):
                touch(cells + column_at(mixed[i + j], width), i + j, adding, counts, seen, &capped)
            i += 8
        while i < n:
            touch(cells + column_at(mixed[i], width), i, adding, counts, seen, &capped)
            i += 1
        if estimates:
            for i in range(n):
                estimates[i] = min(estimates[i], <uint64_t>seen[i]) if row else seen[i]
        cells += width
    return capped


cdef void add(cell_t* cells, const Table* table, const uint64_t* hashes, const uint64_t* counts,
              size_t n, uint64_t* estimates) noexcept nogil:
    cdef Halves halves
    cdef bint capped
    split(hashes, n, &halves)
    if table.conservative:
        capped = add_conservatively(cells, table, &halves, counts, n, estimates)
    elif estimates and counts:
        capped = sweep(cells, table, &halves, n, True, counts, estimates)
    elif estimates:
        capped = sweep(cells, table, &halves, n, True, NULL, estimates)
    elif counts:
        capped = sweep(cells, table, &halves, n, True, counts, NULL)
    else:
        capped = sweep(cells, table, &halves, n, True, NULL, NULL)
    note_capped(table, capped)


cdef void estimate(cell_t* cells, const Table* table, const uint64_t* hashes, size_t n,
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
            mix_many(table, row, &halves, start, TILE, True, &mixed[row * TILE])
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


cdef void read(cell_t* cells, size_t first, size_t step, size_t n, int _level,
               uint64_t* values) noexcept nogil:
    cdef size_t i
    for i in range(n):
        values[i] = cells[first + i * step]


cdef void write(cell_t* cells, const Table* table, size_t n, const uint64_t* values) noexcept nogil:
    cdef bint capped = False
    cdef size_t i
    for i in range(n):
        cells[i] = raised(<cell_t>0, values[i], &capped)
    note_capped(table, capped)


cdef void merge(cell_t* cells, const Table* table, const Table* other, size_t n) noexcept nogil:
    cdef const cell_t* alike = <const cell_t*>other.cells
    cdef const uint32_t* narrower = <const uint32_t*>other.cells
    cdef cell_t room, excess = 0
    cdef size_t i
    if cell_t is not uint64_t:
        for i in range(n):
            # Unlike raised(), this stays as narrow as the cells, so it vectorises.
            room = min(<cell_t>~cells[i], alike[i])
            excess |= alike[i] - room
            cells[i] += room
    elif other.kernels.cell_bytes == 8:
        for i in range(n):
            cells[i] += alike[i]
    else:
        for i in range(n):
            cells[i] += narrower[i]
    note_capped(table, excess != 0)


cdef void subtract(cell_t* cells, const cell_t* other, size_t n) noexcept nogil:
    cdef size_t i
    for i in range(n):
        cells[i] -= other[i]


cdef void scale(cell_t* cells, const Table* _table, const cell_t* old, size_t n,
                Scale by) noexcept nogil:
    cdef cell_t round_up = <cell_t>(by.offset >> 63)
    cdef size_t i
    if by.high == 1ULL << 63 and by.low == 0:  # halving, the usual case, is far quicker so
        for i in range(n):
            cells[i] = (old[i] >> 1) + (old[i] & round_up)
    else:
        for i in range(n):
            cells[i] = <cell_t>scaled(old[i], by)


cdef Summary summarise(cell_t* cells, size_t n) noexcept nogil:
    cdef uint64_t low = 0, high = 0  # in halves, which cannot wrap within a row
    cdef cell_t largest = 0
    cdef size_t i
    for i in range(n):
        low += <uint32_t>cells[i]
        high += <uint64_t>cells[i] >> 32
        largest = max(largest, cells[i])
    return Summary(Pair(low + (high << 32), high + (low >> 32) >> 32), largest, True)


cdef uint64_t bits_used(cell_t* cells, size_t n) noexcept nogil:
    cdef cell_t bits = 0
    cdef size_t i
    for i in range(n):
        bits |= cells[i]
    return bits


cdef inline void copy_into(cell_t* cells, size_t n, char* out, narrow_t cell) noexcept nogil:
    cdef size_t i
    for i in range(n):
        cell = <narrow_t>cells[i]
        memcpy(out + i * sizeof(cell), &cell, sizeof(cell))  # maybe unaligned


cdef void narrow(cell_t* cells, size_t n, void* out, size_t out_bytes) noexcept nogil:
    """Copy the cells into ones that are as wide, or narrower."""
    if out_bytes == sizeof(cell_t):
        memcpy(out, cells, n * out_bytes)
    elif out_bytes == 1:
        copy_into(cells, n, <char*>out, <uint8_t>0)
    elif out_bytes == 2:
        copy_into(cells, n, <char*>out, <uint16_t>0)
    else:
        copy_into(cells, n, <char*>out, <uint32_t>0)


cdef void describe_plain(Kernels* entry, cell_t most) noexcept:
    entry.cell_bytes, entry.most[0], entry.full = sizeof(cell_t), most, UINT64_MAX
    entry.hash_integers, entry.finish_hashes = hash_integers, finish_hashes
    entry.hash_integer_ngrams = &hash_integer_ngrams if WIDE_VECTORS else NULL
    # Through void*, because each takes its own type of cell where the struct says void.
    (<void**>&entry.add_one)[0] = <void*>add_one[cell_t]
    (<void**>&entry.estimate_one)[0] = <void*>estimate_one[cell_t]
    (<void**>&entry.add)[0] = <void*>add[cell_t]
    (<void**>&entry.estimate)[0] = <void*>estimate[cell_t]
    (<void**>&entry.read)[0] = <void*>read[cell_t]
    (<void**>&entry.write)[0] = <void*>write[cell_t]
    (<void**>&entry.merge)[0] = <void*>merge[cell_t]
    (<void**>&entry.subtract)[0] = <void*>subtract[cell_t]
    (<void**>&entry.scale)[0] = <void*>scale[cell_t]
    (<void**>&entry.summarise)[0] = <void*>summarise[cell_t]
    (<void**>&entry.bits_used)[0] = <void*>bits_used[cell_t]
    (<void**>&entry.narrow)[0] = <void*>narrow[cell_t]
