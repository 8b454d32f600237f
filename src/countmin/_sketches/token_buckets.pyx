"""A token bucket for every key, in a table of times (the generic cell rate algorithm).

A cell holds the time at which a bucket is full again. A key's time is the earliest of its cells,
and an allowed request raises them as a conservative add does. Other keys can only make that time
later, so nobody gets more than an exact bucket would give.

Time is counted in ticks, of which a token takes a whole number. Ticks wrap around, so only
differences mean anything. In the engine's `Present`, `now` is the latest clock reading, and `start`
is the ticks at that reading. A kill at any point can lose time, and never gains any.

A process whose clock is behind `now` adds the difference from then on. If it set `now` back, one
whose clock differs would see time leap at every call. Only the first call on a file that had no
users does that, which `elapsed_then` shows by being 0: the machine may have restarted.
"""

from libc.math cimport nextafter, INFINITY
from libc.stdint cimport int64_t, uint64_t, INT64_MAX

from countmin._blocks.numbers cimport as_time, no_time, time_of_seconds
from countmin._calls.single cimport HASH, Answer, act_on_object
from countmin._engine.counts cimport Present
from countmin._engine.engine cimport Engine, enter
from countmin._engine.lock cimport lock_leave
from countmin._keys.objects cimport read_word
from countmin._sketches.owner cimport EngineOwner, engine_of
from countmin._support.shims cimport atomic_load, atomic_store, in_order, likely, prefetch
from countmin._support.system cimport elapsed_time
from countmin.cmsketch_core cimport Table, column_of, row_hash, table_cells

from countmin._support.arguments import whole_number

cdef enum:
    ROWS = 4

DEPTH = ROWS


cdef struct Request:
    uint64_t* cells[ROWS]
    uint64_t tokens
    # With a custom clock: its reading, twice, and the state just before that was taken.
    int64_t reading
    double seconds
    uint64_t latest
    uint64_t offset


cdef class TokenBuckets(EngineOwner):
    cdef uint64_t burst
    cdef uint64_t token_ticks
    cdef uint64_t ticks_per_nanosecond
    cdef uint64_t refill_time  # of an empty bucket, in nanoseconds
    cdef uint64_t offset  # what this process adds to its clock, for the steps back that it saw

    def _set_rate(self, uint64_t burst, uint64_t token_ticks, uint64_t ticks_per_nanosecond):
        self.burst, self.token_ticks = burst, token_ticks
        self.ticks_per_nanosecond = ticks_per_nanosecond or 1
        self.refill_time = burst * token_ticks // self.ticks_per_nanosecond + 1

    def allow(self, key, cost=1):
        """Whether `key` may spend `cost` tokens now. If so they are spent, as one step."""
        cdef Engine engine = engine_of(self)
        cdef Request request
        read_request(self, engine, key, cost, &request)
        return not ticks_to_wait(self, engine, &request, True)

    def retry_after(self, key, cost=1):
        """The seconds until allow() would say yes, or 0.0 if it would now. This spends nothing."""
        cdef Engine engine = engine_of(self)
        cdef Request request
        read_request(self, engine, key, cost, &request)
        cdef uint64_t ticks = ticks_to_wait(self, engine, &request, False)
        cdef int64_t wait = (ticks - 1) // self.ticks_per_nanosecond + 1 if ticks else 0
        cdef double now = request.seconds, seconds = wait / 1e9
        # A float of today's date is coarser than a nanosecond, and must not fall short.
        while wait and no_time() < time_of_seconds(now + seconds) < request.reading + wait:
            seconds = max(nextafter(now + seconds, INFINITY) - now, nextafter(seconds, INFINITY))
        return seconds


cdef inline int read_request(TokenBuckets buckets, Engine engine, object key, object cost,
                             Request* request) except -1:
    """All that may run Python code, and so must come before the lock."""
    cdef const Table* table = &engine.counts.table
    cdef size_t row
    cdef bint negative = False
    cdef Answer hashed
    if not likely(type(cost) is int and read_word(cost, &request.tokens, &negative)) or negative:
        request.tokens = whole_number("cost", cost, 0, buckets.burst)
    if request.tokens > buckets.burst:
        raise ValueError(
            f"a cost of {cost} is above the burst of {buckets.burst}, so it is never allowed")
    act_on_object(engine, key, HASH, 0, 0, NULL, &hashed)
    for row in range(<size_t>ROWS):  # they come from memory while the clock is read
        request.cells[row] = <uint64_t*>table.cells + row * table.width + column_of(
            row_hash(table, row, hashed.estimate), table.width)
        prefetch(request.cells[row])
    request.reading, request.seconds = 0, 0
    if engine.clock is not None:
        request.offset = atomic_load(&buckets.offset)
        request.latest = atomic_load(<uint64_t*>&engine.counts.header.present.now)
        moment = engine.clock()
        request.reading = as_time(moment)
        request.seconds = moment if isinstance(moment, float) else request.reading / 1e9
    return 0


cdef void forget_old_times(const Table* table, uint64_t ticks) noexcept nogil:
    """Before the ticks have gone so far around that those would seem to lie ahead."""
    cdef uint64_t* cells = <uint64_t*>table.cells
    cdef size_t i
    for i in range(table_cells(table)):
        if <int64_t>(cells[i] - ticks) < 0:
            atomic_store(&cells[i], ticks)


cdef inline uint64_t ticks_at(TokenBuckets buckets, Engine engine, uint64_t time,
                              uint64_t before) noexcept nogil:
    """`before` is what the latest reading was when this one was taken."""
    cdef Present* present = &engine.counts.header.present
    cdef uint64_t ticks = present.start, passed = time - <uint64_t>present.now
    if not likely(present.elapsed_then):
        if present.now == no_time() or passed > INT64_MAX:
            present.now, passed = time, 0
        in_order()
        present.elapsed_then = 1
    if likely(passed <= INT64_MAX):
        # Any longer rest is the same as one that fills every bucket.
        ticks += min(passed, buckets.refill_time) * buckets.ticks_per_nanosecond
        if not likely((ticks ^ <uint64_t>present.start) >> 61 == 0):
            forget_old_times(&engine.counts.table, present.start)
        present.now = time
        in_order()
        present.start = ticks
    elif before == <uint64_t>present.now:  # or the reading may only be stale
        buckets.offset -= passed
    return ticks


cdef inline uint64_t spend(uint64_t** cells, uint64_t ticks, int64_t cost, int64_t most,
                           bint spending) noexcept nogil:
    """The ticks to wait before `cost` fits in a bucket that takes `most` ticks to fill."""
    cdef int64_t debt = INT64_MAX
    cdef size_t row
    for row in range(<size_t>ROWS):
        debt = min(debt, <int64_t>(cells[row][0] - ticks))
    if not likely(debt <= most):  # a power cut kept newer cells than ticks
        debt = most
        for row in range(<size_t>ROWS):
            atomic_store(cells[row], ticks + most)
    debt = max(debt, 0) + cost
    if debt > most:
        return debt - most
    for row in range(<size_t>ROWS if spending else 0):
        atomic_store(cells[row], ticks + max(debt, <int64_t>(cells[row][0] - ticks)))
    return 0


cdef inline int64_t ticks_to_wait(TokenBuckets buckets, Engine engine, Request* request,
                                  bint spending) except -1:
    cdef int entered = enter(engine)
    cdef uint64_t time = engine.counts.header.present.now, before = time
    if engine.clock is None:
        time = elapsed_time() + buckets.offset
    elif likely(request.offset == buckets.offset):
        # Otherwise another thread has met a step, which this reading may be from before.
        time, before = request.reading + request.offset, request.latest
    cdef uint64_t wait = spend(
        request.cells, ticks_at(buckets, engine, time, before),
        request.tokens * buckets.token_ticks, buckets.burst * buckets.token_ticks, spending)
    lock_leave(&engine.lock, entered)
    return wait
