# What a lock is made of. lock.pyx has the rules.

from libc.stdint cimport intptr_t, uint64_t


# This starts as zeros, and may lie in a shared file.
cdef struct LockState:
    uint64_t holder  # its ticket, or 0
    uint64_t wanted  # somebody has been waiting

ctypedef void (*Recovery)(void* context) noexcept nogil

cdef struct Lock:
    LockState* state
    uint64_t ticket
    Py_ssize_t sharers  # who may come in without the GIL; changed only with it

    # While a C caller keeps the lock between its calls, `lent` is the address of its handle.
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
