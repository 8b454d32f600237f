"""How far an estimate can be above the truth, read from the table's own cells.

The other keys in a key's cell sum to what a random cell holds. An estimate is off by more than q
only if all `depth` of its cells carry more than q. So q is the value that a share of
(1 - confidence) ** (1 / depth) of the cells exceed (Ting, "Count-Min: Optimal Estimation and
Tight Error Bounds", KDD 2018).

A hot key's packed counter has joined its neighbours, and so carries their noise too. Each level
therefore has a bound of its own, and an estimate takes that of the least level that holds it.

An add lifts one cell in each row. So a slightly higher value stays a true bound for a known
number of adds, and a loop that adds and asks by turns seldom measures again.
"""

from libc.math cimport sqrt
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from countmin._support.shims cimport bit_length, in_order
from countmin.cmsketch_core cimport (
    OVERLAPPING, SATURATED, avalanche, saturating_sum, table_cells, table_query,
)

cdef enum:
    SAMPLE = 1 << 18  # slots read, over all levels, unless a high confidence needs more
    ENOUGH_ABOVE = 4096  # sampled slots above the bound, which place it to within a few percent
    RADIX_BITS = 11
    PROBES = 64


cdef uint64_t nth_largest(const uint64_t* values, size_t n, size_t above) noexcept nogil:
    """The value that has `above` others before it in falling order, found a digit at a time."""
    cdef uint32_t[1 << RADIX_BITS] tallies
    cdef uint64_t found = 0, used = 0
    cdef size_t i, digit, bits
    for i in range(n):
        used |= values[i]
    cdef size_t shift = bit_length(used)
    while shift:
        bits = min(shift, <size_t>RADIX_BITS)
        shift -= bits
        digit = (<size_t>1 << bits) - 1
        memset(tallies, 0, sizeof(tallies))
        for i in range(n):
            tallies[values[i] >> shift & digit] += values[i] >> shift >> bits == found
        while tallies[digit] <= above:
            above -= tallies[digit]
            digit -= 1
        found = found << bits | digit
    return found


cdef void measure(const Table* table, Noise* noise) noexcept nogil:
    cdef size_t level, slot_bits = table.kernels.slot_bits
    cdef size_t slots = table_cells(table) << slot_bits
    cdef size_t needed = <size_t>min(ENOUGH_ABOVE / noise.share, table_cells(table) // 16)
    cdef size_t wanted = max(SAMPLE // (slot_bits + 1), needed)
    cdef size_t step = slots // wanted | 1  # odd, so that it meets every slot of a packed cell
    cdef size_t n = slots // step
    cdef double expected = noise.share * n
    if step > 1:  # a sample may be unlucky
        expected -= 4 * sqrt(expected) + 1
    cdef size_t above = min(<size_t>max(expected, 0), n - 1)
    cdef size_t lifted_by_add = table.depth * (((<size_t>1 << slot_bits) + step - 1) // step)
    cdef uint64_t* values = <uint64_t*>malloc(8 * n) if expected >= 0 else NULL
    noise.measured = False
    in_order()
    noise.rewrites, noise.adds = table.state.rewrites, table.state.adds
    noise.spare_adds = above // (16 * lifted_by_add)
    for level in range(slot_bits + 1):
        if values:
            table.kernels.read(table.cells, 0, step, n, <int>level, values)
            noise.bounds[level] = nth_largest(values, n, above)
            noise.lasting_bounds[level] = nth_largest(
                values, n, above - noise.spare_adds * lifted_by_add)
        else:
            noise.spare_adds, noise.bounds[level] = 0, largest_group(table)
    free(values)
    in_order()
    noise.measured = True


cdef uint64_t largest_group(const Table* table) noexcept nogil:
    if table.kernels.slot_bits:
        return table.state.total
    return table.kernels.summarise(table.cells, table_cells(table)).largest


cdef uint64_t error_bound(const Table* table, Noise* noise, uint64_t estimate) noexcept nogil:
    """For a key with this estimate, or any lower one."""
    cdef size_t level = table.kernels.slot_bits
    if not (
        noise.measured
        and noise.rewrites == table.state.rewrites
        and table.state.adds - noise.adds <= noise.spare_adds
    ):
        measure(table, noise)
    if not table.state.flags & OVERLAPPING:  # or a small counter may once have been a large one
        while level and estimate <= table.kernels.most[level - 1]:
            level -= 1
    cdef const uint64_t* bounds = noise.lasting_bounds
    if table.state.adds == noise.adds:
        bounds = noise.bounds
    return saturating_sum(min(bounds[level], table.state.total), table.state.slack)


cdef void widen_bounds(const Table* table, Noise* noise, uint64_t* lower,
                       uint64_t* upper) noexcept nogil:
    """From a key's estimate in `upper`, and a count that it is sure of in `lower`."""
    cdef uint64_t estimate = min(upper[0], table.kernels.full)
    lower[0] = max(lower[0], estimate - min(estimate, error_bound(table, noise, estimate)))
    if table.state.flags & SATURATED and estimate >= table.kernels.most[0] - table.state.cap_drop:
        upper[0] = table.state.total


cdef uint64_t typical_noise(const Table* table) noexcept nogil:
    """The median estimate of a few keys that were never counted."""
    cdef uint64_t[PROBES] hashes, estimates
    cdef size_t i
    for i in range(<size_t>PROBES):
        hashes[i] = avalanche(i + 1)
    table_query(table, hashes, PROBES, estimates)
    return nth_largest(estimates, PROBES, PROBES // 2)
