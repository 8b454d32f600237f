"""A sketch's counts behind a lock, with the queue in which single adds wait."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free

from countmin cimport COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_OVERFLOW
from countmin._blocks.numbers cimport no_time
from countmin._engine.candidates cimport candidates_observe
from countmin._engine.counts cimport (
    Part, counts_attach, counts_estimate, counts_free, counts_place, counts_recover, part_add,
    part_merge,
)
from countmin._engine.forks cimport lock_attach, lock_share
from countmin._engine.key_set cimport set_bytes
from countmin._engine.lock cimport hold_begin, hold_end, lock_leave, raise_pending
from countmin._engine.lock_tickets cimport join_users
from countmin._engine.noise cimport typical_noise
from countmin._engine.queue cimport queue_init
from countmin._support.shims cimport atomic_add
from countmin.cmsketch_core cimport (
    SATURATED, murmur_finish, table_add, table_bytes, table_cells, table_update,
)

import os

import numpy as np

cnp.import_array()

cdef enum:
    # Working through fewer slots is quicker than getting the GIL back from a busy thread.
    LENGTHY_SLOTS = 1 << 17
    CACHE_LINE = 64
    FEW_KEYS = 32  # are counted sooner by way of the queue


def shared_bytes(parameters):
    """How much memory a sketch takes in a shared file."""
    return counts_place(NULL, NULL, True, parameters)


@cython.no_gc_clear  # `memory` must last until __dealloc__
cdef class Engine:
    def __cinit__(self, parameters, clock=None, shared_file=None):
        """A private sketch starts empty, and so does a shared one whose file is new."""
        cdef bint shared = shared_file is not None
        cdef size_t size = counts_place(NULL, NULL, shared, parameters)
        cdef size_t start = 0
        self.parameters, self.clock = parameters, clock
        self.merge_fields = parameters.merge_fields
        if shared:
            self.memory = np.frombuffer(shared_file.memory, np.uint8, size)
        else:  # NumPy asks the system for huge pages, which large tables need to be fast
            self.memory = np.zeros(size + CACHE_LINE - 1, np.uint8)
            start = -<size_t>cnp.PyArray_BYTES(self.memory) % CACHE_LINE
        counts_place(&self.counts, cnp.PyArray_BYTES(self.memory) + start, shared, parameters)
        self.lock.state, self.lock.ticket = &self.counts.header.lock, 1
        if not shared or shared_file.is_new:
            present = &self.counts.header.present
            present.now = present.since = present.checked = no_time()
        if shared:
            self.attach(shared_file)
        elif not queue_init(&self.queue, table_bytes(&self.counts.table), self.counts.keeps_keys):
            raise MemoryError()

    def __dealloc__(self):
        if self.lock.sharers:
            lock_share(&self.lock, -self.lock.sharers)
        counts_free(&self.counts)
        free(self.queue.hashes)

    cdef int attach(self, object shared_file) except -1:
        cdef Hold hold
        self.shared_file, self.queue.closed = shared_file, 1
        self.file_identity[0], self.file_identity[1] = shared_file.identity
        self.lock.is_shared, self.lock.file = True, shared_file.lock_file
        self.lock.path = <bytes?>shared_file.reopening_path  # which shared_file keeps
        self.lock.recover, self.lock.context = counts_recover, &self.counts
        if (error := lock_attach(&self.lock)):
            raise OSError(error, os.strerror(error), shared_file.path)
        self.hold(&hold, self)
        cdef bint sound = counts_attach(&self.counts, join_users(&self.lock))
        hold_end(&hold)
        if not sound:
            raise shared_file.damaged("its state cannot be right")
        return 0

    cdef int hold(self, Hold* hold, Engine other) except -1:
        """Lock and settle both sketches, or this one given twice, for a pass over their cells."""
        cdef const Part* part = self.counts.parts
        cdef size_t slots = (table_cells(&part.table) << part.table.kernels.slot_bits)
        hold_begin(hold, &self.lock, &other.lock,
                   (slots + 16 * part.top.capacity) * self.counts.part_count >= LENGTHY_SLOTS)
        self.has_read = False
        settle(self)
        settle(other)
        return 0

    cdef int read_clock(self) except -1:
        return 0

    cdef object refusal(self, countmin_status status, int64_t at):
        """The exception for a status that an add or a merge returned."""
        if status == interruption():
            raise_pending()
        if status == COUNTMIN_NO_MEMORY:
            return MemoryError()
        if status == COUNTMIN_OVERFLOW:
            return OverflowError("the sketch's total would pass 2**64 - 1")
        return ValueError("the column is malformed: an offset or index in it is out of range")

    cdef countmin_status take_time(self, double seconds, int64_t* at) noexcept nogil:
        """Take note of the time that a C caller gave, and convert it."""
        at[0] = no_time()
        return COUNTMIN_OK

    cdef countmin_status add_key(self, Key* key, Pair state, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil:
        """`state` is the key's hash before its last step, which the queue takes in vectors."""
        if not estimate and can_queue(self, count) and enqueue(
            self, key, state, self.counts.keeps_keys, count
        ):
            return COUNTMIN_OK
        if count > room_in(self):
            return COUNTMIN_OVERFLOW
        key.hash = murmur_finish(state)
        count = add_at_once(self, self.counts.header.present.part, key, count, estimate != NULL)
        if estimate:
            estimate[0] = count
        return COUNTMIN_OK

    cdef countmin_status add_block(self, Block* block) noexcept nogil:
        """The caller has checked for overflow. Sets block.done."""
        cdef size_t i
        block.done, self.has_read = block.size, False
        if (
            block.size < min(<size_t>FEW_KEYS, self.queue.capacity - self.queue.size)
            and self.queue.finished == self.queue.size
            and not (block.keys or block.estimates)
            and can_queue(self, 0)
        ):
            for i in range(block.size):
                queue_hash(
                    &self.queue, Pair(block.hashes[i], 0), block.counts[i] if block.counts else 1)
            self.queue.finished = self.queue.size
        else:
            settle(self)
            part_add(self.counts.parts, block.hashes, block.keys, block.counts, block.size,
                     block.estimates)
        return COUNTMIN_OK

    cdef countmin_status absorb(self, Engine other) noexcept nogil:
        """Merge a sketch that has the same merge fields, or change nothing."""
        if total_of(other) > room_in(self):
            return COUNTMIN_OVERFLOW
        part_merge(self.counts.parts, other.counts.parts)
        return COUNTMIN_OK

    cdef Present present_when_empty(self) noexcept nogil:
        return self.counts.header.present

    def status(self):
        """One moment's total, typical noise and saturation, in a time that no count affects."""
        catch_up(self)
        cdef int entered = enter(self)
        settle(self)
        cdef uint64_t cutoff = 0, total = total_of(self), noise = typical_noise(&self.counts.table)
        cdef bint saturated = self.counts.table.state.flags & SATURATED
        cdef size_t i
        for i in range(self.counts.part_count if self.counts.keeps_keys else 0):
            cutoff += self.counts.parts[i].top.state.cutoff
        lock_leave(&self.lock, entered)
        return total, min(noise, cutoff) if self.counts.keeps_keys else noise, saturated

    def nbytes(self):
        cdef size_t i, size = self.parameters.tables * table_bytes(&self.counts.table)
        cdef int entered = enter(self)
        settle(self)
        for i in range(self.counts.part_count):
            size += set_bytes(&self.counts.parts[i].top)
        lock_leave(&self.lock, entered)
        return size

    def view(self):
        """The cells as a live, read-only buffer."""
        catch_up(self)
        return Viewer(self)


cdef void flush(Engine engine) noexcept nogil:
    cdef Queue* queue = &engine.queue
    cdef Counts* counts = &engine.counts
    cdef const uint64_t* weights = NULL
    cdef uint64_t unusual = 0
    cdef size_t i, n = queue.size
    for i in range(n):
        unusual |= queue.counts[i] ^ 1
    if unusual:
        weights = queue.counts
    counts.table.kernels.finish_hashes(
        queue.hashes + queue.finished, queue.second_halves + queue.finished, n - queue.finished)
    queue.size = queue.finished = queue.total = queue.text_size = 0
    for i in range(n if queue.keys else 0):
        queue.keys[i].hash = queue.hashes[i]
    if counts.part_count > 1:
        table_update(&counts.table, queue.hashes, weights, n, NULL)
    part_add(&counts.parts[counts.header.present.part], queue.hashes, queue.keys, weights, n, NULL)


cdef uint64_t add_at_once(Engine engine, size_t part, const Key* key, uint64_t count,
                          bint estimating) noexcept nogil:
    """Count a key that there is room for. If `estimating`, return its new estimate."""
    cdef Counts* counts = &engine.counts
    cdef uint64_t lower = 0
    engine.has_read = False
    settle(engine)
    cdef uint64_t overall = table_add(&counts.table, key.hash, count), estimate = overall
    if counts.part_count > 1:
        estimate = table_add(&counts.parts[part].table, key.hash, count)
    if not counts.keeps_keys:
        return overall
    candidates_observe(&counts.parts[part].top, key, &count, &estimate, 1)
    if estimating and counts.part_count > 1:
        return counts_estimate(counts, key, &lower)
    return estimate


@cython.internal
@cython.no_gc_clear
cdef class Viewer:
    """Lends a sketch's cells. While it lives, adds reach them at once."""

    cdef Engine engine

    def __cinit__(self, Engine engine not None):
        cdef int entered = enter(engine)
        settle(engine)
        atomic_add(&engine.queue.closed, 1)
        lock_leave(&engine.lock, entered)
        self.engine = engine

    def __dealloc__(self):
        if self.engine is not None:
            atomic_add(&self.engine.queue.closed, <uint64_t>-1)

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef Counts* counts = &self.engine.counts
        PyBuffer_FillInfo(view, self, counts.table.cells, table_bytes(&counts.table), 1, flags)
