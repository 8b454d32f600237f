from libc.stdint cimport int64_t, uint64_t

from countmin cimport countmin_status
from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column
from countmin._engine.engine cimport Engine
from countmin._engine.lock cimport Caller
from countmin._engine.noise cimport Noise
from countmin._support.shims cimport atomic_add


# Keys in flat memory, with their counts and times if they have any. Working through it consumes it.
cdef struct Batch:
    Column keys  # its length is the batch's
    Column counts
    Column times
    int64_t at  # for all keys if there are no times; after a refusal, the time refused
    bint from_c
    uint64_t* reserved  # how much of the sketch's reserve is this batch's to use
    uint64_t* estimates  # null if none are wanted
    uint64_t* lower_bounds  # if set, these are found from `noise`, and `estimates` are upper bounds
    Noise* noise
    uint64_t totals  # the bits of every total that an estimate was taken at
    Py_ssize_t done
    bint bad_count  # counting stopped at counts' next item
    bint bad_time  # or at times'

cdef countmin_status reserve_room(Engine engine, uint64_t amount, Caller caller) noexcept nogil
cdef countmin_status work_on_block(Engine engine, Batch* batch, Block* block, bint counting,
                                   Caller caller) noexcept nogil
cdef countmin_status work_through(Engine engine, Batch* batch, Block* block, bint counting,
                                  Caller caller) noexcept nogil


cdef inline void release_room(Engine engine, uint64_t amount) noexcept nogil:
    """Give back what was reserved."""
    if amount:
        atomic_add(&engine.reserved, -amount)
