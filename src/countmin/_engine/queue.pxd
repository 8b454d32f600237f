# Single adds wait here, and reach the cells and candidates as one block. That gives them most of a
# batch's speed: hashes and columns are computed in vectors, and the waits for memory overlap.

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport malloc

from countmin._keys.encoding cimport Key, key_extent
from countmin._support.buffer cimport copy_bytes
from countmin.cmsketch_core cimport Pair

cdef enum:
    MOST_QUEUED = 1024
    TEXT_PER_KEY = 48

cdef struct Queue:
    size_t size
    size_t capacity
    size_t finished  # so many leading hashes are whole
    uint64_t total  # of the counts that wait
    uint64_t closed  # by so many who must see each add at once
    uint64_t* hashes  # the one allocation: the first halves of their states, until a flush
    uint64_t* second_halves
    uint64_t* counts
    Key* keys  # null unless the sketch keeps keys
    uint8_t* text
    size_t text_size


cdef inline bint queue_init(Queue* queue, size_t table_bytes, bint keeps_keys) noexcept nogil:
    """Set up a zeroed struct. False means out of memory."""
    cdef size_t n = min(table_bytes // 128 + 1, <size_t>MOST_QUEUED)
    queue.hashes = <uint64_t*>malloc(n * (24 + (sizeof(Key) + TEXT_PER_KEY) * keeps_keys))
    if not queue.hashes:
        return False
    queue.capacity, queue.second_halves, queue.counts = n, queue.hashes + n, queue.hashes + 2 * n
    if keeps_keys:
        queue.keys = <Key*>(queue.counts + n)
        queue.text = <uint8_t*>(queue.keys + n)
    return True


cdef inline bint queue_key(Queue* queue, const Key* key) noexcept nogil:
    """Copy the key whose hash comes next. False if its bytes do not fit."""
    cdef size_t extent = key_extent(key), used = queue.text_size
    cdef Key* waiting = &queue.keys[queue.size]
    if used + extent > queue.capacity * TEXT_PER_KEY:
        return False
    queue.text_size = used + extent
    waiting[0] = key[0]
    if extent:
        waiting.data = queue.text + used
        copy_bytes(queue.text + used, key.data, extent)
    return True


cdef inline bint queue_hash(Queue* queue, Pair state, uint64_t count) noexcept nogil:
    """True if the queue is now full."""
    cdef size_t size = queue.size
    queue.hashes[size], queue.second_halves[size] = state.first, state.second
    queue.counts[size] = count
    queue.size = size + 1
    queue.total += count
    return size + 1 == queue.capacity
