"""Rows and n-grams as tuple keys, without the GIL.

A few hundred tuples at a time go through three loops: their items are read, field by field; the
tuples are written out; and those are hashed. Reading bytes just after writing them would stall the
processor.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from countmin cimport COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_WRONG_TYPE, countmin_span
from countmin._blocks.block cimport (
    ARENA_BYTES, HASHES, KEYS_ONLY, block_claim, block_free, block_new, put_key,
)
from countmin._blocks.column cimport NGRAMS
from countmin._keys.encoding cimport (
    AS_TUPLE, ITEM_HEADER, MAX_TUPLE_BYTES, TUPLE_KEY, Key, key_of_bytes, write_item,
)
from countmin._support.buffer cimport buffer_grow
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK

cdef enum:
    MOST_ITEMS = 512  # at a time, so that they stay in the nearest cache
    LEAST_ROWS = 16  # at a time, where a block has room for their items
    OVERRUN = 16  # bytes that write_item may write past an item

# The items of some tuples. Item j of tuple i is keys[i + j * step].
cdef struct Items:
    Block* block  # holds them
    Key* keys
    size_t step
    size_t tuples
    size_t width  # items in a tuple


cdef countmin_status read_fields(const Column* column, size_t start, Items* items,
                                 ItemReader read_items) noexcept nogil:
    """Read the items of up to items.tuples, lowering that to as many as the arena takes."""
    cdef bint overlaps = column.layout == NGRAMS
    cdef size_t place, extra = items.width - 1 if overlaps else 0
    cdef countmin_status status
    cdef Column field
    items.step = 1 if overlaps else items.tuples
    items.block.arena.size = 0
    for place in range(1 if overlaps else items.width):
        field = column.fields[place]
        field.start += column.start + start
        items.block.keys = items.keys + place * items.step
        status = read_items(&field, items.tuples + extra, items.block)
        if status or items.block.size <= extra:
            return status if status else COUNTMIN_NO_MEMORY
        items.tuples = items.block.size - extra
    return COUNTMIN_OK


cdef countmin_status read_some_fields(const Column* column, size_t start, Items* items,
                                      ItemReader read_items) noexcept nogil:
    """read_fields, with fewer tuples or a larger arena until the items of one fit."""
    cdef countmin_status status
    while (status := read_fields(column, start, items, read_items)) == COUNTMIN_NO_MEMORY:
        items.block.arena.size = 0
        if items.tuples > 1:
            items.tuples //= 2
        elif items.block.arena.capacity > 8 * <size_t>MAX_TUPLE_BYTES:
            return COUNTMIN_WRONG_TYPE
        elif not buffer_grow(&items.block.arena, <size_t>ARENA_BYTES):
            break
    return status


cdef inline size_t tuple_size(const Items* items, size_t i, size_t width) noexcept nogil:
    cdef size_t j, size = ITEM_HEADER * width
    for j in range(width):
        size += items.keys[i + j * items.step].size
    return size


cdef inline size_t write_tuples(Items items, size_t width, bint with_forms, Block* block,
                                uint32_t* form_counts) noexcept nogil:
    """Write as many as fit in the block's arena, and say how many."""
    cdef countmin_span* spans = block.spans
    cdef const Key* item
    cdef uint8_t* out
    cdef size_t i, j, size, forms
    for i in range(items.tuples):
        size, forms = tuple_size(&items, i, width), 0
        if with_forms:
            for j in range(width):
                forms += 1 + items.keys[i + j * items.step].item_forms
            form_counts[i] = <uint32_t>forms
        if not likely(size <= <size_t>MAX_TUPLE_BYTES):
            return i
        out = block_claim(block, size + forms + OVERRUN)
        if not out:
            return i
        block.arena.size -= OVERRUN
        spans[i].data, spans[i].size = out, size
        for j in range(width):
            item = &items.keys[i + j * items.step]
            size = item.size
            write_item(out, item)
            out += ITEM_HEADER + size
        for j in range(width if with_forms else 0):
            item = &items.keys[i + j * items.step]
            out[0] = item.form
            if item.item_forms:
                memcpy(out + 1, item.data + item.size, item.item_forms)
            out += 1 + item.item_forms
    return items.tuples


cdef size_t write_overlapping(Items items, Block* block) noexcept nogil:
    """write_tuples for n-grams without forms, which can share their items' bytes."""
    cdef countmin_span* spans = block.spans
    cdef size_t i, n = 1, last = items.width - 1, size = tuple_size(&items, 0, items.width)
    cdef uint8_t* out = block_claim(block, size + OVERRUN) if size <= MAX_TUPLE_BYTES else NULL
    if not out:
        return 0
    cdef size_t room = min(block.arena.capacity - OVERRUN, <size_t>MAX_TUPLE_BYTES) - size
    cdef const uint8_t* first = out
    for i in range(items.width):
        write_item(out, &items.keys[i])
        out += ITEM_HEADER + items.keys[i].size
    spans[0].data, spans[0].size = first, size
    while n < items.tuples and (size := ITEM_HEADER + items.keys[n + last].size) <= room:
        write_item(out, &items.keys[n + last])
        out += size
        room -= size
        first += ITEM_HEADER + items.keys[n - 1].size
        spans[n].data, spans[n].size = first, out - first
        n += 1
    return n


cdef inline void put_tuples(Block* block, size_t n, const uint32_t* form_counts,
                            Output output) noexcept nogil:
    cdef uint64_t seed = 0 if output == KEYS_ONLY else block.table.hashing.murmur_seed
    cdef size_t i, start = block.size
    cdef Key key
    for i in range(n):
        key_of_bytes(&key, <const uint8_t*>block.spans[i].data, block.spans[i].size, True,
                     TUPLE_KEY, AS_TUPLE)
        if output != HASHES:
            key.item_forms = form_counts[i]
        put_key(block, start + i, &key, output, seed)
    block.size += n


cdef size_t extend_block(Block* block, Items items, bint overlaps, Output output) noexcept nogil:
    """Add as many of the tuples as fit, and say how many."""
    cdef uint32_t[MOST_ITEMS] form_counts
    cdef size_t n
    if output != HASHES:
        n = write_tuples(items, items.width, True, block, form_counts)
        put_tuples(block, n, form_counts, output)
        return n
    block.arena.size = 0  # the earlier tuples are hashed
    if overlaps:
        n = write_overlapping(items, block)
    elif items.width == 2:
        n = write_tuples(items, 2, False, block, NULL)
    else:
        n = write_tuples(items, items.width, False, block, NULL)
    put_tuples(block, n, NULL, HASHES)
    return n


cdef size_t tuples_at_a_time(const Column* column) noexcept nogil:
    cdef size_t n = MOST_ITEMS, width = column.field_count
    if column.layout != NGRAMS:
        n = min(max(n // width, <size_t>LEAST_ROWS), BLOCK // width)
    return max(min(n, ARENA_BYTES // (column.item_size + 1)), <size_t>1)


cdef countmin_status read_tuples(const Column* column, Block* block, Output output,
                                 ItemReader read_items) noexcept nogil:
    """Put up to block.size tuples in the block, and at least one. It leaves hashes unfinished.

    COUNTMIN_WRONG_TYPE means that the first is too long to be a key.
    """
    cdef size_t added, wanted = block.size, most = tuples_at_a_time(column)
    cdef countmin_status status = COUNTMIN_OK
    cdef bint is_wide = column.field_count > BLOCK
    cdef Items items
    items.width = column.field_count
    items.block = block_new(block.table, True)
    if not items.block:
        return COUNTMIN_NO_MEMORY
    items.keys = <Key*>malloc(items.width * sizeof(Key)) if is_wide else items.block.keys
    block.size = 0
    while items.keys and block.size < wanted:
        items.tuples = min(wanted - block.size, most)
        status = read_some_fields(column, block.size, &items, read_items)
        if status:
            break
        added = extend_block(block, items, column.layout == NGRAMS, output)
        if not added and tuple_size(&items, 0, items.width) > <size_t>MAX_TUPLE_BYTES:
            status = COUNTMIN_WRONG_TYPE
        if not added or (added < items.tuples and output != HASHES):
            break
    if is_wide:
        free(items.keys)
    block_free(items.block)
    if block.size:  # a fault comes up again when it is first
        return COUNTMIN_OK
    return status if status else COUNTMIN_NO_MEMORY
