"""update(): checks a batch, lines up its inputs, and says where it stopped."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_CheckExact
from libc.stdint cimport int64_t, uint64_t, UINT32_MAX

from countmin cimport COUNTMIN_OVERFLOW, countmin_status
from countmin._blocks.block cimport Block, block_free
from countmin._blocks.column cimport Column
from countmin._blocks.column_numbers cimport number_error, sum_counts
from countmin._blocks.numbers cimport as_count, as_time, no_time
from countmin._calls.batch cimport release_room, reserve_room
from countmin._calls.owned_batch cimport MOST_KEYS, SHORT_LIST, OwnedBatch, is_short_list, new_block
from countmin._calls.single cimport add_object
from countmin._calls.threads cimport Team
from countmin._engine.engine cimport catch_up, enter, room_in, total_of
from countmin._engine.lock cimport WITH_GIL, lock_leave
from countmin._inputs.cursor cimport COUNTS, KEYS, TIMES, Cursor, Role, open_cursor
from countmin._inputs.families cimport MAPPING, SCALAR, family_of, is_table
from countmin._inputs.tables cimport take_named_columns
from countmin._keys.memo cimport Memo, memo_free, memo_init, memo_resume
from countmin._keys.objects cimport read_word
from countmin.cmsketch_core cimport BLOCK

import numpy as np

from countmin._support.errors import locate
from countmin._engine.parameters import Parameters, SketchClass
from countmin._engine.whole import merge
from countmin._support.arguments import whole_number

cdef enum:
    MAX_THREADS = 1024

cdef object ONE = 1
cdef object numpy_scalar = np.generic


cdef bint has_room(Engine engine, uint64_t amount) except -1:
    cdef int entered = enter(engine)
    cdef bint fits = amount <= room_in(engine)
    lock_leave(&engine.lock, entered)
    return fits


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Update:
    """One call's inputs, and how far it has got."""

    cdef Engine engine
    cdef Cursor keys, counts, times
    cdef int64_t at
    cdef uint64_t reserved
    cdef Py_ssize_t counted
    cdef object position  # of the item at fault, when that is not `counted`

    cdef int open(self, keys, counts, at) except -1:
        self.keys = open_cursor(keys, KEYS)
        self.at = no_time()
        if counts is not None:
            self.counts = self.companion(counts, COUNTS)
        if at is not None and (family_of(at) <= SCALAR or isinstance(at, numpy_scalar)):
            self.at = as_time(at)
        elif at is not None:
            self.times = self.companion(at, TIMES)
            if self.counts is not None:
                self.times.check_order(self.counts)
        return 0

    cdef Cursor companion(self, container, Role role):
        cdef Cursor cursor = open_cursor(container, role)
        cursor.check_length(self.keys.length)
        cursor.check_order(self.keys)
        return cursor

    cdef int check_and_reserve(self, keys, counts) except -1:
        """Refuse the whole batch now for anything wrong that its counts show in advance."""
        cdef uint64_t total = 0
        cdef bint overflows = False
        if counts is not None and self.counts.length >= 0:
            self.add_up(counts, &total, &overflows)
        elif counts is None and self.keys.length >= 0:
            total = self.keys.length
        self.position = None
        cdef countmin_status status = COUNTMIN_OVERFLOW
        if not overflows:
            status = reserve_room(self.engine, total, WITH_GIL)
        if status == COUNTMIN_OVERFLOW and self.keys.length >= 0:
            total = exact_total(keys, counts)  # the excess may belong to missing keys
            status = reserve_room(self.engine, total, WITH_GIL)
        if status:
            raise self.engine.refusal(status, no_time())
        self.reserved = total
        return 0

    cdef int add_up(self, counts, uint64_t* total, bint* overflows) except -1:
        cdef Column column
        cdef Py_ssize_t n
        self.position = 0
        if self.counts.available() >= self.counts.length:  # one chunk, which can be read twice
            return self.add_up_column(self.counts.rest, total, overflows)
        cdef Cursor second = open_cursor(counts, COUNTS)
        while (n := second.available()):
            second.lend(n, &column)
            self.add_up_column(column, total, overflows)
        return 0

    cdef int add_up_column(self, Column counts, uint64_t* total, bint* overflows) except -1:
        cdef Block* block = new_block(self.engine)
        cdef Py_ssize_t n = counts.length
        cdef bint good
        if n > BLOCK:
            with nogil:
                good = sum_counts(&counts, block, total, overflows)
        else:
            good = sum_counts(&counts, block, total, overflows)
        block_free(block)
        self.position += n - counts.length
        if not good:
            raise number_error(&counts, True)
        return 0

    cdef OwnedBatch take(self, Py_ssize_t n):
        """Up to n keys with their counts and times, or None at the end."""
        n = min(n, self.keys.available())
        if not n:
            return None
        if self.counts is not None:
            n = self.counts.serves(n)
        if self.times is not None:
            n = self.times.serves(n)
        cdef OwnedBatch owned = OwnedBatch.__new__(OwnedBatch)
        owned.batch.at = self.at
        owned.batch.reserved = &self.reserved
        owned.owners = (
            self.keys.lend(n, &owned.batch.keys),
            None if self.counts is None else self.counts.lend(n, &owned.batch.counts),
            None if self.times is None else self.times.lend(n, &owned.batch.times),
        )
        return owned

    cdef int count_columns(self) except -1:
        cdef OwnedBatch owned
        while (owned := self.take(MOST_KEYS)) is not None:
            try:
                owned.work(self.engine, True)
            finally:
                self.counted += owned.batch.done
            PyErr_CheckSignals()
        return 0

    cdef int count_columns_with_threads(self, size_t threads) except -1:
        cdef Team team = Team(self.engine, threads, self.keys.length >= 0)
        cdef OwnedBatch owned
        try:
            try:
                while (owned := self.take(team.room())) is not None:
                    team.assign(owned)
                    PyErr_CheckSignals()
            finally:
                team.finish_round()  # what was read before a fault still counts
        finally:
            self.counted += team.counted
        return 0

    cdef int count_items(self, bint paired) except -1:
        """Key by key, so that a generator that reads the sketch sees all it has yielded."""
        cdef Engine engine = self.engine
        cdef Block* block = NULL
        cdef Memo memo
        cdef uint64_t count = 1
        cdef int64_t at = self.at
        # The total is known to fit. Another thread could yet fill it, which stops an iterable
        # at that item, like any other fault.
        release_room(engine, self.reserved)
        self.reserved = 0
        if self.counts is not None or self.times is not None:
            block = new_block(engine)
        memo_init(&memo, engine.counts.keeps_keys)
        try:
            for key in self.keys.items:
                if paired:
                    key, weight = key
                    count = as_count(weight)
                elif not self.counted and self.keys.length < 0 and is_table(key):
                    return self.keys.read_as_tables(key)
                elif self.counts is not None:
                    count = self.counts.next_number(block)
                if self.times is not None:
                    at = <int64_t>self.times.next_number(block)
                if self.keys.length < 0:  # a stream's keys may be long in coming
                    catch_up(engine)
                add_object(engine, key, count, at, NULL if paired else &memo)
                self.counted += 1
                if not self.counted % BLOCK:
                    memo_resume(&memo)
                    PyErr_CheckSignals()
                    catch_up(engine)
        finally:
            memo_free(&memo)
            block_free(block)
        return 0

    cdef int count(self, bint paired, size_t threads) except -1:
        if self.keys.items is not None:
            self.count_items(paired)  # unless they turn out to be tables
        if self.keys.items is None:
            if threads > 1 and self.times is None:  # times must be judged in order
                self.count_columns_with_threads(threads)
            else:
                self.count_columns()
        if self.counts is not None:
            self.counts.check_spent()
        if self.times is not None:
            self.times.check_spent()
        return 0


cdef uint64_t exact_total(keys, counts) except? 0:
    """What a batch would add to the total."""
    cdef Update call = Update.__new__(Update)
    call.engine = Engine(Parameters(SketchClass.CountMinSketch, 1, 1, 0))
    call.open(keys, counts, None)
    try:
        call.count(False, 1)
    except (TypeError, ValueError):
        pass  # the real count will stop at the same key, and say so
    return total_of(call.engine)


cdef bint count_short_list(Engine engine, object keys, object counts) except -1:
    """Spare a short list the setting up of a batch. False, with nothing done, if it needs one."""
    cdef uint64_t[SHORT_LIST] weights
    cdef Py_ssize_t counted = 0, n = 0
    cdef bint negative = False
    if counts is not None:
        if not is_short_list(counts):
            return False
        for count in counts:
            if n == SHORT_LIST or not PyLong_CheckExact(count):
                return False
            if not read_word(count, &weights[n], &negative) or negative or weights[n] > UINT32_MAX:
                return False
            n += 1
        if n != len(keys):
            return False
    if not has_room(engine, <uint64_t>SHORT_LIST * UINT32_MAX):
        return False
    try:
        for key in keys:
            if counts is not None and counted == n:  # the list has grown
                raise ValueError("there are fewer counts than keys")
            add_object(engine, key, 1 if counts is None else weights[counted], no_time(), NULL)
            counted += 1
    except BaseException as error:
        locate(error, counted, counted)
        raise
    return True


cdef int update(Engine engine, object keys, object counts, object at, object threads) except -1:
    cdef size_t team_size = 1
    if threads is not ONE:
        team_size = whole_number("threads", threads, 1, MAX_THREADS)
    catch_up(engine)
    if at is None and is_short_list(keys) and count_short_list(engine, keys, counts):
        return 0
    if keys is None or isinstance(keys, Engine):
        if counts is not None or at is not None:
            raise TypeError("counts and times go with keys, not with None or a sketch")
        if keys is not None:
            merge(engine, keys)
        return 0
    cdef bint paired = family_of(keys) == MAPPING
    if paired and counts is not None:
        raise TypeError("a mapping brings its own counts: pass one or the other")

    cdef Update call = Update.__new__(Update)
    call.engine = engine
    cdef bint started = False
    try:
        if isinstance(counts, str) or isinstance(at, str):
            keys, counts, at = take_named_columns(keys, counts, at)
        call.open(keys.items() if paired else keys, counts, at)
        if not paired:
            call.check_and_reserve(keys, counts)
        started = True
        call.count(paired, team_size)
    except BaseException as error:
        locate(error, call.counted if started else call.position, call.counted)
        raise
    finally:
        release_room(engine, call.reserved)
    return 0
