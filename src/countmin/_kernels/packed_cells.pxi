# Cells that are packed words.
#
# A key's counter is nearly always large enough for its new count, and is then changed in place.
# Every change to a word is one store, so a process that is killed leaves none half made.

cdef enum Action:
    ESTIMATING
    ADDING
    LIFTING  # a conservative add


cdef inline uint64_t act_on_key(uint64_t* cells, const Table* table, size_t width, size_t depth,
                                const uint32_t* mixed, size_t stride, Action action,
                                uint64_t count) noexcept nogil:
    """Returns the key's estimate. Callers pass a constant action and, if they can, depth."""
    cdef uint64_t* places[MAX_DEPTH]
    cdef size_t layouts[MAX_DEPTH]
    cdef uint64_t word, field, counter, least = UINT64_MAX
    cdef size_t row, slot, layout, shift
    for row in range(depth):
        slot = <uint64_t>mixed[row * stride] * width >> 28
        places[row] = cells + row * width + (slot >> 4)
        word, slot = places[row][0], slot & 15
        layouts[row] = layout = slot * 8 + joined_level(word, slot)
        field, shift = FIELDS[layout], SHIFTS[layout]
        counter = word & most_in_wide() if is_wide(word) else (word & field) >> shift
        if action == ADDING:
            if likely(not is_wide(word) and count <= (field >> shift) - counter):
                word += count << shift
                counter += count
            else:
                word = added(word, slot, count, sums_counters(table))
                counter = counter_at(word, slot)
            atomic_store(places[row], word)
        least = min(least, counter)
    if action != LIFTING:
        return least
    least += count
    for row in range(depth):
        word, field, shift = places[row][0], FIELDS[layouts[row]], SHIFTS[layouts[row]]
        if likely(not is_wide(word) and least <= field >> shift):
            word = word & ~field | max(word & field, least << shift)
        else:
            word = lifted(word, layouts[row] >> 3, least)
        atomic_store(places[row], word)
    return min(least, most_in_wide())


cdef inline uint64_t act_on_one(void* cells, const Table* table, uint64_t hash, Action action,
                                uint64_t count) noexcept nogil:
    cdef uint32_t[MAX_DEPTH] mixed
    cdef size_t row
    if table.depth == 4:
        for row in range(4):
            mixed[row] = row_hash(table, row, hash)
        return act_on_key(<uint64_t*>cells, table, table.width, 4, mixed, 1, action, count)
    for row in range(table.depth):
        mixed[row] = row_hash(table, row, hash)
    return act_on_key(<uint64_t*>cells, table, table.width, table.depth, mixed, 1, action, count)


cdef inline void act_on_tile(uint64_t* cells, const Table* table, size_t depth,
                             const uint32_t* mixed, const uint32_t* coming, Action action,
                             const uint64_t* counts, size_t n, uint64_t* estimates) noexcept nogil:
    """The words of the `coming` tile are fetched meanwhile."""
    cdef size_t i, row, width = table.width
    for i in range(n):
        if coming:
            for row in range(depth):
                prefetch_far(cells + row * width + column_of(coming[row * TILE + i], width))
        estimates[i] = act_on_key(
            cells, table, width, depth, mixed + i, TILE, action, counts[i] if counts else 1)


cdef inline void act_on_many(uint64_t* cells, const Table* table, const uint64_t* hashes,
                             Action action, const uint64_t* counts, size_t n,
                             uint64_t* estimates) noexcept nogil:
    cdef Halves halves
    cdef uint32_t[2 * MAX_DEPTH * TILE] tiles
    cdef uint32_t* mixed = &tiles[0]
    cdef uint32_t* coming = &tiles[table.depth * TILE]
    cdef const uint32_t* fetched
    cdef uint64_t[TILE] unwanted
    cdef uint64_t* results
    cdef const uint64_t* weights
    cdef size_t row, i, start = 0, size = min(n, <size_t>TILE), next_size, depth = table.depth
    split(hashes, n, &halves)
    for row in range(depth):
        mix_many(table, row, &halves, 0, size, False, &mixed[row * TILE])
        for i in range(size if table.waits_on_memory else 0):
            prefetch_far(cells + row * table.width + column_of(mixed[row * TILE + i], table.width))
    while size:
        next_size = min(n - start - size, <size_t>TILE)
        for row in range(depth):
            mix_many(table, row, &halves, start + size, next_size, False, &coming[row * TILE])
        fetched = coming if table.waits_on_memory and next_size == TILE else NULL
        weights = counts + start if counts else NULL
        results = estimates + start if estimates else &unwanted[0]
        if depth == 4:  # with a constant depth, a key's words stay in registers
            act_on_tile(cells, table, 4, mixed, fetched, action, weights, size, results)
        elif depth == 3:
            act_on_tile(cells, table, 3, mixed, fetched, action, weights, size, results)
        else:
            act_on_tile(cells, table, depth, mixed, fetched, action, weights, size, results)
        mixed, coming = coming, mixed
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
