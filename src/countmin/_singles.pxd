# One Python object into or out of a sketch. The common case inlines into its caller.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from countmin._engine cimport PLAIN, Engine
from countmin._keys cimport LOCAL_BYTES, Buffer, Key, read_plain_key
from countmin._lock cimport gil_suffices
from countmin._shims cimport likely
from countmin.cmsketch_core cimport Pair, murmur_finish, table_add, table_estimate, table_room


cdef int require_key(Engine engine, object item, Key* key, Buffer* scratch) except -1
cdef int add_any(Engine engine, object item, uint64_t count, int64_t at,
                 uint64_t* estimate) except -1
cdef int estimate_any(Engine engine, object item, uint64_t* estimate) except -1


cdef inline bint is_plain_and_unshared(Engine engine) noexcept:
    return likely(engine.species == PLAIN and gil_suffices(&engine.lock))


cdef inline int add_object(Engine engine, object item, uint64_t count, int64_t at) except -1:
    cdef Key key
    cdef Pair state
    cdef uint8_t[LOCAL_BYTES] scratch
    if is_plain_and_unshared(engine) and likely(
        count <= table_room(&engine.whole)
        and read_plain_key(item, engine.hashing.murmur_seed, &key, &state, &scratch[8])
    ):
        table_add(&engine.whole, murmur_finish(state), count)
        return 0
    return add_any(engine, item, count, at, NULL)


cdef inline int estimate_object(Engine engine, object item, uint64_t* estimate) except -1:
    cdef Key key
    cdef Pair state
    cdef uint8_t[LOCAL_BYTES] scratch
    if is_plain_and_unshared(engine) and likely(
        read_plain_key(item, engine.hashing.murmur_seed, &key, &state, &scratch[8])
    ):
        estimate[0] = table_estimate(&engine.whole, murmur_finish(state))
        return 0
    return estimate_any(engine, item, estimate)
