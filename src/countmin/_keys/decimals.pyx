"""Decimals as keys, by value: the key of the equal integer or float, if there is one."""

from cpython.unicode cimport PyUnicode_AsUTF8
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport strtoll
from libc.string cimport memcpy

from countmin._keys.encoding cimport (
    AS_DECIMAL, DECIMAL_TAG, FLOAT_KEY, INTEGER_KEY, MAX_DECIMAL_DIGITS, TUPLE_KEY, KeyKind,
    fewest_bytes, key_of_bytes, key_of_float, key_of_huge_float,
)
from countmin._keys.writer cimport append_key
from countmin._support.shims cimport bit_length
from countmin.cmsketch_core cimport load_word

import decimal

decimal_type = decimal.Decimal

cdef enum:
    # A limb holds 9 digits, and an exponent can double their number.
    OBJECT_LIMBS = LIMBS_BEFORE + 2 * <int>MAX_DECIMAL_DIGITS // 9 + LIMBS_AFTER

# A whole number that is not negative, with its lowest limb first and none of 0 at the top.
cdef struct Natural:
    uint32_t* limbs
    size_t size


cdef inline void multiply_and_add(Natural* number, uint32_t factor, uint64_t carry) noexcept nogil:
    cdef size_t i
    for i in range(number.size):
        carry += <uint64_t>number.limbs[i] * factor
        number.limbs[i] = <uint32_t>carry
        carry >>= 32
    if carry:
        number.limbs[number.size] = <uint32_t>carry
        number.size += 1


cdef inline bint divide_if_exact(Natural* number, uint32_t divisor) noexcept nogil:
    cdef uint64_t rest = 0
    cdef size_t i
    for i in range(number.size, 0, -1):
        rest = (rest << 32 | number.limbs[i - 1]) % divisor
    if rest:
        return False
    for i in range(number.size, 0, -1):
        rest = rest << 32 | number.limbs[i - 1]
        number.limbs[i - 1] = <uint32_t>(rest // divisor)
        rest %= divisor
    if number.size and not number.limbs[number.size - 1]:
        number.size -= 1
    return True


cdef inline void negate(uint32_t* limbs, size_t size) noexcept nogil:
    cdef uint64_t carry = 1
    cdef size_t i
    for i in range(size):
        carry += <uint32_t>~limbs[i]
        limbs[i] = <uint32_t>carry
        carry >>= 32


cdef void key_of_decimal(Key* key, Natural number, bint negative, int scale) noexcept nogil:
    """The key of number / 10**scale, whose bytes take the place of the number's."""
    cdef int fives = 0
    cdef size_t bits = 0, header = 0
    cdef KeyKind kind = INTEGER_KEY
    cdef uint8_t* data = <uint8_t*>number.limbs
    while scale < 0:
        multiply_and_add(&number, 10, 0)
        scale += 1
    while scale >= 4 and divide_if_exact(&number, 10000):
        scale -= 4
    while scale and divide_if_exact(&number, 10):
        scale -= 1
    if scale:  # a binary fraction is what is left if all the denominator's fives cancel
        while fives < scale and divide_if_exact(&number, 5):
            fives += 1
        bits = 32 * (number.size - 1) + bit_length(number.limbs[number.size - 1])
        kind, header = FLOAT_KEY, 4
        if fives < scale or bits > 113:
            for _ in range(fives):
                multiply_and_add(&number, 5, 0)
            kind, header = TUPLE_KEY, 5
            (data - 5)[0] = <uint8_t>DECIMAL_TAG
        memcpy(data - 4, &scale, 4)
    number.limbs[number.size] = number.limbs[number.size + 1] = 0
    if kind == FLOAT_KEY and bits <= 53 and scale <= 1074:
        key_of_float(key, ldexp(<double>load_word(data) * (-1 if negative else 1), -scale))
        key.form = AS_DECIMAL
        return
    number.size = max(number.size + 1, <size_t>2)
    if negative:
        negate(number.limbs, number.size)
    key_of_bytes(key, data - header, header + fewest_bytes(data, 4 * number.size), True, kind,
                 AS_DECIMAL)


cdef void key_of_stored_decimal(Key* key, const char* stored, size_t size, int scale,
                                uint32_t* room) noexcept nogil:
    """An item of a column: up to 32 bytes of two's complement. `room` has COLUMN_LIMBS."""
    cdef Natural number = Natural(room + <size_t>LIMBS_BEFORE, size // 4)
    cdef size_t i
    for i in range(number.size):
        memcpy(&number.limbs[i], stored + 4 * i, 4)
    cdef bint negative = number.limbs[number.size - 1] >> 31
    if negative:
        negate(number.limbs, number.size)
    while number.size and not number.limbs[number.size - 1]:
        number.size -= 1
    key_of_decimal(key, number, negative, scale)


cdef int append_decimal(Buffer* out, object value, Written* written) except -1:
    """Reads the decimal's text, such as -1.25E+30, which is its quickest way out."""
    cdef uint32_t[OBJECT_LIMBS] room
    cdef Natural number = Natural(&room[<size_t>LIMBS_BEFORE], 0)
    cdef Key key
    cdef long long digits = 0, scale = 0
    cdef bint in_fraction = False
    text = str(value) if type(value) is decimal_type else decimal_type.__str__(value)
    cdef const char* place = PyUnicode_AsUTF8(text)
    cdef bint negative = place[0] == c"-"
    place += negative
    if place[0] == c"N" or place[0] == c"s":
        written.is_missing = True
        return 0
    if place[0] == c"I":
        key_of_huge_float(&key, -INFINITY if negative else INFINITY, NULL)
        key.form = AS_DECIMAL
        return append_key(out, &key, written)
    while (c"0" <= place[0] <= c"9" or place[0] == c".") and digits <= <int>MAX_DECIMAL_DIGITS:
        if place[0] == c".":
            in_fraction = True
        else:
            multiply_and_add(&number, 10, place[0] - c"0")
            digits += number.size != 0
            scale += in_fraction
        place += 1
    if place[0] == c"E" or place[0] == c"e":
        scale -= strtoll(place + 1, NULL, 10)
    if max(digits, scale, -scale) > <int>MAX_DECIMAL_DIGITS:
        raise ValueError(
            f"a Decimal key has at most {<int>MAX_DECIMAL_DIGITS} digits, and an exponent no "
            "larger than that"
        )
    key_of_decimal(&key, number, negative, <int>scale)
    return append_key(out, &key, written)
