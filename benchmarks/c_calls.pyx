# cython: language_level=3, boundscheck=False, wraparound=False
"""Loops over the C API, for embedding.py to time."""

cimport countmin as cm
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memset

cm.countmin_import()


def add_all(sketch, const int64_t[::1] keys, bint batched=False):
    cdef cm.countmin_handle* handle
    cdef cm.countmin_batch batch
    cdef Py_ssize_t i
    cdef int failed = cm.countmin_acquire(<PyObject*>sketch, &handle)
    memset(&batch, 0, sizeof(batch))
    batch.length, batch.keys, batch.key_stride = len(keys), &keys[0], 8
    with nogil:
        if batched:
            failed |= cm.countmin_add_batch(handle, &batch, NULL, NULL)
        else:
            for i in range(keys.shape[0]):
                failed |= cm.countmin_add_int64(handle, keys[i], 1, cm.COUNTMIN_NOW, NULL)
    cm.countmin_release(handle)
    if failed:
        raise RuntimeError("a call failed")
