"""Remembers, for one batch, the hashes of the costly objects that come again and again.

A dict looks such an object up by its cached hash and its address, however long it is. Without this,
a list that refers to a few long strings would be counted faster by a Counter.

Many references only suggest that an object will come again, since other containers may hold them.
So hits must pay for misses. When they do not, the memo pauses, and then tries again.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport calloc, free

from countmin._keys.encoding cimport AS_BYTES, BYTES_KEY, Key, key_of_bytes, key_state
from countmin._support.spares cimport Spares, keep_spare, take_spare

cdef enum:
    MOST_OBJECTS = 1 << 14
    MOST_BYTES = 1 << 24  # of keys that a generator would have let go
    MOST_CREDIT = 4096
    # Until the memo is full, these make an object worth a miss.
    COSTLY_KEY = 256  # bytes
    MANY_REFERENCES = 32

cdef size_t ENTRY_BYTES = MOST_OBJECTS * sizeof(Remembered)
cdef Spares spares  # with empty slots


cdef void remember(Memo* memo, object item, size_t size, Pair state) noexcept:
    """Keep the state of an immutable key that recall() missed, if there is room."""
    cdef bint has_room = memo.size < MOST_OBJECTS and memo.key_bytes + size <= MOST_BYTES
    memo.credit += memo.hits * (32 if has_room else 1)  # with room, a miss leads to more hits
    memo.hits = 0
    if not (has_room and (size >= COSTLY_KEY or reference_count(item) >= MANY_REFERENCES)):
        memo.credit = min(memo.credit, <size_t>MOST_CREDIT) - 1
        if not memo.credit:
            memo.credit, memo.few_references = TRIAL, PY_SSIZE_T_MAX
    if not memo.entries:
        memo.entries = <Remembered*>take_spare(&spares)
        if not memo.entries:
            memo.entries = <Remembered*>calloc(1, ENTRY_BYTES + (2 << SLOT_BITS))
        if not memo.entries:
            return
        memo.slots = <uint16_t*>(memo.entries + <size_t>MOST_OBJECTS)
    if has_room:
        Py_INCREF(item)
        memo.entries[memo.size].item = <PyObject*>item
        memo.entries[memo.size].state = state
        memo.size += 1
        memo.key_bytes += size
        slot_for(memo, <PyObject*>item)[0] = <uint16_t>memo.size


cdef Pair hash_and_remember(Memo* memo, object item, const uint8_t* data, size_t size,
                            uint64_t seed) noexcept:
    """For a str or bytes that is read in place. Given its Key, callers would keep it in memory."""
    cdef Key key
    key_of_bytes(&key, data, size, True, BYTES_KEY, AS_BYTES)
    cdef Pair state = key_state(&key, seed)
    remember(memo, item, size, state)
    return state


cdef void memo_free(Memo* memo) noexcept:
    while memo.size:  # latest first, so that no search meets a gap
        memo.size -= 1
        slot_for(memo, memo.entries[memo.size].item)[0] = 0
        Py_DECREF(<object>memo.entries[memo.size].item)
    if memo.entries and not keep_spare(&spares, memo.entries):
        free(memo.entries)
