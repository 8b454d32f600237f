from countmin._engine.engine cimport Engine
from countmin._support.shims cimport FREE_THREADED, likely


cdef class EngineOwner:
    cdef Engine engine
    cdef bint started

    cdef Engine engine_or_error(self)


cdef inline Engine engine_of(EngineOwner owner):
    """The caller's reference keeps the engine's memory alive, even if it is closed meanwhile."""
    if not FREE_THREADED and likely(owner.engine is not None):
        return owner.engine
    return owner.engine_or_error()
