# How the users of a shared file know of each other: by file locks on bytes far past its end, which
# the system drops when a process dies. docs/format.md specifies them.

from libc.errno cimport ENOLCK
from libc.stdint cimport uint64_t

from countmin._engine.lock_state cimport Lock
from countmin._support.shims cimport atomic_load
from countmin._support.system cimport byte_is_free, elapsed_time, lock_byte, reopen
from countmin.cmsketch_core cimport avalanche


cdef inline uint64_t byte_of(uint64_t ticket) noexcept nogil:
    """The byte that a ticket's owner keeps locked."""
    return (1ULL << 62) + (ticket & (1ULL << 61) - 1)


cdef inline int take_ticket(Lock* lock) noexcept nogil:
    """On a new opening of the file, which no other process has. 0, or an errno.

    Tickets are drawn, not counted, so that no damage to the file can give one out twice.
    """
    cdef uint64_t ticket = lock.ticket
    cdef int error = reopen(lock.file, lock.path)
    if error:
        return error
    for _ in range(100):
        ticket = avalanche(ticket + elapsed_time()) >> 3 | 1
        if byte_of(ticket) != byte_of(atomic_load(&lock.state.holder)) and lock_byte(
            lock.file, byte_of(ticket), True
        ) == 1:
            lock.ticket = ticket
            return 0
    return ENOLCK


cdef inline bint has_died(const Lock* lock, uint64_t ticket) noexcept nogil:
    return ticket != lock.ticket and byte_is_free(lock.file, byte_of(ticket))


cdef inline bint join_users(const Lock* lock) noexcept nogil:
    """True if the file had none. For that to be sure, the caller holds the lock."""
    cdef uint64_t byte = (1ULL << 61) + 1
    cdef bint first = byte_is_free(lock.file, byte)
    lock_byte(lock.file, byte, False)
    return first
