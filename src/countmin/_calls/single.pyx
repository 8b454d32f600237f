"""One Python object of any type into or out of any sketch."""

from countmin cimport COUNTMIN_OK, countmin_status
from countmin._engine.counts cimport counts_estimate
from countmin._engine.engine cimport enter
from countmin._engine.lock cimport lock_leave
from countmin._engine.noise cimport widen_bounds
from countmin._keys.object_hash cimport read_slowly
from countmin._keys.objects cimport Writer, missing_key_error, writer_free, writer_init


cdef inline int act_on_key(Engine engine, Key* key, Pair state, Action action, uint64_t count,
                           int64_t at, Answer* answer) except -1:
    cdef countmin_status status = COUNTMIN_OK
    if action == HASH:
        answer.estimate = murmur_finish(state)
        return 0
    cdef int entered = enter(engine)
    if action == ADD or action == ADD_AND_ESTIMATE:
        status = engine.add_key(key, state, count, at, NULL if action == ADD else &answer.estimate)
    else:
        settle(engine)
        key.hash = murmur_finish(state)
        answer.estimate = counts_estimate(&engine.counts, key, &answer.lower)
        if action == BOUND:
            widen_bounds(&engine.counts.table, answer.noise, &answer.lower, &answer.estimate)
        elif action == RAISE_TO:
            # Other processes may have added since `s[key] += n` read, and n must not be lost.
            if engine.has_read and engine.read_hash == key.hash and count >= engine.read_estimate:
                answer.estimate = min(answer.estimate, engine.read_estimate)
            if count >= answer.estimate:
                status = engine.add_key(key, state, count - answer.estimate, at, NULL)
        elif engine.lock.is_shared:
            engine.has_read, engine.read_hash = True, key.hash
            engine.read_estimate = answer.estimate
    lock_leave(&engine.lock, entered)
    if status:
        raise engine.refusal(status, at)
    return 0


cdef int act_on_object(Engine engine, object item, Action action, uint64_t count, int64_t at,
                       Memo* memo, Answer* answer) except -1:
    """`memo` is a batch's, or null for a key on its own."""
    cdef Key key
    cdef Pair state
    cdef uint8_t[TEXT_ROOM] room
    if read_quickly(item, engine.counts.hashing.murmur_seed, memo, room, &key, &state):
        return act_on_key(engine, &key, state, action, count, at, answer)
    cdef Writer writer
    writer_init(&writer, engine.counts.keeps_keys)
    try:
        if not read_slowly(item, engine.counts.hashing.murmur_seed, &writer, memo, &key, &state):
            raise missing_key_error(item)
        return act_on_key(engine, &key, state, action, count, at, answer)
    finally:
        writer_free(&writer)
