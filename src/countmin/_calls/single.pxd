# One Python object into or out of a sketch. The common case inlines into its caller.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from countmin._engine.engine cimport PLAIN, Engine
from countmin._engine.lock cimport gil_suffices
from countmin._keys.encoding cimport Key
from countmin._keys.memo cimport Memo
from countmin._keys.object_hash cimport read_quickly
from countmin._keys.objects cimport TEXT_ROOM
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Pair, murmur_finish, table_add, table_estimate, table_room

cdef enum Verb:
    ADD
    ADD_AND_ESTIMATE
    ESTIMATE
    RAISE_TO  # add what the key's estimate lacks of `count`

cdef struct Answer:
    uint64_t estimate
    uint64_t lower  # after ESTIMATE

cdef int visit(Engine engine, object item, Verb verb, uint64_t count, int64_t at, Memo* memo,
               Answer* answer) except -1


cdef inline bint hash_unlocked(Engine engine, object item, Memo* memo, uint8_t* room,
                               Key* key) noexcept:
    """Hash a plain key for a sketch that needs no lock. Otherwise give False."""
    cdef Pair state
    if not likely(gil_suffices(&engine.lock) and read_quickly(
        item, engine.hashing.murmur_seed, memo, room, key, &state
    )):
        return False
    key.hash = murmur_finish(state)
    return True


cdef inline int add_object(Engine engine, object item, uint64_t count, int64_t at,
                           Memo* memo) except -1:
    cdef uint8_t[TEXT_ROOM] room
    cdef Key key
    if likely(engine.species == PLAIN and count <= table_room(&engine.whole)):
        if hash_unlocked(engine, item, memo, room, &key):
            table_add(&engine.whole, key.hash, count)
            return 0
    return visit(engine, item, ADD, count, at, memo, NULL)


cdef inline uint64_t estimate_object(Engine engine, object item, Memo* memo) except? 0:
    cdef uint8_t[TEXT_ROOM] room
    cdef Key key
    cdef Answer answer
    if likely(not engine.keeps_keys) and hash_unlocked(engine, item, memo, room, &key):
        return table_estimate(&engine.whole, key.hash)
    visit(engine, item, ESTIMATE, 0, 0, memo, &answer)
    return answer.estimate
