# One Python object into or out of a sketch. The common case inlines into its caller.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from countmin._blocks.numbers cimport no_time
from countmin._engine.engine cimport Engine, can_queue, enqueue, settle
from countmin._engine.lock cimport gil_suffices
from countmin._engine.noise cimport Noise
from countmin._keys.encoding cimport Key
from countmin._keys.memo cimport Memo
from countmin._keys.object_hash cimport read_quickly
from countmin._keys.objects cimport TEXT_ROOM
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport Pair, murmur_finish, table_estimate

cdef enum Action:
    ADD
    ADD_AND_ESTIMATE
    ESTIMATE
    BOUND
    RAISE_TO  # add what the key's estimate lacks of `count`
    HASH  # only give the key's hash, as `estimate`

cdef struct Answer:
    uint64_t estimate
    uint64_t lower  # after BOUND
    Noise* noise  # for BOUND

cdef int act_on_object(Engine engine, object item, Action action, uint64_t count, int64_t at,
                       Memo* memo, Answer* answer) except -1


cdef inline bint hash_quickly(Engine engine, object item, Memo* memo, uint8_t* room,
                              Key* key) noexcept:
    """False if the key is not one of the plainest. `room` has TEXT_ROOM bytes."""
    cdef Pair state
    if not likely(read_quickly(item, engine.counts.hashing.murmur_seed, memo, room, key, &state)):
        return False
    key.hash = murmur_finish(state)
    return True


cdef inline bint enqueue_object(Engine engine, object item, bint keeps_keys, uint64_t count,
                                Memo* memo) noexcept:
    cdef uint8_t[TEXT_ROOM] room
    cdef Key key
    cdef Pair state
    return read_quickly(
        item, engine.counts.hashing.murmur_seed, memo, room, &key, &state
    ) and enqueue(engine, &key, state, keeps_keys, count)


cdef inline int add_object(Engine engine, object item, uint64_t count, int64_t at,
                           Memo* memo) except -1:
    if likely(
        at == no_time() and not engine.needs_times and gil_suffices(&engine.lock)
        and can_queue(engine, count)
    ):
        # Two copies, so that a sketch that keeps no keys has its key in registers alone.
        if not engine.counts.keeps_keys:
            if enqueue_object(engine, item, False, count, memo):
                return 0
        elif enqueue_object(engine, item, True, count, memo):
            return 0
    return act_on_object(engine, item, ADD, count, at, memo, NULL)


cdef inline uint64_t estimate_object(Engine engine, object item, Memo* memo) except? 0:
    cdef uint8_t[TEXT_ROOM] room
    cdef Key key
    cdef Answer answer
    if likely(not engine.counts.keeps_keys and gil_suffices(&engine.lock)) and hash_quickly(
        engine, item, memo, room, &key
    ):
        settle(engine)
        return table_estimate(&engine.counts.table, key.hash)
    act_on_object(engine, item, ESTIMATE, 0, 0, memo, &answer)
    return answer.estimate
