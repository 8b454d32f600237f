# A few allocations of one size, kept for the next batch. In a fragmented heap, malloc can take
# fifty times as long to find room as a short batch takes to count.

from libc.stdint cimport uint64_t

from countmin._support.shims cimport atomic_drop, atomic_replace

cdef enum:
    MOST_SPARES = 4

cdef struct Spares:
    uint64_t busy  # nobody waits for this: they allocate or free instead
    size_t size
    void* items[MOST_SPARES]


cdef inline void* take_spare(Spares* spares) noexcept nogil:
    """Null if there is none."""
    cdef void* item = NULL
    if atomic_replace(&spares.busy, 0, 1):
        if spares.size:
            spares.size -= 1
            item = spares.items[spares.size]
        atomic_drop(&spares.busy)
    return item


cdef inline bint keep_spare(Spares* spares, void* item) noexcept nogil:
    """False if the caller must free it."""
    cdef bint kept = False
    if atomic_replace(&spares.busy, 0, 1):
        kept = spares.size < MOST_SPARES
        if kept:
            spares.items[spares.size] = item
            spares.size += 1
        atomic_drop(&spares.busy)
    return kept
