"""The methods that run in users' hot loops, with no Python frame in the way."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t, UINT64_MAX

from countmin._blocks.numbers cimport as_count, as_time, no_time
from countmin._calls.queries cimport query_many
from countmin._calls.single cimport (
    ADD_AND_ESTIMATE, BOUND, RAISE_TO, Answer, act_on_object, add_object, estimate_object,
    hash_quickly,
)
from countmin._calls.update cimport update
from countmin._engine.engine cimport (
    Engine, catch_up, enter, only_a_table, room_in, settle, total_now,
)
from countmin._engine.lock cimport gil_suffices, lock_leave
from countmin._engine.noise cimport Noise, error_bound
from countmin._engine.ring cimport catch_up_roughly
from countmin._keys.encoding cimport Key
from countmin._keys.objects cimport TEXT_ROOM
from countmin._sketches.owner cimport engine_of
from countmin._support.integers cimport as_int
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport TableState, table_add, table_estimate

import math
from types import GenericAlias

from countmin._engine.whole import merge
from countmin._support.arguments import probability

cdef enum:
    MOST_MEASUREMENTS = 32

cdef PyObject* spare_int = NULL


@cython.final
@cython.internal
cdef class Measurement:
    cdef Noise noise


cdef Measurement measurement_at(CompiledSketch sketch, object confidence):
    if confidence is not None:
        confidence = probability("confidence", confidence)
    cdef Measurement found = sketch.measurements.get(confidence)
    if found is None:
        found = Measurement()
        depth = engine_of(sketch).counts.table.depth
        found.noise.share = 1 / math.e if confidence is None else (1 - confidence) ** (1.0 / depth)
        if len(sketch.measurements) >= MOST_MEASUREMENTS:
            sketch.measurements.clear()
        sketch.measurements[confidence] = found
    return found


cdef inline Engine caught_up(CompiledSketch sketch):
    cdef Engine engine = engine_of(sketch)
    catch_up_roughly(engine)
    return engine


cdef inline Engine ready_for(CompiledSketch window, int64_t at):
    """An event's own time is compared with the exact present."""
    cdef Engine engine = engine_of(window)
    if at == no_time():
        catch_up_roughly(engine)
    else:
        catch_up(engine)
    return engine


cdef inline object as_keys(object keys):
    return engine_of(<CompiledSketch>keys) if isinstance(keys, CompiledSketch) else keys


# `s[key] += 1` is a read and then a write. After one write, the next read keeps the key's hash and
# estimate, so that the write need not find them again. Loops that only read keep nothing.

cdef inline uint64_t changes_of(Engine engine) noexcept:
    cdef const TableState* state = engine.counts.table.state
    return state.adds + state.rewrites + engine.queue.size


cdef inline bint is_lone_table(Engine engine) noexcept:
    return gil_suffices(&engine.lock) and only_a_table(engine)


cdef inline uint64_t read_count(CompiledSketch sketch, object item) except? 0:
    cdef Engine engine = engine_of(sketch)
    cdef uint8_t[TEXT_ROOM] room
    cdef Key key
    cdef uint64_t estimate
    if not (likely(is_lone_table(engine)) and hash_quickly(engine, item, NULL, room, &key)):
        catch_up_roughly(engine)
        return estimate_object(engine, item, NULL)
    settle(engine)
    estimate = table_estimate(&engine.counts.table, key.hash)
    if sketch.expects_write:
        sketch.expects_write = False
        sketch.read_hash, sketch.read_estimate = key.hash, estimate
        sketch.read_changes = changes_of(engine)
        sketch.read_key = item  # a reference, so that no other key can take its address
    return estimate


cdef inline bint write_what_was_read(CompiledSketch sketch, Engine engine, object item,
                                     uint64_t target) noexcept:
    if not is_lone_table(engine):
        return False
    cdef uint64_t count = target - sketch.read_estimate
    cdef bint known = likely(
        item is sketch.read_key is not None
        and sketch.read_changes == changes_of(engine)
        and target >= sketch.read_estimate
        and count <= room_in(engine)
    )
    if known:
        table_add(&engine.counts.table, sketch.read_hash, count)
    sketch.expects_write = True
    sketch.read_key = None
    return known


cdef class CompiledSketch(EngineOwner):
    def __cinit__(self):
        self.measurements, self.notes = {}, {}

    @classmethod
    def __class_getitem__(cls, key_type):
        return GenericAlias(cls, key_type)

    def add(self, key, count=1):
        """Count `key`, `count` times. A count that cannot be taken raises, and changes nothing."""
        add_object(engine_of(self), key, as_count(count), no_time(), NULL)

    def add_and_estimate(self, key, count=1):
        """Count `key`, `count` times, and return its new estimate, as one step."""
        cdef Answer answer
        act_on_object(
            engine_of(self), key, ADD_AND_ESTIMATE, as_count(count), no_time(), NULL, &answer)
        return as_int(answer.estimate, &spare_int)

    def update(self, keys=None, counts=None, *, threads=1):
        """Count many keys.

        Args:
            keys: An iterable, array or column of keys, a mapping of keys to counts, or a sketch.
            counts: One count for each key.
            threads: How many threads may share a large array or column.

        If this raises, the error's `counted` says how many leading keys were counted.
        """
        update(engine_of(self), as_keys(keys), counts, None, threads)

    def merge(self, other):
        """Add everything that `other`, a sketch with the same parameters, has counted.

        An event that both sketches saw counts twice.
        """
        if not isinstance(other, CompiledSketch):
            raise TypeError(
                f"expected a sketch, not {type(other).__name__}: use update() to count keys")
        merge(engine_of(self), engine_of(<CompiledSketch>other))

    def estimate(self, key):
        """How often `key` was counted: maybe too high, never too low.

        A key that was never added can estimate above 0. Narrow cells stop at their maximum.
        """
        return as_int(estimate_object(caught_up(self), key, NULL), &spare_int)

    def get(self, key, default=0):
        """The key's estimate, or `default` if that is 0."""
        cdef uint64_t estimate = estimate_object(caught_up(self), key, NULL)
        if estimate:
            return estimate
        return default

    def estimate_many(self, keys, dtype=None):
        """The estimates of an iterable, array or column of keys, as an int64 array.

        With dtype="uint64" it also holds estimates of 2**63 and more, which otherwise raise.
        """
        return query_many(engine_of(self), keys, NULL, dtype)

    def bounds(self, key, confidence=None):
        """The key's (lower, upper) count.

        The upper bound always holds. The lower one holds at `confidence`, or 1 - delta.
        """
        cdef Measurement measurement = measurement_at(self, confidence)
        cdef Answer answer = Answer(0, 0, &measurement.noise)
        act_on_object(caught_up(self), key, BOUND, 0, no_time(), NULL, &answer)
        return answer.lower, answer.estimate

    def bounds_many(self, keys, confidence=None, dtype=None):
        """The bounds() of many keys, as an array of lower bounds and one of upper bounds.

        `keys` and `dtype` are as for estimate_many().
        """
        cdef Measurement measurement = measurement_at(self, confidence)
        return query_many(engine_of(self), keys, &measurement.noise, dtype)

    def error_bound(self, confidence=None):
        """How far any one key's estimate can be too high, at `confidence` or 1 - delta.

        It is measured from the cells, and is usually far below `epsilon * total()`.
        """
        cdef Measurement measurement = measurement_at(self, confidence)
        cdef Engine engine = caught_up(self)
        cdef int entered = enter(engine)
        settle(engine)
        cdef uint64_t bound = error_bound(&engine.counts.table, &measurement.noise, UINT64_MAX)
        lock_leave(&engine.lock, entered)
        return bound

    def total(self):
        """The exact sum of all counts. In a window, those of the last `span` seconds."""
        return as_int(total_now(engine_of(self)), &spare_int)

    def __getitem__(self, key):
        return as_int(read_count(self, key), &spare_int)

    def __setitem__(self, key, value):
        cdef uint64_t target = as_count(value)
        cdef Answer answer
        cdef Engine engine = engine_of(self)
        if write_what_was_read(self, engine, key, target):
            return
        act_on_object(engine, key, RAISE_TO, target, no_time(), NULL, &answer)
        if target < answer.estimate:
            raise ValueError(
                f"a count cannot be lowered, here from {answer.estimate} to {target}: a sketch "
                "only counts up (and threads that share one must use add(), not +=)"
            )

    def __delitem__(self, key):
        raise TypeError("a sketch cannot forget one key: use clear() or decay()")

    @property
    def metadata(self):
        """The dict that was stored with the sketch, if it was loaded. Otherwise empty."""
        return self.notes

    @metadata.setter
    def metadata(self, notes):
        self.notes = notes


cdef class CompiledWindow(CompiledSketch):
    """The same methods, with times."""

    def add(self, key, count=1, at=None):
        """Count `key`, `count` times, at the time `at` or now."""
        cdef uint64_t weight = as_count(count)
        cdef int64_t time = no_time() if at is None else as_time(at)
        add_object(ready_for(self, time), key, weight, time, NULL)

    def add_and_estimate(self, key, count=1, at=None):
        """Count `key` as add() does, and return its new estimate, as one step."""
        cdef uint64_t weight = as_count(count)
        cdef int64_t time = no_time() if at is None else as_time(at)
        cdef Answer answer
        act_on_object(ready_for(self, time), key, ADD_AND_ESTIMATE, weight, time, NULL, &answer)
        return as_int(answer.estimate, &spare_int)

    def update(self, keys=None, counts=None, at=None, *, threads=1):
        """Count many keys.

        Args:
            keys: An iterable, array or column of keys, a mapping of keys to counts, or a window.
            counts: One count for each key.
            at: One time for all keys, or one for each. By default, now.
            threads: How many threads may share a large array or column.

        If this raises, the error's `counted` says how many leading keys were counted or dropped.
        """
        update(engine_of(self), as_keys(keys), counts, at, threads)

    def advance(self, to):
        """Let time pass until `to`, however far that is. An earlier time changes nothing."""
        engine_of(self).advance(as_time(to))
