"""The counter table, and nogil update, query and merge on it.

A key is hashed once, by MurmurHash3. Each row turns that hash into a column with two
multipliers of its own. The textbook shortcut, h1 + row * h2, ties the rows together and fails
far more often than delta allows.

Batches go a block at a time, and a row at a time within the block: the columns are then
computed in vectors, and the row stays in cache. Each row still sees the keys in order, so a batch
gives exactly what single adds give.

No counter exceeds the total, so checking the total guards every uint64 cell against overflow.
The total always rises before the cells do, so that holds even if the process is killed.

The loops over cells are in _kernels. The table knows nothing of locks, keys or Python objects, and
allocates nothing: its callers check, lock, and then call.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memcmp, memset

import importlib
import os

from countmin._support.processor import available_kernels

cdef enum:
    CACHED_BYTES = 1 << 20
    FEW_KEYS = 12  # below this, setting up a batch costs more than it saves
    SLOTS_AT_ONCE = 1024

DEPTH_LIMIT = MAX_DEPTH
PACKED_CELL = PACKED

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15ULL  # its fraction, times 2**64

# The chosen instruction set's kernels, indexed by the type of cell.
cdef const Kernels* kernels_by_cell_type = NULL
cdef str kernels_name = ""


cdef uint64_t splitmix(uint64_t* state) noexcept nogil:
    state[0] += GOLDEN_RATIO
    cdef uint64_t word = state[0]
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


cdef void hashing_init(Hashing* hashing, uint64_t seed) noexcept nogil:
    cdef uint64_t word
    cdef size_t row
    # The top bit keeps MurmurHash3's seed from equalling a short key's length, which weakens it.
    hashing.murmur_seed = <uint32_t>(splitmix(&seed) >> 35) | 0x80000000U
    for row in range(<size_t>MAX_DEPTH):
        word = splitmix(&seed)
        hashing.low_factors[row] = <uint32_t>word | 1
        hashing.high_factors[row] = <uint32_t>(word >> 32) | 1


cdef void table_init(Table* table, TableState* state, void* cells, size_t width, size_t depth,
                     size_t cell_type, bint conservative, const Hashing* hashing) noexcept nogil:
    table.state, table.cells = state, cells
    table.width, table.depth = width, depth
    table.conservative = conservative
    table.hashing = hashing
    table.kernels = &kernels_by_cell_type[cell_type]
    table.waits_on_memory = table_bytes(table) > CACHED_BYTES


cdef inline void to_counts(const Table* table, uint64_t* counters, size_t n) noexcept nogil:
    cdef size_t i
    if counters and not likely(table.state.total < table.kernels.full):
        for i in range(n):
            counters[i] = count_of(table, counters[i])


cdef void table_update(const Table* table, const uint64_t* hashes, const uint64_t* counts, size_t n,
                       uint64_t* estimates) noexcept nogil:
    """Add up to BLOCK keys. Null `counts` means 1 each.

    If `estimates` is not null, it gets each key's estimate just after its own add.
    """
    cdef size_t i
    cdef uint64_t estimate, added = 0
    if n < FEW_KEYS:
        for i in range(n):
            estimate = table_add(table, hashes[i], counts[i] if counts else 1)
            if estimates:
                estimates[i] = estimate
        return
    if counts:
        for i in range(n):
            added += counts[i]
    table.state.total += added if counts else n
    table.state.adds += n
    in_order()
    table.kernels.add(table.cells, table, hashes, counts, n, estimates)
    to_counts(table, estimates, n)


cdef void table_query(const Table* table, const uint64_t* hashes, size_t n,
                      uint64_t* estimates) noexcept nogil:
    """Estimate up to BLOCK keys."""
    cdef size_t i
    if n < FEW_KEYS:
        for i in range(n):
            estimates[i] = table_estimate(table, hashes[i])
    else:
        table.kernels.estimate(table.cells, table, hashes, n, estimates)
        to_counts(table, estimates, n)


cdef void merge_states(TableState* state, const TableState* other) noexcept nogil:
    state.rewrites += 1
    state.total += other.total
    state.slack = saturating_sum(state.slack, other.slack)
    state.flags |= other.flags
    state.decays = max(state.decays, other.decays)
    state.cap_drop = max(state.cap_drop, other.cap_drop)
    in_order()


cdef void table_merge(const Table* table, const Table* other) noexcept nogil:
    """Add the cells of a table of the same shape, which may be this one.

    Both have the same type of cell, except that a uint64 table also takes a uint32 one.
    """
    cdef bint was_empty = not table.state.total
    merge_states(table.state, other.state)
    if not other.state.total:
        return
    if was_empty and other.kernels.cell_bytes == table.kernels.cell_bytes:
        # Not reading the zeros spares a new table a second page fault on every page.
        table.kernels.narrow(other.cells, table_cells(table), table.cells, table.kernels.cell_bytes)
    else:
        table.kernels.merge(table.cells, table, other, table_cells(table))


cdef void table_subtract(const Table* table, const Table* part) noexcept nogil:
    """Take out a table of plain cells that was merged into this one, or given the same keys."""
    if part.state.total:
        table.state.rewrites += 1
        table.kernels.subtract(table.cells, part.cells, table_cells(table))
        table.state.total -= part.state.total


cdef void table_clear(const Table* table) noexcept nogil:
    table.state.rewrites += 1
    if table.state.total:
        memset(table.cells, 0, table_bytes(table))
    in_order()
    table.state.total = table.state.slack = table.state.flags = 0
    table.state.decays = table.state.cap_drop = 0


cdef void plan_decay(const Table* table, uint64_t high, uint64_t low, Decay* decay) noexcept nogil:
    """Work out a decay by a factor below 1, given as a 128-bit fraction, and change nothing.

    Always rounding down would drain small counts. So the offset steps by the golden ratio, which
    spreads it evenly over any stretch of decays. All cells share it, so they keep their order.
    """
    cdef const TableState* before = table.state
    cdef TableState* after = &decay.after
    cdef uint64_t cap = table.kernels.most[0]
    decay.scale = Scale(high, low, before.decays * GOLDEN_RATIO)
    decay.done = decay.saved_end = 0
    after[0] = before[0]
    after.total = scaled(before.total, decay.scale)
    after.decays += 1
    after.rewrites += 1
    # A cell holds a key's count, the other keys' counts and the old slack. Rounding the first two
    # apart differs by under 2 from rounding the sum, so ceil(slack * factor) + 1 covers it.
    after.slack = saturating_sum(scaled(before.slack, Scale(high, low, 0)), 1 + (before.slack > 0))
    if before.total > table.kernels.full:  # a full counter becomes the total that it stood for
        after.slack = saturating_sum(
            after.slack, scaled(before.total - table.kernels.full, decay.scale))
    if not after.total:
        after.slack = 0
    if before.flags & SATURATED:
        after.cap_drop = cap - scaled(cap - before.cap_drop, decay.scale)
    if table.kernels.slot_bits:  # a counter that parts leaves its count in each half
        after.flags |= OVERLAPPING | UNSUMMED


cdef void table_decay(const Table* table, Decay* decay) noexcept nogil:
    """Carry out a plan, or the rest of it. Each step works from a copy, so it can be repeated."""
    cdef size_t size, end = table_bytes(table) if table.state.total else 0
    cdef char* cells
    while decay.done < end:
        cells = <char*>table.cells + decay.done
        size = min(end - decay.done, <size_t>DECAY_STEP)
        if decay.saved_end != decay.done + size:
            memcpy(decay.saved, cells, size)
            in_order()
            decay.saved_end = decay.done + size
            in_order()
        table.kernels.scale(
            cells, table, decay.saved, size // table.kernels.cell_bytes, decay.scale)
        in_order()
        decay.done += size
        in_order()
    table.state[0] = decay.after


cdef inline uint64_t first_hash_in(uint64_t slot, size_t width, size_t shift) noexcept nogil:
    """The least row hash whose slot is this one or a later one."""
    return ((slot << shift) + width - 1) // width


cdef void resize_row(const Table* table, const Table* source, size_t row, int level,
                     bint summing) noexcept nogil:
    """Each slot takes the source's slots that share a row hash with it."""
    cdef uint64_t[SLOTS_AT_ONCE] old, new
    cdef size_t bits = table.kernels.slot_bits, shift = 32 - bits
    cdef size_t slots = table.width << bits, old_slots = source.width << bits
    cdef size_t ratio = 0 if source.width % table.width else source.width // table.width
    cdef size_t slot, first, end, i, read_start = 0, read_end = 0
    cdef uint64_t value, lowest, past = 0
    for slot in range(slots):
        first, end = slot * ratio, (slot + 1) * ratio
        if not ratio:
            lowest, past = past, first_hash_in(slot + 1, table.width, shift)
            if lowest < past:
                first = lowest * source.width >> shift
                end = ((past - 1) * source.width >> shift) + 1
        value = 0
        for i in range(first, end):
            if i >= read_end:
                read_start, read_end = i, min(i + SLOTS_AT_ONCE, old_slots)
                source.kernels.read(source.cells, row * old_slots + i, 1, read_end - i, level, old)
            if summing:
                value = saturating_sum(value, old[i - read_start])
            else:
                value = max(value, old[i - read_start])
        new[slot % SLOTS_AT_ONCE] = min(value, source.state.total)
        if (slot + 1) % SLOTS_AT_ONCE == 0 or slot + 1 == slots:
            first = slot - slot % SLOTS_AT_ONCE
            i = (row * table.width + (first >> bits)) * table.kernels.cell_bytes
            table.kernels.write(<char*>table.cells + i, table, slot + 1 - first >> bits, new)


cdef void table_resize(const Table* table, const Table* source) noexcept nogil:
    """Fill an empty table from one of any width, at least its depth and the same type of cell."""
    cdef bint divides = source.width % table.width == 0
    # Where a counter is copied to several slots, summing them later would count it twice.
    cdef bint summing = sums_counters(source) and (divides or not table.kernels.slot_bits)
    cdef size_t row
    merge_states(table.state, source.state)
    if not source.state.total:
        return
    if not divides:
        table.state.flags |= OVERLAPPING
    if not summing and not table.conservative and source.width != table.width:
        table.state.flags |= UNSUMMED
    for row in range(table.depth):
        resize_row(table, source, row, FIRST_SLOTS if summing else 0, summing)


cdef bint table_equals(const Table* table, const Table* other) noexcept nogil:
    """Whether two tables of one shape hold the same counts."""
    return (
        table.state.total == other.state.total
        and not (table.state.flags ^ other.state.flags) & SATURATED
        and not (table.state.total and memcmp(table.cells, other.cells, table_bytes(table)))
    )


cdef void table_inner_product(const Table* table, const Table* other,
                              uint64_t* words) noexcept nogil:
    """Each row's dot product with the other's, as three words from the lowest."""
    cdef uint64_t[SLOTS_AT_ONCE] ours, theirs
    cdef size_t row, i, n, cell = 0, bits = table.kernels.slot_bits
    cdef Pair product
    memset(words, 0, 24 * table.depth)
    for row in range(table.depth):
        while (n := min((row + 1) * table.width - cell, <size_t>SLOTS_AT_ONCE)):
            table.kernels.read(table.cells, cell << bits, <size_t>1 << bits, n, <int>bits, ours)
            other.kernels.read(other.cells, cell << bits, <size_t>1 << bits, n, <int>bits, theirs)
            for i in range(n):
                product = wide_product(count_of(table, ours[i]), count_of(other, theirs[i]))
                words[0] += product.first
                product.second += words[0] < product.first
                words[1] += product.second
                words[2] += words[1] < product.second
            cell += n
        words += 3


def murmur3(bytes data not None, uint32_t seed):
    """The first 64 bits of MurmurHash3_x64_128, as the sketch computes them."""
    cdef const uint8_t* start = data
    cdef size_t size = len(data)
    cdef Pair tail = murmur_tail(start, size, False)
    return murmur_finish(murmur_absorb(murmur_body(start, size, seed), tail, size))


def active_kernels():
    """The instruction set that new sketches use."""
    return kernels_name


def use_kernels(str name not None):
    """Make new sketches use one of available_kernels()."""
    global kernels_by_cell_type, kernels_name
    if name not in available_kernels():
        raise ValueError(f"kernels must be one of {available_kernels()} here, not {name!r}")
    capsule = importlib.import_module(f"countmin._kernels.{name}").kernels
    kernels_by_cell_type = <const Kernels*>PyCapsule_GetPointer(capsule, "countmin.kernels")
    kernels_name = name


use_kernels(os.environ.get("COUNTMIN_KERNELS") or available_kernels().pop())
