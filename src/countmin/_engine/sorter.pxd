# Events that come out of order fall in several parts by turns. Sorted by part, they can still be
# counted many at a time. Each part gets its events in their order.

from libc.stdint cimport uint16_t, uint64_t

from countmin._blocks.block cimport Block
from countmin._engine.counts cimport Counts, part_add
from countmin._keys.encoding cimport Key

cdef enum:
    BINS = 16  # part p goes in bin p % BINS
    BIN_SIZE = 128

cdef struct Sorter:
    Counts* counts
    const Block* block
    size_t parts[BINS]
    size_t sizes[BINS]
    uint16_t places[BINS][BIN_SIZE]  # in the block


cdef inline void sorter_init(Sorter* sorter, Counts* counts, const Block* block) noexcept nogil:
    cdef size_t bin
    sorter.counts, sorter.block = counts, block
    for bin in range(<size_t>BINS):
        sorter.sizes[bin] = sorter.parts[bin] = 0


cdef inline void empty_bin(Sorter* sorter, size_t bin) noexcept nogil:
    cdef const Block* block = sorter.block
    cdef uint64_t[BIN_SIZE] hashes, counts
    cdef Key[BIN_SIZE] keys
    cdef size_t i, place, n = sorter.sizes[bin]
    if not n:
        return
    for i in range(n):
        place = sorter.places[bin][i]
        hashes[i] = block.hashes[place]
        if block.counts:
            counts[i] = block.counts[place]
        if block.keys:
            keys[i] = block.keys[place]
    part_add(&sorter.counts.parts[sorter.parts[bin]], hashes, &keys[0] if block.keys else NULL,
             &counts[0] if block.counts else NULL, n, NULL)
    sorter.sizes[bin] = 0


cdef inline void sorter_finish(Sorter* sorter) noexcept nogil:
    cdef size_t bin
    for bin in range(<size_t>BINS):
        empty_bin(sorter, bin)


cdef inline void sorter_add(Sorter* sorter, size_t part, size_t start, size_t end) noexcept nogil:
    """Take the block's events from `start` to `end`, which all fall in one part."""
    cdef const Block* block = sorter.block
    cdef size_t place, bin = part % BINS
    if sorter.parts[bin] != part or sorter.sizes[bin] + end - start > BIN_SIZE:
        empty_bin(sorter, bin)
        sorter.parts[bin] = part
    if end - start > BIN_SIZE:
        part_add(&sorter.counts.parts[part], block.hashes + start,
                 block.keys + start if block.keys else NULL,
                 block.counts + start if block.counts else NULL, end - start, NULL)
        return
    for place in range(start, end):
        sorter.places[bin][sorter.sizes[bin]] = <uint16_t>place
        sorter.sizes[bin] += 1
