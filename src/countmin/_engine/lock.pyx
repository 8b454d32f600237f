"""A lock for threads and processes, which costs nothing while the GIL excludes everyone else.

Whoever will touch a sketch without the GIL first counts itself among the lock's sharers, while it
still has the GIL. With no sharers, holding the GIL is holding the lock. Free-threaded builds and
shared files always take it.

Two rules exclude deadlock: nobody waits for the GIL while holding a lock, and nobody waits for
one lock while holding another.

The lock holds its holder's ticket. In a shared file, each process keeps a file lock on its ticket's
byte, which the system drops when the process dies. So a waiter can ask whether the holder lives,
and take over if not. Tickets, unlike process ids, are not reused, and mean the same in containers.
"""

from libc.stdint cimport int64_t, uint64_t

from countmin._engine.forks cimport lock_share
from countmin._engine.lock_tickets cimport has_died
from countmin._support.shims cimport pause_processor
from countmin._support.system cimport elapsed_time, nap, yield_processor


cdef extern from "Python.h" nogil:
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* thread_state)
    int PyGILState_Ensure()
    void PyGILState_Release(int state)
    int PyErr_CheckSignals()

cdef enum:
    SPINS = 2000  # about as long as a block of keys holds the lock
    YIELDS = 20
    LONGEST_SLEEP = 20_000_000  # nanoseconds, between two looks at Ctrl-C


cdef int raise_pending() except -1:
    """Pass on the exception that a signal handler set during a wait."""
    return -1


cdef bint takes_over(Lock* lock) noexcept nogil:
    """Take the lock from a holder that has died."""
    cdef uint64_t holder = atomic_load(&lock.state.holder)
    return (
        lock.is_shared
        and holder != 0
        and has_died(lock, holder)
        and atomic_replace(&lock.state.holder, holder, lock.ticket)
    )


cdef bint is_held(Lock* lock) noexcept nogil:
    if not atomic_load(&lock.state.wanted):
        atomic_store(&lock.state.wanted, 1)
    return atomic_load(&lock.state.holder) != 0


cdef void sleep_while_held(Lock* lock) noexcept nogil:
    """Without the GIL, and for a limited time."""
    cdef int64_t end = elapsed_time() + LONGEST_SLEEP
    cdef size_t attempt = 0
    while is_held(lock):
        # Among busy processes each yield can last a time slice, so the time may run out on those.
        if attempt < YIELDS and elapsed_time() < end:
            yield_processor()
        elif takes_over(lock):
            lock.recover(lock.context)
            atomic_drop(&lock.state.holder)
        elif elapsed_time() < end:
            nap()
        else:
            return
        attempt += 1


cdef int lock_wait(Lock* lock, Caller caller) noexcept nogil:
    cdef void* thread_state
    cdef int gil_state, raised = 0
    while not raised:
        for _ in range(<size_t>SPINS):
            if not is_held(lock) and atomic_replace(&lock.state.holder, 0, lock.ticket):
                atomic_store(&lock.state.wanted, 0)
                return TAKEN
            pause_processor()
        if caller == WITH_GIL:  # let other threads run, and get the GIL back before the lock
            thread_state = PyEval_SaveThread()
            sleep_while_held(lock)
            PyEval_RestoreThread(thread_state)
            raised = PyErr_CheckSignals()
        else:
            sleep_while_held(lock)
            if caller == RELEASED_GIL and is_held(lock):
                gil_state = PyGILState_Ensure()
                raised = PyErr_CheckSignals()
                PyGILState_Release(gil_state)
    return CTRL_C


cdef void lock_give_way(Lock* lock) noexcept nogil:
    cdef size_t attempt
    for attempt in range(<size_t>(SPINS + YIELDS + 2)):
        if atomic_load(&lock.state.holder) or not atomic_load(&lock.state.wanted):
            return
        if attempt < SPINS:
            pause_processor()
        elif attempt < SPINS + YIELDS:
            yield_processor()
        else:
            nap()
    atomic_store(&lock.state.wanted, 0)  # whoever wanted it has gone


cdef void wait_for_fork(Lock* lock) noexcept nogil:
    while atomic_load(&lock.forking):
        atomic_drop(&lock.in_call)
        while atomic_load(&lock.forking):
            nap()
        atomic_replace(&lock.in_call, 0, 1)


cdef void end_loan(Lock* lock) noexcept nogil:
    """A fork that has stopped the borrower counts on nobody else getting in, so this waits too."""
    lock_enter(lock, BORROWER)
    atomic_drop(&lock.lent)
    lock_leave(lock, BORROWED)
    lock_leave(lock, TAKEN)


cdef int lock_both(Lock* first, Lock* second, Caller caller) noexcept nogil:
    """Take two locks, or one given twice, without the GIL."""
    if first > second:  # so that two threads that want the same pair queue for the same lock
        first, second = second, first
    cdef int entered = lock_enter_in_turn(first, caller)
    while entered == TAKEN and first != second and not atomic_replace(
        &second.state.holder, 0, second.ticket
    ):
        atomic_drop(&first.state.holder)
        first, second = second, first
        entered = lock_enter(first, caller)
    return entered


cdef void unlock_both(Lock* first, Lock* second) noexcept nogil:
    atomic_drop(&first.state.holder)
    if second != first:
        atomic_drop(&second.state.holder)


cdef void take_gil_back(Hold* hold) noexcept:
    PyEval_RestoreThread(hold.thread_state)
    lock_share(hold.first, -1)
    lock_share(hold.second, -1)


cdef int hold_begin(Hold* hold, Lock* first, Lock* second, bint lengthy) except -1:
    """This may release the GIL, so call only nogil code until hold_end."""
    hold[0] = Hold(first, second, NULL)
    if lengthy or not (gil_suffices(first) and gil_suffices(second)):
        lock_share(first, 1)
        lock_share(second, 1)
        hold.thread_state = PyEval_SaveThread()
        if lock_both(first, second, RELEASED_GIL) == CTRL_C:
            take_gil_back(hold)
            return -1
    return 0


cdef void hold_end(Hold* hold) noexcept:
    if hold.thread_state:
        unlock_both(hold.first, hold.second)
        take_gil_back(hold)
