# A batch's memory of costly keys. _memo.pyx says why it has one.

from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint16_t, uint64_t

from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Pair


cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT" (object item)

cdef enum:
    LONG_KEY = 64  # bytes that take longer to hash than to look up
    # An object with no more references than this is unlikely to come again in the same batch.
    FEW_REFERENCES = 4
    SLOT_BITS = 16

cdef struct Remembered:
    PyObject* item  # a reference, so that no other object can take its address
    Pair state

cdef struct Memo:
    bint states_suffice  # the sketch keeps no keys, so a recalled object need not be written out
    size_t size
    size_t key_bytes
    Remembered* entries
    uint16_t* slots  # open addressing: an entry's index plus 1, or 0

cdef void remember(Memo* memo, object item, size_t size, Pair state) noexcept
cdef Pair hash_and_remember(Memo* memo, object item, const uint8_t* data, size_t size,
                            uint64_t seed) noexcept
cdef void memo_free(Memo* memo) noexcept


cdef inline void memo_init(Memo* memo, bint keeps_keys) noexcept:
    memo.states_suffice = not keeps_keys
    memo.size = memo.key_bytes = 0
    memo.entries = NULL


cdef inline bint may_recur(object item) noexcept:
    return reference_count(item) > FEW_REFERENCES and isinstance(item, (str, tuple, bytes, int))


cdef inline uint16_t* slot_for(const Memo* memo, const PyObject* item) noexcept:
    cdef size_t slot = <uint64_t><size_t>item * 0x9E3779B97F4A7C15ULL >> 64 - SLOT_BITS
    while memo.slots[slot] and not likely(memo.entries[memo.slots[slot] - 1].item == item):
        slot = slot + 1 & (1 << SLOT_BITS) - 1
    return &memo.slots[slot]


cdef inline bint recall(const Memo* memo, object item, Pair* state) noexcept:
    cdef size_t held = slot_for(memo, <PyObject*>item)[0] if memo.entries else 0
    if held:
        state[0] = memo.entries[held - 1].state
    return held != 0
