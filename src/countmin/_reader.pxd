# One Python object to a key and the state of its hash. Given a memo, these may fill in only the
# state.

from libc.stdint cimport uint8_t, uint64_t

from countmin._keys cimport Key, key_state
from countmin._memo cimport LONG_KEY, Memo, may_recur, recall, remember
from countmin._objects cimport (
    Writer, Written, key_of_written, read_ascii, read_bytes, read_number, read_plain_key,
    read_short_text, write_object,
)
from countmin.cmsketch_core cimport Pair


cdef inline bint hash_in_place(object item, uint64_t seed, const Memo* memo, const Key* key,
                               Pair* state) noexcept:
    if key.size >= LONG_KEY and memo and may_recur(item):
        return recall(memo, item, state)
    state[0] = key_state(key, seed)
    return True


cdef inline bint read_quickly(object item, uint64_t seed, const Memo* memo, uint8_t* room, Key* key,
                              Pair* state) noexcept:
    """False if the item is for read_slowly. `room` has TEXT_ROOM bytes."""
    # Each type has a key_state of its own, compiled for what is known of it.
    if read_ascii(item, key):
        return hash_in_place(item, seed, memo, key, state)
    if read_number(item, key):
        state[0] = key_state(key, seed)
        return True
    if read_bytes(item, key):
        return hash_in_place(item, seed, memo, key, state)
    if memo and may_recur(item):
        return recall(memo, item, state)
    if not read_short_text(item, key, room):
        return False
    state[0] = key_state(key, seed)
    return True


cdef inline int read_slowly(object item, uint64_t seed, Writer* writer, Memo* memo, Key* key,
                            Pair* state) except -1:
    """False for a missing value. This may run Python code."""
    cdef Written written
    cdef size_t conversions = writer.conversions
    cdef bint memorable = memo != NULL and may_recur(item)
    if memorable and recall(memo, item, state):
        return True
    if not (memorable and read_plain_key(item, key)):
        write_object(writer, item, &written)
        if written.is_missing:
            return False
        key_of_written(key, writer, &written)
        memorable &= writer.conversions == conversions
    state[0] = key_state(key, seed)
    if memorable:
        remember(memo, item, key.size, state[0])
    return True
