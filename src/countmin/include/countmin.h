/* The C API of countmin. docs/embedding.md has the rules in full.
 *
 * Include this after Python.h, and call countmin_import() once in each source file that uses
 * it. Only countmin_import, countmin_acquire and countmin_release need the GIL.
 */
#ifndef COUNTMIN_H
#define COUNTMIN_H

#include <Python.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COUNTMIN_ABI_VERSION 1
#define COUNTMIN_CAPSULE "countmin._capi.table"

/* As a time: a window's present. Sketches that are not windows ignore times. */
#define COUNTMIN_NOW ((double)NAN)

typedef enum countmin_status {
    COUNTMIN_OK = 0,
    COUNTMIN_NULL_POINTER = 1, /* a required pointer is null */
    COUNTMIN_WRONG_TYPE = 2,   /* not a sketch, not a key type, or the wrong sort of handle */
    COUNTMIN_OVERFLOW = 3,     /* the total would pass 2^64 - 1 */
    COUNTMIN_INCOMPATIBLE = 4, /* the sketches to merge differ in class or parameters */
    COUNTMIN_NO_MEMORY = 5,
    COUNTMIN_LATE = 6,         /* the time is older than the window */
    COUNTMIN_TOO_FAR_AHEAD = 7,
    COUNTMIN_BAD_TIME = 8,     /* out of range, or "now" in a window that has no time yet */
    COUNTMIN_BAD_INPUT = 9,    /* a size or count that cannot be right */
    COUNTMIN_NOT_IMPORTED = 10 /* countmin_import() has not succeeded in this source file */
} countmin_status;

typedef enum countmin_key_type {
    COUNTMIN_INT64 = 0,
    COUNTMIN_UINT64 = 1,
    COUNTMIN_BYTES = 2,
    COUNTMIN_TEXT = 3 /* the same key as BYTES, which a TopK gives back as str */
} countmin_key_type;

typedef struct countmin_handle countmin_handle;

typedef struct countmin_span {
    const void *data;
    size_t size;
} countmin_span;

/* As a batch's key_size: each item is a countmin_span that points to the key. */
#define COUNTMIN_SPANS ((size_t)-1)

/* Item i of an array is at its pointer plus i * its stride, in bytes. A stride of 0 repeats
 * one value. Nothing needs to be aligned. Zero the fields that you do not use. */
typedef struct countmin_batch {
    size_t length;
    int key_type;    /* a countmin_key_type */
    size_t key_size; /* for BYTES and TEXT: the size of every key, or COUNTMIN_SPANS */
    const void *keys;
    ptrdiff_t key_stride;
    const uint64_t *counts; /* null: 1 each */
    ptrdiff_t count_stride;
    const double *times; /* epoch seconds; null: now */
    ptrdiff_t time_stride;
} countmin_batch;

/* Later releases only append to this table. A single key is (key_type, word, data): `word` is
 * an integer key's bits, or the size of the bytes at `data`. */
typedef struct countmin_api {
    uint32_t abi_version;
    uint32_t size; /* of this table, in bytes */
    countmin_status (*acquire)(PyObject *sketch, countmin_handle **handle);
    countmin_status (*release)(countmin_handle *handle);
    countmin_status (*lock)(countmin_handle *handle, countmin_handle **locked);
    countmin_status (*unlock)(countmin_handle *locked);
    countmin_status (*add)(countmin_handle *handle, int key_type, uint64_t word, const void *data,
                           uint64_t count, double at, uint64_t *estimate);
    countmin_status (*estimate)(countmin_handle *handle, int key_type, uint64_t word,
                                const void *data, double at, uint64_t *estimate);
    countmin_status (*add_batch)(countmin_handle *handle, const countmin_batch *batch,
                                 uint64_t *estimates, size_t *counted);
    countmin_status (*estimate_batch)(countmin_handle *handle, const countmin_batch *batch,
                                      double at, uint64_t *estimates);
    countmin_status (*merge)(countmin_handle *into, countmin_handle *other);
    countmin_status (*total)(countmin_handle *handle, double at, uint64_t *total);
    const char *(*describe)(int status);
} countmin_api;

static const countmin_api *countmin_table = NULL;

/* Returns 0, or -1 with ImportError set. */
static inline int countmin_import(void) {
    const countmin_api *table;
    PyObject *module = PyImport_ImportModule("countmin._capi");
    if (module == NULL) return -1;
    table = (const countmin_api *)PyCapsule_Import(COUNTMIN_CAPSULE, 0);
    Py_DECREF(module);
    if (table == NULL) {
        PyErr_SetString(PyExc_ImportError, "the installed countmin has no C API");
        return -1;
    }
    if (table->abi_version != COUNTMIN_ABI_VERSION || table->size < sizeof(countmin_api)) {
        PyErr_Format(PyExc_ImportError,
                     "this module was built for countmin's C ABI %u (%u bytes), but the installed "
                     "countmin has ABI %u (%u bytes): upgrade countmin or rebuild the module",
                     (unsigned)COUNTMIN_ABI_VERSION, (unsigned)sizeof(countmin_api),
                     (unsigned)table->abi_version, (unsigned)table->size);
        return -1;
    }
    countmin_table = table;
    return 0;
}

#define COUNTMIN_CALL(function, ...) \
    (countmin_table ? countmin_table->function(__VA_ARGS__) : COUNTMIN_NOT_IMPORTED)

/* A handle keeps its sketch alive until released. Threads may share one. */
static inline countmin_status countmin_acquire(PyObject *sketch, countmin_handle **handle) {
    return COUNTMIN_CALL(acquire, sketch, handle);
}
static inline countmin_status countmin_release(countmin_handle *handle) {
    return COUNTMIN_CALL(release, handle);
}

/* Takes the sketch's lock once, and gives a second handle whose calls skip it. Until you
 * unlock, use only that handle, from one thread, and do not wait for the GIL. */
static inline countmin_status countmin_lock(countmin_handle *handle, countmin_handle **locked) {
    return COUNTMIN_CALL(lock, handle, locked);
}
static inline countmin_status countmin_unlock(countmin_handle *locked) {
    return COUNTMIN_CALL(unlock, locked);
}

/* If `estimate` is not null, it gets the key's estimate just after the add, atomically. */
static inline countmin_status countmin_add_int64(countmin_handle *handle, int64_t key,
                                                 uint64_t count, double at, uint64_t *estimate) {
    return COUNTMIN_CALL(add, handle, COUNTMIN_INT64, (uint64_t)key, NULL, count, at, estimate);
}
static inline countmin_status countmin_add_uint64(countmin_handle *handle, uint64_t key,
                                                  uint64_t count, double at, uint64_t *estimate) {
    return COUNTMIN_CALL(add, handle, COUNTMIN_UINT64, key, NULL, count, at, estimate);
}
static inline countmin_status countmin_add_bytes(countmin_handle *handle, const void *key,
                                                 size_t size, uint64_t count, double at,
                                                 uint64_t *estimate) {
    return COUNTMIN_CALL(add, handle, COUNTMIN_BYTES, size, key, count, at, estimate);
}
static inline countmin_status countmin_add_text(countmin_handle *handle, const char *key,
                                                size_t size, uint64_t count, double at,
                                                uint64_t *estimate) {
    return COUNTMIN_CALL(add, handle, COUNTMIN_TEXT, size, key, count, at, estimate);
}

static inline countmin_status countmin_estimate_int64(countmin_handle *handle, int64_t key,
                                                      double at, uint64_t *estimate) {
    return COUNTMIN_CALL(estimate, handle, COUNTMIN_INT64, (uint64_t)key, NULL, at, estimate);
}
static inline countmin_status countmin_estimate_uint64(countmin_handle *handle, uint64_t key,
                                                       double at, uint64_t *estimate) {
    return COUNTMIN_CALL(estimate, handle, COUNTMIN_UINT64, key, NULL, at, estimate);
}
static inline countmin_status countmin_estimate_bytes(countmin_handle *handle, const void *key,
                                                      size_t size, double at, uint64_t *estimate) {
    return COUNTMIN_CALL(estimate, handle, COUNTMIN_BYTES, size, key, at, estimate);
}

/* If not null, `estimates` gets each key's estimate just after its own add, and `counted` the
 * number of leading keys that were counted. */
static inline countmin_status countmin_add_batch(countmin_handle *handle,
                                                 const countmin_batch *batch, uint64_t *estimates,
                                                 size_t *counted) {
    return COUNTMIN_CALL(add_batch, handle, batch, estimates, counted);
}
/* Reads only the batch's keys. */
static inline countmin_status countmin_estimate_batch(countmin_handle *handle,
                                                      const countmin_batch *batch, double at,
                                                      uint64_t *estimates) {
    return COUNTMIN_CALL(estimate_batch, handle, batch, at, estimates);
}

/* Neither handle may be a locked one. */
static inline countmin_status countmin_merge(countmin_handle *into, countmin_handle *other) {
    return COUNTMIN_CALL(merge, into, other);
}
static inline countmin_status countmin_total(countmin_handle *handle, double at, uint64_t *total) {
    return COUNTMIN_CALL(total, handle, at, total);
}

/* A sentence for an error message. It is static: do not free it. */
static inline const char *countmin_describe(int status) {
    return countmin_table ? countmin_table->describe(status) : "countmin_import() was not called";
}

#ifdef __cplusplus
}
#endif
#endif
