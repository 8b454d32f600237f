"""What is done to a whole sketch at once, each at one moment: merge, copy, clear and the like."""

from libc.math cimport pow
from libc.stdint cimport SIZE_MAX, UINT64_MAX
from libc.string cimport memcmp, memset

from countmin cimport countmin_status
from countmin._blocks.numbers cimport no_time
from countmin._engine.candidates cimport candidates_merge
from countmin._engine.counts cimport Counts, Part, Present, counts_decay, counts_expire, sum_parts
from countmin._engine.engine cimport catch_up, enter, total_of
from countmin._engine.key_set cimport Candidate, Candidates, candidate_at, set_find
from countmin._engine.listing cimport Listing, list_candidates
from countmin._engine.lock cimport Hold, hold_end, lock_leave
from countmin._engine.noise cimport Noise, error_bound
from countmin._support.shims cimport atomic_add
from countmin.cmsketch_core cimport (
    MAX_DEPTH, SATURATED, UNSUMMED, Table, table_equals, table_inner_product, table_merge,
    table_resize,
)

from countmin._engine.parameters import incompatible


cdef bint can_merge(Engine engine, Engine other) noexcept nogil:
    return not memcmp(engine.merge_fields, other.merge_fields, sizeof(engine.merge_fields))


cdef bint is_same_file(Engine engine, Engine other) noexcept nogil:
    """Two attachments of one file have one lock, so one of them must stand for both."""
    return (
        engine.lock.is_shared and other.lock.is_shared
        and engine.file_identity[0] == other.file_identity[0]
        and engine.file_identity[1] == other.file_identity[1]
    )


cdef Engine partner(Engine engine, Engine other):
    """Check that two sketches can be combined, and bring both to the present."""
    if not can_merge(engine, other):
        raise incompatible(engine.parameters, other.parameters)
    catch_up(other)
    catch_up(engine)
    return engine if is_same_file(engine, other) else other


cdef int merge_reserved(Engine engine, Engine other, uint64_t* reserved) except -1:
    """`reserved` is what the caller has set aside for this, and goes down by what is used."""
    cdef Hold hold
    catch_up(engine)
    engine.hold(&hold, other)
    cdef uint64_t used = min(reserved[0], total_of(other))
    reserved[0] -= used
    atomic_add(&engine.reserved, -used)
    cdef countmin_status status = engine.absorb(other)
    hold_end(&hold)
    if status:
        raise engine.refusal(status, no_time())
    return 0


def merge(Engine engine not None, Engine other not None):
    cdef uint64_t reserved = 0
    merge_reserved(engine, partner(engine, other), &reserved)


cpdef Engine blank(Engine engine):
    """An empty private sketch with the same parameters, at the same time."""
    cdef Engine twin = type(engine)(engine.parameters, engine.clock)
    catch_up(engine)
    cdef int entered = enter(engine)
    cdef Present present = engine.counts.header.present
    lock_leave(&engine.lock, entered)
    present.since, present.dropped = present.now, 0
    twin.counts.header.present = present
    return twin


cdef void resize_part(Part* part, const Part* source) noexcept nogil:
    cdef const Table* table = &part.table
    cdef Noise noise
    if part.top.capacity:
        candidates_merge(&part.top, table, &source.top, &source.table)
    if table.width == source.table.width and table.depth == source.table.depth:
        table_merge(table, &source.table)
        return
    table_resize(table, &source.table)
    if table.kernels.slot_bits and table.state.total and source.table.width % table.width:
        # A joined counter's noise now lies in other words too, where no measurement would find it.
        memset(&noise, 0, sizeof(Noise))
        noise.share = pow(1e-6, 1.0 / table.depth)
        table.state.slack = error_bound(&source.table, &noise, UINT64_MAX)


def copy(Engine engine not None, parameters, clock):
    """A private sketch with one moment's counts, whose sizes may differ."""
    cdef Engine twin = type(engine)(parameters, clock)
    cdef Hold hold
    cdef size_t i
    catch_up(engine)
    engine.hold(&hold, engine)
    twin.counts.header.present = engine.counts.header.present
    for i in range(engine.counts.part_count):
        resize_part(&twin.counts.parts[i], &engine.counts.parts[i])
    sum_parts(&twin.counts)
    hold_end(&hold)
    return twin


def flatten(Engine engine not None, parameters):
    """A sketch of one part with one moment's counts of all the parts."""
    cdef Engine flat = Engine(parameters)
    cdef Listing listing
    cdef Hold hold
    if engine.counts.keeps_keys:  # on a copy, so that the candidates agree with the table
        engine = copy(engine, engine.parameters, None)
        listing = list_candidates(engine, SIZE_MAX)
        candidates_merge(&flat.counts.parts.top, &flat.counts.table, &listing.top, NULL)
    catch_up(engine)
    engine.hold(&hold, engine)
    table_merge(&flat.counts.table, &engine.counts.table)
    hold_end(&hold)
    return flat


def clear(Engine engine not None):
    cdef Hold hold
    catch_up(engine)
    engine.hold(&hold, engine)
    counts_expire(&engine.counts, 0, engine.counts.part_count, engine.present_when_empty())
    hold_end(&hold)


def decay(Engine engine not None, uint64_t high, uint64_t low):
    cdef Hold hold
    engine.hold(&hold, engine)
    counts_decay(&engine.counts, high, low)
    hold_end(&hold)


cdef bint same_candidates(const Candidates* top, const Candidates* other) noexcept nogil:
    """The types that the keys came as do not matter."""
    cdef const Candidate* twin
    cdef Candidate entry
    cdef size_t i
    if top.state.size != other.state.size or top.state.cutoff != other.state.cutoff:
        return False
    for i in range(top.state.size):
        entry = candidate_at(top, i)
        twin = set_find(other, &entry.key)
        if not twin or twin.estimate != entry.estimate or twin.lower != entry.lower:
            return False
    return True


cdef bint same_counts(const Counts* ours, const Counts* theirs) noexcept nogil:
    cdef const Present* here = &ours.header.present
    cdef const Present* there = &theirs.header.present
    cdef const Part* part
    cdef const Part* other
    cdef size_t i
    # The same counts at another time are not the same.
    if here.dropped != there.dropped or (ours.table.state.total and here.bucket != there.bucket):
        return False
    for i in range(ours.part_count):
        part = &ours.parts[(here.part + i) % ours.part_count]
        other = &theirs.parts[(there.part + i) % ours.part_count]
        if not (table_equals(&part.table, &other.table) and same_candidates(&part.top, &other.top)):
            return False
    return True


def are_equal(Engine engine not None, Engine other not None):
    cdef Hold hold
    if not can_merge(engine, other):
        return False
    other = partner(engine, other)
    engine.hold(&hold, other)
    cdef bint equal = engine is other or same_counts(&engine.counts, &other.counts)
    hold_end(&hold)
    return equal


def inner_product(Engine engine not None, Engine other not None):
    cdef uint64_t[3 * MAX_DEPTH] words
    cdef Hold hold
    other = partner(engine, other)
    if engine.counts.table.conservative:
        raise ValueError("the inner product of conservative sketches would undercount")
    engine.hold(&hold, other)
    cdef uint64_t flags = engine.counts.table.state.flags | other.counts.table.state.flags
    table_inner_product(&engine.counts.table, &other.counts.table, words)
    hold_end(&hold)
    if flags & SATURATED:
        raise ValueError("the inner product of a saturated sketch would undercount")
    if flags & UNSUMMED:
        raise ValueError(
            "the inner product would undercount, as a sketch was resized twice, or is packed and "
            "was decayed or resized"
        )
    return min([
        int.from_bytes((<const char*>&words[3 * row])[:24], "little")
        for row in range(engine.counts.table.depth)
    ])
