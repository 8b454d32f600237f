# A `file` is a descriptor, or on Windows a handle. Times are nanoseconds.

from libc.stdint cimport int64_t, intptr_t, uint64_t

ctypedef void (*ForkHandler)() noexcept nogil


cdef extern from "system.h" nogil:
    void yield_processor "shim_yield" ()
    void nap "shim_nap" ()
    void at_fork "shim_at_fork" (ForkHandler before, ForkHandler in_parent, ForkHandler in_child)

    # Nobody can set this clock, and it runs while the machine sleeps.
    int64_t elapsed_time "shim_elapsed_time" ()
    # The system clock, a few milliseconds late and several times quicker. 0 if there is none.
    int64_t rough_time "shim_rough_time" ()

    # These locks belong to one opening of the file, and the system drops them when that ends.
    # lock_byte gives 1, or 0 if another has it, or -1 if the file system has no such locks.
    int lock_byte "shim_lock_byte" (intptr_t file, uint64_t byte, bint alone)
    void unlock_byte "shim_unlock_byte" (intptr_t file, uint64_t byte)
    bint byte_is_free "shim_byte_is_free" (intptr_t file, uint64_t byte)
    # Make `file` a new opening of the same file, if `path` still leads to it. 0, or an errno.
    int reopen "shim_reopen" (intptr_t file, const char* path)

    # How many bytes were written, or an errno, negated.
    int64_t write_file "shim_write" (intptr_t file, const void* data, size_t size)
