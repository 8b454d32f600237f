# One Python object into or out of a sketch. The common case inlines into its caller.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from countmin._engine cimport PLAIN, Engine
from countmin._keys cimport Key
from countmin._lock cimport gil_suffices
from countmin._memo cimport Memo
from countmin._objects cimport TEXT_ROOM
from countmin._reader cimport read_quickly
from countmin._shims cimport likely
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


cdef inline bint hash_for_table(Engine engine, object item, Memo* memo,
                                uint64_t* hash) noexcept:
    """Hash a plain key for a plain sketch that needs no lock. Otherwise give False."""
    cdef Key key
    cdef Pair state
    cdef uint8_t[TEXT_ROOM] room
    if not likely(engine.species == PLAIN and gil_suffices(&engine.lock) and read_quickly(
        item, engine.hashing.murmur_seed, memo != NULL, room, &key, &state
    )):
        return False
    hash[0] = murmur_finish(state)
    return True


cdef inline int add_object(Engine engine, object item, uint64_t count, int64_t at,
                           Memo* memo) except -1:
    cdef uint64_t hash = 0
    if hash_for_table(engine, item, memo, &hash) and likely(count <= table_room(&engine.whole)):
        table_add(&engine.whole, hash, count)
        return 0
    return visit(engine, item, ADD, count, at, memo, NULL)


cdef inline uint64_t estimate_object(Engine engine, object item, Memo* memo) except? 0:
    cdef uint64_t hash = 0
    cdef Answer answer
    if hash_for_table(engine, item, memo, &hash):
        return table_estimate(&engine.whole, hash)
    visit(engine, item, ESTIMATE, 0, 0, memo, &answer)
    return answer.estimate
