"""One Python object of any type into or out of any sketch."""

from libc.stdint cimport uint8_t

from countmin cimport COUNTMIN_OK, countmin_status
from countmin._engine.engine cimport enter
from countmin._engine.lock cimport lock_leave
from countmin._keys.object_hash cimport read_slowly
from countmin._keys.objects cimport TEXT_ROOM, Writer, missing_key_error, writer_free, writer_init


cdef inline int act(Engine engine, Key* key, Pair state, Verb verb, uint64_t count, int64_t at,
                    Answer* answer) except -1:
    cdef countmin_status status = COUNTMIN_OK
    key.hash = murmur_finish(state)
    cdef bint locked = enter(engine)
    if verb == ADD or verb == ADD_AND_ESTIMATE:
        status = engine.add_key(key, count, at, NULL if verb == ADD else &answer.estimate)
    else:
        answer.estimate = engine.estimate_key(key, &answer.lower)
        if verb == RAISE_TO and count >= answer.estimate:
            status = engine.add_key(key, count - answer.estimate, at, NULL)
    lock_leave(&engine.lock, locked)
    if status:
        raise engine.refusal(status, at)
    return 0


cdef int visit(Engine engine, object item, Verb verb, uint64_t count, int64_t at, Memo* memo,
               Answer* answer) except -1:
    """`memo` is a batch's, or null for a key on its own."""
    cdef Key key
    cdef Pair state
    cdef uint8_t[TEXT_ROOM] room
    if read_quickly(item, engine.hashing.murmur_seed, memo, room, &key, &state):
        return act(engine, &key, state, verb, count, at, answer)
    cdef Writer writer
    writer_init(&writer, engine.keeps_keys)
    try:
        if not read_slowly(item, engine.hashing.murmur_seed, &writer, memo, &key, &state):
            raise missing_key_error(item)
        return act(engine, &key, state, verb, count, at, answer)
    finally:
        writer_free(&writer)
