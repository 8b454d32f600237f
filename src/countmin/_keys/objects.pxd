# Python objects to keys. The commonest types are read in place, inline.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_GET_SIZE
from cpython.bool cimport PyBool_Check
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_Check
from cpython.unicode cimport PyUnicode_CheckExact, PyUnicode_KIND
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from countmin._keys.encoding cimport (
    AS_BOOL, AS_BYTES, AS_INT, AS_STR, BYTES_KEY, Key, key_of_bytes, key_of_float, key_of_integer,
    write_utf8,
)
from countmin._keys.writer cimport Writer, Written, key_of_written, writer_free, writer_init
from countmin._support.shims cimport FREE_THREADED, digit_count, digits_of, likely


cdef extern from "Python.h":
    ctypedef struct PyASCIIObject:
        Py_ssize_t length
    ctypedef struct PyCompactUnicodeObject:
        Py_ssize_t utf8_length
        char* utf8
    bint PyUnicode_IS_COMPACT(object text)
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    SHORT_TEXT = 126  # characters
    TEXT_ROOM = 8 + 4 * SHORT_TEXT

cdef int write_object(Writer* writer, object item, int nesting, Written* written) except -1
cdef int check_nesting(int levels) except -1
cdef object tuple_size_error()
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


# These read a key if that takes no memory and runs no Python code. It may point into `item`.

cdef inline bint read_ascii(object item, Key* key) noexcept:
    if not likely(
        PyUnicode_CheckExact(item) and PyUnicode_IS_COMPACT(item) and PyUnicode_IS_ASCII(item)
    ):
        return False
    key_of_bytes(key, <const uint8_t*>(<PyASCIIObject*>item + 1), (<PyASCIIObject*>item).length,
                 True, BYTES_KEY, AS_STR)  # preceded by the object's header
    return True


cdef inline bint read_number(object item, Key* key) noexcept:
    cdef uint64_t word = 0
    cdef bint negative = False
    if not PyLong_Check(item):
        return PyFloat_CheckExact(item) and key_of_float(key, PyFloat_AS_DOUBLE(item))
    if not read_word(item, &word, &negative):
        return False
    key_of_integer(key, word, not negative, AS_BOOL if PyBool_Check(item) else AS_INT)
    return True


cdef inline bint read_bytes(object item, Key* key) noexcept:
    if not PyBytes_CheckExact(item):
        return False
    key_of_bytes(key, <const uint8_t*>PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item), True,
                 BYTES_KEY, AS_BYTES)
    return True


cdef inline bint read_plain_key(object item, Key* key) noexcept:
    return read_ascii(item, key) or read_number(item, key) or read_bytes(item, key)


cdef inline bint read_short_text(object item, Key* key, uint8_t* room) noexcept:
    """A str that read_ascii has refused. `room` has TEXT_ROOM bytes."""
    cdef PyCompactUnicodeObject* text = <PyCompactUnicodeObject*>item
    cdef const uint8_t* data = room + 8
    cdef size_t size
    if not (PyUnicode_CheckExact(item) and PyUnicode_IS_COMPACT(item)):
        return False
    if not FREE_THREADED and text.utf8:  # some other library has had it encoded
        data, size = <const uint8_t*>text.utf8, text.utf8_length
    elif (<PyASCIIObject*>item).length <= SHORT_TEXT:
        size = write_utf8(text + 1, PyUnicode_KIND(item), (<PyASCIIObject*>item).length, room + 8)
    else:
        return False
    key_of_bytes(key, data, size, data == room + 8, BYTES_KEY, AS_STR)
    return True
