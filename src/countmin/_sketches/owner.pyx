"""What a sketch and a rate limiter have in common: one engine, from __init__ until close()."""

cimport cython
from cpython.object cimport PyTypeObject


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
    for name in ("add", "add_and_estimate", "allow", "estimate", "get", "update"):
        method = getattr(cls, name, None)
        if type(method) is type(str.join) and issubclass(cls, method.__objclass__):
            own = PyDescr_NewMethod(<PyTypeObject*>cls, (<PyMethodDescrObject*>method).d_method)
            setattr(cls, name, own)
    return cls


cdef class EngineOwner:
    cdef Engine engine_or_error(self):
        with cython.critical_section(self):
            engine = self.engine
        if engine is not None:
            return engine
        if self.started:
            raise ValueError(f"this {type(self).__name__} is closed")
        raise RuntimeError(f"this {type(self).__name__} is not initialised: call __init__")

    def _start(self, Engine engine not None):
        with cython.critical_section(self):
            if self.started:
                raise RuntimeError("a sketch is initialised once: make a new one, or call clear()")
            self.engine, self.started = engine, True

    @property
    def _engine(self):
        return engine_of(self)

    @property
    def _parameters(self):
        return engine_of(self).parameters

    @property
    def shared(self):
        """The path of the file that this is shared through, or None if it is private."""
        file = engine_of(self).shared_file
        return None if file is None else file.path

    @property
    def closed(self):
        """Whether close() was called."""
        return self.started and self.engine is None

    def close(self):
        """Let go of the memory, or of the shared file, whose counts stay. Later calls raise."""
        with cython.critical_section(self):
            self.engine = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
