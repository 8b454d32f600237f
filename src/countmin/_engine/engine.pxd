from libc.stdint cimport int64_t, uint64_t, UINT64_MAX

from countmin cimport countmin_status
from countmin._blocks.block cimport Block
from countmin._engine.counts cimport Counts, Present
from countmin._engine.lock cimport CTRL_C, WITH_GIL, Hold, lock_enter, lock_leave
from countmin._engine.lock_state cimport Lock
from countmin._engine.queue cimport Queue, queue_hash, queue_key
from countmin._keys.encoding cimport Key
from countmin._support.shims cimport atomic_load, likely
from countmin.cmsketch_core cimport Pair


cdef class Engine:
    cdef Lock lock
    cdef Queue queue
    cdef uint64_t reserved  # promised to this process's batches, so that none overflows halfway
    cdef bint has_clock
    cdef bint needs_times  # it has no clock, and may have no present
    cdef Counts counts
    # In a shared file, this process's latest estimate, if it has changed nothing since.
    cdef bint has_read
    cdef uint64_t read_hash, read_estimate
    cdef uint64_t[10] merge_fields
    cdef uint64_t[2] file_identity
    cdef object memory
    cdef readonly object parameters
    cdef readonly object clock
    cdef readonly object shared_file

    cdef int attach(self, object shared_file) except -1
    cdef int hold(self, Hold* hold, Engine other) except -1

    # A window overrides these.
    cdef int read_clock(self) except -1
    cdef object refusal(self, countmin_status status, int64_t at)
    # For these, callers hold the lock. For absorb, they have also settled.
    cdef countmin_status take_time(self, double seconds, int64_t* at) noexcept nogil
    cdef countmin_status add_key(self, Key* key, Pair state, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil
    cdef countmin_status add_block(self, Block* block) noexcept nogil
    cdef countmin_status absorb(self, Engine other) noexcept nogil
    cdef Present present_when_empty(self) noexcept nogil

cdef void flush(Engine engine) noexcept nogil
cdef uint64_t add_at_once(Engine engine, size_t part, const Key* key, uint64_t count,
                          bint estimating) noexcept nogil


cdef inline countmin_status interruption() noexcept nogil:
    """The status of a wait that Ctrl-C ended, whose exception is set. C callers never get it."""
    return <countmin_status>15


cdef inline int enter(Engine engine) except -1:
    """Lock, with the GIL, for a moment. Pass the result to lock_leave."""
    cdef int entered = lock_enter(&engine.lock, WITH_GIL)
    return -1 if entered == CTRL_C else entered


cdef inline int catch_up(Engine engine) except -1:
    """Bring a window to the present."""
    if engine.has_clock:
        engine.read_clock()
    return 0


cdef inline void settle(Engine engine) noexcept nogil:
    """Call before anything but an add that waits in the queue."""
    if engine.queue.size:
        flush(engine)


cdef inline uint64_t total_of(Engine engine) noexcept nogil:
    return engine.counts.table.state.total + engine.queue.total


cdef inline uint64_t total_now(Engine engine) except? 0:
    catch_up(engine)
    cdef int entered = enter(engine)
    cdef uint64_t total = total_of(engine)
    lock_leave(&engine.lock, entered)
    return total


cdef inline uint64_t room_in(Engine engine) noexcept nogil:
    """How much more may be counted. Callers check this before they add or merge."""
    cdef uint64_t room = UINT64_MAX - total_of(engine)
    return room - min(room, atomic_load(&engine.reserved))  # other processes may have taken it


cdef inline bint only_a_table(Engine engine) noexcept nogil:
    """Whether it keeps neither keys nor times."""
    return engine.counts.part_count == 1 and not engine.counts.keeps_keys


cdef inline bint ignores_order(Engine engine) noexcept nogil:
    """Whether the same keys in any order give the same counts."""
    return only_a_table(engine) and not engine.counts.table.conservative


cdef inline bint can_queue(Engine engine, uint64_t count) noexcept nogil:
    return likely(not atomic_load(&engine.queue.closed) and count <= room_in(engine))


cdef inline bint enqueue(Engine engine, const Key* key, Pair state, bint keeps_keys,
                         uint64_t count) noexcept nogil:
    """Count a key in the present part, if can_queue. False if its bytes do not fit."""
    if keeps_keys and not queue_key(&engine.queue, key):
        return False
    if queue_hash(&engine.queue, state, count):
        flush(engine)
    return True
