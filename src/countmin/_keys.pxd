# A key as the sketches see it. docs/format.md specifies the encoding.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_GET_SIZE
from cpython.long cimport PyLong_CheckExact
from cpython.unicode cimport PyUnicode_CheckExact
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free

from countmin._shims cimport likely
from countmin.cmsketch_core cimport Pair, murmur_body, murmur_finish, murmur_tail, murmur_word


cdef extern from "Python.h":
    ctypedef struct PyASCIIObject:
        Py_ssize_t length
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    # Cannot fail on an int.
    long long as_long_long "PyLong_AsLongLongAndOverflow" (object number, int* overflow)

# Keys are equal when their kinds and bytes are.
cdef enum Kind:
    BYTES_KEY
    INTEGER_KEY
    FLOAT_KEY
    TUPLE_KEY

# The type that a key came as. It affects only what a TopK gives back.
cdef enum Form:
    AS_BYTES
    AS_STR
    AS_INT
    AS_BOOL
    AS_FLOAT
    AS_TUPLE

cdef enum:
    MAX_FLOAT_BYTES = 136  # a float that is a whole number is encoded as that integer
    LOCAL_BYTES = 512

cdef struct Key:
    uint64_t hash
    Pair tail  # all of a key under 16 bytes, which so needs no `data`
    const uint8_t* data
    size_t size
    uint32_t item_forms  # a tuple's data is followed by this many forms, one for each item
    uint8_t kind
    uint8_t form

# Growable bytes that start on the stack. The 8 bytes before `data` are readable.
cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity
    uint8_t local[LOCAL_BYTES]

cdef bint buffer_grow(Buffer* buffer, size_t extra) noexcept nogil
cdef size_t write_utf8(const void* units, size_t unit_bytes, size_t n, uint8_t* out) noexcept nogil
cdef size_t write_float(double value, uint8_t* out, Kind* kind) noexcept nogil
cdef int read_any_key(object item, uint64_t seed, Key* key, Buffer* scratch) except -1
cdef object missing_key_error(object item)


cdef inline void buffer_init(Buffer* buffer) noexcept nogil:
    buffer.data = buffer.local + 8
    buffer.size = 0
    buffer.capacity = LOCAL_BYTES - 8


cdef inline void buffer_free(Buffer* buffer) noexcept nogil:
    if buffer.data != buffer.local + 8:
        free(buffer.data - 8)


cdef inline bint buffer_fits(const Buffer* buffer, size_t extra) noexcept nogil:
    return extra <= buffer.capacity - buffer.size


cdef inline uint64_t seed_for(uint64_t seed, Kind kind) noexcept nogil:
    # High bits, as the hash mixes a key's length into the low ones.
    return seed | <uint64_t>kind << 29


cdef inline size_t key_extent(const Key* key) noexcept nogil:
    """How many bytes at `data` must outlive the key."""
    return key.size + key.item_forms if key.size >= 16 or key.item_forms else 0


cdef inline void key_of_bytes(Key* key, const uint8_t* data, size_t size, bint preceded,
                              Kind kind, Form form, uint64_t seed) noexcept nogil:
    cdef Pair tail = murmur_tail(data, size, preceded)
    key.hash = murmur_finish(murmur_body(data, size, seed_for(seed, kind)), tail, size)
    key.tail = tail
    key.data = data
    key.size = size
    key.item_forms = 0
    key.kind = kind
    key.form = form


cdef inline void describe_integer(Key* key, uint64_t word, bint is_unsigned,
                                  Form form) noexcept nogil:
    """Everything but the hash."""
    key.tail.first = word
    key.tail.second = 0
    key.data = NULL
    key.size = 8 + (word >> 63 & <uint64_t>is_unsigned)
    key.item_forms = 0
    key.kind = INTEGER_KEY
    key.form = form


cdef inline void key_of_integer(Key* key, uint64_t word, bint is_unsigned,
                                uint64_t seed) noexcept nogil:
    describe_integer(key, word, is_unsigned, AS_INT)
    key.hash = murmur_word(word, key.size, seed_for(seed, INTEGER_KEY))


cdef inline bint read_plain_key(object item, uint64_t seed, Key* key) noexcept:
    """Read an ASCII str, bytes or a 64-bit int in place, running no Python code."""
    cdef const uint8_t* data
    cdef size_t size
    cdef Form form
    cdef long long value
    cdef int overflow
    if likely(PyUnicode_CheckExact(item) and PyUnicode_IS_COMPACT_ASCII(item)):
        data = <const uint8_t*>(<PyASCIIObject*>item + 1)
        size = (<PyASCIIObject*>item).length
        form = AS_STR
    elif PyLong_CheckExact(item):
        value = as_long_long(item, &overflow)
        key_of_integer(key, <uint64_t>value, False, seed)
        return not overflow
    elif PyBytes_CheckExact(item):
        data = <const uint8_t*>PyBytes_AS_STRING(item)
        size = PyBytes_GET_SIZE(item)
        form = AS_BYTES
    else:
        return False
    key_of_bytes(key, data, size, True, BYTES_KEY, form, seed)  # the object's header precedes it
    return True
