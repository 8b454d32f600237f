"""update() and estimate_many(): checks a batch, lines up its inputs, and says where it stopped."""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_Check
from cpython.exc cimport PyErr_CheckSignals
from cpython.iterator cimport PyIter_Check
from cpython.list cimport PyList_CheckExact
from cpython.tuple cimport PyTuple_CheckExact
from libc.stdint cimport int64_t, uint64_t

from countmin cimport COUNTMIN_OVERFLOW
from countmin._columns cimport Block, Column, block_free, column_skip, read_counts, read_times
from countmin._cursors cimport COUNTS, KEYS, TIMES, Cursor, open_cursor, speaks_arrow
from countmin._engine cimport catch_up, enter
from countmin._lock cimport WITH_GIL, lock_leave
from countmin._numbers cimport as_count, as_time, no_time
from countmin._pieces cimport Piece, new_block, number_error
from countmin._runs cimport release, reserve, sum_counts
from countmin._singles cimport add_object, estimate_object
from countmin._threads cimport Team
from countmin.cmsketch_core cimport BLOCK, table_room

from collections.abc import Mapping

from countmin._errors import locate
from countmin._sizing import whole_number

cnp.import_array()

cdef enum:
    SHORT_LIST = 48  # is done sooner key by key
    PIECE_KEYS = 1 << 22  # between two looks at Ctrl-C and the clock
    MAX_THREADS = 1024

cdef object ONE = 1
cdef object END = object()


cdef inline bint is_short_list(object keys) noexcept:
    return (PyList_CheckExact(keys) or PyTuple_CheckExact(keys)) and len(keys) < SHORT_LIST


cdef bint has_room(Engine engine, uint64_t amount) except -1:
    cdef bint locked = enter(engine)
    cdef bint fits = amount <= table_room(&engine.whole)
    lock_leave(&engine.lock, locked)
    return fits


cdef bint is_mapping(object keys) except -1:
    if PyList_CheckExact(keys) or cnp.PyArray_CheckExact(keys) or PyIter_Check(keys):
        return False
    return PyDict_Check(keys) or isinstance(keys, Mapping)


cdef bint is_one_time(object at) except -1:
    kind = type(at)
    return isinstance(at, (str, bytes)) or not (hasattr(kind, "__iter__") or speaks_arrow(kind))


@cython.final
@cython.no_gc
cdef class Batch:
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
            self.counts = self.companion(open_cursor(counts, COUNTS))
        if at is not None and is_one_time(at):
            self.at = as_time(at)
        elif at is not None:
            self.times = self.companion(open_cursor(at, TIMES))
        return 0

    cdef Cursor companion(self, Cursor cursor):
        if 0 <= self.keys.length != cursor.length >= 0:
            raise ValueError(
                f"there are {self.keys.length} keys but {cursor.length} {noun(cursor)}")
        return cursor

    cdef int check_and_reserve(self, keys, counts) except -1:
        """Refuse the whole batch now for anything wrong that its counts show in advance."""
        cdef uint64_t total = 0
        cdef bint overflows = False
        if counts is not None and self.counts.length >= 0:
            self.add_up(open_cursor(counts, COUNTS), &total, &overflows)
        elif counts is None and self.keys.length >= 0:
            total = self.keys.length
        self.position = None
        if overflows or not reserve(self.engine, total, WITH_GIL):
            if self.keys.length < 0:
                raise self.engine.refusal(COUNTMIN_OVERFLOW, no_time())
            total = rehearse(keys, counts)  # the excess may belong to missing keys
            if not reserve(self.engine, total, WITH_GIL):
                raise self.engine.refusal(COUNTMIN_OVERFLOW, no_time())
        self.reserved = total
        return 0

    cdef int add_up(self, Cursor counts, uint64_t* total, bint* overflows) except -1:
        cdef Block* block = new_block(self.engine)
        cdef Py_ssize_t n
        cdef bint good
        self.position = 0
        try:
            while (n := counts.available()):
                if n > BLOCK:
                    with nogil:
                        good = sum_counts(&counts.rest, block, total, overflows)
                else:
                    good = sum_counts(&counts.rest, block, total, overflows)
                self.position += n - counts.rest.length
                if not good:
                    raise number_error(&counts.rest, True)
        finally:
            block_free(block)
        return 0

    cdef Piece take(self, Py_ssize_t n):
        """Up to n keys with their counts and times, or None at the end."""
        n = min(n, self.keys.available())
        if not n:
            return None
        n = limit(self.times, limit(self.counts, n))
        cdef Piece piece = Piece.__new__(Piece)
        piece.run.at = self.at
        piece.run.reserved = &self.reserved
        piece.owners = (
            lend(self.keys, n, &piece.run.keys),
            lend(self.counts, n, &piece.run.counts),
            lend(self.times, n, &piece.run.times),
        )
        return piece

    cdef int count_columns(self) except -1:
        cdef Piece piece
        while (piece := self.take(PIECE_KEYS)) is not None:
            try:
                piece.work(self.engine, True)
            finally:
                self.counted += piece.run.done
            PyErr_CheckSignals()
        return 0

    cdef int count_columns_with_threads(self, size_t threads) except -1:
        cdef Team team = Team(self.engine, threads, self.keys.length >= 0)
        cdef Piece piece
        try:
            try:
                while (piece := self.take(team.room())) is not None:
                    team.assign(piece)
                    PyErr_CheckSignals()
            finally:
                team.finish_round()  # what was read before a fault still counts
        finally:
            self.counted += team.counted
            team.disband()
        return 0

    cdef int count_items(self, bint paired) except -1:
        """Key by key, so that a generator that reads the sketch sees all it has yielded."""
        cdef Engine engine = self.engine
        cdef Block* block = NULL
        cdef uint64_t count = 1
        cdef int64_t at = self.at
        # The total is known to fit. Another thread could yet fill it, which stops an iterable
        # at that item, like any other fault.
        release(engine, self.reserved, WITH_GIL)
        self.reserved = 0
        if self.counts is not None or self.times is not None:
            block = new_block(engine)
        try:
            for key in self.keys.items:
                if paired:
                    key, weight = key
                    count = as_count(weight)
                elif self.counts is not None:
                    count = next_number(self.counts, block)
                if self.times is not None:
                    at = <int64_t>next_number(self.times, block)
                catch_up(engine)
                add_object(engine, key, count, at)
                self.counted += 1
                if not self.counted % BLOCK:
                    PyErr_CheckSignals()
        finally:
            block_free(block)
        return 0

    cdef int count(self, bint paired, size_t threads) except -1:
        if self.keys.items is not None:
            self.count_items(paired)
        elif threads > 1 and self.times is None:  # times must be judged in order
            self.count_columns_with_threads(threads)
        else:
            self.count_columns()
        check_spent(self.counts)
        check_spent(self.times)
        return 0


cdef str noun(Cursor cursor):
    return "counts" if cursor.role == COUNTS else "times"


cdef object ran_out(Cursor cursor):
    return ValueError(f"there are fewer {noun(cursor)} than keys")


cdef Py_ssize_t limit(Cursor cursor, Py_ssize_t n) except -1:
    """How many of n keys the cursor's present chunk can serve."""
    if cursor is None:
        return n
    if not cursor.available():
        raise ran_out(cursor)
    return min(n, cursor.rest.length)


cdef object lend(Cursor cursor, Py_ssize_t n, Column* column):
    """Move the cursor's next n items to `column`, and return what owns them."""
    if cursor is None:
        return None
    column[0] = cursor.rest
    column.length = n
    column_skip(&cursor.rest, n)
    return cursor.chunk


cdef uint64_t next_number(Cursor cursor, Block* block) except? 0:
    """One count or time. An iterator is not read ahead: it may depend on the keys' own."""
    if cursor.items is not None:
        item = next(cursor.items, END)
        if item is END:
            raise ran_out(cursor)
        return as_count(item) if cursor.role == COUNTS else <uint64_t>as_time(item)
    block.size, block.any_missing = limit(cursor, 1), False
    if not (read_counts if cursor.role == COUNTS else read_times)(&cursor.rest, block):
        raise number_error(&cursor.rest, cursor.role == COUNTS)
    column_skip(&cursor.rest, 1)
    return block.counts[0] if cursor.role == COUNTS else <uint64_t>block.times[0]


cdef int check_spent(Cursor cursor) except -1:
    if cursor is not None and cursor.available():
        raise ValueError(f"there are more {noun(cursor)} than keys")
    return 0


cdef uint64_t rehearse(keys, counts) except? 0:
    """What a batch would add to the total."""
    cdef Batch batch = Batch.__new__(Batch)
    batch.engine = Engine()
    batch.engine._setup(1, 1, 0, dtype="uint64", conservative=False)
    batch.open(keys, counts, None)
    try:
        batch.count(False, 1)
    except (TypeError, ValueError):
        pass  # the real count will stop at the same key, and say so
    return batch.engine.whole.total


cdef int count_short_list(Engine engine, object keys) except -1:
    cdef Py_ssize_t counted = 0
    try:
        for key in keys:
            add_object(engine, key, 1, no_time())
            counted += 1
    except BaseException as error:
        locate(error, counted, counted)
        raise
    return 0


cdef int update(Engine engine, object keys, object counts, object at, object threads) except -1:
    cdef size_t team_size = 1
    if threads is not ONE:
        team_size = whole_number("threads", threads, 1, MAX_THREADS)
    engine.check_ready()
    catch_up(engine)
    if counts is None and at is None and is_short_list(keys) and has_room(engine, SHORT_LIST):
        return count_short_list(engine, keys)
    if keys is None or isinstance(keys, Engine):
        if counts is not None or at is not None:
            raise TypeError("counts and times go with keys, not with None or a sketch")
        if keys is not None:
            engine.merge(keys)
        return 0
    cdef bint paired = is_mapping(keys)
    if paired and counts is not None:
        raise TypeError("a mapping brings its own counts: pass one or the other")

    cdef Batch batch = Batch.__new__(Batch)
    batch.engine = engine
    cdef bint started = False
    try:
        batch.open(keys.items() if paired else keys, counts, at)
        if not paired:
            batch.check_and_reserve(keys, counts)
        started = True
        batch.count(paired, team_size)
    except BaseException as error:
        locate(error, batch.counted if started else batch.position, batch.counted)
        raise
    finally:
        release(engine, batch.reserved, WITH_GIL)
    return 0


cdef uint64_t* room_for(cnp.ndarray estimates, Py_ssize_t done, Py_ssize_t n) except NULL:
    """Where the next n estimates go, in an array that nothing else refers to."""
    if done + n > cnp.PyArray_SIZE(estimates):
        estimates.resize(max(done + n, done + done // 4 + BLOCK), refcheck=False)
    return <uint64_t*>cnp.PyArray_DATA(estimates) + done


cdef object estimate_many(Engine engine, object keys):
    cdef Batch batch = None
    cdef Piece piece
    cdef Py_ssize_t done = 0
    cdef cnp.npy_intp expected
    engine.check_ready()
    if is_short_list(keys):
        items, expected = keys, len(keys)
    else:
        batch = Batch.__new__(Batch)
        batch.open(keys, None, None)
        items, expected = batch.keys.items, max(batch.keys.length, 0)
    cdef cnp.ndarray estimates = cnp.PyArray_EMPTY(1, &expected, cnp.NPY_UINT64, False)
    try:
        if items is not None:
            for key in items:
                catch_up(engine)
                estimate_object(engine, key, room_for(estimates, done, 1))
                done += 1
                if not done % BLOCK:
                    PyErr_CheckSignals()
        else:
            while (piece := batch.take(PIECE_KEYS)) is not None:
                piece.run.estimates = room_for(estimates, done, piece.run.keys.length)
                try:
                    piece.work(engine, False)
                finally:
                    done += piece.run.done
                PyErr_CheckSignals()
    except BaseException as error:
        locate(error, done, None)
        raise
    if done != cnp.PyArray_SIZE(estimates):
        estimates.resize(done, refcheck=False)
    return estimates
