"""A sketch's parts in one piece of memory, and the changes that touch many of their cells.

In a shared file, a process may be killed at any instruction. Adds and merges only raise cells, so
half of one does no harm. Clearing and decay lower them, so those are first written in a journal,
from which whoever takes over the lock finishes them. Callers hold the lock.
"""

from libc.stdlib cimport calloc, free

from countmin._blocks.numbers cimport max_time, no_time
from countmin._engine.candidates cimport (
    candidates_are_intact, candidates_estimate, candidates_fit_table, candidates_merge,
    candidates_repair, decay_lower_bounds, decay_upper_bounds,
)
from countmin._engine.key_set cimport (
    CandidateState, set_clear, set_free, set_init, set_rebuild, shared_set_bytes,
)
from countmin._engine.timeline cimport bucket_of, bucket_start
from countmin._support.shims cimport in_order
from countmin.cmsketch_core cimport (
    DECAY_STEP, INTERRUPTED, TableState, hashing_init, plan_decay, table_bytes, table_clear,
    table_decay, table_estimate, table_init, table_merge, table_subtract,
)

cdef enum:  # the journal's changes
    NO_CHANGE
    CLEARING
    DECAYING

cdef struct PartState:
    TableState table
    CandidateState top


cdef inline size_t in_lines(size_t size) noexcept nogil:
    """Cells start a cache line: a merge takes a fifth longer if its vectors straddle two."""
    return size + 63 & ~<size_t>63


cdef size_t counts_place(Counts* counts, char* memory, bint shared, object parameters) except? 0:
    """Lay zeroed `counts` over memory that starts a cache line, and return how much it takes.

    With null `counts`, only return that.
    """
    cdef size_t i, tables = parameters.tables, capacity = parameters.capacity
    cdef size_t width = parameters.width, depth = parameters.depth
    cdef size_t cells_size = in_lines(width * depth * <size_t>parameters.cell_bytes)
    cdef size_t set_size = in_lines(shared_set_bytes(capacity)) if shared else 0
    cdef size_t cells = in_lines(sizeof(Header) + tables * sizeof(PartState))
    cdef size_t sets = cells + tables * cells_size, part_count = parameters.parts
    if not counts:
        return sets + part_count * set_size
    cdef PartState* states = <PartState*>(memory + sizeof(Header))
    cdef size_t cell_type = parameters.cell_type
    cdef bint conservative = parameters.conservative
    hashing_init(&counts.hashing, parameters.seed)
    counts.line = Timeline(parameters.window, parameters.buckets)
    counts.header, counts.keeps_keys = <Header*>memory, capacity > 0
    counts.parts = <Part*>calloc(part_count, sizeof(Part))
    if not counts.parts:
        raise MemoryError()
    for i in range(tables):  # the sum, if there is one, comes last
        table_init(&counts.table, &states[i].table, memory + cells + i * cells_size, width, depth,
                   cell_type, conservative, &counts.hashing)
        if i < part_count:
            counts.parts[i].table = counts.table
            set_init(&counts.parts[i].top, &states[i].top, capacity,
                     memory + sets + i * set_size if shared else NULL)
    counts.part_count = part_count
    return sets + part_count * set_size


cdef void counts_free(Counts* counts) noexcept nogil:
    cdef size_t i
    for i in range(counts.part_count):
        set_free(&counts.parts[i].top)
    free(counts.parts)


cdef uint64_t counts_estimate(const Counts* counts, const Key* key, uint64_t* lower) noexcept nogil:
    """`lower` gets a count that the key is sure to have reached."""
    cdef uint64_t estimate = 0
    cdef size_t i
    lower[0] = 0
    if not counts.keeps_keys:
        return table_estimate(&counts.table, key.hash)
    for i in range(counts.part_count):
        estimate += candidates_estimate(&counts.parts[i].top, &counts.parts[i].table, key, lower)
    return estimate


cdef void part_merge(Part* part, const Part* other) noexcept nogil:
    if part.top.capacity:
        candidates_merge(&part.top, &part.table, &other.top, &other.table)
    table_merge(&part.table, &other.table)


cdef void sum_parts(Counts* counts) noexcept nogil:
    """Make the sum anew."""
    cdef size_t i
    if counts.part_count > 1:
        table_clear(&counts.table)
        for i in range(counts.part_count):
            table_merge(&counts.table, &counts.parts[i].table)


cdef void begin(Journal* journal, uint64_t change) noexcept nogil:
    in_order()
    journal.change = change
    in_order()


cdef void finish_clearing(Counts* counts, bint subtracting) noexcept nogil:
    cdef Journal* journal = &counts.header.journal
    cdef Part* part
    cdef size_t i
    for i in range(journal.part_count):
        part = &counts.parts[(journal.first_part + i) % counts.part_count]
        if subtracting:
            table_subtract(&counts.table, &part.table)
        table_clear(&part.table)
        set_clear(&part.top)
    counts.header.present = journal.after
    begin(journal, NO_CHANGE)


cdef void counts_expire(Counts* counts, size_t first, size_t n, Present after) noexcept nogil:
    """Clear n parts, from `first` on and around the end, and move to a new present."""
    cdef Journal* journal = &counts.header.journal
    # Summing the survivors afresh keeps a long jump as cheap as clearing, and drops old flags.
    cdef uint64_t flags = counts.table.state.flags & ~INTERRUPTED  # after which it was made anew
    cdef bint afresh = n > 0 and (2 * n > counts.part_count or flags or counts.table.state.slack)
    journal.first_part, journal.part_count, journal.after = first, n, after
    begin(journal, CLEARING)
    finish_clearing(counts, not afresh)
    if afresh:
        sum_parts(counts)


cdef void counts_decay(Counts* counts, uint64_t high, uint64_t low) noexcept nogil:
    """For a sketch of one part."""
    cdef Journal* journal = &counts.header.journal
    plan_decay(&counts.table, high, low, &journal.decay)
    decay_lower_bounds(&counts.parts.top, journal.decay.scale)
    begin(journal, DECAYING)
    table_decay(&counts.table, &journal.decay)
    begin(journal, NO_CHANGE)
    decay_upper_bounds(&counts.parts.top, journal.decay.scale)


cdef bint is_sound(const Counts* counts, const Present* present) noexcept nogil:
    if present.part >= counts.part_count:
        return False
    return counts.part_count == 1 or present.now == no_time() or (
        -max_time() <= present.now <= max_time()
        and -max_time() <= present.since <= max_time()
        and present.bucket == bucket_of(counts.line, present.now)
        and present.start == bucket_start(counts.line, present.bucket)
        and present.end == bucket_start(counts.line, present.bucket + 1)
    )


cdef bint can_recover(const Counts* counts) noexcept nogil:
    """Whether shared memory is as a killed process could have left it, the cells apart."""
    cdef const Journal* journal = &counts.header.journal
    cdef size_t i, done = journal.decay.done, size = table_bytes(&counts.table)
    for i in range(counts.part_count):
        if counts.parts[i].table.state.flags >= 2 * INTERRUPTED or not candidates_are_intact(
            &counts.parts[i].top, &counts.parts[i].table
        ):
            return False
    if journal.change == CLEARING:
        return journal.part_count <= counts.part_count and is_sound(counts, &journal.after)
    if journal.change == DECAYING:
        if counts.part_count > 1 or done > size or (done < size and done % DECAY_STEP):
            return False
    return journal.change <= DECAYING and is_sound(counts, &counts.header.present)


cdef bint counts_attach(Counts* counts, bint is_first) noexcept nogil:
    """Get shared memory ready for one more user. If it is damaged, change nothing and say False."""
    cdef size_t i
    if counts.header.journal.change != NO_CHANGE or not can_recover(counts):
        return False
    for i in range(counts.part_count):
        if not candidates_fit_table(&counts.parts[i].top, &counts.parts[i].table):
            return False
    for i in range(counts.part_count):
        set_rebuild(&counts.parts[i].top)  # cheaper than checking the index and heap, and as safe
    if is_first:  # the machine may have restarted, and with it the clock that nobody can set
        counts.header.present.elapsed_then = 0
    return True


cdef void counts_recover(void* context) noexcept nogil:
    """Mend what a killed process left. This can itself be killed, and repeated."""
    cdef Counts* counts = <Counts*>context
    cdef Journal* journal = &counts.header.journal
    cdef Part* part
    cdef size_t i
    if not can_recover(counts):  # whoever is attaching will refuse the file
        return
    if journal.change == CLEARING:
        finish_clearing(counts, False)
    elif journal.change == DECAYING:
        table_decay(&counts.table, &journal.decay)
        begin(journal, NO_CHANGE)
    for i in range(counts.part_count):
        part = &counts.parts[i]
        part.table.state.rewrites += 1
        if part.table.state.total:
            part.table.state.flags |= INTERRUPTED
        candidates_repair(&part.top, &part.table)
    if counts.part_count > 1:  # it may have been following a step of the clock
        counts.header.present.since = min(counts.header.present.since, counts.header.present.now)
    sum_parts(counts)
