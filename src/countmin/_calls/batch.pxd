from libc.stdint cimport int64_t, uint64_t

from countmin cimport countmin_status
from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column
from countmin._engine.engine cimport Engine
from countmin._engine.lock cimport Access


# Keys in flat memory, with their counts and times if they have any. Counting consumes it.
cdef struct Run:
    Column keys  # its length is the run's
    Column counts
    Column times
    int64_t at  # for all keys if there are no times; after a refusal, the time refused
    bint from_c
    uint64_t* estimates  # null if none are wanted
    uint64_t* reserved  # how much of the sketch's reserve is this run's to use
    Py_ssize_t done
    bint bad_count  # counting stopped at counts' next item
    bint bad_time  # or at times'

cdef bint reserve(Engine engine, uint64_t amount, Access access) noexcept nogil
cdef void release(Engine engine, uint64_t amount, Access access) noexcept nogil
cdef countmin_status count_block(Engine engine, Run* run, Block* block,
                                 Access access) noexcept nogil
cdef void estimate_block(Engine engine, Run* run, Block* block, Access access) noexcept nogil
cdef countmin_status work_through(Engine engine, Run* run, Block* block, bint counting,
                                  Access access) noexcept nogil
