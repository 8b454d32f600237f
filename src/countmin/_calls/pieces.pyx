"""Takes a Run through a sketch for a Python caller: the GIL, Ctrl-C and exceptions."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from countmin cimport COUNTMIN_OK, countmin_status
from countmin._blocks.block cimport block_free, block_new, finish_hashes
from countmin._blocks.column cimport SEQUENCE, column_skip, holds_objects
from countmin._blocks.column_numbers cimport number_error
from countmin._blocks.list_keys cimport read_object_keys
from countmin._calls.batch cimport count_block, estimate_block, work_through
from countmin._engine.engine cimport catch_up
from countmin._engine.lock cimport WITH_GIL, WITHOUT_GIL, gil_suffices, lock_share
from countmin._keys.memo cimport Memo, memo_free, memo_init

cdef enum:
    BRIEF_KEYS = 1024  # fewer take less time than handing over the GIL can


cdef Block* new_block(Engine engine) except NULL:
    cdef Block* block = block_new(&engine.whole, engine.keeps_keys)
    if not block:
        raise MemoryError()
    return block


@cython.final
@cython.no_gc
@cython.freelist(2)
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
    cdef Memo memo
    container = <object><void*>run.keys.data if run.keys.layout == SEQUENCE else owners
    memo_init(&memo, engine.keeps_keys)
    try:
        while run.keys.length and not status:
            failure = None
            try:
                # Without a GIL, this is what keeps other threads from freeing a list's items.
                with cython.critical_section(container):
                    read_object_keys(&run.keys, block, NULL if run.keys.distinct else &memo,
                                     gil_suffices(&engine.lock))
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
        memo_free(&memo)
    return status
