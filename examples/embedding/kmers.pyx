# cython: language_level=3, boundscheck=False, freethreading_compatible=True
"""Counts the k-mers of a DNA read."""

cimport countmin as cm
from cpython.object cimport PyObject

cm.countmin_import()


cdef cm.countmin_status add_kmers(cm.countmin_handle* handle, const char* bases, Py_ssize_t size,
                                  Py_ssize_t k) noexcept nogil:
    cdef cm.countmin_handle* locked
    cdef Py_ssize_t end, known = 0
    cdef cm.countmin_status status = cm.countmin_lock(handle, &locked)  # once, not for each key
    if status:
        return status
    for end in range(1, size + 1):
        known = known + 1 if bases[end - 1] in b"ACGT" else 0
        if known >= k and not status:
            status = cm.countmin_add_text(locked, bases + end - k, k, 1, cm.COUNTMIN_NOW, NULL)
    cm.countmin_unlock(locked)
    return status


def count_kmers(sketch, bytes read not None, unsigned int k):
    """Add each run of k bases that has no unknown base in it."""
    cdef const char* bases = read
    cdef Py_ssize_t size = len(read)
    cdef cm.countmin_handle* handle
    cdef cm.countmin_status status = cm.countmin_acquire(<PyObject*>sketch, &handle)
    if not status:
        with nogil:
            status = add_kmers(handle, bases, size, k)
        cm.countmin_release(handle)
    if status:
        raise ValueError(cm.countmin_describe(status).decode())
