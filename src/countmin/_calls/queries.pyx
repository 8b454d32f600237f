"""estimate_many() and bounds_many()."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t

from countmin._calls.owned_batch cimport MOST_KEYS, OwnedBatch, is_short_list
from countmin._calls.single cimport BOUND, Answer, act_on_object, estimate_object
from countmin._engine.engine cimport catch_up
from countmin._inputs.cursor cimport KEYS, Cursor, open_cursor
from countmin._inputs.families cimport is_table
from countmin._keys.memo cimport Memo, memo_free, memo_init, memo_resume
from countmin.cmsketch_core cimport BLOCK

import numpy as np

from countmin._support.arguments import shown
from countmin._support.errors import locate

cnp.import_array()


cdef uint64_t* room_for(cnp.ndarray results, Py_ssize_t done, Py_ssize_t n) except NULL:
    """Where the next n results go, in an array that nothing else refers to."""
    if done + n > cnp.PyArray_SIZE(results):
        results.resize(max(done + n, done + done // 4 + BLOCK), refcheck=False)
    return <uint64_t*>cnp.PyArray_DATA(results) + done


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Query:
    """One call's results so far."""

    cdef Engine engine
    cdef Noise* noise  # null unless bounds are wanted
    cdef cnp.ndarray estimates, lower_bounds
    cdef Py_ssize_t done
    cdef uint64_t bits  # that an estimate may have

    cdef int take_items(self, object items, Cursor cursor) except -1:
        cdef Engine engine = self.engine
        cdef Memo memo
        cdef Answer answer = Answer(0, 0, self.noise)
        memo_init(&memo, engine.counts.keeps_keys)
        try:
            for key in items:
                if not self.done and cursor is not None and cursor.length < 0 and is_table(key):
                    return cursor.read_as_tables(key)
                catch_up(engine)
                if self.noise:
                    act_on_object(engine, key, BOUND, 0, 0, &memo, &answer)
                    room_for(self.lower_bounds, self.done, 1)[0] = answer.lower
                else:
                    answer.estimate = estimate_object(engine, key, &memo)
                room_for(self.estimates, self.done, 1)[0] = answer.estimate
                self.bits |= answer.estimate
                self.done += 1
                if not self.done % BLOCK:
                    memo_resume(&memo)
                    PyErr_CheckSignals()
        finally:
            memo_free(&memo)
        return 0

    cdef int take_columns(self, Cursor keys) except -1:
        cdef OwnedBatch owned
        cdef Py_ssize_t n
        while (n := min(keys.available(), <Py_ssize_t>MOST_KEYS)):
            owned = OwnedBatch.__new__(OwnedBatch)
            owned.owners = keys.lend(n, &owned.batch.keys)
            owned.batch.estimates = room_for(self.estimates, self.done, n)
            if self.noise:
                owned.batch.noise = self.noise
                owned.batch.lower_bounds = room_for(self.lower_bounds, self.done, n)
            try:
                owned.work(self.engine, False)
            finally:
                self.done += owned.batch.done
            self.bits |= owned.batch.totals
            PyErr_CheckSignals()
        return 0

    cdef cnp.ndarray trimmed(self, cnp.ndarray results):
        if self.done != cnp.PyArray_SIZE(results):
            results.resize(self.done, refcheck=False)
        return results


cdef int result_type(object dtype) except -1:
    if dtype is None or dtype == "int64" or dtype in (int, np.int64):
        return cnp.NPY_INT64
    if dtype == "uint64" or dtype is np.uint64:
        return cnp.NPY_UINT64
    raise ValueError(f"dtype must be int64 or uint64, not {shown(dtype)}")


cdef object query_many(Engine engine, object keys, Noise* noise, object dtype):
    """The keys' estimates or, given `noise`, their lower and upper bounds."""
    cdef int number_type = result_type(dtype)
    cdef Cursor cursor = None if is_short_list(keys) else open_cursor(keys, KEYS)
    cdef cnp.npy_intp expected = len(keys) if cursor is None else max(cursor.length, 0)
    cdef Query query = Query.__new__(Query)
    query.engine, query.noise = engine, noise
    query.estimates = cnp.PyArray_EMPTY(1, &expected, number_type, False)
    if noise:
        query.lower_bounds = cnp.PyArray_EMPTY(1, &expected, number_type, False)
    try:
        if cursor is None or cursor.items is not None:
            query.take_items(keys if cursor is None else cursor.items, cursor)
        if cursor is not None and cursor.items is None:  # also if the items were tables
            query.take_columns(cursor)
    except BaseException as error:
        locate(error, query.done, None)
        raise
    estimates = query.trimmed(query.estimates)
    if query.bits >> 63 and (estimates < 0).any():
        raise OverflowError(
            "an estimate is 2**63 or more, which int64 cannot hold: call "
            f'{"bounds_many" if noise else "estimate_many"}(keys, dtype="uint64")'
        )
    return (query.trimmed(query.lower_bounds), estimates) if noise else estimates
