from libc.stdint cimport int64_t, uint64_t

from countmin cimport countmin_status
from countmin._blocks.block cimport Block
from countmin._engine.lock cimport WITH_GIL, Hold, Lock, gil_suffices, lock_enter
from countmin._keys.encoding cimport Key
from countmin.cmsketch_core cimport Factor, Hashing, Table


cdef enum Species:
    PLAIN
    TOP_K
    WINDOW


cdef class Engine:
    cdef Lock lock
    cdef Table whole  # of everything now counted
    cdef Hashing hashing
    cdef Species species
    cdef bint keeps_keys
    cdef bint has_clock
    cdef bint ready
    cdef long claimed
    cdef object cells  # the array that owns every table's memory
    cdef uint64_t hash_seed
    cdef object notes
    cdef readonly dict _scans  # see _noise.py

    cdef char* allocate(self, size_t tables, size_t width, size_t depth, uint64_t seed,
                        size_t cell_bytes, bint conservative) except NULL
    cdef void open_for_use(self) noexcept
    cdef int check_ready(self) except -1
    cdef int read_clock(self) except -1
    cdef object refusal(self, countmin_status status, int64_t at)
    cdef Hold hold(self, Engine other) noexcept
    cdef int check_matches(self, object other) except -1
    cdef int merge_in(self, Engine source, uint64_t* reserved) except -1
    cdef tuple export_table(self, Table* table)
    cdef int restore_table(self, Table* table, object stored) except -1

    # Subclasses override these. Callers hold the lock.
    cdef countmin_status add_key(self, const Key* key, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil
    cdef uint64_t estimate_key(self, const Key* key, uint64_t* lower) noexcept nogil
    cdef countmin_status add_block(self, Block* block) noexcept nogil
    cdef void estimate_block(self, const Block* block, uint64_t* estimates) noexcept nogil
    cdef countmin_status observe(self, int64_t at) noexcept nogil
    cdef bint matches(self, Engine other) noexcept nogil
    cdef countmin_status absorb(self, Engine other) noexcept nogil
    cdef void scale(self, Factor factor) noexcept nogil
    cdef void reset(self) noexcept nogil


cdef inline int enter(Engine engine) except -1:
    """Lock, with the GIL, for a moment. Pass the result to lock_leave."""
    if gil_suffices(&engine.lock):
        return False
    if not engine.ready:
        engine.check_ready()
    return lock_enter(&engine.lock, WITH_GIL)


cdef inline int catch_up(Engine engine) except -1:
    """Bring a window to the present."""
    if engine.has_clock:
        engine.read_clock()
    return 0
