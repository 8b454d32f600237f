# What a lock is made of. lock.pyx has the rules.

from libc.stdint cimport intptr_t, uint64_t

from countmin._support.shims cimport atomic_add
from countmin._support.system cimport lock_byte


# This starts as zeros, and may lie in a shared file.
cdef struct LockState:
    uint64_t holder  # its ticket, or 0
    uint64_t wanted  # somebody has been waiting
    uint64_t tickets  # how many were given out

ctypedef void (*Recovery)(void* context) noexcept nogil

cdef struct Lock:
    LockState* state
    uint64_t ticket
    Py_ssize_t sharers  # who may come in without the GIL; changed only with it

    # While a C caller keeps the lock between its calls, it is `lent`.
    uint64_t lent
    uint64_t in_call
    uint64_t forking

    # Only in a shared file
    bint is_shared
    intptr_t file
    const char* path  # by which a forked child opens it again
    Recovery recover  # mends what a holder that died had left half done
    void* context

    Lock* previous  # among the locks that have sharers
    Lock* next


cdef inline uint64_t byte_of(uint64_t ticket) noexcept nogil:
    """The byte that a ticket's owner keeps locked. It is far past the end of any file."""
    return (1ULL << 62) + (ticket & (1ULL << 61) - 1)


cdef inline bint take_ticket(Lock* lock) noexcept nogil:
    """False if the file cannot be locked."""
    lock.ticket = atomic_add(&lock.state.tickets, 1)
    return lock_byte(lock.file, byte_of(lock.ticket)) == 1
