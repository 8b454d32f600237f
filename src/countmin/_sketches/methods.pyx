"""The methods that run in users' hot loops, with no Python frame in the way."""

from cpython.object cimport PyTypeObject
from libc.stdint cimport uint64_t

from countmin._blocks.numbers cimport as_count, no_time
from countmin._calls.queries cimport estimate_many
from countmin._calls.single cimport (
    ADD_AND_ESTIMATE, ESTIMATE, RAISE_TO, Answer, add_object, estimate_object, visit,
)
from countmin._calls.update cimport update
from countmin._engine.engine cimport WINDOW, catch_up


cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)


def with_own_methods(type cls not None):
    """Give a subclass its own descriptors of the hot methods that it inherits.

    The interpreter's quickest call needs the instance's exact type to be the one that owns the
    method. That saves a quarter of the time of `sketch.add(key)`.
    """
    for name in ("add", "add_and_estimate", "estimate", "get", "update"):
        method = getattr(cls, name)
        if type(method) is type(str.join) and issubclass(cls, method.__objclass__):
            own = PyDescr_NewMethod(<PyTypeObject*>cls, (<PyMethodDescrObject*>method).d_method)
            setattr(cls, name, own)
    return cls


cdef inline uint64_t estimate_now(Engine engine, object key) except? 0:
    catch_up(engine)
    return estimate_object(engine, key, NULL)


cdef class Counting(Engine):
    def add(self, key, count=1):
        """Count `key`, `count` times. No count is ever lost: one that cannot be taken raises."""
        add_object(self, key, as_count(count), no_time(), NULL)

    def add_and_estimate(self, key, count=1):
        """Count `key` and return its new estimate, atomically: maybe too high, never too low."""
        cdef Answer answer
        visit(self, key, ADD_AND_ESTIMATE, as_count(count), no_time(), NULL, &answer)
        return answer.estimate

    def update(self, keys=None, counts=None, *, threads=1):
        """Count the keys of an iterable, array or column, or add a mapping or another sketch.

        `counts` gives one weight for each key. `threads` splits a large array or column. No count
        is ever lost: if this raises, the error's `counted` says how many leading keys were taken.
        """
        update(self, keys, counts, None, threads)

    def estimate(self, key):
        """How often `key` was counted: maybe too high, never too low.

        A key that was never added can estimate above 0. Narrow cells stop at their maximum.
        """
        return estimate_now(self, key)

    def get(self, key, default=0):
        """The key's estimate, maybe too high and never too low, or `default` if that is 0."""
        cdef uint64_t estimate = estimate_now(self, key)
        if estimate:
            return estimate
        return default

    def estimate_many(self, keys):
        """The estimates of an iterable, array or column of keys, as a uint64 array.

        Each may be too high, and is never too low.
        """
        return estimate_many(self, keys)

    def _hard_bounds(self, key):
        cdef Answer answer
        catch_up(self)
        visit(self, key, ESTIMATE, 0, no_time(), NULL, &answer)
        return answer.lower, answer.estimate

    def __getitem__(self, key):
        return estimate_now(self, key)

    def __setitem__(self, key, value):
        if self.species == WINDOW:
            raise TypeError("a window's counts can expire between a read and a write: use add()")
        cdef uint64_t target = as_count(value)
        cdef Answer answer
        visit(self, key, RAISE_TO, target, no_time(), NULL, &answer)
        if target < answer.estimate:
            raise ValueError(
                f"a count cannot be lowered, here from {answer.estimate} to {target}: a sketch "
                "only counts up (and threads that share one must use add(), not +=)"
            )

    def __delitem__(self, key):
        raise TypeError("a sketch cannot forget one key: use clear() or decay()")
