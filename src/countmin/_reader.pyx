"""Remembers, for one batch, the hashes of the costly objects that come again and again.

A dict looks such an object up by its cached hash and its address, however long it is. Without this,
a list that refers to a few long strings would be counted faster by a Counter.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport malloc
from libc.string cimport memset

from countmin._objects cimport IMMUTABLE, MISSING, read_other_key

cdef enum:
    SLOT_BITS = 16
    MOST_OBJECTS = 1 << 14
    MOST_BYTES = 1 << 24  # of keys that a generator would have let go
    WARM_UP = 100  # keys that repay clearing the slots


cdef inline size_t find_slot(const Reader* reader, const PyObject* item) noexcept:
    cdef size_t slot = <uint64_t><size_t>item * 0x9E3779B97F4A7C15ULL >> 64 - SLOT_BITS
    while reader.slots[slot] and not likely(reader.remembered[reader.slots[slot] - 1].item == item):
        slot = slot + 1 & (1 << SLOT_BITS) - 1
    return slot


cdef void start_remembering(Reader* reader) noexcept:
    """Without the memory, every key is simply hashed."""
    reader.remembered = <Remembered*>malloc(MOST_OBJECTS * sizeof(Remembered) + (2 << SLOT_BITS))
    if reader.remembered:
        reader.slots = <uint16_t*>(reader.remembered + <size_t>MOST_OBJECTS)
        memset(reader.slots, 0, 2 << SLOT_BITS)
        reader.remembered_count = reader.remembered_bytes = 0


cdef void forget(Reader* reader) noexcept:
    cdef size_t i
    for i in range(reader.remembered_count):
        Py_DECREF(<object>reader.remembered[i].item)
    free(reader.remembered)


cdef int read_slowly(Reader* reader, object item, Key* key, Pair* state) except -1:
    """Returns whether the item is a key, and not a missing value. This may run Python code."""
    cdef size_t slot = 0
    cdef bint may_recur = (
        reader.remembers
        and reference_count(item) > FEW_REFERENCES
        and isinstance(item, (str, bytes, tuple, int))
    )
    if may_recur and not reader.remembered:
        may_recur = False
        reader.met += 1
        if reader.met == WARM_UP:
            start_remembering(reader)
    if may_recur:
        slot = find_slot(reader, <PyObject*>item)
        if reader.slots[slot]:
            state[0] = reader.remembered[reader.slots[slot] - 1].state
            return True

    cdef int reading = IMMUTABLE
    if not read_plain_key(item, key):
        reading = read_other_key(item, key, &reader.scratch)
        if reading == MISSING:
            return False
    state[0] = key_state(key, reader.seed)

    if (
        may_recur
        and reading == IMMUTABLE
        and reader.remembered_count < MOST_OBJECTS
        and reader.remembered_bytes + key.size <= MOST_BYTES
    ):
        Py_INCREF(item)
        reader.remembered[reader.remembered_count].item = <PyObject*>item
        reader.remembered[reader.remembered_count].state = state[0]
        reader.remembered_count += 1
        reader.remembered_bytes += key.size
        reader.slots[slot] = <uint16_t>reader.remembered_count
    return True
