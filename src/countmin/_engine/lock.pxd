# Taking and leaving a sketch's lock. lock.pyx has the rules.

from countmin._engine.lock_state cimport Lock
from countmin._support.shims cimport (
    FREE_THREADED, atomic_drop, atomic_load, atomic_replace, atomic_store, in_order, likely,
)


cdef enum Caller:
    WITH_GIL
    RELEASED_GIL  # Python code, which has let go of the GIL for now
    FROM_C
    BORROWER  # C code that has the lock already

# What lock_enter did, for lock_leave to undo.
cdef enum:
    CTRL_C = -1  # a signal handler raised, and its exception is set. Never for C callers.
    BY_GIL
    TAKEN
    BORROWED

# A pair of locks, held across work that may be too long to keep the GIL for.
cdef struct Hold:
    Lock* first
    Lock* second
    void* thread_state

cdef int lock_wait(Lock* lock, Caller caller) noexcept nogil
cdef void lock_give_way(Lock* lock) noexcept nogil
cdef void wait_for_fork(Lock* lock) noexcept nogil
cdef void end_loan(Lock* lock) noexcept nogil
cdef int lock_both(Lock* first, Lock* second, Caller caller) noexcept nogil
cdef void unlock_both(Lock* first, Lock* second) noexcept nogil
cdef int hold_begin(Hold* hold, Lock* first, Lock* second, bint lengthy) except -1
cdef void hold_end(Hold* hold) noexcept
cdef int raise_pending() except -1


cdef inline bint gil_suffices(const Lock* lock) noexcept nogil:
    return not FREE_THREADED and likely(lock.sharers == 0)


cdef inline int lock_enter(Lock* lock, Caller caller) noexcept nogil:
    """Run no Python code until lock_leave."""
    if caller == WITH_GIL and gil_suffices(lock):
        return BY_GIL
    if caller == BORROWER:
        atomic_store(&lock.in_call, 1)
        in_order()
        if not likely(not atomic_load(&lock.forking)):
            wait_for_fork(lock)
        return BORROWED
    if likely(atomic_replace(&lock.state.holder, 0, lock.ticket)):
        return TAKEN
    return lock_wait(lock, caller)


cdef inline int lock_enter_in_turn(Lock* lock, Caller caller) noexcept nogil:
    """For callers that take the lock again and again, and would otherwise starve the rest."""
    if caller != BORROWER and atomic_load(&lock.state.wanted):
        lock_give_way(lock)
    return lock_enter(lock, caller)


cdef inline void lock_leave(Lock* lock, int entered) noexcept nogil:
    if entered == TAKEN:
        atomic_drop(&lock.state.holder)
    elif entered == BORROWED:
        atomic_drop(&lock.in_call)
