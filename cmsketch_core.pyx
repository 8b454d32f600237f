"""The counter table, and nogil update, query and merge on it.

A key is hashed once, by MurmurHash3. Each row turns that hash into a column with two
multipliers of its own. The textbook shortcut, h1 + row * h2, ties the rows together and fails
far more often than delta allows.

Batches go a block at a time, and a row at a time within the block: the columns are then
computed in vectors, and the row stays in cache. Each row still sees the keys in order, so a batch
gives exactly what single adds give. Single adds borrow that speed by waiting in a short queue,
which every read empties first.

No cell exceeds the total, so checking the total guards every uint64 cell against overflow.
Narrower cells stop at their maximum.

The loops are in loops.pxi, compiled once for each instruction set. The table knows nothing
of locks, keys or Python objects: its callers check, lock, and then call.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport free, malloc
from libc.string cimport memset

import importlib
import os

from countmin._support.processor import available_kernels

cdef enum:
    CACHED_BYTES = 1 << 20
    MAX_QUEUE = 1024
    FEW_KEYS = 12  # below this, setting up a batch costs more than it saves

# The chosen instruction set's kernels, indexed by the size of a cell.
cdef const Kernels* kernels_by_cell_bytes = NULL
cdef str kernels_name = ""


cdef uint64_t splitmix(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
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


cdef bint table_init(Table* table, void* cells, size_t width, size_t depth, size_t cell_bytes,
                     bint conservative, const Hashing* hashing) noexcept nogil:
    """Set up a zeroed struct over zeroed cells. False means out of memory."""
    table.cells = cells
    table.width = width
    table.depth = depth
    table.cell_bytes = cell_bytes
    table.conservative = conservative
    table.waits_on_memory = table_cells(table) * cell_bytes > CACHED_BYTES
    table.hashing = hashing
    table.kernels = &kernels_by_cell_bytes[cell_bytes]
    # The queue adds at most an eighth to the table's memory.
    table.queue_size = min(table_cells(table) * cell_bytes // 128 + 1, <size_t>MAX_QUEUE)
    table.queued_hashes = <uint64_t*>malloc(16 * table.queue_size)
    table.queued_counts = table.queued_hashes + table.queue_size
    return table.queued_hashes != NULL


cdef void table_free(Table* table) noexcept nogil:
    free(table.queued_hashes)


cdef void table_flush(Table* table) noexcept nogil:
    cdef uint64_t[MAX_QUEUE] estimates
    cdef size_t i, n = table.queued
    cdef uint64_t weighted = 0
    table.queued = 0
    if n < FEW_KEYS:
        for i in range(n):
            estimates[i] = table.kernels.add_one(
                table.cells, table, table.queued_hashes[i], table.queued_counts[i])
    else:
        for i in range(n):
            weighted |= table.queued_counts[i] ^ 1
        table.kernels.add(table.cells, table, table.queued_hashes,
                          table.queued_counts if weighted else NULL, n,
                          &estimates[0] if table.listener else NULL)
    if table.listener:
        table.listener(table.listener_context, table.queued_counts, estimates, n)


cdef void table_update(Table* table, const uint64_t* hashes, const uint64_t* counts, size_t n,
                       uint64_t* estimates) noexcept nogil:
    """Add up to BLOCK keys. Null `counts` means 1 each.

    If `estimates` is not null, it gets each key's estimate just after its own add.
    """
    cdef size_t i
    cdef uint64_t added = 0
    if n < FEW_KEYS:
        for i in range(n):
            added = counts[i] if counts else 1
            if estimates:
                estimates[i] = table_add_and_estimate(table, hashes[i], added)
            else:
                table_add(table, hashes[i], added)
        return
    table_settle(table)
    table.kernels.add(table.cells, table, hashes, counts, n, estimates)
    if counts:
        for i in range(n):
            added += counts[i]
    table.total += added if counts else n
    table.adds += n


cdef void table_query(Table* table, const uint64_t* hashes, size_t n,
                      uint64_t* estimates) noexcept nogil:
    """Estimate up to BLOCK keys."""
    cdef size_t i
    if n < FEW_KEYS:
        for i in range(n):
            estimates[i] = table_estimate(table, hashes[i])
    else:
        table_settle(table)
        table.kernels.estimate(table.cells, table, hashes, n, estimates)


cdef void add_narrower(uint64_t* cells, const uint32_t* other, size_t n) noexcept nogil:
    cdef size_t i
    for i in range(n):
        cells[i] += other[i]


cdef void table_merge(Table* table, Table* other) noexcept nogil:
    """Add the cells of a table of the same shape, which may be this one.

    Both have the same type of cell, except that a uint64 table also takes a uint32 one.
    """
    table_settle(table)
    table_settle(other)
    if other.cell_bytes != table.cell_bytes:
        add_narrower(<uint64_t*>table.cells, <const uint32_t*>other.cells, table_cells(table))
    elif other.total and not table.total:
        # Not reading the zeros spares a new table a second page fault on every page.
        memcpy(table.cells, other.cells, table_cells(table) * table.cell_bytes)
    elif other.total:
        table.saturated |= table.kernels.merge(table.cells, other.cells, table_cells(table))
    table.saturated |= other.saturated
    table.total += other.total
    table.rounding = saturating_sum(table.rounding, other.rounding)
    table.rewrites += 1


cdef void table_subtract(Table* table, Table* part) noexcept nogil:
    """Take out a plain uint64 table whose keys were all added to this one too."""
    cdef uint64_t* cells = <uint64_t*>table.cells
    cdef const uint64_t* taken = <const uint64_t*>part.cells
    cdef size_t i
    if not part.total:
        return
    table_settle(table)
    table_settle(part)
    for i in range(table_cells(table)):
        cells[i] -= taken[i]
    table.total -= part.total
    table.rewrites += 1


cdef void table_clear(Table* table) noexcept nogil:
    if table.total:
        memset(table.cells, 0, table_cells(table) * table.cell_bytes)
    table.queued = table.total = table.rounding = 0
    table.saturated = False
    table.rewrites += 1


cdef inline Pair wide_product(uint64_t a, uint64_t b) noexcept nogil:
    """The low and high words of a * b."""
    cdef uint64_t a_low = <uint32_t>a, b_low = <uint32_t>b
    cdef uint64_t cross = (a >> 32) * b_low + (a_low * b_low >> 32)
    cdef uint64_t carry = a_low * (b >> 32) + <uint32_t>cross
    cdef Pair product
    product.first = a * b
    product.second = (a >> 32) * (b >> 32) + (cross >> 32) + (carry >> 32)
    return product


cdef uint64_t scaled(uint64_t count, Factor factor) noexcept nogil:
    """floor(count * factor), exactly."""
    cdef Pair upper = wide_product(count, factor.high)
    cdef uint64_t middle = upper.first + wide_product(count, factor.low).second
    return upper.second + (middle < upper.first)


cdef void decay_cells(cell_t* cells, size_t n, Factor factor) noexcept nogil:
    cdef size_t i
    if factor.high == 1ULL << 63 and factor.low == 0:  # halving, the usual case, vectorises
        for i in range(n):
            cells[i] >>= 1
    else:
        for i in range(n):
            cells[i] = <cell_t>scaled(cells[i], factor)


cdef void table_decay(Table* table, Factor factor) noexcept nogil:
    table_settle(table)
    if table.cell_bytes == 1:
        decay_cells(<uint8_t*>table.cells, table_cells(table), factor)
    elif table.cell_bytes == 2:
        decay_cells(<uint16_t*>table.cells, table_cells(table), factor)
    elif table.cell_bytes == 4:
        decay_cells(<uint32_t*>table.cells, table_cells(table), factor)
    else:
        decay_cells(<uint64_t*>table.cells, table_cells(table), factor)
    table.total = scaled(table.total, factor)
    # A cell holds a key's count, the other keys' counts and the old rounding. Flooring the
    # first two apart loses under 2 more than flooring the sum, so ceil(rounding * factor) + 1
    # covers it.
    table.rounding = saturating_sum(scaled(table.rounding, factor), 2 if table.rounding else 1)
    if not table.total:
        table.rounding = 0
    table.rewrites += 1


cdef inline uint64_t cell_at(const Table* table, size_t index) noexcept nogil:
    if table.cell_bytes == 8:
        return (<const uint64_t*>table.cells)[index]
    if table.cell_bytes == 4:
        return (<const uint32_t*>table.cells)[index]
    if table.cell_bytes == 2:
        return (<const uint16_t*>table.cells)[index]
    return (<const uint8_t*>table.cells)[index]


cdef Pair table_inner_product(Table* table, Table* other) noexcept nogil:
    """The low and high words of the least dot product of two rows.

    A row sums to at most its table's total, so 128 bits hold it.
    """
    cdef Pair least, dot, product
    cdef size_t row, i
    table_settle(table)
    table_settle(other)
    least.first = least.second = UINT64_MAX
    for row in range(table.depth):
        dot.first = dot.second = 0
        for i in range(row * table.width, (row + 1) * table.width):
            product = wide_product(cell_at(table, i), cell_at(other, i))
            dot.first += product.first
            dot.second += product.second + (dot.first < product.first)
        if dot.second < least.second or (dot.second == least.second and dot.first < least.first):
            least = dot
    return least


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
    global kernels_by_cell_bytes, kernels_name
    if name not in available_kernels():
        raise ValueError(f"kernels must be one of {available_kernels()} here, not {name!r}")
    capsule = importlib.import_module(f"countmin._kernels.{name}").kernels
    kernels_by_cell_bytes = <const Kernels*>PyCapsule_GetPointer(capsule, "countmin.kernels")
    kernels_name = name


use_kernels(os.environ.get("COUNTMIN_KERNELS") or available_kernels().pop())
