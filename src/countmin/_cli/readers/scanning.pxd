# Finds and counts bytes, eight at a time. Nothing is read at or past `end`.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcmp

from countmin._support.shims cimport bit_length, prefetch
from countmin.cmsketch_core cimport load_word

ctypedef const uint8_t* Text

cdef struct Line:
    Text start
    Text end
    Text following  # where the next line starts


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline uint64_t marks(uint64_t word, uint64_t byte) noexcept nogil:
    """Has 1 in each of the word's bytes that is `byte`."""
    word ^= byte * 0x0101010101010101ULL
    word |= (word & 0x7F7F7F7F7F7F7F7FULL) + 0x7F7F7F7F7F7F7F7FULL
    return ~word >> 7 & 0x0101010101010101ULL


cdef inline size_t mark_count(uint64_t marked) noexcept nogil:
    return marked * 0x0101010101010101ULL >> 56


cdef inline size_t first_mark(uint64_t marked) noexcept nogil:
    return bit_length(marked & (0 - marked)) >> 3


cdef inline size_t nth_mark(uint64_t marked, uint64_t n) noexcept nogil:
    """The place of mark n, from 1, which must be there. Each byte of the product counts so far."""
    return first_mark(marks(marked * 0x0101010101010101ULL, n))


cdef inline Text find_either(Text text, Text end, uint8_t one, uint8_t other) noexcept nogil:
    """The first of the two bytes, or `end`."""
    cdef uint64_t marked
    while end - text >= 8:
        marked = marks(load_word(text), one) | marks(load_word(text), other)
        if marked:
            return text + first_mark(marked)
        text += 8
    while text < end and text[0] != one and text[0] != other:
        text += 1
    return text


cdef inline Text find_far(Text text, Text end, uint8_t byte) noexcept nogil:
    """The first such byte, or `end`. It is the faster way over a line or more."""
    cdef Text found = <Text>memchr(text, byte, end - text)
    return found if found else end


cdef inline size_t count_byte(Text text, Text end, uint8_t byte) noexcept nogil:
    cdef size_t count = 0
    if end - text < 8:
        while text < end:
            count += text[0] == byte
            text += 1
        return count
    while end - text > 8:
        count += mark_count(marks(load_word(text), byte))
        text += 8
    return count + mark_count(marks(load_word(end - 8), byte) >> 8 * (8 - (end - text)))


cdef inline bint has_mark(Line line) noexcept nogil:
    """Whether it starts with a byte order mark."""
    return line.end - line.start >= 3 and not memcmp(line.start, b"\xef\xbb\xbf", 3)


cdef inline bint next_line(Line* line, Text limit) noexcept nogil:
    """Move to the following line. False if it is blank.

    Carriage returns at its end are no part of it. Nor, at its start, are the NUL bytes that a
    crash leaves in a log, or the byte order mark that joining files leaves in the middle.
    """
    cdef Text first
    cdef Text start = line.following
    prefetch(start + 1024)  # another core has just written it
    cdef Text end = find_far(start, limit, c"\n")
    line.following = end + (end < limit)
    while end > start and (end - 1)[0] == c"\r":
        end -= 1
    while start < end and not start[0]:
        start += 1
    line.start, line.end = start, end
    if has_mark(line[0]):
        line.start += 3
    first = line.start
    while first < end and is_blank(first[0]):
        first += 1
    return first < end
