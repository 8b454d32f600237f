"""The keys that may be among a table's hottest, with hard bounds on their counts.

Two invariants hold after every operation:

    for a candidate,  lower <= true count <= estimate
    for any other key,         true count <= cutoff

A key that is not a candidate had at most `cutoff` before an add, and has at most its table
estimate after it. The smaller bound decides whether it displaces the weakest candidate; the
loser's bound goes into `cutoff`. From then on, both of its bounds grow by exactly its counts.

Most adds hit a candidate or lose at once, so neither touches the heap. It learns of a
candidate's growth only when that candidate reaches the top. Ties go by hash, so the outcome
never depends on the heap's layout, and a reloaded sketch goes on as the original would have.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy, memset

from countmin._keys.encoding cimport key_bytes, key_extent
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport (
    BLOCK, load_word, scaled, table_add_and_estimate, table_estimate, table_settle, table_update,
)

cdef enum:
    SLOTS_PER_ENTRY = 4  # so sparse that a lookup seldom needs a second probe

cdef uint32_t NO_SLOTS = 0


cdef void candidates_init(Candidates* top, Table* table, size_t capacity) noexcept nogil:
    memset(top, 0, sizeof(Candidates))
    top.table = table
    top.capacity = capacity
    top.slots = &NO_SLOTS


cdef void candidates_clear(Candidates* top) noexcept nogil:
    """Free everything, and leave an empty set."""
    cdef size_t i
    for i in range(top.size):
        free(<void*>top.entries[i].key.data)
    free(top.entries)
    free(top.heap)
    if top.allocated:
        free(top.slots)
    candidates_init(top, top.table, top.capacity)


cdef size_t candidates_bytes(const Candidates* top) noexcept nogil:
    if not top.allocated:
        return 0
    return (
        top.allocated * (sizeof(Candidate) + sizeof(HeapItem))
        + (top.slot_mask + 1) * sizeof(uint32_t)
        + top.key_bytes
    )


# The index

cdef inline bint same_body(const uint8_t* a, const uint8_t* b, size_t size) noexcept nogil:
    """Whether two keys of this size, which is 16 or more, agree up to their tails."""
    cdef size_t step, start, last = size - 16 & ~<size_t>15
    cdef uint64_t difference = 0
    if size >= 64:
        return memcmp(a, b, size) == 0
    for step in range(3):  # which may overlap: memcmp would branch on the size, and guess wrong
        start = step * last // 2
        difference |= load_word(a + start) ^ load_word(b + start)
        difference |= load_word(a + start + 8) ^ load_word(b + start + 8)
    return not difference


cdef inline bint same_key(const Key* a, const Key* b) noexcept nogil:
    # Equal hashes are not enough: some keys collide under every seed.
    cdef uint64_t difference = (
        a.hash ^ b.hash | a.tail.first ^ b.tail.first | a.tail.second ^ b.tail.second
        | a.size ^ b.size | a.kind ^ b.kind
    )
    return not difference and (a.size < 16 or same_body(a.data, b.data, a.size))


cdef inline Candidate* find(const Candidates* top, const Key* key) noexcept nogil:
    cdef size_t slot = key.hash & top.slot_mask
    cdef Candidate* entry
    while top.slots[slot]:
        entry = &top.entries[top.slots[slot] - 1]
        if likely(same_key(&entry.key, key)):
            return entry
        slot = slot + 1 & top.slot_mask
    return NULL


cdef Candidate* candidates_find(const Candidates* top, const Key* key) noexcept nogil:
    return find(top, key)


cdef void index_entry(Candidates* top, size_t index) noexcept nogil:
    cdef size_t slot = top.entries[index].key.hash & top.slot_mask
    while top.slots[slot]:
        slot = slot + 1 & top.slot_mask
    top.slots[slot] = <uint32_t>index + 1


cdef void unindex_entry(Candidates* top, size_t index) noexcept nogil:
    cdef size_t mask = top.slot_mask, home
    cdef size_t gap = top.entries[index].key.hash & mask
    while top.slots[gap] != index + 1:
        gap = gap + 1 & mask
    cdef size_t slot = gap + 1 & mask
    while top.slots[slot]:  # pull back whatever probed past the gap
        home = top.entries[top.slots[slot] - 1].key.hash & mask
        if slot - home & mask >= slot - gap & mask:
            top.slots[gap] = top.slots[slot]
            gap = slot
        slot = slot + 1 & mask
    top.slots[gap] = 0


cdef void reindex(Candidates* top) noexcept nogil:
    cdef size_t i
    memset(top.slots, 0, (top.slot_mask + 1) * sizeof(uint32_t))
    for i in range(top.size):
        index_entry(top, i)


cdef bint grow(Candidates* top) noexcept nogil:
    cdef size_t allocated = min(2 * top.allocated + 4, top.capacity), slot_count = 1
    while slot_count < SLOTS_PER_ENTRY * allocated:
        slot_count *= 2
    cdef void* memory = realloc(top.entries, allocated * sizeof(Candidate))
    if memory:
        top.entries = <Candidate*>memory
        memory = realloc(top.heap, allocated * sizeof(HeapItem))
    if memory:
        top.heap = <HeapItem*>memory
        memory = calloc(slot_count, sizeof(uint32_t))
    if not memory:
        return False
    if top.allocated:
        free(top.slots)
    top.slots = <uint32_t*>memory
    top.slot_mask = slot_count - 1
    top.allocated = allocated
    reindex(top)
    return True


# The heap

cdef inline bint weaker(const HeapItem* a, const HeapItem* b) noexcept nogil:
    return (a.estimate < b.estimate) | (a.estimate == b.estimate) & (a.hash < b.hash)


cdef void sift_down(Candidates* top, size_t place, size_t index) noexcept nogil:
    """Put the entry at `index`, as it is now, into the heap at or below `place`."""
    cdef HeapItem* heap = top.heap
    cdef HeapItem item
    cdef size_t child = 2 * place + 1
    item.estimate = top.entries[index].estimate
    item.hash = top.entries[index].key.hash
    item.index = index
    while child < top.size:
        if child + 1 < top.size:
            child += weaker(&heap[child + 1], &heap[child])
        if not weaker(&heap[child], &item):
            break
        heap[place] = heap[child]
        place = child
        child = 2 * place + 1
    heap[place] = item


cdef void order_if_full(Candidates* top) noexcept nogil:
    cdef size_t place = top.size if top.size == top.capacity else 0
    while place:
        place -= 1
        sift_down(top, place, place)


cdef inline Candidate* weakest(Candidates* top) noexcept nogil:
    while top.heap[0].estimate != top.entries[top.heap[0].index].estimate:
        sift_down(top, 0, top.heap[0].index)
    return &top.entries[top.heap[0].index]


# Adding

cdef bint own_bytes(Candidates* top, Key* key) noexcept nogil:
    cdef size_t extent = key_extent(key)
    cdef void* copy = NULL
    if extent:
        copy = malloc(extent)
        if not copy:
            return False
        memcpy(copy, key.data, extent)
        top.key_bytes += extent
    key.data = <const uint8_t*>copy
    return True


cdef void free_bytes(Candidates* top, Key* key) noexcept nogil:
    top.key_bytes -= key_extent(key)
    free(<void*>key.data)


cdef bint candidates_insert(Candidates* top, const Candidate* candidate) noexcept nogil:
    """Copy a new key into a set that is not full. False means out of memory."""
    if top.size == top.allocated and not grow(top):
        return False
    top.entries[top.size] = candidate[0]
    if not own_bytes(top, &top.entries[top.size].key):
        return False
    index_entry(top, top.size)
    top.size += 1
    order_if_full(top)
    return True


cdef void challenge(Candidates* top, const Key* key, uint64_t count, uint64_t upper) noexcept nogil:
    """Admit a key or raise the cutoff over it. That also keeps the bounds if memory runs out."""
    cdef Candidate newcomer
    cdef Candidate* loser
    cdef size_t index
    newcomer.key, newcomer.estimate, newcomer.lower = key[0], upper, count
    if top.size < top.capacity:
        if candidates_insert(top, &newcomer):
            return
    else:
        loser = weakest(top)
        if upper > loser.estimate and own_bytes(top, &newcomer.key):
            index = top.heap[0].index
            upper = loser.estimate
            unindex_entry(top, index)
            free_bytes(top, &loser.key)
            loser[0] = newcomer
            index_entry(top, index)
            sift_down(top, 0, index)
    top.cutoff = max(top.cutoff, upper)


cdef inline uint64_t hopeless(const Candidates* top) noexcept nogil:
    """A key whose table estimate, after an add, is at most this changes nothing.

    It is no candidate, since those have grown past the weakest, and it will not become one.
    """
    return min(top.cutoff, top.heap[0].estimate) if top.size == top.capacity else 0


cdef inline uint64_t credit(Candidate* entry, uint64_t count) noexcept nogil:
    entry.estimate += count
    entry.lower += count
    return entry.estimate


cdef uint64_t observe(Candidates* top, const Key* key, uint64_t count,
                      uint64_t in_table) noexcept nogil:
    """Note an add that the table has had, and return the key's estimate."""
    cdef Candidate* entry = find(top, key)
    if likely(entry != NULL):
        return credit(entry, count)
    cdef uint64_t upper = min(in_table, top.cutoff + count)
    if count:
        challenge(top, key, count, upper)
    return upper


cdef uint64_t candidates_add(Candidates* top, const Key* key, uint64_t count) noexcept nogil:
    """Add to the table and the candidates, and return the key's estimate."""
    return observe(top, key, count, table_add_and_estimate(top.table, key.hash, count))


cdef void candidates_observe(Candidates* top, const Key* keys, const uint64_t* counts,
                             uint64_t* estimates, size_t n) noexcept nogil:
    """Note up to BLOCK adds that the table has had. Its estimates become the keys' own."""
    cdef uint32_t[BLOCK] hopeful
    cdef uint64_t threshold = hopeless(top)  # it only rises
    cdef uint64_t count
    cdef size_t i, j, held, kept = 0
    for i in range(n):  # without a branch, which would be a coin toss on real text
        hopeful[kept] = <uint32_t>i
        kept += estimates[i] > threshold
    for j in range(kept):
        i = hopeful[j]
        count = counts[i] if counts else 1
        held = top.slots[keys[i].hash & top.slot_mask]
        if likely(held and same_key(&top.entries[held - 1].key, &keys[i])):
            estimates[i] = credit(&top.entries[held - 1], count)
        else:
            estimates[i] = observe(top, &keys[i], count, estimates[i])


cdef void candidates_update(Candidates* top, Block* block, size_t start, size_t n) noexcept nogil:
    """candidates_add for n of a block's keys."""
    cdef uint64_t[BLOCK] own_estimates
    cdef uint64_t* estimates = block.estimates + start if block.estimates else &own_estimates[0]
    cdef const uint64_t* counts = block.counts + start if block.counts else NULL
    table_update(top.table, block.hashes + start, counts, n, estimates)
    candidates_observe(top, block.keys + start, counts, estimates, n)


cdef void candidates_decay(Candidates* top, Factor factor) noexcept nogil:
    cdef Candidate* entry
    cdef size_t i, kept = 0
    top.cutoff = scaled(top.cutoff, factor)
    for i in range(top.size):
        entry = &top.entries[i]
        entry.estimate = scaled(entry.estimate, factor)
        entry.lower = scaled(entry.lower, factor)
        if entry.estimate:
            top.entries[kept] = entry[0]
            kept += 1
        else:
            free_bytes(top, &entry.key)
    top.size = kept
    if top.allocated:
        reindex(top)
        order_if_full(top)


# Several sets, each over its own part of a stream

cdef uint64_t candidates_estimate(Candidates* parts, size_t n, const Key* key,
                                  uint64_t* lower) noexcept nogil:
    cdef Candidate* entry
    cdef uint64_t estimate = 0
    cdef size_t i
    lower[0] = 0
    for i in range(n):
        table_settle(parts[i].table)
        entry = find(&parts[i], key)
        if entry:
            estimate += entry.estimate
            lower[0] += entry.lower
        elif parts[i].cutoff:
            estimate += min(parts[i].cutoff, table_estimate(parts[i].table, key.hash))
    return estimate


cdef int hottest_first(const void* first, const void* second) noexcept nogil:
    cdef const Candidate* a = <const Candidate*>first
    cdef const Candidate* b = <const Candidate*>second
    if a.estimate != b.estimate:
        return -1 if a.estimate > b.estimate else 1
    if a.lower != b.lower:
        return -1 if a.lower > b.lower else 1
    if a.key.kind != b.key.kind:
        return a.key.kind - b.key.kind
    cdef int order = memcmp(key_bytes(&a.key), key_bytes(&b.key), min(a.key.size, b.key.size))
    return order if order else (a.key.size > b.key.size) - (a.key.size < b.key.size)


cdef bint first_seen_in(const Candidates* parts, size_t part, const Key* key) noexcept nogil:
    while part:
        part -= 1
        if find(&parts[part], key):
            return False
    return True


cdef bint candidates_join(Candidates* joined, Candidates* parts, size_t n) noexcept nogil:
    """Fill an empty set with the parts' hottest keys, in order. False means out of memory."""
    cdef size_t part, i, size = 0
    cdef Candidate* entry
    for part in range(n):
        table_settle(parts[part].table)
        size += parts[part].size
        joined.cutoff += parts[part].cutoff
    cdef Candidate* pool = <Candidate*>malloc(size * sizeof(Candidate) + 1)
    if not pool:
        return False
    size = 0
    for part in range(n):
        for i in range(parts[part].size):
            if first_seen_in(parts, part, &parts[part].entries[i].key):
                entry = &pool[size]
                entry.key = parts[part].entries[i].key
                entry.estimate = candidates_estimate(parts, n, &entry.key, &entry.lower)
                size += 1
    qsort(pool, size, sizeof(Candidate), hottest_first)
    if size > joined.capacity:
        size = joined.capacity
        joined.cutoff = max(joined.cutoff, pool[size].estimate)
    while joined.size < size and candidates_insert(joined, &pool[joined.size]):
        pass
    free(pool)
    return joined.size == size
