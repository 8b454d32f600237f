"""Sketches that keep candidates beside their tables: a TopK has one set, a window one a bucket."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from countmin._blocks.block cimport Block
from countmin._engine.candidates cimport (
    Candidate, candidates_bytes, candidates_clear, candidates_estimate, candidates_find,
    candidates_init, candidates_insert, candidates_join,
)
from countmin._engine.engine cimport Engine, catch_up, enter
from countmin._engine.lock cimport Hold, hold_begin, hold_end, lock_leave
from countmin._keys.encoding cimport Form, Key, Kind, hash_key, key_bytes, key_of_bytes
from countmin.cmsketch_core cimport table_clear, table_estimate, table_settle

CAPACITY_LIMIT = 1 << 28


cdef class Tracking(Counting):
    def __dealloc__(self):
        cdef size_t i
        for i in range(self.part_count):
            candidates_clear(&self.parts[i])
        free(self.parts)

    cdef int allocate_parts(self, size_t count, size_t k, size_t capacity) except -1:
        """A capacity of 0 tracks nothing."""
        cdef size_t i
        if capacity > CAPACITY_LIMIT:
            raise ValueError(f"no sketch has room for {capacity} candidates")
        self.parts = <Candidates*>calloc(count, sizeof(Candidates))
        if not self.parts:
            raise MemoryError()
        for i in range(count):
            candidates_init(&self.parts[i], &self.whole, capacity)
        self.part_count, self.top_k, self.top_capacity = count, k, capacity
        self.keeps_keys = capacity > 0
        return 0

    cdef uint64_t estimate_key(self, const Key* key, uint64_t* lower) noexcept nogil:
        if not self.keeps_keys:
            return Engine.estimate_key(self, key, lower)
        return candidates_estimate(self.parts, self.part_count, key, lower)

    cdef void estimate_block(self, const Block* block, uint64_t* estimates) noexcept nogil:
        cdef uint64_t lower = 0
        cdef size_t i
        if not self.keeps_keys:
            Engine.estimate_block(self, block, estimates)
            return
        for i in range(block.size):
            estimates[i] = candidates_estimate(self.parts, self.part_count, &block.keys[i], &lower)

    cdef bint matches(self, Engine other) noexcept nogil:
        return (
            Engine.matches(self, other)
            and self.top_k == (<Tracking>other).top_k
            and self.top_capacity == (<Tracking>other).top_capacity
        )

    cdef void reset(self) noexcept nogil:
        cdef size_t i
        for i in range(self.part_count):
            candidates_clear(&self.parts[i])
            table_clear(self.parts[i].table)
        table_clear(&self.whole)

    cdef bint join_pair(self, Candidates* joined, Candidates* ours,
                        Candidates* theirs) noexcept nogil:
        """Join two sets before their tables merge. `ours` may be null."""
        cdef Candidates[2] pair
        candidates_init(joined, NULL, self.top_capacity)
        table_settle(theirs.table)
        pair[1] = theirs[0]
        if not ours:
            return candidates_join(joined, &pair[1], 1)
        table_settle(ours.table)
        pair[0] = ours[0]
        return candidates_join(joined, pair, 2)

    cdef tuple export_candidates(self, Candidates* parts, size_t count, object limit):
        """One moment's total, cutoff and first candidates, as _format.StoredKey tuples."""
        cdef Candidates joined
        cdef const Candidate* entry
        cdef const char* data
        cdef size_t i
        candidates_init(&joined, NULL, self.top_capacity)
        cdef Hold hold = hold_begin(&self.lock, &self.lock, count * self.top_capacity > 1 << 14)
        cdef bint complete = candidates_join(&joined, parts, count)
        cdef uint64_t total = self.whole.total
        hold_end(hold)
        try:
            if not complete:
                raise MemoryError()
            rows = []
            for i in range(joined.size if limit is None else min(limit, <object>joined.size)):
                entry = &joined.entries[i]
                data = <const char*>key_bytes(&entry.key)
                forms = (<const char*>&entry.key.form)[:1] + (
                    (data + entry.key.size)[:entry.key.item_forms])
                rows.append(
                    (entry.estimate, entry.lower, entry.key.kind, data[:entry.key.size], forms))
            return total, joined.cutoff, rows
        finally:
            candidates_clear(&joined)

    cdef int restore_candidates(self, Candidates* top, object stored) except -1:
        """Fill an empty set that no other thread has seen yet. Its table comes first."""
        cdef Candidate entry
        cdef bytes data, forms, spelled
        cdef uint8_t kind
        top.cutoff = stored.cutoff
        for entry.estimate, entry.lower, kind, data, forms in stored.candidates:
            spelled = data + forms[1:]
            key_of_bytes(&entry.key, spelled, len(data), False, <Kind>kind, <Form><uint8_t>forms[0])
            hash_key(&entry.key, self.hashing.murmur_seed)
            entry.key.item_forms = <uint32_t>(len(spelled) - len(data))
            if top.size == top.capacity or candidates_find(top, &entry.key):
                raise ValueError("there are too many candidates, or one is listed twice")
            if entry.estimate > table_estimate(top.table, entry.key.hash):
                raise ValueError("a candidate's estimate exceeds its cells")
            if not candidates_insert(top, &entry):
                raise MemoryError()
        return 0

    def _candidates(self, limit):
        self.check_ready()
        catch_up(self)
        return self.export_candidates(self.parts, self.part_count, limit)

    @property
    def _k(self):
        return self.top_k

    @property
    def capacity(self):
        """The most candidates kept (in a window, for each bucket). Other keys may be missed."""
        return self.top_capacity

    @property
    def nbytes(self):
        """The exact bytes of the counters and candidates. The queues take a little more."""
        cdef size_t i, size = 0
        cdef bint locked = enter(self)
        table_settle(&self.whole)
        for i in range(self.part_count):
            size += candidates_bytes(&self.parts[i])
        lock_leave(&self.lock, locked)
        return self.cells.nbytes + size
