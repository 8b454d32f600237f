"""Makes every sketch usable in a forked child.

A child has only the thread that forked, so whatever another thread was doing stays half done. A
fork therefore first waits until no thread is in the middle of a change, and the child gets exact
counts. Only the locks that have sharers can be held by another thread, so only those are listed.

A shared file needs no waiting, since the parent's threads go on and finish. The child only needs a
ticket of its own, so that each of the two can be found dead while the other lives. If it may
no longer open the file, it keeps its parent's ticket, as a thread would.
"""

from libc.stdint cimport uint64_t

from countmin._engine.lock_tickets cimport join_users, take_ticket
from countmin._support.shims cimport atomic_drop, atomic_load, atomic_replace, atomic_store
from countmin._support.system cimport at_fork, nap, yield_processor

cdef uint64_t list_taken = 0
cdef Lock ends  # of the circular list
ends.previous = ends.next = &ends


cdef void take_list() noexcept nogil:
    while not atomic_replace(&list_taken, 0, 1):
        yield_processor()


cdef void lock_share(Lock* lock, Py_ssize_t change) noexcept:
    """Count in, or out, those who will take the lock without the GIL."""
    take_list()
    if lock.sharers:
        lock.previous.next, lock.next.previous = lock.next, lock.previous
    lock.sharers += change
    if lock.sharers:
        lock.previous, lock.next = &ends, ends.next
        lock.previous.next = lock.next.previous = lock
    atomic_drop(&list_taken)


cdef int lock_attach(Lock* lock) noexcept:
    """Start to use the lock of a shared file. 0, or an errno."""
    lock_share(lock, 1)
    take_list()  # a child forked in between would keep the ticket alive
    cdef int error = take_ticket(lock)
    atomic_drop(&list_taken)
    return error


cdef void bring_to_rest(Lock* lock) noexcept nogil:
    """Take the lock or, as a borrower may keep it for ever, stop that one between two calls."""
    atomic_store(&lock.forking, 1)
    while not atomic_replace(&lock.state.holder, 0, lock.ticket + 1):
        atomic_store(&lock.state.wanted, 1)
        nap()  # which also lets a borrower see `forking` before `in_call` is trusted
        if atomic_replace(&lock.in_call, 0, 0) and atomic_load(&lock.lent):  # in this order
            return


cdef void before_fork() noexcept nogil:
    take_list()
    cdef Lock* lock = ends.next
    while lock != &ends:
        if not lock.is_shared:
            bring_to_rest(lock)
        lock = lock.next


cdef void in_parent() noexcept nogil:
    cdef Lock* lock = ends.next
    while lock != &ends:
        if not lock.is_shared:
            atomic_replace(&lock.state.holder, lock.ticket + 1, 0)
            atomic_drop(&lock.forking)
        lock = lock.next
    atomic_drop(&list_taken)


cdef void in_child() noexcept nogil:
    cdef Lock* lock = ends.next
    while lock != &ends:
        lock.lent = lock.in_call = lock.forking = 0
        if not lock.is_shared:
            lock.state.holder = lock.state.wanted = 0
        elif not take_ticket(lock):
            join_users(lock)
        lock = lock.next
    atomic_drop(&list_taken)


at_fork(before_fork, in_parent, in_child)
