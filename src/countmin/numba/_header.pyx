"""countmin.h as Numba needs it: addresses to link to, constants, and a handle that Python owns."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from countmin cimport (
    COUNTMIN_BYTES, COUNTMIN_INCOMPATIBLE, COUNTMIN_INT64, COUNTMIN_LATE, COUNTMIN_NO_MEMORY,
    COUNTMIN_NOW, COUNTMIN_OVERFLOW, COUNTMIN_TEXT, COUNTMIN_UINT64, countmin_acquire,
    countmin_batch, countmin_describe, countmin_handle, countmin_import, countmin_lock,
    countmin_release, countmin_status, countmin_unlock,
)
from countmin._keys.encoding cimport write_utf8


cdef extern from "Python.h" nogil:
    ctypedef struct Py_tss_t
    Py_tss_t* PyThread_tss_alloc()
    int PyThread_tss_create(Py_tss_t* key)
    void* PyThread_tss_get(Py_tss_t* key)
    int PyThread_tss_set(Py_tss_t* key, void* value)
    unsigned long PyThread_get_thread_ident()

cdef extern from "countmin.h":
    ctypedef struct countmin_api:
        void* add
        void* estimate
        void* add_batch
        void* estimate_batch
        void* merge
        void* total

    const countmin_api* countmin_table

countmin_import()


# Locks that an exception may leave held

cdef struct Handles:
    countmin_handle* acquired
    countmin_handle* locked  # null until the first lock
    unsigned long holder  # the thread that holds `locked`, or 0


cdef countmin_status lock(Handles* handles, countmin_handle* handle,
                          countmin_handle** locked) noexcept nogil:
    cdef countmin_status status = countmin_lock(handle, locked)
    if not status:
        handles.locked, handles.holder = locked[0], PyThread_get_thread_ident()
    return status


cdef countmin_status unlock(Handles* handles, countmin_handle* handle) noexcept nogil:
    if handle == handles.locked:
        handles.holder = 0
    return countmin_unlock(handle)


cdef uint64_t unlock_if_held(Handles* handles, countmin_handle* handle) noexcept nogil:
    """Unlocks if this thread holds the lock through that handle."""
    if not handles or handles.holder != PyThread_get_thread_ident():
        return False
    return not unlock(handles, handle)


cdef uint64_t drop_lock(Handles* handles) noexcept nogil:
    """Unlocks whichever thread holds the lock."""
    return handles.holder != 0 and not unlock(handles, handles.locked)


cdef countmin_handle* acquired(Handles* handles) noexcept nogil:
    return handles.acquired


cdef class OwnedHandle:
    """A handle that lasts as long as this object."""

    cdef Handles handles

    def __cinit__(self, sketch):
        if countmin_acquire(<PyObject*>sketch, &self.handles.acquired):
            sketch.total()  # says what is wrong with it
            raise MemoryError()

    def __dealloc__(self):
        drop_lock(&self.handles)
        countmin_release(self.handles.acquired)

    @property
    def state(self):
        return <size_t>&self.handles


# Failures in parallel loops

# While a thread works on a parallel loop, this points to where the loop keeps an exception.
cdef Py_tss_t* loop_failure = PyThread_tss_alloc()
if not loop_failure or PyThread_tss_create(loop_failure):
    raise MemoryError()


cdef void* defer_to(void* slot) noexcept nogil:
    cdef void* before = PyThread_tss_get(loop_failure)
    PyThread_tss_set(loop_failure, slot)
    return before


cdef uint64_t defer(void* exception) noexcept nogil:
    """Whether a loop will raise this exception, or an earlier one, when it ends."""
    cdef void** slot = <void**>PyThread_tss_get(loop_failure)
    if slot and not slot[0]:
        slot[0] = exception  # if two threads race, either will do
    return slot != NULL


cdef tuple messages():
    found = []
    while (message := <bytes>countmin_describe(len(found))) != <bytes>countmin_describe(-1):
        found.append(message.decode())
    return tuple(found)


ADDRESSES = {
    "add": <size_t>countmin_table.add,
    "estimate": <size_t>countmin_table.estimate,
    "add_batch": <size_t>countmin_table.add_batch,
    "estimate_batch": <size_t>countmin_table.estimate_batch,
    "merge": <size_t>countmin_table.merge,
    "total": <size_t>countmin_table.total,
    "lock": <size_t>lock,
    "unlock": <size_t>unlock,
    "unlock_if_held": <size_t>unlock_if_held,
    "drop_lock": <size_t>drop_lock,
    "acquired": <size_t>acquired,
    "defer_to": <size_t>defer_to,
    "defer": <size_t>defer,
    "write_utf8": <size_t>write_utf8,
}
MESSAGES = messages()  # by status
NOW = COUNTMIN_NOW
BATCH_SIZE = sizeof(countmin_batch)
INT64, UINT64, BYTES, TEXT = COUNTMIN_INT64, COUNTMIN_UINT64, COUNTMIN_BYTES, COUNTMIN_TEXT
OVERFLOW, INCOMPATIBLE = COUNTMIN_OVERFLOW, COUNTMIN_INCOMPATIBLE
NO_MEMORY, LATE = COUNTMIN_NO_MEMORY, COUNTMIN_LATE
