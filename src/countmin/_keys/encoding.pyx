"""The encodings that take more than a few instructions: text, long integers and huge floats."""

from libc.math cimport frexp, isinf, ldexp
from libc.stdint cimport uint16_t
from libc.string cimport memset

from countmin._support.shims cimport bit_length

ctypedef fused unit_t:
    uint8_t
    uint16_t
    uint32_t

# Each code point's bytes, with their number in the top byte. Looking them up is twice as fast as
# branching on their number.
cdef uint32_t[0x10000] spellings


cdef inline uint32_t continuation(uint32_t code, int shift) noexcept nogil:
    return 0x80 | code >> shift & 0x3F


cdef void fill_spellings() noexcept nogil:
    cdef uint32_t code
    for code in range(0x80):
        spellings[code] = 1 << 24 | code
    for code in range(0x80, 0x800):
        spellings[code] = 2 << 24 | 0xC0 | code >> 6 | continuation(code, 0) << 8
    for code in range(0x800, 0x10000):
        spellings[code] = (
            3 << 24 | 0xE0 | code >> 12 | continuation(code, 6) << 8 | continuation(code, 0) << 16)


fill_spellings()


cdef inline size_t write_unit(const unit_t* units, size_t i, uint8_t* out) noexcept nogil:
    """Write 4 bytes, and return how many of them count."""
    cdef unit_t unit = 0
    memcpy(&unit, <const char*>units + i * sizeof(unit_t), sizeof(unit_t))  # maybe unaligned
    cdef uint32_t spelling, code = unit
    if likely(code < 0x10000):
        spelling = spellings[code]
        memcpy(out, &spelling, 4)
        return spelling >> 24
    spelling = <uint8_t>(0xF0 | code >> 18) | (
        continuation(code, 12) | continuation(code, 6) << 8 | continuation(code, 0) << 16) << 8
    memcpy(out, &spelling, 4)
    return 4


cdef inline size_t transcode(const unit_t* units, size_t n, uint8_t* out) noexcept nogil:
    """In twos, so that there are half as many lengths for the processor to guess among."""
    cdef size_t i, size = write_unit(units, 0, out) * (n & 1) if n else 0
    for i in range(n & 1, n, 2):
        size += write_unit(units, i, out + size)
        size += write_unit(units, i + 1, out + size)
    return size


cdef size_t write_utf8(const void* units, size_t unit_bytes, size_t n, uint8_t* out) noexcept nogil:
    """`out` needs room for 4 * n bytes.

    CPython's encoder needs the GIL and an object per key, or keeps a copy inside each string.
    """
    if unit_bytes == 1:
        return transcode(<const uint8_t*>units, n, out)
    if unit_bytes == 2:
        return transcode(<const uint16_t*>units, n, out)
    return transcode(<const uint32_t*>units, n, out)


cdef size_t write_digits(const uint32_t* digits, Py_ssize_t signed_count,
                         uint8_t* out) noexcept nogil:
    """Encode an int of three or more 30-bit digits. `out` needs 4 bytes for each, and 24 more."""
    cdef size_t i, count = signed_count if signed_count > 0 else -signed_count
    cdef uint64_t low, high, carry = 1
    cdef uint8_t* place = out
    for i in range(0, count, 4):  # four digits are 15 bytes
        low = digits[i] | (<uint64_t>digits[i + 1] << 30 if i + 1 < count else 0)
        high = digits[i + 2] if i + 2 < count else 0
        high |= <uint64_t>digits[i + 3] << 30 if i + 3 < count else 0
        if signed_count < 0:
            low = (~low & (1ULL << 60) - 1) + carry
            high = (~high & (1ULL << 60) - 1) + (low >> 60)
            low, carry = low & (1ULL << 60) - 1, high >> 60
        low, high = low | high << 60, high >> 4
        memcpy(place, &low, 8)
        memcpy(place + 8, &high, 8)
        place += 15
    place[0] = 0xFF if signed_count < 0 else 0
    return fewest_bytes(out, (30 * (count - 1) + bit_length(digits[count - 1])) // 8 + 1)


cdef void key_of_huge_float(Key* key, double value, uint8_t* room) noexcept nogil:
    """An infinity, or a float from 2**63 up, which is whole. `room` has MAX_FLOAT_BYTES."""
    cdef int exponent
    if isinf(value):
        key_of_integer(key, load_word(&value), False, AS_FLOAT)
        key.kind = FLOAT_KEY
        return
    # Zero bytes, then the significant bits.
    frexp(value, &exponent)
    cdef size_t zeros = (exponent - 53) // 8
    cdef int64_t significant = <int64_t>ldexp(value, -8 * <int>zeros)
    memset(room, 0, zeros)
    memcpy(room + zeros, &significant, 8)
    key_of_bytes(key, room, fewest_bytes(room, zeros + 8), False, INTEGER_KEY, AS_FLOAT)
