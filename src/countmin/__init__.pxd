# `cimport countmin`: countmin.h for Cython. The header documents each name.

from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "countmin.h" nogil:
    const uint32_t COUNTMIN_ABI_VERSION
    const char* COUNTMIN_CAPSULE
    const double COUNTMIN_NOW
    const size_t COUNTMIN_SPANS

    ctypedef enum countmin_status:
        COUNTMIN_OK
        COUNTMIN_NULL_POINTER
        COUNTMIN_WRONG_TYPE
        COUNTMIN_OVERFLOW
        COUNTMIN_INCOMPATIBLE
        COUNTMIN_NO_MEMORY
        COUNTMIN_LATE
        COUNTMIN_TOO_FAR_AHEAD
        COUNTMIN_BAD_TIME
        COUNTMIN_BAD_INPUT
        COUNTMIN_NOT_IMPORTED

    ctypedef enum countmin_key_type:
        COUNTMIN_INT64
        COUNTMIN_UINT64
        COUNTMIN_BYTES
        COUNTMIN_TEXT

    ctypedef struct countmin_handle

    ctypedef struct countmin_span:
        const void* data
        size_t size

    ctypedef struct countmin_batch:
        size_t length
        int key_type
        size_t key_size
        const void* keys
        ptrdiff_t key_stride
        const uint64_t* counts
        ptrdiff_t count_stride
        const double* times
        ptrdiff_t time_stride

    countmin_status countmin_lock(countmin_handle* handle, countmin_handle** locked)
    countmin_status countmin_unlock(countmin_handle* locked)

    countmin_status countmin_add_int64(
        countmin_handle* handle, int64_t key, uint64_t count, double at, uint64_t* estimate)
    countmin_status countmin_add_uint64(
        countmin_handle* handle, uint64_t key, uint64_t count, double at, uint64_t* estimate)
    countmin_status countmin_add_bytes(
        countmin_handle* handle, const void* key, size_t size, uint64_t count, double at,
        uint64_t* estimate)
    countmin_status countmin_add_text(
        countmin_handle* handle, const char* key, size_t size, uint64_t count, double at,
        uint64_t* estimate)

    countmin_status countmin_estimate_int64(
        countmin_handle* handle, int64_t key, double at, uint64_t* estimate)
    countmin_status countmin_estimate_uint64(
        countmin_handle* handle, uint64_t key, double at, uint64_t* estimate)
    countmin_status countmin_estimate_bytes(
        countmin_handle* handle, const void* key, size_t size, double at, uint64_t* estimate)

    countmin_status countmin_add_batch(
        countmin_handle* handle, const countmin_batch* batch, uint64_t* estimates, size_t* counted)
    countmin_status countmin_estimate_batch(
        countmin_handle* handle, const countmin_batch* batch, double at, uint64_t* estimates)

    countmin_status countmin_merge(countmin_handle* into, countmin_handle* other)
    countmin_status countmin_total(countmin_handle* handle, double at, uint64_t* total)
    const char* countmin_describe(int status)


# These three need the GIL.
cdef extern from "countmin.h":
    int countmin_import() except -1
    countmin_status countmin_acquire(PyObject* sketch, countmin_handle** handle)
    countmin_status countmin_release(countmin_handle* handle)
