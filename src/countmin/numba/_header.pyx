"""countmin.h, in the form that Numba needs: addresses to link to, constants, and a handle."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

cimport countmin
from countmin._keys.encoding cimport write_utf8


cdef extern from "countmin.h":
    ctypedef struct countmin_api:
        void* lock
        void* unlock
        void* add
        void* estimate
        void* add_batch
        void* estimate_batch
        void* merge
        void* total

    const countmin_api* countmin_table

countmin.countmin_import()

ADDRESSES = {
    "lock": <size_t>lock,
    "unlock": <size_t>countmin_table.unlock,
    "add": <size_t>countmin_table.add,
    "estimate": <size_t>countmin_table.estimate,
    "add_batch": <size_t>countmin_table.add_batch,
    "estimate_batch": <size_t>countmin_table.estimate_batch,
    "merge": <size_t>countmin_table.merge,
    "total": <size_t>countmin_table.total,
    "write_utf8": <size_t>write_utf8,
}
NOW = countmin.COUNTMIN_NOW
INT64, UINT64 = countmin.COUNTMIN_INT64, countmin.COUNTMIN_UINT64
BYTES, TEXT = countmin.COUNTMIN_BYTES, countmin.COUNTMIN_TEXT
OVERFLOW, INCOMPATIBLE = countmin.COUNTMIN_OVERFLOW, countmin.COUNTMIN_INCOMPATIBLE
NO_MEMORY, LATE = countmin.COUNTMIN_NO_MEMORY, countmin.COUNTMIN_LATE
MESSAGES = tuple(
    [countmin.countmin_describe(code).decode() for code in range(countmin.COUNTMIN_NOT_IMPORTED)]
)


cdef struct Handles:
    countmin.countmin_handle* acquired
    countmin.countmin_handle* locked  # null until the first lock


cdef int lock(Handles* handles, countmin.countmin_handle* through, uint64_t* out) noexcept nogil:
    cdef countmin.countmin_status status = countmin.countmin_lock(through, &handles.locked)
    out[0] = <size_t>handles.locked
    return status


cdef class OwnedHandle:
    """A handle that lasts as long as this object."""

    cdef Handles handles

    def __cinit__(self, sketch):
        if countmin.countmin_acquire(<PyObject*>sketch, &self.handles.acquired):
            sketch.total()  # says what is wrong with it
            raise MemoryError()

    def __dealloc__(self):
        countmin.countmin_release(self.handles.acquired)

    def unlock(self):
        """Drop the lock, if it was taken through this handle and an exception left it so."""
        countmin.countmin_unlock(self.handles.locked)

    @property
    def address(self):
        return <size_t>self.handles.acquired

    @property
    def state(self):
        return <size_t>&self.handles
