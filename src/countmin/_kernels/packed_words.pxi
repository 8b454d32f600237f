# One packed word. docs/format.md specifies it.
#
# Bits 0 to 47 are sixteen slots of 3 bits. Bits 48 to 62 say which pairs, fours, eights and the
# whole are joined into one counter, and a joined group sets the bits of the groups in it too. So a
# slot's level is how many of the four bits above it are set. Bit 63 marks a wide word, which is one
# counter of 63 bits. A counter is only ever as large as its count needs, so each set of counts has
# one word.

cdef enum:
    SLOTS = 16
    TOP_LEVEL = 4

# For each slot and level, at slot * 8 + level.
cdef uint64_t[SLOTS * 8] MOST  # the counter's largest value
cdef uint64_t[SLOTS * 8] JOINS  # the bits that say that it is joined
cdef uint8_t[SLOTS * 8] SHIFTS
cdef uint64_t[SLOTS * 8] ABOVE  # at level 0: the four bits that can join the slot


cdef inline uint64_t most_at(size_t level) noexcept nogil:
    return (1ULL << (3 << level)) - 1


cdef inline uint64_t most_in_wide() noexcept nogil:
    return UINT64_MAX >> 1


cdef void fill_layouts() noexcept:
    cdef size_t slot, level, first, below, member
    for slot in range(<size_t>SLOTS):
        for level in range(<size_t>MOST_LEVELS):
            first = slot >> level << level
            SHIFTS[slot * 8 + level] = <uint8_t>(3 * first)
            MOST[slot * 8 + level] = most_at(level)
            for below in range(1, level + 1):
                for member in range(first, first + (<size_t>1 << level)):
                    JOINS[slot * 8 + level] |= 1ULL << 48 + join_bit(member, below)
            if level:
                ABOVE[slot * 8] |= 1ULL << 48 + join_bit(slot, level)


cdef inline size_t join_bit(size_t slot, size_t level) noexcept:
    return 16 - (32 >> level) + (slot >> level)


cdef inline bint is_wide(uint64_t word) noexcept nogil:
    return not likely(word >> 63 == 0)


cdef inline size_t joined_level(uint64_t word, size_t slot) noexcept nogil:
    """For a word that is not wide."""
    return top_bit_count(word & ABOVE[slot * 8])


cdef inline size_t level_of(uint64_t word, size_t slot) noexcept nogil:
    return <size_t>TOP_LEVEL if is_wide(word) else joined_level(word, slot)


cdef inline uint64_t counter_at(uint64_t word, size_t slot) noexcept nogil:
    if is_wide(word):
        return word & most_in_wide()
    cdef size_t layout = slot * 8 + joined_level(word, slot)
    return word >> SHIFTS[layout] & MOST[layout]


cdef inline size_t level_for(uint64_t count) noexcept nogil:
    return (count > most_at(0)) + (count > most_at(1)) + (count > most_at(2)) + (count > most_at(3))


cdef inline uint64_t with_counter(uint64_t word, size_t slot, uint64_t count) noexcept nogil:
    """Put in a counter of the level that `count` needs, in place of those that it covers."""
    if count > most_at(TOP_LEVEL):
        return 1ULL << 63 | min(count, most_in_wide())
    cdef size_t layout = slot * 8 + level_for(count)
    return word & ~(MOST[layout] << SHIFTS[layout]) | count << SHIFTS[layout] | JOINS[layout]


cdef inline uint64_t lifted(uint64_t word, size_t slot, uint64_t count) noexcept nogil:
    """Raise a counter to at least `count`. Any that it then covers were smaller."""
    return with_counter(word, slot, count) if count > counter_at(word, slot) else word


cdef uint64_t group_sum(uint64_t word, size_t slot, size_t level) noexcept nogil:
    cdef uint64_t total = 0
    slot = slot >> level << level
    cdef size_t end = slot + (<size_t>1 << level)
    while slot < end:
        total += counter_at(word, slot)
        slot += <size_t>1 << level_of(word, slot)
    return total


cdef uint64_t added(uint64_t word, size_t slot, uint64_t count, bint summing) noexcept nogil:
    """Add to a counter. If it overflows, it takes in its neighbours' counts when `summing`."""
    cdef size_t level = level_of(word, slot)
    cdef uint64_t total = saturating_sum(counter_at(word, slot), count)
    while summing and level < TOP_LEVEL and total > most_at(level):
        level += 1
        total = saturating_sum(group_sum(word, slot, level), count)
    return with_counter(word, slot, total)


cdef uint64_t merged(uint64_t word, uint64_t other, bint summing) noexcept nogil:
    cdef uint64_t result = word + other
    cdef size_t slot = 0
    # With nothing joined and no carry out of any slot, the words simply add up.
    cdef uint64_t carries = (word ^ other ^ result) & 0x1249249249248ULL
    if not word or not other or not ((word | other) >> 48 or carries):
        return result
    result = word if summing else 0
    while slot < SLOTS:
        if summing:
            result = added(result, slot, counter_at(other, slot), True)
            slot += <size_t>1 << level_of(other, slot)
        else:
            result = lifted(result, slot, counter_at(word, slot) + counter_at(other, slot))
            slot += <size_t>1 << min(level_of(word, slot), level_of(other, slot))
    return result


cdef uint64_t decayed(uint64_t word, const Table* table, Scale by) noexcept nogil:
    """A counter that has become small enough parts, and each part keeps its count."""
    cdef uint64_t count, result = 0
    cdef size_t end, slot = 0
    while slot < SLOTS:
        end = min(slot + (<size_t>1 << level_of(word, slot)), <size_t>SLOTS)
        count = scaled(count_of(table, counter_at(word, slot)), by)
        while slot < end:
            result = with_counter(result, slot, count)
            slot += <size_t>1 << level_for(count)
    return result
