# A key as the sketches see it, and its hash. docs/format.md specifies the encoding.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport (
    Pair, load_word, murmur_absorb, murmur_body, murmur_finish, murmur_tail,
)

# Keys are equal when their kinds and bytes are.
cpdef enum KeyKind:
    BYTES_KEY
    INTEGER_KEY
    FLOAT_KEY
    TUPLE_KEY  # or, if its first byte is a Tag, what that says

# The first byte of a key of kind 3 that is no tuple. A tuple's is the kind of its first item.
cpdef enum Tag:
    UNTAGGED = 0
    NONE_TAG = 4
    DATE_TAG
    NAIVE_TIME_TAG
    AWARE_TIME_TAG
    DURATION_TAG
    DECIMAL_TAG
    UUID_TAG
    IPV4_ADDRESS_TAG
    IPV6_ADDRESS_TAG
    IPV4_NETWORK_TAG
    IPV6_NETWORK_TAG
    IPV4_INTERFACE_TAG
    IPV6_INTERFACE_TAG

# The type that a key came as. It affects only what a TopK gives back.
cpdef enum Form:
    AS_BYTES
    AS_STR
    AS_INT
    AS_BOOL
    AS_FLOAT
    AS_TUPLE
    AS_DECIMAL
    AS_TAGGED  # the type that its tag names

cpdef enum Limit:
    MAX_NESTING = 32
    MAX_TUPLE_BYTES = 1 << 24
    MAX_DECIMAL_DIGITS = 10000  # and the greatest size of a decimal's exponent

cdef enum:
    MAX_FLOAT_BYTES = 136  # a float that is a whole number is encoded as that integer
    ITEM_HEADER = 5  # a tuple item's kind and size
    TIME_BYTES = 13  # of a date, a time or a duration, with its tag

cdef struct Key:
    uint64_t hash
    Pair tail  # all of a key under 16 bytes, which so needs no `data`
    const uint8_t* data
    size_t size
    uint32_t item_forms  # a tuple's data is followed by this many forms, one for each item
    uint8_t kind
    uint8_t form

cdef size_t write_utf8(const void* units, size_t unit_bytes, size_t n, uint8_t* out) noexcept nogil
cdef size_t write_digits(const uint32_t* digits, Py_ssize_t signed_count,
                         uint8_t* out) noexcept nogil
cdef void key_of_huge_float(Key* key, double value, uint8_t* room) noexcept nogil


cdef inline size_t key_extent(const Key* key) noexcept nogil:
    """How many bytes at `data` must outlive the key."""
    return key.size + key.item_forms if key.size >= 16 or key.item_forms else 0


cdef inline const uint8_t* key_bytes(const Key* key) noexcept nogil:
    return key.data if key_extent(key) else <const uint8_t*>&key.tail


# These fill in all of a key but its hash.

cdef inline void key_of_bytes(Key* key, const uint8_t* data, size_t size, bint preceded,
                              KeyKind kind, Form form) noexcept nogil:
    key.tail = murmur_tail(data, size, preceded)
    key.data = data
    key.size = size
    key.item_forms = 0
    key.kind = kind
    key.form = form


cdef inline void key_of_integer(Key* key, uint64_t word, bint is_unsigned,
                                Form form) noexcept nogil:
    key.tail.first = word
    key.tail.second = 0
    key.data = NULL
    key.size = 8 + (word >> 63 & <uint64_t>is_unsigned)  # from 2**63 up, a zero byte follows
    key.item_forms = 0
    key.kind = INTEGER_KEY
    key.form = form


cdef inline bint key_of_float(Key* key, double value) noexcept nogil:
    """False for NaN, and from 2**63 up: see key_of_huge_float."""
    if not likely(fabs(value) < 9223372036854775808.0):
        return False
    cdef int64_t whole = <int64_t>value
    # A mask, since a branch on whether a price is whole would be a coin toss.
    cdef uint64_t fractional = 0 - <uint64_t>(fabs(<double>whole) < fabs(value))
    key_of_integer(key, whole ^ (whole ^ load_word(&value)) & fractional, False, AS_FLOAT)
    key.kind = INTEGER_KEY + (fractional & FLOAT_KEY - INTEGER_KEY)
    return True


cdef inline void key_of_tagged(Key* key, Pair tail, size_t size) noexcept nogil:
    """One of under 16 bytes."""
    key.tail = tail
    key.data = NULL
    key.size = size
    key.item_forms = 0
    key.kind = TUPLE_KEY
    key.form = AS_TAGGED


cdef inline void key_of_none(Key* key) noexcept nogil:
    """A missing value, which is a key only inside a tuple."""
    key_of_tagged(key, Pair(<uint64_t>NONE_TAG, 0), 1)


cdef inline Pair time_tail(Tag tag, int64_t ticks, uint32_t tick, uint32_t extra) noexcept nogil:
    """The tag, then ticks * tick + extra in 12 bytes. Neither is above 10**9."""
    cdef uint64_t low = <uint64_t><uint32_t>ticks * tick + extra
    cdef uint64_t high = <uint64_t>((ticks >> 32) * <int64_t>tick) + (low >> 32)
    return Pair(<uint64_t>tag | <uint64_t><uint32_t>low << 8 | high << 40, high >> 24)


cdef inline size_t fewest_bytes(const uint8_t* number, size_t size) noexcept nogil:
    """The size of a two's complement number, less the bytes past 8 that only repeat its sign."""
    while size > 8 and number[size - 1] == (0xFF if number[size - 2] & 0x80 else 0):
        size -= 1
    return size


cdef inline void write_key(uint8_t* out, const Key* key) noexcept nogil:
    """Copy a key's bytes in whole blocks, so `out` needs room for 16 more."""
    cdef size_t done = 0
    while done + 16 <= key.size:
        memcpy(out + done, key.data + done, 16)
        done += 16
    memcpy(out + done, &key.tail.first, 8)
    memcpy(out + done + 8, &key.tail.second, 8)


cdef inline void write_item_header(uint8_t* out, uint8_t kind, uint32_t size) noexcept nogil:
    out[0] = kind
    memcpy(out + 1, &size, 4)


cdef inline void write_item(uint8_t* out, const Key* key) noexcept nogil:
    """write_key, for an item of a tuple."""
    write_item_header(out, key.kind, <uint32_t>key.size)
    write_key(out + <size_t>ITEM_HEADER, key)


# Hashing

cdef inline uint64_t kind_seed(uint64_t seed, uint64_t kind) noexcept nogil:
    """The kind goes into high bits, as the hash mixes a key's length into the low ones."""
    return seed | kind << 29


cdef inline Pair key_state(const Key* key, uint64_t seed) noexcept nogil:
    """The key's hash, but for murmur_finish."""
    cdef Pair state = murmur_body(key.data, key.size, kind_seed(seed, key.kind))
    return murmur_absorb(state, key.tail, key.size)


cdef inline void hash_key(Key* key, uint64_t seed) noexcept nogil:
    key.hash = murmur_finish(key_state(key, seed))
