# A batch's memory of costly keys. memo.pyx says why it has one.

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
    TRIAL = 64  # misses without a hit, after which the memo pauses

cdef struct Remembered:
    PyObject* item  # a reference, so that no other object can take its address
    Pair state

cdef struct Memo:
    bint states_suffice  # the sketch keeps no keys, so a recalled object need not be written out
    size_t credit  # how many more misses are allowed
    size_t hits  # that have yet to be added to that
    Py_ssize_t few_references  # more than any object has, while the memo pauses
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
    memo.credit, memo.few_references = TRIAL, FEW_REFERENCES
    memo.size = memo.key_bytes = memo.hits = 0
    memo.entries = NULL


cdef inline void memo_resume(Memo* memo) noexcept:
    """End any pause. A batch calls this once in a block of keys."""
    memo.few_references = FEW_REFERENCES


cdef inline bint may_recur(const Memo* memo, object item) noexcept:
    """Whether to search for the item. `memo` may be null."""
    return (
        memo != NULL
        and reference_count(item) > memo.few_references
        and isinstance(item, (str, tuple, bytes, int))
    )


cdef inline uint16_t* slot_for(const Memo* memo, const PyObject* item) noexcept:
    cdef size_t slot = <uint64_t><size_t>item * 0x9E3779B97F4A7C15ULL >> 64 - SLOT_BITS
    while memo.slots[slot] and not likely(memo.entries[memo.slots[slot] - 1].item == item):
        slot = slot + 1 & (1 << SLOT_BITS) - 1
    return &memo.slots[slot]


cdef inline bint recall(Memo* memo, object item, Pair* state) noexcept:
    cdef size_t held = slot_for(memo, <PyObject*>item)[0] if memo.entries else 0
    if held:
        state[0] = memo.entries[held - 1].state
        memo.hits += 1
    return held != 0
