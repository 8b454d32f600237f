# One Python object into or out of a sketch. All of it inlines into the methods that users call.

from libc.stdint cimport int64_t, uint64_t

from countmin cimport countmin_status
from countmin._engine cimport Engine, enter
from countmin._keys cimport (
    Buffer, Key, buffer_free, buffer_init, missing_key_error, read_any_key, read_plain_key,
)
from countmin._lock cimport lock_leave
from countmin._shims cimport likely


cdef inline int require_key(Engine engine, object item, Key* key, Buffer* scratch) except -1:
    if not read_any_key(item, engine.hashing.murmur_seed, key, scratch):
        raise missing_key_error(item)
    return 0


cdef inline int add_encoded(Engine engine, const Key* key, uint64_t count, int64_t at,
                            uint64_t* estimate) except -1:
    cdef bint locked = enter(engine)
    cdef countmin_status status = engine.add_key(key, count, at, estimate)
    lock_leave(&engine.lock, locked)
    if status:
        raise engine.refusal(status, at)
    return 0


cdef inline int estimate_encoded(Engine engine, const Key* key, uint64_t* estimate) except -1:
    cdef bint locked = enter(engine)
    estimate[0] = engine.estimate_key(key)
    lock_leave(&engine.lock, locked)
    return 0


cdef inline int add_object(Engine engine, object item, uint64_t count, int64_t at,
                           uint64_t* estimate) except -1:
    cdef Key key
    cdef Buffer scratch
    if likely(read_plain_key(item, engine.hashing.murmur_seed, &key)):
        return add_encoded(engine, &key, count, at, estimate)
    buffer_init(&scratch)
    try:
        require_key(engine, item, &key, &scratch)
        return add_encoded(engine, &key, count, at, estimate)
    finally:
        buffer_free(&scratch)


cdef inline int estimate_object(Engine engine, object item, uint64_t* estimate) except -1:
    cdef Key key
    cdef Buffer scratch
    if likely(read_plain_key(item, engine.hashing.murmur_seed, &key)):
        return estimate_encoded(engine, &key, estimate)
    buffer_init(&scratch)
    try:
        require_key(engine, item, &key, &scratch)
        return estimate_encoded(engine, &key, estimate)
    finally:
        buffer_free(&scratch)
