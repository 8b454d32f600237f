"""A lock on a whole file, which the system drops if the process dies."""

from libc.stdint cimport intptr_t

from countmin._support.system cimport lock_byte, unlock_byte


def try_lock(intptr_t file):
    """1 if it is taken, 0 if another has it, and -1 if the file system has no such locks."""
    return lock_byte(file, 1ULL << 61, True)  # past the end, as on Windows a lock stops readers


def unlock(intptr_t file):
    unlock_byte(file, 1ULL << 61)
