# Most results are dropped at once, so an int that nothing else refers to any more is used again.
# That spares each an allocation, and a branch on whether Python keeps that number ready.

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint32_t, uint64_t

from countmin._support.shims cimport FREE_THREADED, digits_of, likely


cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT" (PyObject* item)


cdef inline object as_int(uint64_t number, PyObject** spare):
    """`spare` starts as null, and holds a reference from then on."""
    if FREE_THREADED or not 0 < number < 1 << 30:  # it has not exactly one digit
        return number
    if likely(spare[0] != NULL and reference_count(spare[0]) == 1):
        (<uint32_t*>digits_of(<object>spare[0]))[0] = <uint32_t>number
        return <object>spare[0]
    result = <object><long>number
    Py_INCREF(result)
    Py_XDECREF(spare[0])
    spare[0] = <PyObject*>result
    return result
