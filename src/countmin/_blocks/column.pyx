"""Reads a column's numbers and its marks of missing values, without the GIL."""

from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint32_t

from countmin._keys.times cimport day_nanoseconds
from countmin.cmsketch_core cimport load_word

ctypedef fused number_t:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    float


cdef inline bint bit_at(const uint8_t* bits, Py_ssize_t index) noexcept nogil:
    return bits[index >> 3] >> (index & 7) & 1


cdef inline uint64_t spread_zeros(const uint8_t* bits, Py_ssize_t index) noexcept nogil:
    """A byte for each of 8 bits from `index` on, which is 1 where the bit is 0."""
    cdef uint64_t eight = <uint8_t>~(
        (bits[index >> 3] | <uint32_t>bits[index + 7 >> 3] << 8) >> (index & 7))
    return (
        (eight * 0x0101010101010101ULL & 0x8040201008040201ULL) + 0x7F7F7F7F7F7F7F7FULL
    ) >> 7 & 0x0101010101010101ULL


cdef void mark_missing(Column column, const uint64_t* picks, size_t n,
                       uint8_t* missing) noexcept nogil:
    cdef Bitmap present
    cdef uint64_t marks
    cdef size_t level, i, in_eights = 0 if picks else n - n % 8
    for level in range(2):
        present = column.present[level]
        if not present.bits:
            continue
        for i in range(0, in_eights, 8):
            marks = spread_zeros(present.bits, present.offset + index_at(&column, NULL, i))
            marks |= load_word(missing + i)
            memcpy(missing + i, &marks, 8)
        for i in range(in_eights, n):
            missing[i] |= not bit_at(present.bits, present.offset + index_at(&column, picks, i))


cdef size_t leading_present(const Column* column, size_t n) noexcept nogil:
    cdef Bitmap present
    cdef size_t level, i
    for level in range(2):
        present = column.present[level]
        if present.bits:
            for i in range(n):
                if not bit_at(present.bits, present.offset + index_at(column, NULL, i)):
                    n = i
                    break
    return n


cdef inline void widen(number_t item, Column column, const uint64_t* picks, size_t n,
                       uint64_t* words) noexcept nogil:
    cdef double value
    cdef size_t i
    for i in range(n):
        memcpy(&item, address_at(&column, picks, i), sizeof(item))
        if number_t is float:
            value = item
            words[i] = load_word(&value)
        else:
            words[i] = <uint64_t><int64_t>item


cdef double widen_half(uint64_t bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31
    cdef double value = <double>(bits & 1023)
    if exponent == 31:
        value = NAN if value else INFINITY
    else:
        value = ldexp(value + 1024, exponent - 25) if exponent else ldexp(value, -24)
    return -value if bits >> 15 else value


cdef const uint64_t* read_words(Column column, const uint64_t* picks, size_t n,
                                uint64_t* words) noexcept nogil:
    """Numbers as int64, uint64 or double, in `words` unless the column already is so."""
    cdef bint is_signed = column.layout == SIGNED
    cdef int64_t days
    cdef double value
    cdef size_t i
    if column.layout == BOOLEAN_BITS:
        for i in range(n):
            words[i] = bit_at(<const uint8_t*>column.data, index_at(&column, picks, i))
    elif column.layout == BOOLEAN_BYTES:
        for i in range(n):
            words[i] = address_at(&column, picks, i)[0] != 0
    elif column.layout == INTERVALS:
        for i in range(n):
            days = <int64_t>load_word(address_at(&column, picks, i)) >> 32
            words[i] = <uint64_t>days * day_nanoseconds()
            words[i] += load_word(address_at(&column, picks, i) + 8)
    elif column.item_size == 8:
        if not picks and column.stride == 8 and <size_t>column.data % 8 == 0:
            return <const uint64_t*>column.data + column.start
        widen(<int64_t>0, column, picks, n, words)
    elif column.item_size == 4:
        if column.layout == FLOATING:
            widen(<float>0, column, picks, n, words)
        elif is_signed:
            widen(<int32_t>0, column, picks, n, words)
        else:
            widen(<uint32_t>0, column, picks, n, words)
    elif column.item_size == 2 and is_signed:
        widen(<int16_t>0, column, picks, n, words)
    elif column.item_size == 2:
        widen(<uint16_t>0, column, picks, n, words)
        if column.layout == FLOATING:
            for i in range(n):
                value = widen_half(words[i])
                words[i] = load_word(&value)
    elif is_signed:
        widen(<int8_t>0, column, picks, n, words)
    else:
        widen(<uint8_t>0, column, picks, n, words)
    return words
