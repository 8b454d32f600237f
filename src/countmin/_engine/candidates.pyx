"""The keys that may be among a table's hottest, with hard bounds on their counts.

These hold after every operation, and wherever a process is killed within one:

    for a candidate,  lower <= true count <= estimate
    for any other key,         true count <= cutoff

A key that is not a candidate had at most `cutoff` before an add, and has at most its table
estimate after it. The smaller bound decides whether it displaces the weakest candidate, and the
loser's bound goes into `cutoff`. From then on, both of its bounds grow by exactly its counts.
Most adds hit a candidate or lose at once.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc

from countmin._engine.key_set cimport (
    SHARED_KEY_BYTES, Candidate, candidate_at, is_key, set_find, set_insert, set_rebuild,
    set_replace_weakest, set_weakest,
)
from countmin._keys.encoding cimport AS_TAGGED, TUPLE_KEY, hash_key, key_extent
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK, murmur_tail, saturating_sum, scaled, table_estimate


cdef void offer(Candidates* top, const Candidate* newcomer, bint ties_by_hash) noexcept nogil:
    """Admit a key or raise the cutoff over it, which also keeps the bounds if it does not fit."""
    cdef const Candidate* weakest
    if top.state.size < top.capacity:
        if set_insert(top, newcomer):
            return
    else:
        weakest = set_weakest(top)
        if (newcomer.estimate > weakest.estimate or (
            ties_by_hash and newcomer.estimate == weakest.estimate
            and newcomer.key.hash > weakest.key.hash
        )) and set_replace_weakest(top, newcomer):
            return
    top.state.cutoff = max(top.state.cutoff, newcomer.estimate)


cdef inline uint64_t ignorable_estimate(const Candidates* top) noexcept nogil:
    """A key whose table estimate, after an add, is at most this changes nothing.

    It is no candidate, since those have grown past the weakest, and it will not become one.
    """
    return min(top.state.cutoff, top.heap[0].estimate) if top.state.size == top.capacity else 0


cdef inline uint64_t credit(Candidate* entry, uint64_t count) noexcept nogil:
    entry.estimate += count
    entry.lower += count
    return entry.estimate


cdef uint64_t observe(Candidates* top, const Key* key, uint64_t count,
                      uint64_t in_table) noexcept nogil:
    """Note an add that the table has had, and return the key's estimate."""
    cdef Candidate* entry = set_find(top, key)
    cdef Candidate newcomer
    if likely(entry != NULL):
        return credit(entry, count)
    newcomer.key, newcomer.lower = key[0], count
    newcomer.estimate = min(in_table, top.state.cutoff + count)
    if count:
        offer(top, &newcomer, False)
    return newcomer.estimate


cdef void candidates_observe(Candidates* top, const Key* keys, const uint64_t* counts,
                             uint64_t* estimates, size_t n) noexcept nogil:
    """Note up to BLOCK adds that the table has had. Its estimates become the keys' own."""
    cdef uint32_t[BLOCK] relevant
    cdef uint64_t count, threshold = ignorable_estimate(top)  # it only rises
    cdef size_t i, j, held, kept = 0
    for i in range(n):  # without a branch, which would be a coin toss on real text
        relevant[kept] = <uint32_t>i
        kept += estimates[i] > threshold
    for j in range(kept):
        i = relevant[j]
        count = counts[i] if counts else 1
        held = top.index[keys[i].hash & top.index_mask]
        if likely(held and is_key(top, &top.entries[held - 1], &keys[i])):
            estimates[i] = credit(&top.entries[held - 1], count)
        else:
            estimates[i] = observe(top, &keys[i], count, estimates[i])


cdef inline uint64_t untracked_bound(const Candidates* top, const Table* table,
                                     const Key* key) noexcept nogil:
    return min(top.state.cutoff, table_estimate(table, key.hash)) if top.state.cutoff else 0


cdef uint64_t candidates_estimate(const Candidates* top, const Table* table, const Key* key,
                                  uint64_t* lower) noexcept nogil:
    """The key's lower bound is added to `lower`."""
    cdef const Candidate* entry = set_find(top, key)
    if not entry:
        return untracked_bound(top, table, key)
    lower[0] += entry.lower
    return entry.estimate


cdef void candidates_merge(Candidates* top, const Table* table, const Candidates* other,
                           const Table* other_table) noexcept nogil:
    """Keep the hottest of both sets, which may be one. Call this before their tables merge."""
    cdef size_t i, theirs = other.state.size
    cdef uint64_t cutoff = top.state.cutoff + other.state.cutoff
    cdef Candidate entry
    # What each of their keys had here, noted before any is displaced. 0 if it is a candidate.
    cdef uint64_t* estimates = <uint64_t*>malloc(8 * theirs + 1)
    for i in range(theirs):
        entry = candidate_at(other, i)
        if set_find(top, &entry.key):
            entry.estimate = 0
        else:
            entry.estimate += untracked_bound(top, table, &entry.key)
        if estimates:
            estimates[i] = entry.estimate
        else:
            cutoff = max(cutoff, entry.estimate)
    for i in range(top.state.size):
        entry = candidate_at(top, i)
        entry.estimate += candidates_estimate(other, other_table, &entry.key, &entry.lower)
        top.entries[i].estimate, top.entries[i].lower = entry.estimate, entry.lower
    top.state.cutoff = cutoff
    for i in range(theirs if estimates else 0):
        if estimates[i]:
            entry = candidate_at(other, i)
            entry.estimate = estimates[i]
            offer(top, &entry, True)  # so that a + b equals b + a
    free(estimates)


cdef void decay_lower_bounds(Candidates* top, Scale scale) noexcept nogil:
    """This comes before the table's decay, as the bounds then hold with it or without."""
    cdef size_t i
    for i in range(top.state.size):
        top.entries[i].lower = scaled(top.entries[i].lower, scale)


cdef void decay_upper_bounds(Candidates* top, Scale scale) noexcept nogil:
    cdef size_t i
    top.state.cutoff = scaled(top.state.cutoff, scale)
    for i in range(top.state.size):
        top.entries[i].estimate = scaled(top.entries[i].estimate, scale)
    set_rebuild(top)


cdef void candidates_repair(Candidates* top, const Table* table) noexcept nogil:
    """After a kill. The table never undercounts, so no bound needs to be above it."""
    cdef Candidate* entry
    cdef size_t i
    top.state.cutoff = min(top.state.cutoff, table.state.total)
    for i in range(top.state.size):
        entry = &top.entries[i]
        entry.estimate = min(entry.estimate, table_estimate(table, entry.key.hash))
        entry.lower = min(entry.lower, entry.estimate)
    set_rebuild(top)


cdef bint candidates_are_intact(const Candidates* top, const Table* table) noexcept nogil:
    """Whether a shared set's entries can be used, once its index and heap are rebuilt."""
    cdef Candidate entry
    cdef size_t i
    if top.state.size > top.capacity:
        return False
    for i in range(top.state.size):
        entry = candidate_at(top, i)
        if not entry.estimate:
            continue
        if <size_t>top.entries[i].key.data != i * SHARED_KEY_BYTES or (
            saturating_sum(entry.key.size, entry.key.item_forms) > SHARED_KEY_BYTES
        ):
            return False
        if entry.key.kind > TUPLE_KEY or entry.key.form > AS_TAGGED:
            return False
        if key_extent(&entry.key):
            entry.key.tail = murmur_tail(entry.key.data, entry.key.size, False)
        hash_key(&entry.key, table.hashing.murmur_seed)
        if not is_key(top, &top.entries[i], &entry.key):
            return False
    return True


cdef bint candidates_fit_table(const Candidates* top, const Table* table) noexcept nogil:
    """Whether the bounds of an intact set are such as finished changes leave."""
    cdef const Candidate* entry
    cdef size_t i
    for i in range(top.state.size):
        entry = &top.entries[i]
        if not (entry.lower or 1) <= entry.estimate <= table_estimate(table, entry.key.hash):
            return False
    return top.state.cutoff <= table.state.total
