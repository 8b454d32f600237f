# One Python object to a key and the state of its hash. Given a memo whose `states_suffice`, these
# may fill in only the state.

from libc.stdint cimport uint8_t, uint64_t

from countmin._keys.encoding cimport TIME_BYTES, Key, key_of_tagged, key_state
from countmin._keys.memo cimport LONG_KEY, Memo, hash_and_remember, may_recur, recall, remember
from countmin._keys.objects cimport (
    Writer, Written, key_of_written, read_ascii, read_bytes, read_number, read_short_text,
    write_object,
)
from countmin._keys.times cimport is_plain_time, plain_time_tail
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Pair


cdef inline void hash_in_place(object item, uint64_t seed, Memo* memo, const Key* key,
                               Pair* state) noexcept:
    if likely(key.size < LONG_KEY) or not may_recur(memo, item):
        state[0] = key_state(key, seed)
    elif not likely(recall(memo, item, state)):
        state[0] = hash_and_remember(memo, item, key.data, key.size, seed)


cdef inline bint read_quickly(object item, uint64_t seed, Memo* memo, uint8_t* room, Key* key,
                              Pair* state) noexcept:
    """False if the item is for read_slowly. `room` has TEXT_ROOM bytes."""
    # Each type has a key_state of its own, compiled for what is known of it.
    if read_ascii(item, key):
        hash_in_place(item, seed, memo, key, state)
    elif read_number(item, key):
        state[0] = key_state(key, seed)
    elif read_bytes(item, key):
        hash_in_place(item, seed, memo, key, state)
    elif memo and memo.states_suffice and may_recur(memo, item):
        return recall(memo, item, state)
    elif read_short_text(item, key, room):
        state[0] = key_state(key, seed)
    elif not isinstance(item, tuple) and is_plain_time(item):  # the first test is the quicker
        key_of_tagged(key, plain_time_tail(item), TIME_BYTES)
        state[0] = key_state(key, seed)
        return key.tail.first != 0
    else:
        return False
    return True


cdef inline int read_slowly(object item, uint64_t seed, Writer* writer, Memo* memo, Key* key,
                            Pair* state) except -1:
    """False for a missing value. This may run Python code."""
    cdef Written written
    cdef size_t conversions = writer.conversions
    cdef bint memorable = memo != NULL and memo.states_suffice and may_recur(memo, item)
    if memorable and recall(memo, item, state):
        return True
    write_object(writer, item, 0, &written)
    if written.is_missing:
        return False
    key_of_written(key, writer, &written)
    state[0] = key_state(key, seed)
    if memorable and writer.conversions == conversions:
        remember(memo, item, key.size, state[0])
    return True
