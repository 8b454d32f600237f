"""A bounded set of keys with their counts, which finds a key or its weakest member quickly.

The entries are all that it knows: the index and the heap can be rebuilt from them. An entry's
estimate is written last, so one that a killed process left half written can be told from the rest.

The heap learns of an entry's growth only when that entry reaches the top. Ties go by hash, so the
weakest never depends on the heap's layout, and a reloaded sketch goes on as the original would.
"""

from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memset

from countmin._keys.encoding cimport key_extent
from countmin._support.shims cimport in_order

cdef enum:
    PROBES_PER_ENTRY = 4  # so sparse that a lookup seldom needs a second one

cdef uint32_t NO_INDEX = 0


cdef size_t index_size(size_t entries) noexcept nogil:
    cdef size_t size = 4
    while size < PROBES_PER_ENTRY * entries:
        size *= 2
    return size


cdef size_t bytes_without_text(size_t entries) noexcept nogil:
    if not entries:
        return 0
    return entries * (sizeof(Candidate) + sizeof(HeapItem)) + 4 * index_size(entries)


cdef size_t shared_set_bytes(size_t capacity) noexcept nogil:
    return bytes_without_text(capacity) + capacity * SHARED_KEY_BYTES


cdef void set_init(Candidates* top, CandidateState* state, size_t capacity,
                   char* shared_memory) noexcept nogil:
    memset(top, 0, sizeof(Candidates))
    top.state, top.capacity, top.index = state, capacity, &NO_INDEX
    if shared_memory and capacity:
        top.allocated, top.key_bytes = capacity, capacity * SHARED_KEY_BYTES
        top.entries = <Candidate*>shared_memory
        top.heap = <HeapItem*>(top.entries + capacity)
        top.index, top.index_mask = <uint32_t*>(top.heap + capacity), index_size(capacity) - 1
        top.text = <uint8_t*>(top.index + top.index_mask + 1)


cdef void set_free(Candidates* top) noexcept nogil:
    cdef size_t i
    if not top.text:
        for i in range(top.state.size if top.entries else 0):
            free(<void*>top.entries[i].key.data)
        free(top.entries)
        free(top.heap)
        if top.allocated:
            free(top.index)
        set_init(top, top.state, top.capacity, NULL)


cdef void set_clear(Candidates* top) noexcept nogil:
    set_free(top)
    top.state.size = top.state.cutoff = 0
    if top.text:
        memset(top.index, 0, 4 * (top.index_mask + 1))


cdef size_t set_bytes(const Candidates* top) noexcept nogil:
    return bytes_without_text(top.allocated) + top.key_bytes


# The index

cdef void index_entry(Candidates* top, size_t place) noexcept nogil:
    cdef size_t probe = top.entries[place].key.hash & top.index_mask
    while top.index[probe]:
        probe = probe + 1 & top.index_mask
    top.index[probe] = <uint32_t>place + 1


cdef void unindex_entry(Candidates* top, size_t place) noexcept nogil:
    cdef size_t mask = top.index_mask, home
    cdef size_t gap = top.entries[place].key.hash & mask
    while top.index[gap] != place + 1:
        gap = gap + 1 & mask
    cdef size_t probe = gap + 1 & mask
    while top.index[probe]:  # pull back whatever probed past the gap
        home = top.entries[top.index[probe] - 1].key.hash & mask
        if probe - home & mask >= probe - gap & mask:
            top.index[gap] = top.index[probe]
            gap = probe
        probe = probe + 1 & mask
    top.index[gap] = 0


cdef bint enlarge(Candidates* top) noexcept nogil:
    cdef size_t place, allocated = min(2 * top.allocated + 4, top.capacity)
    cdef void* memory = realloc(top.entries, allocated * sizeof(Candidate))
    if memory:
        top.entries = <Candidate*>memory
        memory = realloc(top.heap, allocated * sizeof(HeapItem))
    if memory:
        top.heap = <HeapItem*>memory
        memory = calloc(index_size(allocated), 4)
    if not memory:
        return False
    if top.allocated:
        free(top.index)
    top.index, top.index_mask = <uint32_t*>memory, index_size(allocated) - 1
    top.allocated = allocated
    for place in range(top.state.size):
        index_entry(top, place)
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
    while child < top.state.size:
        if child + 1 < top.state.size:
            child += weaker(&heap[child + 1], &heap[child])
        if not weaker(&heap[child], &item):
            break
        heap[place] = heap[child]
        place = child
        child = 2 * place + 1
    heap[place] = item


cdef void order_if_full(Candidates* top) noexcept nogil:
    cdef size_t place = top.state.size if top.state.size == top.capacity else 0
    while place:
        place -= 1
        sift_down(top, place, place)


cdef Candidate* set_weakest(Candidates* top) noexcept nogil:
    """Of a set that is full."""
    while top.heap[0].estimate != top.entries[top.heap[0].index].estimate:
        sift_down(top, 0, top.heap[0].index)
    return &top.entries[top.heap[0].index]


# Entries

cdef bint find_room(Candidates* top, size_t place, const Key* key, size_t* offset) noexcept nogil:
    """Where a key's bytes can go, if it has any. False if nowhere."""
    cdef size_t extent = key_extent(key)
    if top.text:
        offset[0] = place * SHARED_KEY_BYTES
        return extent <= SHARED_KEY_BYTES
    offset[0] = <size_t>malloc(extent) if extent else 0
    if offset[0]:
        top.key_bytes += extent
    return offset[0] or not extent


cdef void give_room_back(Candidates* top, size_t place) noexcept nogil:
    if not top.text:
        top.key_bytes -= key_extent(&top.entries[place].key)
        free(<void*>top.entries[place].key.data)


cdef void write_entry(Candidates* top, size_t place, const Candidate* candidate,
                      size_t offset) noexcept nogil:
    cdef Candidate* entry = &top.entries[place]
    cdef void* room = <void*>(<size_t>top.text + offset)
    in_order()
    entry.estimate = 0
    in_order()
    if key_extent(&candidate.key) and room != candidate.key.data:
        memcpy(room, candidate.key.data, key_extent(&candidate.key))
    entry.key, entry.lower = candidate.key, candidate.lower
    entry.key.data = <const uint8_t*>offset
    in_order()
    entry.estimate = candidate.estimate
    in_order()


cdef bint set_insert(Candidates* top, const Candidate* candidate) noexcept nogil:
    """Copy a new key into a set that is not full. False if there is no room for its bytes."""
    cdef size_t offset = 0, place = top.state.size
    if place == top.allocated and not enlarge(top):
        return False
    if not find_room(top, place, &candidate.key, &offset):
        return False
    write_entry(top, place, candidate, offset)
    top.state.size += 1
    index_entry(top, place)
    order_if_full(top)
    return True


cdef bint set_replace_weakest(Candidates* top, const Candidate* candidate) noexcept nogil:
    """The cutoff then covers the one that went. False if there is no room for the key's bytes."""
    cdef Candidate* loser = set_weakest(top)
    cdef size_t offset = 0, place = loser - top.entries
    if not find_room(top, place, &candidate.key, &offset):
        return False
    top.state.cutoff = max(top.state.cutoff, loser.estimate)
    unindex_entry(top, place)
    give_room_back(top, place)
    write_entry(top, place, candidate, offset)
    index_entry(top, place)
    sift_down(top, 0, place)
    return True


cdef void set_rebuild(Candidates* top) noexcept nogil:
    """Remove the entries whose estimate is 0 or that come twice. Redo the index and heap."""
    cdef Candidate entry
    cdef size_t place = 0
    if top.allocated:
        memset(top.index, 0, 4 * (top.index_mask + 1))
    while place < top.state.size:
        entry = candidate_at(top, place)
        if entry.estimate and not set_find(top, &entry.key):
            index_entry(top, place)
            place += 1
            continue
        give_room_back(top, place)
        entry = candidate_at(top, top.state.size - 1)
        if entry.estimate and place + 1 < top.state.size:
            write_entry(top, place, &entry,
                        place * SHARED_KEY_BYTES if top.text else <size_t>entry.key.data)
        elif not top.text:
            top.entries[place] = entry
        top.state.size -= 1
        in_order()
    order_if_full(top)
