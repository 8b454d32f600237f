"""Python objects to key bytes. The commonest types never get here: see read_plain_key."""

from cpython.bytearray cimport PyByteArray_Check
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GetLength, PyUnicode_KIND
from libc.math cimport floor, frexp, isinf, isnan, ldexp
from libc.stdint cimport int64_t, uint16_t
from libc.stdlib cimport malloc
from libc.string cimport memcpy, memset

import sys

import numpy as np

cdef enum:
    MISSING = -2
    MAX_NESTING = 32
    MAX_TUPLE_BYTES = 1 << 24
    ITEM_HEADER = 5  # a tuple item's kind and size

ctypedef fused unit_t:
    uint8_t
    uint16_t
    uint32_t

cdef object numpy_integer = np.integer, numpy_floating = np.floating, numpy_bool = np.bool_
cdef object numpy_void = np.void, numpy_longdouble = np.longdouble
cdef object numpy_datetime = np.datetime64, numpy_timedelta = np.timedelta64

MAX_TUPLE_NESTING = MAX_NESTING


cdef bint buffer_grow(Buffer* buffer, size_t extra) noexcept nogil:
    """Make room for `extra` more bytes, which may move them all. False means out of memory."""
    cdef size_t capacity = max(2 * buffer.capacity, buffer.size + extra)
    cdef uint8_t* memory = <uint8_t*>malloc(8 + capacity)
    if not memory:
        return False
    memcpy(memory + 8, buffer.data, buffer.size)
    buffer_free(buffer)
    buffer.data = memory + 8
    buffer.capacity = capacity
    return True


cdef inline uint8_t* reserve(Buffer* buffer, size_t extra) except NULL:
    if not buffer_fits(buffer, extra) and not buffer_grow(buffer, extra):
        raise MemoryError(f"no memory to encode a key of {extra} bytes")
    return buffer.data + buffer.size


cdef inline int append(Buffer* buffer, const void* data, size_t size) except -1:
    memcpy(reserve(buffer, size), data, size)
    buffer.size += size
    return 0


cdef inline size_t transcode(const unit_t* units, size_t n, uint8_t* out) noexcept nogil:
    cdef uint8_t* start = out
    cdef unit_t unit = 0
    cdef uint32_t code
    cdef size_t i
    for i in range(n):
        memcpy(&unit, <const char*>units + i * sizeof(unit_t), sizeof(unit_t))  # maybe unaligned
        code = unit
        if code < 0x80:
            out[0] = <uint8_t>code
            out += 1
            continue
        if code < 0x800:
            out[0] = <uint8_t>(0xC0 | code >> 6)
            out += 2
        else:
            if code < 0x10000:
                out[0] = <uint8_t>(0xE0 | code >> 12)
                out += 3
            else:
                out[0] = <uint8_t>(0xF0 | code >> 18)
                out[1] = 0x80 | code >> 12 & 0x3F
                out += 4
            (out - 2)[0] = 0x80 | code >> 6 & 0x3F
        (out - 1)[0] = 0x80 | code & 0x3F
    return out - start


cdef size_t write_utf8(const void* units, size_t unit_bytes, size_t n, uint8_t* out) noexcept nogil:
    """Write at most 4 * n bytes.

    CPython's encoder needs the GIL and an object per key, or keeps a copy inside each string.
    """
    if unit_bytes == 1:
        return transcode(<const uint8_t*>units, n, out)
    if unit_bytes == 2:
        return transcode(<const uint16_t*>units, n, out)
    return transcode(<const uint32_t*>units, n, out)


cdef size_t write_float(double value, uint8_t* out, Kind* kind) noexcept nogil:
    """Encode any float but NaN in at most MAX_FLOAT_BYTES."""
    cdef int64_t whole
    cdef int exponent
    cdef size_t size
    if value != floor(value) or isinf(value):
        kind[0] = FLOAT_KEY
        memcpy(out, &value, 8)
        return 8
    kind[0] = INTEGER_KEY
    if -9223372036854775808.0 <= value < 9223372036854775808.0:
        whole = <int64_t>value
        memcpy(out, &whole, 8)
        return 8
    # Zero bytes, then the significant bits, less any bytes that only repeat the sign.
    frexp(value, &exponent)
    size = (exponent - 53) // 8
    whole = <int64_t>ldexp(value, -8 * <int>size)
    memset(out, 0, size)
    memcpy(out + size, &whole, 8)
    size += 8
    while out[size - 1] == (0xFF if out[size - 2] & 0x80 else 0):
        size -= 1
    return size


cdef int append_integer(Buffer* out, object number) except -1:
    cdef int overflow
    cdef long long value = as_long_long(number, &overflow)
    if not overflow:
        return append(out, &value, 8)
    number = int.__index__(number)
    size = (number if overflow > 0 else ~number).bit_length() // 8 + 1
    cdef bytes encoded = number.to_bytes(size, "little", signed=True)
    return append(out, <const char*>encoded, len(encoded))


cdef int append_float(Buffer* out, double value) except -1:
    cdef Kind kind = FLOAT_KEY
    if isnan(value):
        return MISSING
    out.size += write_float(value, reserve(out, MAX_FLOAT_BYTES), &kind)
    return kind


cdef int append_long_double(Buffer* out, object value) except -1:
    """Encode a finite value that float64 would round."""
    numerator, denominator = value.as_integer_ratio()
    cdef uint32_t exponent = denominator.bit_length() - 1
    if exponent:
        append(out, &exponent, 4)
    append_integer(out, numerator)
    return FLOAT_KEY if exponent else INTEGER_KEY


cdef int append_tuple(Buffer* out, Buffer* forms, tuple items, int nesting) except -1:
    cdef size_t header
    cdef uint32_t size
    cdef int kind
    if nesting == MAX_NESTING:
        raise ValueError(f"tuple keys nest at most {MAX_TUPLE_NESTING} deep")
    for item in items:
        header = out.size
        reserve(out, ITEM_HEADER)
        out.size += ITEM_HEADER
        kind = append_key(out, forms, item, nesting + 1)
        if kind == MISSING:
            raise ValueError(f"a tuple key cannot hold the missing value {item!r}")
        if out.size > MAX_TUPLE_BYTES:
            raise ValueError("a tuple key takes at most 16 MiB")
        size = <uint32_t>(out.size - header - ITEM_HEADER)
        out.data[header] = <uint8_t>kind
        memcpy(out.data + header + 1, &size, 4)
    return TUPLE_KEY


cdef inline int note(Buffer* forms, Form form) except -1:
    reserve(forms, 1)[0] = <uint8_t>form
    forms.size += 1
    return 0


cdef inline bint is_a(object item, object kind) noexcept:
    """Several times quicker than a failing isinstance(), which goes on to look at __class__."""
    return PyObject_TypeCheck(item, <PyTypeObject*>kind)


cdef int append_key(Buffer* out, Buffer* forms, object item, int nesting) except -1:
    """Append the key's bytes and forms. Returns its kind, or MISSING."""
    cdef size_t length
    cdef int kind
    if isinstance(item, str):
        note(forms, AS_STR)
        length = PyUnicode_GetLength(item)
        out.size += write_utf8(
            PyUnicode_DATA(item), PyUnicode_KIND(item), length, reserve(out, 4 * length))
        return BYTES_KEY
    if isinstance(item, int):
        note(forms, AS_BOOL if item is True or item is False else AS_INT)
        append_integer(out, item)
        return INTEGER_KEY
    if isinstance(item, tuple):
        note(forms, AS_TUPLE)
        return append_tuple(out, forms, <tuple>item, nesting)
    if isinstance(item, bytes):
        note(forms, AS_BYTES)
        append(out, PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item))
        return BYTES_KEY
    if isinstance(item, float):
        note(forms, AS_FLOAT)
        return append_float(out, PyFloat_AS_DOUBLE(item))
    if is_a(item, numpy_longdouble) and item == item and item != float(item):
        kind = append_long_double(out, item)
        note(forms, AS_FLOAT if kind == FLOAT_KEY else AS_INT)
        return kind
    builtin = as_builtin(item)
    return MISSING if builtin is None else append_key(out, forms, builtin, nesting)


cdef object as_builtin(object item):
    """The str, bytes, int, float or tuple that is the same key, or None for a missing value."""
    if is_a(item, numpy_timedelta) or is_a(item, numpy_datetime):  # the first is an "integer"
        if np.isnat(item):
            return None
    elif is_a(item, numpy_integer):
        return PyNumber_Index(item)
    elif is_a(item, numpy_floating):
        return float(item)
    elif PyByteArray_Check(item) or isinstance(item, memoryview):
        return memoryview(item).tobytes()
    elif isinstance(item, (numpy_bool, numpy_void)):
        return item.item()
    pandas, masked = sys.modules.get("pandas"), sys.modules.get("numpy.ma")
    if (
        item is None
        or (pandas is not None and (item is pandas.NA or item is pandas.NaT))
        or (masked is not None and item is masked.masked)
    ):
        return None
    raise TypeError(
        f"a key cannot be of type {type(item).__name__}: "
        "convert it to str, bytes, int, float or a tuple of those"
    )


cdef int read_any_key(object item, uint64_t seed, Key* key, Pair* state, Buffer* scratch) except -1:
    """Encode `item` into `scratch`, replacing what was there. Returns 0 if it is missing."""
    cdef Buffer forms
    cdef int kind
    buffer_init(&forms)
    scratch.size = 0
    try:
        kind = append_key(scratch, &forms, item, 0)
        if kind == MISSING:
            return 0
        if forms.size > 1:
            append(scratch, forms.data + 1, forms.size - 1)
        state[0] = key_of_bytes(key, scratch.data, scratch.size - (forms.size - 1), True,
                                <Kind>kind, <Form>forms.data[0], seed)
        key.item_forms = <uint32_t>(forms.size - 1)
        return 1
    finally:
        buffer_free(&forms)


cdef object missing_key_error(object item):
    return (ValueError if isinstance(item, (float, numpy_floating)) else TypeError)(
        f"{item!r} ({type(item).__name__}) is a missing value, not a key: leave it out, or "
        "pass an array or a column, whose missing values are skipped"
    )
