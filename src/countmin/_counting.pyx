"""The methods that run in users' hot loops, with no Python frame in the way."""

from cpython.object cimport PyTypeObject
from libc.stdint cimport uint64_t

from countmin cimport COUNTMIN_OK, countmin_status
from countmin._batches cimport estimate_many, update
from countmin._engine cimport WINDOW, catch_up, enter
from countmin._keys cimport Buffer, Key, buffer_free, buffer_init
from countmin._lock cimport lock_leave
from countmin._numbers cimport as_count, no_time
from countmin._singles cimport add_any, add_object, estimate_object, require_key


cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)

cdef object ONE = 1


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
    cdef uint64_t estimate = 0
    catch_up(engine)
    estimate_object(engine, key, &estimate)
    return estimate


cdef class Counting(Engine):
    def add(self, key, count=1):
        """Count `key`, `count` times."""
        add_object(self, key, 1 if count is ONE else as_count(count), no_time())

    def add_and_estimate(self, key, count=1):
        """Count `key` and return its new estimate, in one atomic step."""
        cdef uint64_t estimate = 0
        add_any(self, key, 1 if count is ONE else as_count(count), no_time(), &estimate)
        return estimate

    def update(self, keys=None, counts=None, *, threads=1):
        """Count the keys of an iterable, array or column, or add a mapping or another sketch.

        `counts` gives one weight for each key. `threads` splits a large array or column.
        """
        update(self, keys, counts, None, threads)

    def estimate(self, key):
        """How often `key` was counted: never less than the truth, and maybe more."""
        return estimate_now(self, key)

    def get(self, key, default=0):
        """The key's estimate, or `default` if that is 0."""
        cdef uint64_t estimate = estimate_now(self, key)
        if estimate:
            return estimate
        return default

    def estimate_many(self, keys):
        """The estimates of an iterable, array or column of keys, as a uint64 array."""
        return estimate_many(self, keys)

    def _hard_bounds(self, key):
        return 0, estimate_now(self, key)

    def __getitem__(self, key):
        return estimate_now(self, key)

    def __setitem__(self, item, value):
        if self.species == WINDOW:
            raise TypeError("a window's counts can expire between a read and a write: use add()")
        cdef uint64_t target = as_count(value), estimate
        cdef countmin_status status = COUNTMIN_OK
        cdef Buffer scratch
        cdef Key key
        cdef bint locked
        buffer_init(&scratch)
        try:
            require_key(self, item, &key, &scratch)
            locked = enter(self)
            estimate = self.estimate_key(&key)
            if target >= estimate:
                status = self.add_key(&key, target - estimate, no_time(), NULL)
            lock_leave(&self.lock, locked)
        finally:
            buffer_free(&scratch)
        if target < estimate:
            raise ValueError(
                f"a count cannot be lowered, here from {estimate} to {target}: a sketch only "
                "counts up (and threads that share one must use add(), not +=)"
            )
        if status:
            raise self.refusal(status, no_time())

    def __delitem__(self, key):
        raise TypeError("a sketch cannot forget one key: use clear() or decay()")
