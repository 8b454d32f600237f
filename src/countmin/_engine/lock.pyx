"""A lock that costs nothing while the GIL already excludes everyone else.

Whoever will touch a sketch without the GIL first counts itself among the lock's sharers, while it
still has the GIL. With no sharers, holding the GIL is holding the lock. Free-threaded builds
always take it.

Two rules exclude deadlock: nobody waits for the GIL while holding a lock, and nobody waits for
one lock while holding another.
"""

from countmin._support.shims cimport atomic_add, nap, pause_processor, yield_processor


cdef extern from "Python.h" nogil:
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* thread_state)

cdef enum:
    SPINS = 2000  # about as long as a block of keys holds the lock
    YIELDS = 20


cdef void back_off(size_t attempt) noexcept nogil:
    if attempt < SPINS:
        pause_processor()
    elif attempt < SPINS + YIELDS:
        yield_processor()
    else:
        nap()


cdef void lock_wait(Lock* lock, Access access) noexcept nogil:
    cdef size_t attempt = 0
    cdef void* thread_state
    atomic_add(&lock.waiters, 1)
    while atomic_load(&lock.taken) or not atomic_take(&lock.taken):
        if access == WITH_GIL and attempt == SPINS:
            # A long wait: let other threads run, and get the GIL back before the lock.
            thread_state = PyEval_SaveThread()
            while atomic_load(&lock.taken):
                back_off(attempt)
                attempt += 1
            PyEval_RestoreThread(thread_state)
            attempt = 0
        back_off(attempt)
        attempt += 1
    atomic_add(&lock.waiters, -1)


cdef void lock_give_way(Lock* lock) noexcept nogil:
    cdef size_t attempt
    for attempt in range(<size_t>(SPINS + YIELDS + 2)):
        if atomic_load(&lock.taken) or not atomic_load(&lock.waiters):
            return
        back_off(attempt)


cdef void lock_both(Lock* first, Lock* second) noexcept nogil:
    """Take two locks, or one given twice, without the GIL."""
    if first > second:  # so that two threads that want the same pair queue for the same lock
        first, second = second, first
    lock_enter_in_turn(first, WITHOUT_GIL)
    while first != second and not atomic_take(&second.taken):
        atomic_drop(&first.taken)
        first, second = second, first
        lock_enter(first, WITHOUT_GIL)


cdef void unlock_both(Lock* first, Lock* second) noexcept nogil:
    atomic_drop(&first.taken)
    if second != first:
        atomic_drop(&second.taken)


cdef Hold hold_begin(Lock* first, Lock* second, bint lengthy) noexcept:
    """This may release the GIL, so call only nogil code until hold_end."""
    cdef Hold hold = Hold(first, second, NULL)
    if lengthy or not (gil_suffices(first) and gil_suffices(second)):
        lock_share(first, 1)
        lock_share(second, 1)
        hold.thread_state = PyEval_SaveThread()
        lock_both(first, second)
    return hold


cdef void hold_end(Hold hold) noexcept:
    if hold.thread_state:
        unlock_both(hold.first, hold.second)
        PyEval_RestoreThread(hold.thread_state)
        lock_share(hold.first, -1)
        lock_share(hold.second, -1)
