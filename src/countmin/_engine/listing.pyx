"""A sketch's candidates from the hottest down, in time linear in their number.

A window has a set for each bucket, and a key's estimate is the sum over all of them. Asking each
bucket about each key would take quadratic time. So one pass bounds every key by the cutoffs of the
buckets that lack it, and only the hottest by that bound are looked up in all the tables.

The lock is left between stretches of buckets, and the sorting is done on a copy without it.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp

from countmin._engine.candidates cimport candidates_estimate
from countmin._engine.counts cimport Part
from countmin._engine.engine cimport catch_up, total_of
from countmin._engine.key_set cimport candidate_at, set_find, set_free, set_init, set_insert
from countmin._engine.lock cimport Hold, hold_end
from countmin._keys.encoding cimport key_bytes

cdef enum:
    STRETCH = 1 << 16  # keys looked up between two looks at Ctrl-C and at other threads


cdef bint is_hotter(const Candidates* top, size_t first, size_t second) noexcept nogil:
    if top.entries[first].estimate != top.entries[second].estimate:
        return top.entries[first].estimate > top.entries[second].estimate
    cdef Candidate a = candidate_at(top, first), b = candidate_at(top, second)
    if a.lower != b.lower:
        return a.lower > b.lower
    if a.key.kind != b.key.kind:
        return a.key.kind < b.key.kind
    cdef int order = memcmp(key_bytes(&a.key), key_bytes(&b.key), min(a.key.size, b.key.size))
    return order < 0 if order else a.key.size < b.key.size


cdef void sink(Order* order, size_t at, uint32_t place) noexcept nogil:
    cdef uint32_t* heap = order.heap
    cdef size_t child
    while (child := 2 * at + 1) < order.size:
        if child + 1 < order.size and is_hotter(order.top, heap[child + 1], heap[child]):
            child += 1
        if not is_hotter(order.top, heap[child], place):
            break
        heap[at], at = heap[child], child
    heap[at] = place


cdef bint order_init(Order* order, const Candidates* top) noexcept nogil:
    """False means out of memory. The caller frees order.heap."""
    cdef size_t at = top.state.size
    order[0] = Order(top, <uint32_t*>malloc(4 * at + 4), at)
    while order.heap and at:
        at -= 1
        sink(order, at, <uint32_t>at)
    return order.heap != NULL


cdef Candidate order_next(Order* order) noexcept nogil:
    cdef size_t place = order.heap[0]
    order.size -= 1
    sink(order, 0, order.heap[order.size])
    return candidate_at(order.top, place)


cdef bint copy_hottest(Candidates* copy, const Candidates* top, size_t n) noexcept nogil:
    """Copy n candidates, and raise the copy's cutoff over the rest. False means out of memory."""
    cdef Order order
    cdef Candidate entry
    cdef bint complete = order_init(&order, top)
    copy.state.cutoff = top.state.cutoff
    while complete and order.size:
        entry = order_next(&order)
        if copy.state.size == n:
            copy.state.cutoff = max(copy.state.cutoff, entry.estimate)
            break
        complete = set_insert(copy, &entry)
    free(order.heap)
    return complete


cdef bint gather(Candidates* pool, const Candidates* top) noexcept nogil:
    """Add to each key how far it is above this set's cutoff, modulo 2**64."""
    cdef Candidate entry
    cdef Candidate* known
    cdef size_t i
    for i in range(top.state.size):
        entry = candidate_at(top, i)
        entry.estimate -= top.state.cutoff
        known = set_find(pool, &entry.key)
        if known:
            known.estimate += entry.estimate
            known.lower += entry.lower
        elif not set_insert(pool, &entry):
            return False
    pool.state.cutoff += top.state.cutoff
    return True


cdef void add_estimates(Candidates* chosen, const Part* part) noexcept nogil:
    cdef Candidate* entry
    cdef size_t i
    for i in range(chosen.state.size):
        entry = &chosen.entries[i]
        entry.estimate += candidates_estimate(&part.top, &part.table, &entry.key, &entry.lower)


cdef class Listing:
    """A private copy of some candidates, the cutoff of all other keys, and the total."""

    def __cinit__(self):
        set_init(&self.top, &self.state, SIZE_MAX, NULL)

    def __dealloc__(self):
        set_free(&self.top)

    cdef Listing hottest(self, size_t n):
        cdef Listing fewer = Listing()
        cdef bint complete
        if self.state.size <= n:
            return self
        with nogil:
            complete = copy_hottest(&fewer.top, &self.top, n)
        if not complete:
            raise MemoryError()
        fewer.total = self.total
        return fewer

    @property
    def cutoff(self):
        return self.state.cutoff

    def __iter__(self):
        """Each candidate's estimate, lower bound, kind, bytes and forms, hottest first."""
        cdef Order order
        cdef Candidate entry
        cdef const char* data
        if not order_init(&order, &self.top):
            raise MemoryError()
        try:
            while order.size and (entry := order_next(&order)).estimate:  # or it has just expired
                data = <const char*>key_bytes(&entry.key)
                forms = (<const char*>&entry.key.form)[:1] + (
                    (data + entry.key.size)[:entry.key.item_forms])
                yield entry.estimate, entry.lower, entry.key.kind, data[:entry.key.size], forms
        finally:
            free(order.heap)


cdef Listing list_one_part(Engine engine, size_t limit):
    cdef Listing listing = Listing()
    cdef const Candidates* top = &engine.counts.parts.top
    cdef bint complete = True
    cdef Hold hold
    engine.hold(&hold, engine)
    if limit > top.state.size // 16:  # copying all is then quicker than choosing
        complete = gather(&listing.top, top)
        add_cutoffs(&listing.top)
    elif limit:
        complete = copy_hottest(&listing.top, top, limit)
    listing.state.cutoff, listing.total = top.state.cutoff, total_of(engine)
    hold_end(&hold)
    if not complete:
        raise MemoryError()
    return listing


cdef void add_cutoffs(Candidates* pool) noexcept nogil:
    """Turn what was gathered into upper bounds."""
    cdef size_t i
    for i in range(pool.state.size):
        pool.entries[i].estimate += pool.state.cutoff


cdef int pass_over_parts(Engine engine, Listing listing, bint gathering) except -1:
    """Oldest first, so that a key comes back as the type that it first had."""
    cdef size_t work, done = 0, parts = engine.counts.part_count, oldest = 0
    cdef const Part* part
    cdef bint complete = True
    cdef Hold hold
    while done < parts:
        engine.hold(&hold, engine)
        if not done:
            oldest, listing.total = engine.counts.header.present.part + 2, 0
        work = 0
        while complete and done < parts and work < STRETCH:
            part = &engine.counts.parts[(oldest + done) % parts]
            listing.total += part.table.state.total
            if gathering:
                complete = gather(&listing.top, &part.top)
            elif part.table.state.total:
                add_estimates(&listing.top, part)
            work += 1 + (part.top.state.size if gathering else listing.state.size)
            done += 1
        hold_end(&hold)
        if not complete:
            raise MemoryError()
        PyErr_CheckSignals()
    return 0


cdef Listing list_candidates(Engine engine, size_t limit):
    """At least the `limit` hottest candidates, if there are so many."""
    cdef size_t i, capacity = engine.counts.parts.top.capacity
    catch_up(engine)
    if engine.counts.part_count == 1:
        return list_one_part(engine, limit)
    cdef Listing listing = Listing()
    pass_over_parts(engine, listing, True)
    add_cutoffs(&listing.top)
    if listing.state.cutoff:  # or the bounds are exact already
        listing = listing.hottest(2 * capacity)
        for i in range(listing.state.size):
            listing.top.entries[i].estimate = listing.top.entries[i].lower = 0
        pass_over_parts(engine, listing, False)
    return listing.hottest(capacity)


def listing_of(Engine engine not None, size_t limit):
    return list_candidates(engine, limit)
