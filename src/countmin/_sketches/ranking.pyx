"""TopK's engine: one table and one set of candidates."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc

from countmin cimport COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_OVERFLOW, countmin_status
from countmin._blocks.block cimport Block
from countmin._blocks.numbers cimport as_count, no_time
from countmin._calls.single cimport ADD, hash_unlocked, visit
from countmin._engine.candidates cimport (
    Candidates, candidates_add, candidates_clear, candidates_decay, candidates_observe,
    candidates_update,
)
from countmin._engine.engine cimport TOP_K, Engine
from countmin._keys.encoding cimport Key, key_extent
from countmin._keys.objects cimport TEXT_ROOM
from countmin._sketches.tracking cimport Tracking
from countmin._support.buffer cimport copy_bytes
from countmin.cmsketch_core cimport Factor, Table, table_add, table_merge, table_room

cdef enum:
    BYTES_PER_QUEUED_KEY = 48

# The keys of the single adds that wait in the table's queue. The candidates see them in a batch,
# where the table's loads overlap and no branch waits on them.
cdef struct Backlog:
    Candidates* top
    Key* keys
    uint8_t* text
    size_t text_size
    size_t text_capacity


cdef void observe_backlog(void* context, const uint64_t* counts, uint64_t* estimates,
                          size_t n) noexcept nogil:
    cdef Backlog* backlog = <Backlog*>context
    candidates_observe(backlog.top, backlog.keys, counts, estimates, n)


cdef inline bint enqueue(Backlog* backlog, Table* table, const Key* key,
                         uint64_t count) noexcept nogil:
    """False if the key's bytes do not fit."""
    cdef size_t extent = key_extent(key)
    cdef size_t used = backlog.text_size if table.queued else 0
    cdef Key* waiting = &backlog.keys[table.queued]
    if extent > backlog.text_capacity - used:
        return False
    backlog.text_size = used + extent
    waiting[0] = key[0]
    if extent:
        waiting.data = backlog.text + used
        copy_bytes(backlog.text + used, key.data, extent)
    table_add(table, key.hash, count)
    return True


cdef class Ranking(Tracking):
    cdef Backlog backlog

    def __cinit__(self):
        self.species = TOP_K

    def __dealloc__(self):
        free(self.backlog.keys)

    def _setup(self, size_t width, size_t depth, uint64_t seed, *, size_t k, size_t capacity):
        if not capacity:
            raise ValueError("a TopK needs room for candidates")
        self.allocate(1, width, depth, seed, 8, False)
        self.allocate_parts(1, k, capacity)
        cdef size_t waiting = self.whole.queue_size
        self.backlog.keys = <Key*>malloc(waiting * (sizeof(Key) + BYTES_PER_QUEUED_KEY))
        if not self.backlog.keys:
            raise MemoryError()
        self.backlog.top = self.parts
        self.backlog.text = <uint8_t*>(self.backlog.keys + waiting)
        self.backlog.text_capacity = waiting * BYTES_PER_QUEUED_KEY
        self.whole.listener, self.whole.listener_context = observe_backlog, &self.backlog
        self.open_for_use()

    def add(self, key, count=1):
        """Count `key`, `count` times. No count is ever lost: one that cannot be taken raises."""
        cdef uint64_t weight = as_count(count)
        cdef uint8_t[TEXT_ROOM] room
        cdef Key plain
        # What visit() would come to, without the two calls that are a sixth of its time.
        if not (
            hash_unlocked(self, key, NULL, room, &plain)
            and weight <= table_room(&self.whole)
            and enqueue(&self.backlog, &self.whole, &plain, weight)
        ):
            visit(self, key, ADD, weight, no_time(), NULL, NULL)

    cdef countmin_status add_key(self, const Key* key, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil:
        if count > table_room(&self.whole):
            return COUNTMIN_OVERFLOW
        if estimate:
            estimate[0] = candidates_add(self.parts, key, count)
        elif not enqueue(&self.backlog, &self.whole, key, count):
            candidates_add(self.parts, key, count)
        return COUNTMIN_OK

    cdef countmin_status add_block(self, Block* block) noexcept nogil:
        candidates_update(self.parts, block, 0, block.size)
        block.done = block.size
        return COUNTMIN_OK

    cdef countmin_status absorb(self, Engine other) noexcept nogil:
        cdef Candidates joined
        if other.whole.total > table_room(&self.whole):
            return COUNTMIN_OVERFLOW
        if not self.join_pair(&joined, self.parts, (<Tracking>other).parts):
            candidates_clear(&joined)
            return COUNTMIN_NO_MEMORY
        table_merge(&self.whole, &other.whole)
        candidates_clear(self.parts)
        joined.table = &self.whole
        self.parts[0] = joined
        return COUNTMIN_OK

    cdef void scale(self, Factor factor) noexcept nogil:
        Engine.scale(self, factor)
        candidates_decay(self.parts, factor)

    def _restore_candidates(self, stored):
        self.check_ready()
        self.restore_candidates(self.parts, stored)
