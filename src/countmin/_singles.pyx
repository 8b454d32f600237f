"""One Python object of any type into or out of any sketch."""

from countmin cimport countmin_status
from countmin._engine cimport enter
from countmin._keys cimport buffer_free, buffer_init, missing_key_error, read_any_key
from countmin._lock cimport lock_leave


cdef inline int encode(Engine engine, object item, Key* key, Buffer* scratch) except -1:
    cdef uint64_t seed = engine.hashing.murmur_seed
    cdef Pair state
    if not likely(read_plain_key(item, seed, key, &state, scratch.data)):
        if not read_any_key(item, seed, key, &state, scratch):
            raise missing_key_error(item)
    key.hash = murmur_finish(state)
    return 0


cdef int require_key(Engine engine, object item, Key* key, Buffer* scratch) except -1:
    return encode(engine, item, key, scratch)


cdef int add_any(Engine engine, object item, uint64_t count, int64_t at,
                 uint64_t* estimate) except -1:
    cdef Key key
    cdef Buffer scratch
    cdef bint locked
    cdef countmin_status status
    buffer_init(&scratch)
    try:
        encode(engine, item, &key, &scratch)
        locked = enter(engine)
        status = engine.add_key(&key, count, at, estimate)
        lock_leave(&engine.lock, locked)
    finally:
        buffer_free(&scratch)
    if status:
        raise engine.refusal(status, at)
    return 0


cdef int estimate_any(Engine engine, object item, uint64_t* estimate) except -1:
    cdef Key key
    cdef Buffer scratch
    cdef bint locked
    buffer_init(&scratch)
    try:
        encode(engine, item, &key, &scratch)
        locked = enter(engine)
        estimate[0] = engine.estimate_key(&key)
        lock_leave(&engine.lock, locked)
    finally:
        buffer_free(&scratch)
    return 0
