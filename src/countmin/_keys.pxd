# A key as the sketches see it. docs/format.md specifies the encoding.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_GET_SIZE
from cpython.long cimport PyLong_CheckExact
from cpython.unicode cimport PyUnicode_CheckExact, PyUnicode_KIND
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy

from countmin._shims cimport FREE_THREADED, digit_count, digits_of, likely
from countmin.cmsketch_core cimport (
    Pair, load_word, murmur_absorb, murmur_body, murmur_tail, murmur_word,
)


cdef extern from "Python.h":
    ctypedef struct PyASCIIObject:
        Py_ssize_t length
    ctypedef struct PyCompactUnicodeObject:
        Py_ssize_t utf8_length
        char* utf8
    bint PyUnicode_IS_COMPACT(object text)
    bint PyUnicode_IS_ASCII(object text)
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
    SHORT_TEXT = (LOCAL_BYTES - 8) // 4  # characters that a new Buffer is sure to hold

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
cdef int read_any_key(object item, uint64_t seed, Key* key, Pair* state, Buffer* scratch) except -1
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


# These fill in all of a key but its hash, and give the state for murmur_finish.

cdef inline Pair key_of_bytes(Key* key, const uint8_t* data, size_t size, bint preceded,
                              Kind kind, Form form, uint64_t seed) noexcept nogil:
    cdef Pair tail = murmur_tail(data, size, preceded)
    key.tail = tail
    key.data = data
    key.size = size
    key.item_forms = 0
    key.kind = kind
    key.form = form
    return murmur_absorb(murmur_body(data, size, seed_for(seed, kind)), tail, size)


cdef inline Pair key_of_integer(Key* key, uint64_t word, bint is_unsigned, Form form,
                                uint64_t seed) noexcept nogil:
    key.tail.first = word
    key.tail.second = 0
    key.data = NULL
    key.size = 8 + (word >> 63 & <uint64_t>is_unsigned)
    key.item_forms = 0
    key.kind = INTEGER_KEY
    key.form = form
    return murmur_word(word, key.size, seed_for(seed, INTEGER_KEY))


cdef inline bint read_plain_integer(object number, uint64_t seed, Key* key, Pair* state) noexcept:
    cdef Py_ssize_t signed_count = digit_count(number)
    cdef uint64_t negative = 0 - <uint64_t>(signed_count < 0)  # a mask
    cdef uint64_t count = (<uint64_t>signed_count ^ negative) - negative
    cdef const uint32_t* digits = digits_of(number)
    cdef uint64_t word = digits[0] if 0 < count <= 3 else 0
    if count > 1:
        if count > 3 or (count == 3 and digits[2] >> 4 - (negative & 1)):
            return False
        word |= <uint64_t>digits[1] << 30
        if count == 3:
            word |= <uint64_t>digits[2] << 60
    state[0] = key_of_integer(key, (word ^ negative) - negative, not negative, AS_INT, seed)
    return True


cdef inline bint read_plain_key(object item, uint64_t seed, Key* key, Pair* state,
                                uint8_t* scratch) noexcept:
    """Read a str, bytes or a 64-bit int, if that takes no memory and runs no Python code.

    `scratch` is a Buffer's data.
    """
    cdef PyCompactUnicodeObject* text = <PyCompactUnicodeObject*>item
    cdef const uint8_t* data
    cdef size_t size
    cdef Form form = AS_STR
    cdef bint preceded = True  # by the object's header, or the buffer's margin
    if likely(PyUnicode_CheckExact(item) and PyUnicode_IS_COMPACT(item)):
        data = <const uint8_t*>(<PyASCIIObject*>item + 1)
        size = (<PyASCIIObject*>item).length
        if likely(PyUnicode_IS_ASCII(item)):
            pass
        elif not FREE_THREADED and text.utf8:  # some other library has had it encoded
            data, size, preceded = <const uint8_t*>text.utf8, text.utf8_length, False
        elif size <= SHORT_TEXT:
            data, size = scratch, write_utf8(text + 1, PyUnicode_KIND(item), size, scratch)
        else:
            return False
    elif PyLong_CheckExact(item):
        return read_plain_integer(item, seed, key, state)
    elif PyBytes_CheckExact(item):
        data = <const uint8_t*>PyBytes_AS_STRING(item)
        size = PyBytes_GET_SIZE(item)
        form = AS_BYTES
    else:
        return False
    state[0] = key_of_bytes(key, data, size, preceded, BYTES_KEY, form, seed)
    return True


# Keys of 16 to 64 bytes, such as most URLs, are copied and compared in four overlapping steps.
# memcpy and memcmp would branch on the length, and guess wrong.

cdef inline size_t step_start(size_t size, size_t step) noexcept nogil:
    cdef size_t inset = (size - 16) * 11 >> 5 if step & 1 else 0  # a third of the way
    return size - 16 - inset if step & 2 else inset


cdef inline void copy_bytes(uint8_t* copy, const uint8_t* data, size_t size) noexcept nogil:
    cdef size_t step
    if 16 <= size <= 64:
        for step in range(4):
            memcpy(copy + step_start(size, step), data + step_start(size, step), 16)
    else:
        memcpy(copy, data, size)


cdef inline bint same_bytes(const uint8_t* a, const uint8_t* b, size_t size) noexcept nogil:
    cdef uint64_t difference = 0
    cdef size_t step, start
    if not 16 <= size <= 64:
        return memcmp(a, b, size) == 0
    for step in range(4):
        start = step_start(size, step)
        difference |= load_word(a + start) ^ load_word(b + start)
        difference |= load_word(a + start + 8) ^ load_word(b + start + 8)
    return not difference
