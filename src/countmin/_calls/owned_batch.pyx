"""Takes a Batch through a sketch for a Python caller: the GIL, Ctrl-C and exceptions."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from countmin cimport COUNTMIN_OK, COUNTMIN_WRONG_TYPE, countmin_status
from countmin._blocks.block cimport block_free, block_new, finish_hashes
from countmin._blocks.column cimport SEQUENCE, column_skip, holds_objects
from countmin._blocks.column_keys cimport key_error
from countmin._blocks.column_numbers cimport number_error
from countmin._blocks.list_keys cimport read_object_keys
from countmin._calls.batch cimport work_on_block, work_through
from countmin._engine.engine cimport catch_up, interruption
from countmin._engine.forks cimport lock_share
from countmin._engine.lock cimport RELEASED_GIL, WITH_GIL, gil_suffices, raise_pending
from countmin._keys.memo cimport Memo, memo_free, memo_init

cdef enum:
    BRIEF_KEYS = 1024  # fewer take less time than handing over the GIL can


cdef Block* new_block(Engine engine) except NULL:
    cdef Block* block = block_new(&engine.counts.table, engine.counts.keeps_keys)
    if not block:
        raise MemoryError()
    return block


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class OwnedBatch:
    """A Batch, and whatever owns its memory."""

    cdef OwnedBatch split(self, Py_ssize_t n):
        """Take the first n keys off into a batch of their own."""
        cdef OwnedBatch head = OwnedBatch.__new__(OwnedBatch)
        head.batch, head.owners = self.batch, self.owners
        head.batch.keys.length = n
        column_skip(&self.batch.keys, n)
        column_skip(&self.batch.counts, n)
        column_skip(&self.batch.times, n)
        return head

    cdef int work(self, Engine engine, bint counting) except -1:
        """Count or estimate the keys. If this raises, batch.done says how far it got."""
        cdef Batch* batch = &self.batch
        cdef countmin_status status = COUNTMIN_OK
        catch_up(engine)
        cdef Block* block = new_block(engine)
        try:
            if holds_objects(&batch.keys):
                status = work_through_objects(engine, batch, block, counting, self.owners)
            elif batch.keys.length < BRIEF_KEYS:
                status = work_through(engine, batch, block, counting, WITH_GIL)
            else:
                while batch.keys.length and not (status or self.abandoned):
                    lock_share(&engine.lock, 1)
                    with nogil:
                        status = work_through(engine, batch, block, counting, RELEASED_GIL)
                    lock_share(&engine.lock, -1)
                    if batch.keys.length and not status:
                        PyErr_CheckSignals()
                        catch_up(engine)
            if status == interruption():
                raise_pending()
        finally:
            block_free(block)
        if status:
            if batch.bad_count or batch.bad_time:
                raise number_error(
                    &batch.counts if batch.bad_count else &batch.times, batch.bad_count)
            if status == COUNTMIN_WRONG_TYPE:
                raise key_error(status)
            raise engine.refusal(status, batch.at)
        return 0


cdef countmin_status work_through_objects(Engine engine, Batch* batch, Block* block,
                                          bint counting, object owners) except *:
    cdef countmin_status status = COUNTMIN_OK
    cdef Memo memo
    container = <object><void*>batch.keys.data if batch.keys.layout == SEQUENCE else owners
    memo_init(&memo, engine.counts.keeps_keys)
    try:
        while batch.keys.length and not status:
            failure = None
            try:
                # Without a GIL, this is what keeps other threads from freeing a list's items.
                with cython.critical_section(container):
                    read_object_keys(&batch.keys, block, &memo, gil_suffices(&engine.lock))
            except BaseException as error:
                failure = error
            finish_hashes(block)
            status = work_on_block(engine, batch, block, counting, WITH_GIL)
            if status == interruption():
                raise_pending()
            if failure is not None and not status:
                raise failure
            if not block.size:  # the list shrank
                break
            PyErr_CheckSignals()
    finally:
        memo_free(&memo)
    return status
