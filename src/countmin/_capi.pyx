"""The functions behind countmin.h, and the capsule that holds them."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from countmin cimport (
    COUNTMIN_ABI_VERSION, COUNTMIN_BAD_INPUT, COUNTMIN_BAD_TIME, COUNTMIN_BYTES, COUNTMIN_CAPSULE,
    COUNTMIN_INCOMPATIBLE, COUNTMIN_INT64, COUNTMIN_LATE, COUNTMIN_NO_MEMORY, COUNTMIN_NULL_POINTER,
    COUNTMIN_OK, COUNTMIN_OVERFLOW, COUNTMIN_SPANS, COUNTMIN_TEXT, COUNTMIN_TOO_FAR_AHEAD,
    COUNTMIN_UINT64, COUNTMIN_WRONG_TYPE, countmin_batch, countmin_handle, countmin_span,
    countmin_status,
)
from countmin._blocks.block cimport Block, block_free, block_new
from countmin._blocks.column cimport FIXED, FLOATING, SIGNED, SPANS, UNSIGNED, Column, Layout
from countmin._blocks.column_numbers cimport sum_counts
from countmin._blocks.numbers cimport no_time
from countmin._calls.batch cimport Batch, release_room, reserve_room, work_through
from countmin._engine.counts cimport counts_estimate
from countmin._engine.engine cimport Engine, can_queue, enqueue, only_a_table, settle, total_of
from countmin._engine.forks cimport lock_share
from countmin._engine.lock cimport (
    BORROWER, FROM_C, Caller, end_loan, lock_both, lock_enter, lock_enter_in_turn, lock_leave,
    unlock_both,
)
from countmin._engine.whole cimport can_merge, is_same_file
from countmin._keys.encoding cimport (
    AS_BYTES, AS_INT, AS_STR, BYTES_KEY, Key, key_of_bytes, key_of_integer, key_state,
)
from countmin._sketches.methods cimport CompiledSketch
from countmin._sketches.owner cimport engine_of
from countmin._support.shims cimport atomic_load, atomic_store, likely
from countmin.cmsketch_core cimport Pair, murmur_finish


cdef extern from "countmin.h" nogil:
    ctypedef struct countmin_api:
        uint32_t abi_version
        uint32_t size
        countmin_status (*acquire)(PyObject*, countmin_handle**) noexcept
        countmin_status (*release)(countmin_handle*) noexcept
        countmin_status (*lock)(countmin_handle*, countmin_handle**) noexcept
        countmin_status (*unlock)(countmin_handle*) noexcept
        countmin_status (*add)(
            countmin_handle*, int, uint64_t, const void*, uint64_t, double, uint64_t*) noexcept
        countmin_status (*estimate)(
            countmin_handle*, int, uint64_t, const void*, double, uint64_t*) noexcept
        countmin_status (*add_batch)(
            countmin_handle*, const countmin_batch*, uint64_t*, size_t*) noexcept
        countmin_status (*estimate_batch)(
            countmin_handle*, const countmin_batch*, double, uint64_t*) noexcept
        countmin_status (*merge)(countmin_handle*, countmin_handle*) noexcept
        countmin_status (*total)(countmin_handle*, double, uint64_t*) noexcept
        const char* (*describe)(int) noexcept


# Handles come in pairs: the one that was acquired, and after it the one that lock() lends.
cdef struct Handle:
    PyObject* engine  # null in a locked handle once it is unlocked
    PyObject* sketch
    Caller caller


cdef inline countmin_status check(const Handle* handle) noexcept nogil:
    if likely(handle != NULL and handle.engine != NULL):
        return COUNTMIN_OK
    return COUNTMIN_WRONG_TYPE if handle else COUNTMIN_NULL_POINTER


cdef countmin_status check_caller(const Handle* handle, Caller caller) noexcept nogil:
    if check(handle):
        return check(handle)
    return COUNTMIN_OK if handle.caller == caller else COUNTMIN_WRONG_TYPE


cdef inline Caller caller_of(const Handle* handle) noexcept nogil:
    """A forked child inherits a locked handle, but not the lock."""
    if atomic_load(&(<Engine>handle.engine).lock.lent) == <uint64_t>handle:
        return BORROWER
    return FROM_C


cdef countmin_status api_acquire(PyObject* sketch, countmin_handle** out) noexcept:
    if out:
        out[0] = NULL
    if not sketch or not out:
        return COUNTMIN_NULL_POINTER
    if not isinstance(<object>sketch, CompiledSketch):
        return COUNTMIN_WRONG_TYPE
    try:
        engine = engine_of(<CompiledSketch>sketch)
    except (RuntimeError, ValueError):  # it is not initialised, or is closed
        return COUNTMIN_WRONG_TYPE
    cdef Handle* pair = <Handle*>calloc(2, sizeof(Handle))
    if not pair:
        return COUNTMIN_NO_MEMORY
    Py_INCREF(<object>sketch)
    Py_INCREF(engine)
    lock_share(&engine.lock, 1)
    pair[0].engine, pair[0].sketch = <PyObject*>engine, sketch
    pair[0].caller, pair[1].caller = FROM_C, BORROWER
    out[0] = <countmin_handle*>pair
    return COUNTMIN_OK


cdef countmin_status api_release(countmin_handle* opaque) noexcept:
    cdef Handle* pair = <Handle*>opaque
    if check_caller(pair, FROM_C):
        return check_caller(pair, FROM_C)
    if pair[1].engine:
        return COUNTMIN_WRONG_TYPE
    lock_share(&(<Engine>pair.engine).lock, -1)
    Py_DECREF(<object>pair.engine)
    Py_DECREF(<object>pair.sketch)
    free(pair)
    return COUNTMIN_OK


cdef countmin_status api_lock(countmin_handle* opaque, countmin_handle** locked) noexcept nogil:
    cdef Handle* pair = <Handle*>opaque
    if not locked:
        return COUNTMIN_NULL_POINTER
    if check_caller(pair, FROM_C):
        return check_caller(pair, FROM_C)
    lock_enter_in_turn(&(<Engine>pair.engine).lock, FROM_C)
    atomic_store(&(<Engine>pair.engine).lock.lent, <uint64_t>&pair[1])
    pair[1].engine = pair.engine
    locked[0] = <countmin_handle*>&pair[1]
    return COUNTMIN_OK


cdef countmin_status api_unlock(countmin_handle* opaque) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    if check_caller(handle, BORROWER):
        return check_caller(handle, BORROWER)
    cdef PyObject* engine = handle.engine
    cdef bint has_lock = caller_of(handle) == BORROWER
    handle.engine = NULL
    if has_lock:
        end_loan(&(<Engine>engine).lock)
    return COUNTMIN_OK


# Single keys

cdef inline countmin_status check_span(const void* data, size_t size) noexcept nogil:
    if size > <size_t>PY_SSIZE_T_MAX:
        return COUNTMIN_BAD_INPUT
    return COUNTMIN_OK if data or not size else COUNTMIN_NULL_POINTER


cdef inline countmin_status read_key(const Handle* handle, int key_type, uint64_t word,
                                     const void* data, Key* key, Pair* state) noexcept nogil:
    if check(handle):
        return check(handle)
    cdef uint64_t seed = (<Engine>handle.engine).counts.hashing.murmur_seed
    if key_type == COUNTMIN_INT64 or key_type == COUNTMIN_UINT64:
        key_of_integer(key, word, key_type == COUNTMIN_UINT64, AS_INT)
        state[0] = key_state(key, seed)
        return COUNTMIN_OK
    if key_type != COUNTMIN_BYTES and key_type != COUNTMIN_TEXT:
        return COUNTMIN_WRONG_TYPE
    if check_span(data, word):
        return check_span(data, word)
    key_of_bytes(key, <const uint8_t*>data, word, False, BYTES_KEY,
                 AS_STR if key_type == COUNTMIN_TEXT else AS_BYTES)
    state[0] = key_state(key, seed)
    return COUNTMIN_OK


cdef inline countmin_status add_key(Engine engine, Key* key, Pair state, uint64_t count,
                                    double seconds, uint64_t* estimate) noexcept nogil:
    cdef int64_t at = 0
    if not estimate and only_a_table(engine) and can_queue(engine, count):
        enqueue(engine, key, state, False, count)  # the common case, inline
        return COUNTMIN_OK
    cdef countmin_status status = engine.take_time(seconds, &at)
    return status if status else engine.add_key(key, state, count, at, estimate)


cdef countmin_status api_add(countmin_handle* opaque, int key_type, uint64_t word, const void* data,
                             uint64_t count, double seconds, uint64_t* estimate) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Key key
    cdef Pair state
    cdef countmin_status status = read_key(handle, key_type, word, data, &key, &state)
    if status:
        return status
    cdef int entered = lock_enter(&(<Engine>handle.engine).lock, caller_of(handle))
    status = add_key(<Engine>handle.engine, &key, state, count, seconds, estimate)
    lock_leave(&(<Engine>handle.engine).lock, entered)
    return status


cdef countmin_status read_value(Handle* handle, const Key* key, double seconds,
                                uint64_t* out) noexcept nogil:
    """A key's estimate or, with no key, the total."""
    cdef int64_t at = 0
    cdef uint64_t lower = 0
    if not out:
        return COUNTMIN_NULL_POINTER
    cdef int entered = lock_enter(&(<Engine>handle.engine).lock, caller_of(handle))
    cdef countmin_status status = (<Engine>handle.engine).take_time(seconds, &at)
    if key and not status:
        settle(<Engine>handle.engine)
        out[0] = counts_estimate(&(<Engine>handle.engine).counts, key, &lower)
    elif not status:
        out[0] = total_of(<Engine>handle.engine)
    lock_leave(&(<Engine>handle.engine).lock, entered)
    return status


cdef countmin_status api_estimate(countmin_handle* opaque, int key_type, uint64_t word,
                                  const void* data, double seconds,
                                  uint64_t* estimate) noexcept nogil:
    cdef Key key
    cdef Pair state
    cdef countmin_status status = read_key(<Handle*>opaque, key_type, word, data, &key, &state)
    if status:
        return status
    key.hash = murmur_finish(state)
    return read_value(<Handle*>opaque, &key, seconds, estimate)


cdef countmin_status api_total(countmin_handle* opaque, double seconds,
                               uint64_t* total) noexcept nogil:
    cdef countmin_status status = check(<Handle*>opaque)
    return status if status else read_value(<Handle*>opaque, NULL, seconds, total)


# Batches

cdef void describe(Column* column, Layout layout, const void* data, Py_ssize_t stride,
                   Py_ssize_t length) noexcept nogil:
    column.layout, column.item_size = layout, 8
    column.data, column.stride, column.length = <const char*>data, stride, length


cdef countmin_status open_batch(const Handle* handle, const countmin_batch* given,
                                Batch* batch) noexcept nogil:
    """Describe the batch's keys, having checked them all."""
    cdef countmin_span span = countmin_span(NULL, 0)
    cdef Py_ssize_t i
    memset(batch, 0, sizeof(Batch))
    if check(handle):
        return check(handle)
    if not given:
        return COUNTMIN_NULL_POINTER
    if check_span(given.keys, given.length):
        return check_span(given.keys, given.length)
    batch.at, batch.from_c = no_time(), True
    describe(&batch.keys, SIGNED, given.keys, given.key_stride, given.length)
    if given.key_type == COUNTMIN_INT64 or given.key_type == COUNTMIN_UINT64:
        batch.keys.layout = SIGNED if given.key_type == COUNTMIN_INT64 else UNSIGNED
        batch.keys.form = AS_INT
        return COUNTMIN_OK
    if given.key_type != COUNTMIN_BYTES and given.key_type != COUNTMIN_TEXT:
        return COUNTMIN_WRONG_TYPE
    batch.keys.form = AS_STR if given.key_type == COUNTMIN_TEXT else AS_BYTES
    if given.key_size != COUNTMIN_SPANS:
        batch.keys.layout, batch.keys.item_size = FIXED, given.key_size
        return check_span(given, given.key_size)
    batch.keys.layout = SPANS
    for i in range(batch.keys.length):
        memcpy(&span, batch.keys.data + i * batch.keys.stride, sizeof(span))
        if check_span(span.data, span.size):
            return check_span(span.data, span.size)
    return COUNTMIN_OK


cdef countmin_status work(Engine engine, Batch* batch, bint counting, Caller caller) noexcept nogil:
    cdef Block* block = block_new(&engine.counts.table, engine.counts.keeps_keys)
    cdef Column counts = batch.counts
    cdef uint64_t reserved = batch.keys.length if counting and not counts.data else 0
    cdef bint overflows = False
    cdef countmin_status status = COUNTMIN_OVERFLOW
    if not block:
        return COUNTMIN_NO_MEMORY
    sum_counts(&counts, block, &reserved, &overflows)
    if not overflows and not reserve_room(engine, reserved, caller):
        batch.reserved = &reserved
        status = work_through(engine, batch, block, counting, caller)
        release_room(engine, reserved)
    block_free(block)
    return status


cdef countmin_status api_add_batch(countmin_handle* opaque, const countmin_batch* given,
                                   uint64_t* estimates, size_t* counted) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Batch batch
    cdef countmin_status status = open_batch(handle, given, &batch)
    if not status:
        batch.estimates = estimates
        if given.counts:
            describe(&batch.counts, UNSIGNED, given.counts, given.count_stride, given.length)
        if given.times and (<Engine>handle.engine).counts.part_count > 1:
            describe(&batch.times, FLOATING, given.times, given.time_stride, given.length)
        status = work(<Engine>handle.engine, &batch, True, caller_of(handle))
    if counted:
        counted[0] = batch.done
    return status


cdef countmin_status api_estimate_batch(countmin_handle* opaque, const countmin_batch* given,
                                        double seconds, uint64_t* estimates) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Batch batch
    cdef uint64_t total = 0
    cdef countmin_status status = open_batch(handle, given, &batch)
    if not status:
        status = check_span(estimates, given.length)
    if not status:
        status = read_value(handle, NULL, seconds, &total)  # brings a window to that time
    batch.estimates = estimates
    return status if status else work(<Engine>handle.engine, &batch, False, caller_of(handle))


cdef countmin_status merge_engines(Engine into, Engine other) noexcept nogil:
    cdef int64_t at = 0
    if not can_merge(into, other):
        return COUNTMIN_INCOMPATIBLE
    if into is not other and is_same_file(into, other):
        return merge_engines(into, into)
    lock_both(&into.lock, &other.lock, FROM_C)
    other.take_time(NAN, &at)
    into.take_time(NAN, &at)
    settle(into)
    settle(other)
    cdef countmin_status status = into.absorb(other)
    unlock_both(&into.lock, &other.lock)
    return status


cdef countmin_status api_merge(countmin_handle* into, countmin_handle* other) noexcept nogil:
    cdef countmin_status status = check_caller(<Handle*>into, FROM_C)
    if not status:
        status = check_caller(<Handle*>other, FROM_C)
    if status:
        return status
    return merge_engines(<Engine>(<Handle*>into).engine, <Engine>(<Handle*>other).engine)


cdef const char* api_describe(int status) noexcept nogil:
    if status == COUNTMIN_OK:
        return "no error"
    if status == COUNTMIN_NULL_POINTER:
        return "a required pointer is null"
    if status == COUNTMIN_WRONG_TYPE:
        return "not a sketch, not a key type, or the wrong sort of handle"
    if status == COUNTMIN_OVERFLOW:
        return "the sketch's total would pass 2**64 - 1"
    if status == COUNTMIN_INCOMPATIBLE:
        return "the sketches differ in class or parameters"
    if status == COUNTMIN_NO_MEMORY:
        return "out of memory"
    if status == COUNTMIN_LATE:
        return "the event is older than the window"
    if status == COUNTMIN_TOO_FAR_AHEAD:
        return "the event is too far ahead of the window's present"
    if status == COUNTMIN_BAD_TIME:
        return "the time is out of range, or the window has no time yet"
    if status == COUNTMIN_BAD_INPUT:
        return "a size or a count is out of range"
    return "unknown status"


cdef countmin_api api
api.abi_version, api.size = COUNTMIN_ABI_VERSION, sizeof(countmin_api)
api.acquire, api.release = api_acquire, api_release
api.lock, api.unlock = api_lock, api_unlock
api.add, api.estimate = api_add, api_estimate
api.add_batch, api.estimate_batch = api_add_batch, api_estimate_batch
api.merge, api.total, api.describe = api_merge, api_total, api_describe
table = PyCapsule_New(&api, COUNTMIN_CAPSULE, NULL)
