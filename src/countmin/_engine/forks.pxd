from countmin._engine.lock_state cimport Lock

cdef void lock_share(Lock* lock, Py_ssize_t change) noexcept
cdef int lock_attach(Lock* lock) noexcept
