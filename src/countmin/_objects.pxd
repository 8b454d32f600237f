# Python objects to keys. The commonest types are read in place, inline.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_GET_SIZE
from cpython.bool cimport PyBool_Check
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_Check
from cpython.unicode cimport PyUnicode_CheckExact
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from countmin._buffer cimport Buffer
from countmin._keys cimport (
    AS_BOOL, AS_BYTES, AS_INT, AS_STR, BYTES_KEY, Form, Key, key_of_bytes, key_of_float,
    key_of_integer,
)
from countmin._shims cimport FREE_THREADED, digit_count, digits_of, likely


cdef extern from "Python.h":
    ctypedef struct PyASCIIObject:
        Py_ssize_t length
    ctypedef struct PyCompactUnicodeObject:
        Py_ssize_t utf8_length
        char* utf8
    bint PyUnicode_IS_COMPACT(object text)
    bint PyUnicode_IS_ASCII(object text)

cdef enum Reading:
    MISSING
    IMMUTABLE  # the same object will always be the same key
    CONVERTED

cdef int read_other_key(object item, Key* key, Buffer* scratch) except -1
cdef object missing_key_error(object item)


cdef inline bint read_word(object number, uint64_t* word, bint* negative) noexcept:
    """An int as int64 or uint64. False if it may fit in neither."""
    cdef Py_ssize_t signed_count = digit_count(number)
    cdef uint64_t sign = 0 - <uint64_t>(signed_count < 0)  # a mask
    cdef uint64_t count = (<uint64_t>signed_count ^ sign) - sign
    cdef const uint32_t* digits = digits_of(number)
    cdef uint64_t size = digits[0] if count else 0
    if count > 1:
        if count > 3 or (count == 3 and digits[2] >> 4 - (sign & 1)):
            return False
        size |= <uint64_t>digits[1] << 30
        if count == 3:
            size |= <uint64_t>digits[2] << 60
    word[0] = (size ^ sign) - sign
    negative[0] = sign & 1
    return True


cdef inline bint read_plain_key(object item, Key* key) noexcept:
    """Read a key if that takes no memory and runs no Python code. It may point into `item`."""
    cdef PyCompactUnicodeObject* text = <PyCompactUnicodeObject*>item
    cdef const uint8_t* data
    cdef size_t size
    cdef uint64_t word = 0
    cdef Form form = AS_STR
    cdef bint negative = False, preceded = True  # by the object's header
    if likely(PyUnicode_CheckExact(item) and PyUnicode_IS_COMPACT(item)):
        if likely(PyUnicode_IS_ASCII(item)):
            data, size = <const uint8_t*>(<PyASCIIObject*>item + 1), (<PyASCIIObject*>item).length
        elif not FREE_THREADED and text.utf8:  # some other library has had it encoded
            data, size, preceded = <const uint8_t*>text.utf8, text.utf8_length, False
        else:
            return False
    elif PyLong_Check(item):
        if not read_word(item, &word, &negative):
            return False
        key_of_integer(key, word, not negative, AS_BOOL if PyBool_Check(item) else AS_INT)
        return True
    elif PyBytes_CheckExact(item):
        data, size, form = <const uint8_t*>PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item), AS_BYTES
    else:
        return PyFloat_CheckExact(item) and key_of_float(key, PyFloat_AS_DOUBLE(item))
    key_of_bytes(key, data, size, preceded, BYTES_KEY, form)
    return True
