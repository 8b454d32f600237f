# A sketch's lock. _lock.pyx has the rules.

from countmin._support.shims cimport FREE_THREADED, atomic_drop, atomic_load, atomic_take, likely


cdef struct Lock:
    long taken
    long waiters
    Py_ssize_t sharers  # who may come in without the GIL; changed only with it

cdef enum Access:
    WITH_GIL
    WITHOUT_GIL
    ALREADY_LOCKED

# A pair of locks held across work that is too long to keep the GIL for.
cdef struct Hold:
    Lock* first
    Lock* second
    void* thread_state

cdef void lock_wait(Lock* lock, Access access) noexcept nogil
cdef void lock_give_way(Lock* lock) noexcept nogil
cdef void lock_both(Lock* first, Lock* second) noexcept nogil
cdef void unlock_both(Lock* first, Lock* second) noexcept nogil
cdef Hold hold_begin(Lock* first, Lock* second, bint lengthy) noexcept
cdef void hold_end(Hold hold) noexcept


cdef inline bint gil_suffices(const Lock* lock) noexcept nogil:
    return not FREE_THREADED and likely(lock.sharers == 0)


cdef inline void lock_share(Lock* lock, Py_ssize_t change) noexcept:
    if not FREE_THREADED:
        lock.sharers += change


cdef inline bint lock_enter(Lock* lock, Access access) noexcept nogil:
    """Returns what to pass to lock_leave. Run no Python code in between."""
    if access == ALREADY_LOCKED or (access == WITH_GIL and gil_suffices(lock)):
        return False
    if not atomic_take(&lock.taken):
        lock_wait(lock, access)
    return True


cdef inline bint lock_enter_in_turn(Lock* lock, Access access) noexcept nogil:
    """For callers that take the lock again and again, and would otherwise starve the rest."""
    if access == WITHOUT_GIL and atomic_load(&lock.waiters):
        lock_give_way(lock)
    return lock_enter(lock, access)


cdef inline void lock_leave(Lock* lock, bint locked) noexcept nogil:
    if locked:
        atomic_drop(&lock.taken)
