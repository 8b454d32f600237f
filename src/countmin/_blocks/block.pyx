"""Where blocks come from."""

from libc.stdlib cimport free, malloc

from countmin._support.buffer cimport buffer_free, buffer_init
from countmin._support.spares cimport Spares, keep_spare, take_spare

cdef Spares spares


cdef Block* block_new(const Table* table, bint keeps_keys) noexcept nogil:
    cdef Block* block = <Block*>take_spare(&spares)
    if not block:
        block = <Block*>malloc(sizeof(Block) + BLOCK * sizeof(Key))
        if not block:
            return NULL
        buffer_init(&block.arena)
        block.arena.capacity = 0  # the first claim then takes a full arena
    block.keys = <Key*>(block + 1) if keeps_keys else NULL
    block.table = table
    return block


cdef void block_free(Block* block) noexcept nogil:
    if block and not (block.arena.capacity <= ARENA_BYTES and keep_spare(&spares, block)):
        buffer_free(&block.arena)
        free(block)
