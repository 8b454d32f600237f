"""The functions behind countmin.h, and the capsule that holds them."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport isnan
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
from countmin._blocks.numbers cimport no_time, time_of_seconds
from countmin._calls.batch cimport Run, release, reserve, work_through
from countmin._engine.engine cimport PLAIN, WINDOW, Engine
from countmin._engine.lock cimport (
    ALREADY_LOCKED, WITHOUT_GIL, Access, lock_both, lock_enter, lock_enter_in_turn, lock_leave,
    lock_share, unlock_both,
)
from countmin._keys.encoding cimport (
    AS_BYTES, AS_INT, AS_STR, BYTES_KEY, Key, hash_key, key_of_bytes, key_of_integer,
)
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Table, table_add, table_room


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
    PyObject* sketch  # null in a locked handle once it is unlocked
    Access access


cdef inline countmin_status check(const Handle* handle) noexcept nogil:
    if likely(handle != NULL and handle.sketch != NULL):
        return COUNTMIN_OK
    return COUNTMIN_WRONG_TYPE if handle else COUNTMIN_NULL_POINTER


cdef countmin_status check_access(const Handle* handle, Access access) noexcept nogil:
    if check(handle):
        return check(handle)
    return COUNTMIN_OK if handle.access == access else COUNTMIN_WRONG_TYPE


cdef countmin_status api_acquire(PyObject* sketch, countmin_handle** out) noexcept:
    if out:
        out[0] = NULL
    if not sketch or not out:
        return COUNTMIN_NULL_POINTER
    if not isinstance(<object>sketch, Engine) or not (<Engine>sketch).ready:
        return COUNTMIN_WRONG_TYPE
    cdef Handle* pair = <Handle*>calloc(2, sizeof(Handle))
    if not pair:
        return COUNTMIN_NO_MEMORY
    Py_INCREF(<object>sketch)
    lock_share(&(<Engine>sketch).lock, 1)
    pair[0].sketch = sketch
    pair[0].access, pair[1].access = WITHOUT_GIL, ALREADY_LOCKED
    out[0] = <countmin_handle*>pair
    return COUNTMIN_OK


cdef countmin_status api_release(countmin_handle* opaque) noexcept:
    cdef Handle* pair = <Handle*>opaque
    if check_access(pair, WITHOUT_GIL):
        return check_access(pair, WITHOUT_GIL)
    if pair[1].sketch:
        return COUNTMIN_WRONG_TYPE
    lock_share(&(<Engine>pair.sketch).lock, -1)
    Py_DECREF(<object>pair.sketch)
    free(pair)
    return COUNTMIN_OK


cdef countmin_status api_lock(countmin_handle* opaque, countmin_handle** locked) noexcept nogil:
    cdef Handle* pair = <Handle*>opaque
    if not locked:
        return COUNTMIN_NULL_POINTER
    if check_access(pair, WITHOUT_GIL):
        return check_access(pair, WITHOUT_GIL)
    lock_enter_in_turn(&(<Engine>pair.sketch).lock, WITHOUT_GIL)
    pair[1].sketch = pair.sketch
    locked[0] = <countmin_handle*>&pair[1]
    return COUNTMIN_OK


cdef countmin_status api_unlock(countmin_handle* opaque) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    if check_access(handle, ALREADY_LOCKED):
        return check_access(handle, ALREADY_LOCKED)
    cdef PyObject* sketch = handle.sketch
    handle.sketch = NULL
    lock_leave(&(<Engine>sketch).lock, True)
    return COUNTMIN_OK


# Single keys

cdef inline countmin_status check_span(const void* data, size_t size) noexcept nogil:
    if size > <size_t>PY_SSIZE_T_MAX:
        return COUNTMIN_BAD_INPUT
    return COUNTMIN_OK if data or not size else COUNTMIN_NULL_POINTER


cdef inline countmin_status read_key(const Handle* handle, int key_type, uint64_t word,
                                     const void* data, Key* key) noexcept nogil:
    if check(handle):
        return check(handle)
    cdef uint64_t seed = (<Engine>handle.sketch).hashing.murmur_seed
    if key_type == COUNTMIN_INT64 or key_type == COUNTMIN_UINT64:
        key_of_integer(key, word, key_type == COUNTMIN_UINT64, AS_INT)
        hash_key(key, seed)
        return COUNTMIN_OK
    if key_type != COUNTMIN_BYTES and key_type != COUNTMIN_TEXT:
        return COUNTMIN_WRONG_TYPE
    if check_span(data, word):
        return check_span(data, word)
    key_of_bytes(key, <const uint8_t*>data, word, False, BYTES_KEY,
                 AS_STR if key_type == COUNTMIN_TEXT else AS_BYTES)
    hash_key(key, seed)
    return COUNTMIN_OK


cdef inline countmin_status observe(Engine engine, double seconds, int64_t* at) noexcept nogil:
    """With the lock held, tell a window the time."""
    at[0] = no_time()
    if likely(engine.species != WINDOW):
        return COUNTMIN_OK
    at[0] = time_of_seconds(seconds)
    if at[0] == no_time() and not isnan(seconds):
        return COUNTMIN_BAD_TIME
    return engine.observe(at[0])


cdef countmin_status api_add(countmin_handle* opaque, int key_type, uint64_t word, const void* data,
                             uint64_t count, double seconds, uint64_t* estimate) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Key key
    cdef int64_t at = 0
    cdef countmin_status status = read_key(handle, key_type, word, data, &key)
    if status:
        return status
    cdef bint locked = lock_enter(&(<Engine>handle.sketch).lock, handle.access)
    cdef Table* table = &(<Engine>handle.sketch).whole
    if (<Engine>handle.sketch).species == PLAIN and not estimate and count <= table_room(table):
        table_add(table, key.hash, count)  # the common case, inline
    else:
        status = observe(<Engine>handle.sketch, seconds, &at)
        if not status:
            status = (<Engine>handle.sketch).add_key(&key, count, at, estimate)
    lock_leave(&(<Engine>handle.sketch).lock, locked)
    return status


cdef countmin_status read_value(Handle* handle, const Key* key, double seconds,
                                uint64_t* out) noexcept nogil:
    """A key's estimate or, with no key, the total."""
    cdef int64_t at = 0
    cdef uint64_t lower = 0
    if not out:
        return COUNTMIN_NULL_POINTER
    cdef bint locked = lock_enter(&(<Engine>handle.sketch).lock, handle.access)
    cdef countmin_status status = observe(<Engine>handle.sketch, seconds, &at)
    if not status:
        out[0] = (
            (<Engine>handle.sketch).estimate_key(key, &lower) if key
            else (<Engine>handle.sketch).whole.total
        )
    lock_leave(&(<Engine>handle.sketch).lock, locked)
    return status


cdef countmin_status api_estimate(countmin_handle* opaque, int key_type, uint64_t word,
                                  const void* data, double seconds,
                                  uint64_t* estimate) noexcept nogil:
    cdef Key key
    cdef countmin_status status = read_key(<Handle*>opaque, key_type, word, data, &key)
    return status if status else read_value(<Handle*>opaque, &key, seconds, estimate)


cdef countmin_status api_total(countmin_handle* opaque, double seconds,
                               uint64_t* total) noexcept nogil:
    cdef countmin_status status = check(<Handle*>opaque)
    return status if status else read_value(<Handle*>opaque, NULL, seconds, total)


# Batches

cdef void describe(Column* column, Layout layout, const void* data, Py_ssize_t stride,
                   Py_ssize_t length) noexcept nogil:
    column.layout, column.item_size = layout, 8
    column.data, column.stride, column.length = <const char*>data, stride, length


cdef countmin_status open_run(const Handle* handle, const countmin_batch* batch,
                              Run* run) noexcept nogil:
    """Describe the batch's keys, having checked them all."""
    cdef countmin_span span = countmin_span(NULL, 0)
    cdef Py_ssize_t i
    memset(run, 0, sizeof(Run))
    if check(handle):
        return check(handle)
    if not batch:
        return COUNTMIN_NULL_POINTER
    if check_span(batch.keys, batch.length):
        return check_span(batch.keys, batch.length)
    run.at, run.from_c = no_time(), True
    describe(&run.keys, SIGNED, batch.keys, batch.key_stride, batch.length)
    if batch.key_type == COUNTMIN_INT64 or batch.key_type == COUNTMIN_UINT64:
        run.keys.layout = SIGNED if batch.key_type == COUNTMIN_INT64 else UNSIGNED
        run.keys.form = AS_INT
        return COUNTMIN_OK
    if batch.key_type != COUNTMIN_BYTES and batch.key_type != COUNTMIN_TEXT:
        return COUNTMIN_WRONG_TYPE
    run.keys.form = AS_STR if batch.key_type == COUNTMIN_TEXT else AS_BYTES
    if batch.key_size != COUNTMIN_SPANS:
        run.keys.layout, run.keys.item_size = FIXED, batch.key_size
        return check_span(batch, batch.key_size)
    run.keys.layout = SPANS
    for i in range(run.keys.length):
        memcpy(&span, run.keys.data + i * run.keys.stride, sizeof(span))
        if check_span(span.data, span.size):
            return check_span(span.data, span.size)
    return COUNTMIN_OK


cdef countmin_status work(Engine engine, Run* run, bint counting, Access access) noexcept nogil:
    cdef Block* block = block_new(&engine.whole, engine.keeps_keys)
    cdef Column counts = run.counts
    cdef uint64_t reserved = run.keys.length if counting and not counts.data else 0
    cdef bint overflows = False
    cdef countmin_status status = COUNTMIN_OVERFLOW
    if not block:
        return COUNTMIN_NO_MEMORY
    sum_counts(&counts, block, &reserved, &overflows)
    if not overflows and reserve(engine, reserved, access):
        run.reserved = &reserved
        status = work_through(engine, run, block, counting, access)
        release(engine, reserved, access)
    block_free(block)
    return status


cdef countmin_status api_add_batch(countmin_handle* opaque, const countmin_batch* batch,
                                   uint64_t* estimates, size_t* counted) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Run run
    cdef countmin_status status = open_run(handle, batch, &run)
    if not status:
        run.estimates = estimates
        if batch.counts:
            describe(&run.counts, UNSIGNED, batch.counts, batch.count_stride, batch.length)
        if batch.times and (<Engine>handle.sketch).species == WINDOW:
            describe(&run.times, FLOATING, batch.times, batch.time_stride, batch.length)
        status = work(<Engine>handle.sketch, &run, True, handle.access)
    if counted:
        counted[0] = run.done
    return status


cdef countmin_status api_estimate_batch(countmin_handle* opaque, const countmin_batch* batch,
                                        double seconds, uint64_t* estimates) noexcept nogil:
    cdef Handle* handle = <Handle*>opaque
    cdef Run run
    cdef uint64_t total = 0
    cdef countmin_status status = open_run(handle, batch, &run)
    if not status:
        status = check_span(estimates, batch.length)
    if not status:
        status = read_value(handle, NULL, seconds, &total)  # brings a window to that time
    run.estimates = estimates
    return status if status else work(<Engine>handle.sketch, &run, False, handle.access)


cdef countmin_status merge_engines(Engine into, Engine other) noexcept nogil:
    if not into.matches(other):
        return COUNTMIN_INCOMPATIBLE
    lock_both(&into.lock, &other.lock)
    into.observe(no_time())
    other.observe(no_time())
    cdef countmin_status status = into.absorb(other)
    unlock_both(&into.lock, &other.lock)
    return status


cdef countmin_status api_merge(countmin_handle* into, countmin_handle* other) noexcept nogil:
    cdef countmin_status status = check_access(<Handle*>into, WITHOUT_GIL)
    if not status:
        status = check_access(<Handle*>other, WITHOUT_GIL)
    if status:
        return status
    return merge_engines(<Engine>(<Handle*>into).sketch, <Engine>(<Handle*>other).sketch)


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
