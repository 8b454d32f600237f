from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from countmin._keys.encoding cimport Key
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport load_word

cdef enum:
    SHARED_KEY_BYTES = 512  # the room for each key in a shared file, with its items' forms


cdef struct Candidate:
    Key key  # whose `data` counts from the set's `text`
    uint64_t estimate  # 0 while it is being written, or is to be removed
    uint64_t lower

cdef struct HeapItem:
    uint64_t estimate  # as it was when last looked at, so never too high
    uint64_t hash
    size_t index

# This starts as zeros, and may lie in a shared file.
cdef struct CandidateState:
    uint64_t size
    uint64_t cutoff

# Private sets allocate as they grow. Shared ones are given all their memory at the start.
cdef struct Candidates:
    CandidateState* state
    size_t capacity
    size_t allocated
    size_t key_bytes
    Candidate* entries
    HeapItem* heap  # in order only when full
    uint32_t* index  # open addressing: an entry's place plus 1, or 0
    size_t index_mask
    uint8_t* text  # null if private

cdef size_t shared_set_bytes(size_t capacity) noexcept nogil
cdef void set_init(Candidates* top, CandidateState* state, size_t capacity,
                   char* shared_memory) noexcept nogil
cdef void set_free(Candidates* top) noexcept nogil
cdef void set_clear(Candidates* top) noexcept nogil
cdef size_t set_bytes(const Candidates* top) noexcept nogil
cdef bint set_insert(Candidates* top, const Candidate* candidate) noexcept nogil
cdef Candidate* set_weakest(Candidates* top) noexcept nogil
cdef bint set_replace_weakest(Candidates* top, const Candidate* candidate) noexcept nogil
cdef void set_rebuild(Candidates* top) noexcept nogil


cdef inline const uint8_t* data_of(const Candidates* top, const Key* key) noexcept nogil:
    return <const uint8_t*>(<size_t>top.text + <size_t>key.data)


cdef inline Candidate candidate_at(const Candidates* top, size_t place) noexcept nogil:
    """A copy whose key can be used as any other."""
    cdef Candidate copy = top.entries[place]
    copy.key.data = data_of(top, &copy.key)
    return copy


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


cdef inline bint is_key(const Candidates* top, const Candidate* entry, const Key* b) noexcept nogil:
    # Equal hashes are not enough: some keys collide under every seed.
    cdef const Key* a = &entry.key
    cdef uint64_t difference = (
        a.hash ^ b.hash | a.tail.first ^ b.tail.first | a.tail.second ^ b.tail.second
        | a.size ^ b.size | a.kind ^ b.kind
    )
    return not difference and (a.size < 16 or same_body(data_of(top, a), b.data, a.size))


cdef inline Candidate* set_find(const Candidates* top, const Key* key) noexcept nogil:
    cdef size_t probe = key.hash & top.index_mask
    cdef Candidate* entry
    while top.index[probe]:
        entry = &top.entries[top.index[probe] - 1]
        if likely(is_key(top, entry, key)):
            return entry
        probe = probe + 1 & top.index_mask
    return NULL
