"""estimate_many()."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t

from countmin._calls.pieces cimport PIECE_KEYS, Piece, is_short_list
from countmin._calls.single cimport estimate_object
from countmin._engine.engine cimport catch_up
from countmin._inputs.cursor cimport KEYS, Cursor, open_cursor
from countmin._keys.memo cimport Memo, memo_free, memo_init
from countmin.cmsketch_core cimport BLOCK

from countmin._support.errors import locate

cnp.import_array()


cdef uint64_t* room_for(cnp.ndarray estimates, Py_ssize_t done, Py_ssize_t n) except NULL:
    """Where the next n estimates go, in an array that nothing else refers to."""
    if done + n > cnp.PyArray_SIZE(estimates):
        estimates.resize(max(done + n, done + done // 4 + BLOCK), refcheck=False)
    return <uint64_t*>cnp.PyArray_DATA(estimates) + done


cdef int estimate_items(Engine engine, object items, cnp.ndarray estimates,
                        Py_ssize_t* done) except -1:
    cdef Memo memo
    cdef uint64_t estimate
    memo_init(&memo, engine.keeps_keys)
    try:
        for key in items:
            catch_up(engine)
            estimate = estimate_object(engine, key, &memo)
            room_for(estimates, done[0], 1)[0] = estimate
            done[0] += 1
            if not done[0] % BLOCK:
                PyErr_CheckSignals()
    finally:
        memo_free(&memo)
    return 0


cdef int estimate_columns(Engine engine, Cursor keys, cnp.ndarray estimates,
                          Py_ssize_t* done) except -1:
    cdef Piece piece
    cdef Py_ssize_t n
    while (n := min(keys.available(), <Py_ssize_t>PIECE_KEYS)):
        piece = Piece.__new__(Piece)
        piece.owners = keys.lend(n, &piece.run.keys)
        piece.run.estimates = room_for(estimates, done[0], n)
        try:
            piece.work(engine, False)
        finally:
            done[0] += piece.run.done
        PyErr_CheckSignals()
    return 0


cdef object estimate_many(Engine engine, object keys):
    engine.check_ready()
    cdef Cursor cursor = None if is_short_list(keys) else open_cursor(keys, KEYS)
    cdef cnp.npy_intp expected = len(keys) if cursor is None else max(cursor.length, 0)
    cdef cnp.ndarray estimates = cnp.PyArray_EMPTY(1, &expected, cnp.NPY_UINT64, False)
    cdef Py_ssize_t done = 0
    try:
        if cursor is None or cursor.items is not None:
            estimate_items(engine, keys if cursor is None else cursor.items, estimates, &done)
        else:
            estimate_columns(engine, cursor, estimates, &done)
    except BaseException as error:
        locate(error, done, None)
        raise
    if done != cnp.PyArray_SIZE(estimates):
        estimates.resize(done, refcheck=False)
    return estimates
