"""update(threads=n).

Threads that share a table spend their time passing its cache lines around, even at 40 MiB. So the
input goes in rounds, each divided in order among workers. The calling thread is the first, and
counts into the sketch (or, if that is large, into a narrower blank one). Each other worker counts
into a blank one. Those are merged in order, up to the first fault, so what was counted is always a
prefix of the input.
"""

cimport cython
from libc.stdint cimport uint64_t

from countmin._blocks.column cimport ABSENT, holds_objects
from countmin._engine.engine cimport ignores_order
from countmin._engine.whole cimport blank, merge_reserved
from countmin.cmsketch_core cimport Table, table_cells

import threading

cdef enum:  # for each worker
    LEAST_KEYS = 1 << 15  # that repay starting a thread
    KEYS_IN_MEMORY = 1 << 23
    KEYS_OF_STREAM = 1 << 19  # fewer, since a round keeps its chunks alive
    MOST_BATCHES = 64  # and some chunks are converted copies


@cython.final
cdef class Worker:
    cdef Engine engine
    cdef list batches
    cdef uint64_t unreserved
    cdef Py_ssize_t done
    cdef object failure
    cdef object thread

    def count(self):
        cdef OwnedBatch owned
        try:
            for owned in self.batches:
                try:
                    owned.work(self.engine, True)
                finally:
                    self.done += owned.batch.done
        except BaseException as error:
            self.failure = error

    cdef int start(self) except -1:
        thread = threading.Thread(target=self.count, name="countmin")
        try:
            thread.start()
        except RuntimeError:  # the system has no more, or Python is shutting down
            return 0
        self.thread = thread
        return 0

    cdef int finish(self) except -1:
        if self.thread is None:
            self.count()
        else:
            while self.thread.is_alive():
                self.thread.join(0.1)  # Windows heeds Ctrl-C only between two waits
        return 0

    cdef void abandon(self) noexcept:
        for owned in self.batches:
            (<OwnedBatch>owned).abandoned = True


@cython.final
cdef class Team:
    def __cinit__(self, Engine engine not None, size_t threads, bint in_memory):
        cdef const Table* table = &engine.counts.table
        self.engine = engine
        self.threads = threads
        # A worker must also repay clearing and merging a table.
        self.least_keys = max(
            <size_t>LEAST_KEYS, (table_cells(table) << table.kernels.slot_bits) // 16)
        self.round_keys = threads * max(
            <Py_ssize_t>(KEYS_IN_MEMORY if in_memory else KEYS_OF_STREAM), 4 * self.least_keys)
        self.batches = []

    cdef Py_ssize_t room(self) noexcept:
        """How many more keys this round takes."""
        return self.round_keys - self.gathered

    cdef int assign(self, OwnedBatch owned) except -1:
        self.batches.append(owned)
        self.gathered += owned.batch.keys.length
        if not self.room() or <size_t>len(self.batches) >= MOST_BATCHES * self.threads:
            self.finish_round()
        return 0

    cdef int finish_round(self) except -1:
        cdef Worker worker
        if not self.batches:
            return 0
        cdef uint64_t* reserved = (<OwnedBatch>self.batches[0]).batch.reserved
        workers = divide(self)
        try:
            for worker in workers[1:]:
                worker.start()
            for worker in workers:
                worker.finish()
                if worker.engine is not self.engine:
                    merge_reserved(self.engine, worker.engine, reserved)
                self.counted += worker.done
                if worker.failure is not None:
                    raise worker.failure
        finally:
            for worker in workers:
                worker.abandon()
            for worker in workers:
                if worker.thread is not None:
                    worker.finish()
        return 0


cdef bint suits_narrow_tables(Engine engine, list batches, Py_ssize_t keys) except -1:
    """Whether all workers should count into uint32 tables, which crowd the cache half as much."""
    cdef const Table* table = &engine.counts.table
    for owned in batches:
        if (<OwnedBatch>owned).batch.counts.layout != ABSENT:
            return False
    return (
        ignores_order(engine)
        and table.waits_on_memory
        and engine.parameters.cell_type == 8
        and table_cells(table) // 4 <= <size_t>keys < 1 << 31  # repays a merge, and cannot cap
    )


cdef list divide(Team team):
    """Empty the round into workers with equal numbers of keys."""
    cdef Py_ssize_t left = team.gathered, wanted
    cdef Py_ssize_t n = max(1, min(<Py_ssize_t>team.threads, left // team.least_keys))
    cdef list batches = team.batches[::-1], workers = []
    cdef Worker worker
    cdef OwnedBatch owned
    team.batches, team.gathered = [], 0
    for owned in batches:
        if holds_objects(&owned.batch.keys):  # these need the GIL, or their list's lock
            n = 1
    cdef bint narrow = n > 1 and suits_narrow_tables(team.engine, batches, left // n)
    while n:
        worker = Worker()
        if narrow:
            worker.engine = Engine(team.engine.parameters._replace(cell_type=4))
        else:
            worker.engine = blank(team.engine) if workers else team.engine
        worker.batches = []
        wanted = left // n
        left -= wanted
        n -= 1
        while wanted:
            owned = batches.pop()
            if owned.batch.keys.length > wanted:
                batches.append(owned)
                owned = owned.split(wanted)
            if worker.engine is not team.engine:
                owned.batch.reserved = &worker.unreserved
            worker.batches.append(owned)
            wanted -= owned.batch.keys.length
        workers.append(worker)
    return workers
