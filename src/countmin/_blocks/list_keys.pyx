"""Hashes the objects of a list, a tuple or an object array into a block.

Plain keys are hashed as they come, by one tight loop. The others are put off, then written out
together, then hashed together: reading bytes just after writing them would stall the processor.
"""

from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from countmin._blocks.block cimport block_claim, missing_flags, put_state
from countmin._blocks.column cimport SEQUENCE
from countmin._keys.encoding cimport Key, key_extent, key_of_float, key_state
from countmin._keys.memo cimport may_recur, memo_resume
from countmin._keys.object_hash cimport read_quickly, read_slowly
from countmin._keys.objects cimport (
    TEXT_ROOM, Writer, Written, key_of_written, missing_key_error, write_object, writer_free,
    writer_init,
)
from countmin._support.buffer cimport copy_bytes
from countmin._support.shims cimport likely, prefetch
from countmin.cmsketch_core cimport BLOCK, Pair

cdef enum:
    LOOKAHEAD = 24  # objects
    KEPT_KEYS = 512  # at a time, so that their bytes are still in cache when they are compared
    MOST_PUT_OFF = 256
    MOST_WRITTEN_BYTES = 1 << 14

cdef enum Keeping:
    HASHES_ONLY
    COPIES
    BORROWED  # the objects' own bytes

# The objects still to be read.
cdef struct Pointers:
    const char* first
    Py_ssize_t stride
    Py_ssize_t length

cdef struct PutOff:
    size_t most
    size_t size
    size_t places[MOST_PUT_OFF]  # in the block


cdef inline Pointers find_pointers(const Column* column) noexcept:
    cdef PyObject* sequence = <PyObject*>column.data
    if column.layout != SEQUENCE:
        return Pointers(column.data + column.start * column.stride, column.stride, column.length)
    return Pointers(
        <const char*>PySequence_Fast_ITEMS(<object>sequence) + column.start * sizeof(void*),
        sizeof(void*),
        min(column.length, PySequence_Fast_GET_SIZE(<object>sequence) - column.start),
    )


cdef inline PyObject* pointer_at(Pointers pointers, Py_ssize_t i) noexcept:
    cdef PyObject* item = NULL
    memcpy(&item, pointers.first + i * pointers.stride, sizeof(item))  # maybe unaligned
    return item


cdef inline bint keep(Block* block, size_t i, Key* key, bint in_place) noexcept:
    """Store the key. False if there is no room for a copy of its bytes."""
    cdef size_t extent = key_extent(key)
    cdef uint8_t* copy
    if not in_place and extent:
        copy = block_claim(block, extent)
        if not copy:
            return False
        copy_bytes(copy, key.data, extent)
        key.data = copy
    block.keys[i] = key[0]
    return True


cdef inline void read_plain_keys(Pointers pointers, Block* block, Keeping keeping,
                                 Memo* memo, PutOff* put_off) noexcept:
    """Extend the block until enough keys are put off."""
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef PyObject* item
    cdef Key key
    cdef Pair state
    cdef uint8_t[TEXT_ROOM] room
    cdef Py_ssize_t i = block.size
    cdef Py_ssize_t end = min(
        pointers.length, <Py_ssize_t>BLOCK if keeping == HASHES_ONLY else <Py_ssize_t>KEPT_KEYS)
    put_off.size = 0
    while i < end:
        if likely(i + LOOKAHEAD < pointers.length):
            item = pointer_at(pointers, i + LOOKAHEAD)
            prefetch(<const char*>item + 8)  # its type
            prefetch(<const char*>item + 64)  # its text
        item = pointer_at(pointers, i)
        i += 1
        if likely(
            item != NULL
            and read_quickly(<object>item, seed, memo, room, &key, &state)
            and (keeping == HASHES_ONLY or keep(
                block, i - 1, &key, keeping == BORROWED and likely(key.data != &room[8])))
        ):
            put_state(block, i - 1, state)
        else:
            put_off.places[put_off.size] = i - 1
            put_off.size += 1
            if put_off.size == put_off.most:
                break
    block.size = i


cdef void read_hashes(Pointers pointers, Block* block, Memo* memo, PutOff* put_off) noexcept:
    read_plain_keys(pointers, block, HASHES_ONLY, memo, put_off)


cdef void read_copies(Pointers pointers, Block* block, Memo* memo, PutOff* put_off) noexcept:
    read_plain_keys(pointers, block, COPIES, memo, put_off)


cdef void read_borrowed(Pointers pointers, Block* block, Memo* memo, PutOff* put_off) noexcept:
    read_plain_keys(pointers, block, BORROWED, memo, put_off)


# Called through pointers, so that none is inlined and each loop has all the registers to itself.
ctypedef void (*Loop)(Pointers, Block*, Memo*, PutOff*) noexcept
cdef Loop[3] LOOPS = [read_hashes, read_copies, read_borrowed]


cdef void hash_written(Writer* writer, const Written* written, const size_t* places, size_t n,
                       Block* block) noexcept:
    cdef uint64_t seed = block.table.hashing.murmur_seed
    cdef Key key
    cdef size_t j
    for j in range(n):
        key_of_written(&key, writer, &written[j])
        put_state(block, places[j], key_state(&key, seed))
    writer.bytes.size = 0


cdef int skip_missing(object item, const Column* column, Block* block, size_t i) except -1:
    if column.layout == SEQUENCE:
        raise missing_key_error(item)
    missing_flags(block)[i] = True
    put_state(block, i, Pair(0, 0))
    if block.keys:
        key_of_float(&block.keys[i], 0)
    return 0


cdef int read_put_off_keys(const Column* column, Block* block, PutOff* put_off, Writer* writer,
                           Memo* memo) except -1:
    """False if the block had to end before one of them."""
    cdef Written[MOST_PUT_OFF] written
    cdef size_t j, i, waiting = 0, end = block.size
    cdef Pointers pointers
    cdef PyObject* pointer
    cdef Key key
    cdef Pair state
    try:
        for j in range(put_off.size):
            block.size = i = put_off.places[j]
            pointers = find_pointers(column)
            if <Py_ssize_t>i >= pointers.length:  # without a GIL, a wait lets other threads in
                return False
            pointer = pointer_at(pointers, i)
            item = <object>pointer if pointer else None
            if block.keys or may_recur(memo, item):
                if not read_slowly(item, block.table.hashing.murmur_seed, writer, memo, &key,
                                   &state):
                    skip_missing(item, column, block, i)
                elif not block.keys or keep(block, i, &key, False):
                    put_state(block, i, state)
                elif i:
                    return False
                else:
                    raise MemoryError()
            else:
                write_object(writer, item, 0, &written[waiting])
                if written[waiting].is_missing:
                    skip_missing(item, column, block, i)
                else:
                    put_off.places[waiting] = i
                    waiting += 1
            if writer.bytes.size > MOST_WRITTEN_BYTES:
                hash_written(writer, written, put_off.places, waiting, block)
                waiting = 0
            if writer.conversions:  # which may have changed the list, so read the rest again
                end, put_off.most = i + 1, 1
                break
    finally:
        hash_written(writer, written, put_off.places, waiting, block)
    block.size = end
    return True


cdef int read_object_keys(const Column* column, Block* block, Memo* memo,
                          bint may_borrow) except -1:
    """Read up to a block. If this raises, the block holds the keys before the bad one.

    `may_borrow` says that no Python code will run before the block is used, so no object can go.
    """
    cdef PutOff put_off
    cdef Writer writer
    block.size = block.arena.size = 0
    block.any_missing = False
    memo_resume(memo)
    put_off.most = 1 if block.keys else MOST_PUT_OFF  # kept keys fill the arena in order
    if block.keys and may_borrow:
        LOOPS[<int>BORROWED](find_pointers(column), block, memo, &put_off)
        block.size -= put_off.size  # that key may run code, so it starts the next block
        if block.size:
            return 0
    writer_init(&writer, block.keys != NULL)
    try:
        while True:
            LOOPS[<int>(COPIES if block.keys else HASHES_ONLY)](
                find_pointers(column), block, memo, &put_off)
            if not (put_off.size and read_put_off_keys(column, block, &put_off, &writer, memo)):
                return 0
    finally:
        writer_free(&writer)
