"""Hashes the objects of a list, a tuple or an object array into a block."""

from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from countmin._block cimport block_claim, missing_flags, put_state
from countmin._buffer cimport copy_bytes
from countmin._columns cimport SEQUENCE
from countmin._keys cimport Key, key_extent, key_of_float
from countmin._objects cimport missing_key_error
from countmin._reader cimport read_quickly, read_slowly
from countmin._shims cimport likely, prefetch
from countmin.cmsketch_core cimport BLOCK, Pair

cdef enum:
    LOOKAHEAD = 24  # objects

# A block's worth of pointers to objects.
cdef struct Pointers:
    const char* first
    Py_ssize_t stride
    Py_ssize_t length


cdef inline Pointers find_pointers(const Column* column) noexcept:
    cdef PyObject* sequence = <PyObject*>column.data
    cdef Py_ssize_t n = min(column.length, <Py_ssize_t>BLOCK)
    if column.layout != SEQUENCE:
        return Pointers(column.data + column.start * column.stride, column.stride, n)
    return Pointers(
        <const char*>PySequence_Fast_ITEMS(<object>sequence) + column.start * sizeof(void*),
        sizeof(void*),
        min(n, PySequence_Fast_GET_SIZE(<object>sequence) - column.start),
    )


cdef inline PyObject* pointer_at(Pointers pointers, Py_ssize_t i) noexcept:
    cdef PyObject* item = NULL
    memcpy(&item, pointers.first + i * pointers.stride, sizeof(item))  # maybe unaligned
    return item


cdef inline bint keep(Block* block, size_t i, Key* key) noexcept:
    """Store the key with a copy of its bytes, as its object may be gone by the time it is used."""
    cdef size_t extent = key_extent(key)
    cdef uint8_t* copy
    if extent:
        copy = block_claim(block, extent)
        if not copy:
            return False
        copy_bytes(copy, key.data, extent)
        key.data = copy
    block.keys[i] = key[0]
    return True


cdef inline bint read_unusual(PyObject* pointer, const Column* column, Block* block,
                              Reader* reader) except -1:
    """Put one more key in the block. False if the block must end before it."""
    cdef size_t i = block.size
    cdef Key key
    cdef Pair state
    item = <object>pointer if pointer else None  # a reference, as the list may drop it
    if not read_slowly(reader, item, &key, &state):
        if column.layout == SEQUENCE:
            raise missing_key_error(item)
        missing_flags(block)[i] = True
        key_of_float(&key, 0)
        state = key.tail
    if block.keys and not keep(block, i, &key):
        if not i:
            raise MemoryError()
        return False
    put_state(block, i, state)
    return True


cdef inline int read_objects(const Column* column, Block* block, Reader* reader,
                             bint keeping) except -1:
    cdef Pointers pointers = find_pointers(column)
    cdef uint64_t seed = reader.seed
    cdef PyObject* item
    cdef Key key
    cdef Pair state
    cdef Py_ssize_t i = 0
    while i < pointers.length:
        if likely(i + LOOKAHEAD < pointers.length):
            item = pointer_at(pointers, i + LOOKAHEAD)
            prefetch(<const char*>item + 8)  # its type
            prefetch(<const char*>item + 64)  # its text
        item = pointer_at(pointers, i)
        if likely(
            item != NULL
            and read_quickly(<object>item, seed, not keeping, &key, &state)
            and (not keeping or keep(block, i, &key))
        ):
            put_state(block, i, state)
        else:
            block.size = i
            if not read_unusual(item, column, block, reader):
                break
            pointers = find_pointers(column)  # that may have run code that changed the list
        i += 1
    block.size = i
    return 0


cdef int read_object_keys(const Column* column, Block* block, Reader* reader) except -1:
    """Read up to a block. If this raises, the block holds the keys before the bad one."""
    block.arena.size = 0
    block.any_missing = False
    # Each call is compiled for its own case.
    if block.keys:
        return read_objects(column, block, reader, True)
    return read_objects(column, block, reader, False)
