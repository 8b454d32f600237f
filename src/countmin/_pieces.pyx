"""Takes a Run through a sketch for a Python caller: the GIL, Ctrl-C, objects and exceptions."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from countmin cimport COUNTMIN_OK, countmin_status
from countmin._columns cimport (
    SEQUENCE, block_claim, block_free, block_new, column_skip, finish_hashes, holds_objects,
    item_at, missing_flags, put_state,
)
from countmin._engine cimport catch_up
from countmin._keys cimport (
    Buffer, Key, buffer_free, buffer_init, copy_bytes, key_extent, missing_key_error,
    read_any_key, read_plain_key,
)
from countmin._lock cimport WITH_GIL, WITHOUT_GIL, lock_share
from countmin._numbers cimport as_count, time_range_error
from countmin._runs cimport count_block, estimate_block, work_through
from countmin._shims cimport likely, prefetch
from countmin.cmsketch_core cimport BLOCK, Pair

cdef enum:
    BRIEF_KEYS = 1024  # fewer take less time than handing over the GIL can
    LOOKAHEAD = 24  # objects


cdef Block* new_block(Engine engine) except NULL:
    cdef Block* block = block_new(&engine.whole, engine.keeps_keys)
    if not block:
        raise MemoryError()
    return block


cdef inline bint keep(Block* block, size_t i, Key* key) noexcept:
    """Store the key with a copy of its bytes, as its object may be gone by the time it is used."""
    cdef size_t extent = key_extent(key)
    cdef uint8_t* copy
    if extent:
        copy = block_claim(block, extent)
        if not copy:
            return False
        copy_bytes(copy, key.data, extent)
        key.data = copy
    block.keys[i] = key[0]
    return True


cdef inline size_t read_plain_keys(const char* pointers, Py_ssize_t stride, size_t i, size_t n,
                                   Block* block, bint keeping, uint8_t* scratch) noexcept:
    """Read from i up to the first key that needs more, and return its index."""
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef const char* ahead = NULL
    cdef PyObject* item = NULL
    cdef Key key
    cdef Pair state
    while i < n:
        if likely(i + LOOKAHEAD < n):
            memcpy(&ahead, pointers + <Py_ssize_t>(i + LOOKAHEAD) * stride, sizeof(ahead))
            prefetch(ahead + 8)  # its type
            prefetch(ahead + 64)  # its text
        memcpy(&item, pointers + <Py_ssize_t>i * stride, sizeof(item))
        if not likely(item != NULL and read_plain_key(<object>item, seed, &key, &state, scratch)):
            break
        if keeping and not keep(block, i, &key):
            break
        put_state(block, i, state)
        i += 1
    return i


cdef int read_object_keys(const Column* column, Block* block, Buffer* scratch) except -1:
    """Hash up to a block of objects. If this raises, the block holds those before the bad one."""
    cdef bint is_sequence = column.layout == SEQUENCE
    cdef Py_ssize_t stride = sizeof(void*) if is_sequence else column.stride
    cdef Py_ssize_t n = min(column.length, <Py_ssize_t>BLOCK)
    cdef const char* pointers = column.data + column.start * stride
    cdef PyObject* sequence = <PyObject*>column.data
    cdef PyObject* pointer = NULL
    cdef Key key
    cdef Pair state
    cdef size_t i
    block.size = block.arena.size = 0
    block.any_missing = False
    while True:
        if is_sequence:  # encoding the last key may have run code that changed the list
            n = min(n, PySequence_Fast_GET_SIZE(<object>sequence) - column.start)
            pointers = <const char*>(PySequence_Fast_ITEMS(<object>sequence) + column.start)
        if <Py_ssize_t>block.size >= n:
            return 0
        if block.keys:
            i = read_plain_keys(pointers, stride, block.size, n, block, True, scratch.data)
        else:
            i = read_plain_keys(pointers, stride, block.size, n, block, False, scratch.data)
        block.size = i
        if <Py_ssize_t>i == n:
            return 0
        memcpy(&pointer, pointers + <Py_ssize_t>i * stride, sizeof(pointer))
        item = <object>pointer if pointer else None
        if not read_any_key(item, block.table.hashing.murmur_seed, &key, &state, scratch):
            if is_sequence:
                raise missing_key_error(item)
            missing_flags(block)[i] = True
            memset(&key, 0, sizeof(key))
            state = key.tail
        if block.keys and not keep(block, i, &key):
            if i:
                return 0
            raise MemoryError()
        put_state(block, i, state)
        block.size = i + 1


cdef object number_error(const Column* column, bint of_counts):
    """The exception for a column's next item, which is no count or no time."""
    number = item_at(column)
    if number is None:
        return ValueError(f"a {'count' if of_counts else 'time'} is missing")
    if not of_counts:
        return time_range_error("NaT" if number == -(1 << 63) else number)
    try:
        as_count(number)
    except (ValueError, OverflowError) as error:
        return error
    return RuntimeError("the counts changed while they were being read")


@cython.final
@cython.no_gc
cdef class Piece:
    """A Run, and whatever owns its memory."""

    cdef Piece split(self, Py_ssize_t n):
        """Take the first n keys off into a piece of their own."""
        cdef Piece head = Piece.__new__(Piece)
        head.run, head.owners = self.run, self.owners
        head.run.keys.length = n
        column_skip(&self.run.keys, n)
        column_skip(&self.run.counts, n)
        column_skip(&self.run.times, n)
        return head

    cdef int work(self, Engine engine, bint counting) except -1:
        """Count or estimate the keys. If this raises, run.done says how far it got."""
        cdef Run* run = &self.run
        cdef countmin_status status
        catch_up(engine)
        cdef Block* block = new_block(engine)
        try:
            if holds_objects(&run.keys):
                status = work_through_objects(engine, run, block, counting, self.owners)
            elif run.keys.length < BRIEF_KEYS:
                status = work_through(engine, run, block, counting, WITH_GIL)
            else:
                lock_share(&engine.lock, 1)
                with nogil:
                    status = work_through(engine, run, block, counting, WITHOUT_GIL)
                lock_share(&engine.lock, -1)
        finally:
            block_free(block)
        if status:
            if run.bad_count or run.bad_time:
                raise number_error(&run.counts if run.bad_count else &run.times, run.bad_count)
            raise engine.refusal(status, run.at)
        return 0


cdef countmin_status work_through_objects(Engine engine, Run* run, Block* block,
                                          bint counting, object owners) except *:
    cdef countmin_status status = COUNTMIN_OK
    cdef Buffer scratch
    container = <object><void*>run.keys.data if run.keys.layout == SEQUENCE else owners
    buffer_init(&scratch)
    try:
        while run.keys.length and not status:
            failure = None
            try:
                # Without a GIL, this is what keeps other threads from freeing a list's items.
                with cython.critical_section(container):
                    read_object_keys(&run.keys, block, &scratch)
            except BaseException as error:
                failure = error
            finish_hashes(block)
            if counting:
                status = count_block(engine, run, block, WITH_GIL)
            else:
                estimate_block(engine, run, block, WITH_GIL)
            if failure is not None and not status:
                raise failure
            if not block.size:  # the list shrank
                break
            PyErr_CheckSignals()
    finally:
        buffer_free(&scratch)
    return status
