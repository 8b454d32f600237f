# Cells that are packed words.
#
# A key's counter is nearly always large enough for its new count, and is then changed in place.
# Every change to a word is one store, so a process that is killed leaves none half made.

cdef enum:
    CACHED_WORDS = 1 << 16  # the tables of layouts and the keys take the rest of the cache

cdef enum Action:
    ESTIMATING
    ADDING
    LIFTING  # a conservative add


# Where a tile's keys count: row r of key i is at r * TILE + i.
cdef struct Places:
    uint32_t columns[MAX_DEPTH * TILE]
    uint8_t slots[MAX_DEPTH * TILE]  # times 8


cdef uint64_t act_with_care(uint64_t* cells, const Table* table, const uint32_t* columns,
                            const uint8_t* slots, size_t stride, Action action,
                            uint64_t count) noexcept nogil:
    """For words of any kind, and counters that may join. Returns the key's estimate."""
    cdef uint64_t* place
    cdef uint64_t least = UINT64_MAX
    cdef size_t row
    for row in range(table.depth):
        place = cells + row * table.width + columns[row * stride]
        if action == ADDING:
            atomic_store(
                place, added(place[0], slots[row * stride] >> 3, count, sums_counters(table)))
        least = min(least, counter_at(place[0], slots[row * stride] >> 3))
    if action != LIFTING:
        return least
    for row in range(table.depth):
        place = cells + row * table.width + columns[row * stride]
        atomic_store(place, lifted(place[0], slots[row * stride] >> 3, least + count))
    return min(least + count, most_in_wide())


cdef inline uint64_t act_on_key(uint64_t* cells, const Table* table, size_t width, size_t depth,
                                const uint32_t* columns, const uint8_t* slots, size_t stride,
                                Action action, uint64_t count) noexcept nogil:
    """For a table with no wide words. Callers pass a constant action and, if they can, depth."""
    cdef uint64_t* places[MAX_DEPTH]
    cdef uint64_t[MAX_DEPTH] counters
    cdef uint8_t[MAX_DEPTH] shifts
    cdef uint64_t word, least = UINT64_MAX, room = UINT64_MAX
    cdef size_t row, layout
    for row in range(depth):
        places[row] = cells + row * width + columns[row * stride]
        word, layout = places[row][0], slots[row * stride]
        layout += top_bit_count(word & ABOVE[layout])
        shifts[row] = SHIFTS[layout]
        counters[row] = word >> shifts[row] & MOST[layout]
        least = min(least, counters[row])
        room = room & MOST[layout] if action == LIFTING else min(room, MOST[layout] - counters[row])
    if action == ESTIMATING:
        return least
    least += count
    if not likely((least if action == LIFTING else count) <= room):
        return act_with_care(cells, table, columns, slots, stride, action, count)
    for row in range(depth):
        word = least - min(least, counters[row]) if action == LIFTING else count
        atomic_store(places[row], places[row][0] + (word << shifts[row]))
    return least


cdef inline bint may_be_wide(const Table* table) noexcept nogil:
    return not likely(table.state.total <= most_at(TOP_LEVEL))


cdef inline void find_place(uint32_t mixed, uint32_t width, uint32_t* column,
                            uint8_t* slot) noexcept nogil:
    column[0] = <uint32_t>column_of(mixed, width)
    slot[0] = <uint8_t>(<uint32_t>(mixed * width) >> 28 << 3)  # the next four bits of that product


cdef inline uint64_t act_on_rows(uint64_t* cells, const Table* table, size_t depth, uint64_t hash,
                                 Action action, uint64_t count) noexcept nogil:
    cdef uint32_t[MAX_DEPTH] columns
    cdef uint8_t[MAX_DEPTH] slots
    cdef size_t row
    for row in range(depth):
        find_place(row_hash(table, row, hash), <uint32_t>table.width, &columns[row], &slots[row])
    if may_be_wide(table):
        return act_with_care(cells, table, columns, slots, 1, action, count)
    return act_on_key(cells, table, table.width, depth, columns, slots, 1, action, count)


cdef inline uint64_t act_on_one(void* cells, const Table* table, uint64_t hash, Action action,
                                uint64_t count) noexcept nogil:
    if table.depth == 4:
        return act_on_rows(<uint64_t*>cells, table, 4, hash, action, count)
    return act_on_rows(<uint64_t*>cells, table, table.depth, hash, action, count)


cdef inline void find_places(const Table* table, const Halves* halves, size_t start, size_t n,
                             Places* places) noexcept nogil:
    cdef uint32_t[TILE] mixed
    cdef uint32_t width = <uint32_t>table.width
    cdef size_t row, i
    for row in range(table.depth):
        mix_many(table, row, halves, start, n, False, mixed)
        for i in range(n):
            find_place(
                mixed[i], width, &places.columns[row * TILE + i], &places.slots[row * TILE + i])


cdef inline void act_on_tile(uint64_t* cells, const Table* table, size_t depth, const Places* tile,
                             const Places* coming, Action action, const uint64_t* counts, size_t n,
                             uint64_t* estimates) noexcept nogil:
    """The words of the `coming` tile, if any, are fetched meanwhile."""
    cdef size_t i, row, width = table.width
    for i in range(n):
        if coming:
            for row in range(depth):
                prefetch_far(cells + row * width + coming.columns[row * TILE + i])
        estimates[i] = act_on_key(cells, table, width, depth, tile.columns + i, tile.slots + i,
                                  TILE, action, counts[i] if counts else 1)


cdef inline void act_on_many(uint64_t* cells, const Table* table, const uint64_t* hashes,
                             Action action, const uint64_t* counts, size_t n,
                             uint64_t* estimates) noexcept nogil:
    cdef Halves halves
    cdef Places[2] tiles
    cdef Places* tile = &tiles[0]
    cdef Places* coming = &tiles[1]
    cdef const Places* fetched
    cdef uint64_t[TILE] unwanted
    cdef uint64_t* results
    cdef const uint64_t* weights
    cdef size_t row, i, start = 0, size = min(n, <size_t>TILE), next_size, depth = table.depth
    cdef bint prefetches = table_cells(table) > CACHED_WORDS
    split(hashes, n, &halves)
    find_places(table, &halves, 0, size, tile)
    for row in range(depth if prefetches else 0):
        for i in range(size):
            prefetch_far(cells + row * table.width + tile.columns[row * TILE + i])
    while size:
        next_size = min(n - start - size, <size_t>TILE)
        find_places(table, &halves, start + size, next_size, coming)
        fetched = coming if prefetches and next_size == TILE else NULL
        weights = counts + start if counts else NULL
        results = estimates + start if estimates else &unwanted[0]
        if may_be_wide(table):
            for i in range(size):
                results[i] = act_with_care(cells, table, tile.columns + i, tile.slots + i, TILE,
                                           action, weights[i] if weights else 1)
        elif depth == 4:  # with a constant depth, a key's words stay in registers
            act_on_tile(cells, table, 4, tile, fetched, action, weights, size, results)
        elif depth == 3:
            act_on_tile(cells, table, 3, tile, fetched, action, weights, size, results)
        else:
            act_on_tile(cells, table, depth, tile, fetched, action, weights, size, results)
        tile, coming = coming, tile
        start, size = start + size, next_size


cdef uint64_t packed_add_one(void* cells, const Table* table, uint64_t hash,
                             uint64_t count) noexcept nogil:
    if table.conservative:
        return act_on_one(cells, table, hash, LIFTING, count)
    return act_on_one(cells, table, hash, ADDING, count)


cdef uint64_t packed_estimate_one(void* cells, const Table* table, uint64_t hash) noexcept nogil:
    return act_on_one(cells, table, hash, ESTIMATING, 0)


cdef void packed_add(void* cells, const Table* table, const uint64_t* hashes,
                     const uint64_t* counts, size_t n, uint64_t* estimates) noexcept nogil:
    if table.conservative:
        act_on_many(<uint64_t*>cells, table, hashes, LIFTING, counts, n, estimates)
    else:
        act_on_many(<uint64_t*>cells, table, hashes, ADDING, counts, n, estimates)


cdef void packed_estimate(void* cells, const Table* table, const uint64_t* hashes, size_t n,
                          uint64_t* estimates) noexcept nogil:
    act_on_many(<uint64_t*>cells, table, hashes, ESTIMATING, NULL, n, estimates)


cdef void packed_read(void* cells, size_t first, size_t step, size_t n, int level,
                      uint64_t* values) noexcept nogil:
    cdef uint64_t word
    cdef size_t i, slot
    for i in range(n):
        word, slot = (<uint64_t*>cells)[first + i * step >> 4], first + i * step & 15
        if level != FIRST_SLOTS:
            values[i] = group_sum(word, slot, <size_t>level)
        else:
            values[i] = 0 if slot % (<size_t>1 << level_of(word, slot)) else counter_at(word, slot)


cdef void packed_write(void* cells, const Table* table, size_t n,
                       const uint64_t* values) noexcept nogil:
    cdef bint summing = sums_counters(table)
    cdef uint64_t value, word
    cdef size_t i, slot
    for i in range(n):
        word = 0
        for slot in range(<size_t>SLOTS):
            value = values[i * SLOTS + slot]
            if value:
                word = added(word, slot, value, True) if summing else lifted(word, slot, value)
        (<uint64_t*>cells)[i] = word


cdef void packed_merge(void* cells, const Table* table, const Table* other,
                       size_t n) noexcept nogil:
    cdef uint64_t* words = <uint64_t*>cells
    cdef bint summing = sums_counters(table)
    cdef size_t i
    for i in range(n):
        atomic_store(&words[i], merged(words[i], (<const uint64_t*>other.cells)[i], summing))


cdef void packed_scale(void* cells, const Table* table, const void* old, size_t n,
                       Scale by) noexcept nogil:
    cdef const uint64_t* words = <const uint64_t*>old
    cdef size_t i
    for i in range(n):
        (<uint64_t*>cells)[i] = decayed(words[i], table, by) if words[i] else 0


cdef Summary packed_summarise(void* cells, size_t n) noexcept nogil:
    cdef Summary summary = Summary(Pair(0, 0), 0, True)
    cdef uint64_t word, rebuilt, counter
    cdef size_t i, slot
    for i in range(n):
        word, rebuilt = (<uint64_t*>cells)[i], 0
        slot = 0 if word else <size_t>SLOTS
        while slot < SLOTS:
            counter = counter_at(word, slot)
            rebuilt = with_counter(rebuilt, slot, counter)
            summary.largest = max(summary.largest, counter)
            summary.sum.first += counter
            summary.sum.second += summary.sum.first < counter
            slot += <size_t>1 << level_of(word, slot)
        summary.valid &= rebuilt == word
    return summary


cdef void describe_packed(Kernels* entry) noexcept:
    cdef size_t level
    fill_layouts()
    describe_plain(entry, <uint64_t>UINT64_MAX)  # for what is the same in any 64-bit word
    entry.slot_bits, entry.full = TOP_LEVEL, most_in_wide()
    for level in range(<size_t>TOP_LEVEL):
        entry.most[level] = most_at(level)
    entry.most[<size_t>TOP_LEVEL] = UINT64_MAX
    entry.add_one, entry.estimate_one = packed_add_one, packed_estimate_one
    entry.add, entry.estimate = packed_add, packed_estimate
    entry.read, entry.write = packed_read, packed_write
    entry.merge, entry.scale, entry.summarise = packed_merge, packed_scale, packed_summarise
    entry.subtract = NULL  # a joined counter does not know its parts
