"""What every reader gives: keys and weights, in chunks for update(), and the lines without any."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AsString
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int64_t, uint32_t, UINT64_MAX

from countmin._blocks.column cimport SPANS
from countmin._cli.readers.scanning cimport is_blank
from countmin._inputs.chunks cimport Chunk
from countmin._keys.encoding cimport AS_STR

import numpy as np

from countmin._inputs.rows import rows_chunk


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cnp.import_array()

cdef enum:
    VALUES_PER_CHUNK = 1 << 15
    LONGEST_WEIGHT = 64  # bytes


cdef class Rows:
    """An iterator of (keys, weights or None). Each pair is valid until the next is asked for.

    A key is text, or a tuple of `parts` texts. Lines count from 0, at the start of the block.
    """

    def __init__(self, size_t parts, bint weighted):
        if not parts:
            raise ValueError("a key needs a part")
        self.parts, self.values, self.held = parts, parts + weighted, []
        self.room = VALUES_PER_CHUNK // self.values + 1

    def __iter__(self):
        return self

    def __next__(self):
        if not self.room:
            raise StopIteration
        if self.span_array is None:  # only now, on the core that will use them
            self.span_array = np.empty(self.room * self.values * sizeof(countmin_span), np.uint8)
            self.weight_array = np.empty(self.room * (self.values - self.parts), np.uint64)
            self.spans = <countmin_span*>cnp.PyArray_DATA(self.span_array)
            self.weights = <uint64_t*>cnp.PyArray_DATA(self.weight_array)
        self.size, self.held = 0, []
        self.fill()
        if not self.size:
            self.room, self.span_array, self.weight_array = 0, None, None
            raise StopIteration
        parts = [part_of(self, part) for part in range(self.parts)]
        keys = rows_chunk(parts) if self.parts > 1 else parts[0]
        return keys, self.weight_array[:self.size] if self.values > self.parts else None

    cdef int fill(self) except -1:
        """Keep rows until there is no more room or input. Each reader provides this."""
        return 0

    cdef int hold(self, object value, countmin_span* span) except -1:
        """Point the span at a str or bytes. In a str, surrogates stand for bytes."""
        if isinstance(value, str) and PyUnicode_IS_ASCII(value):
            span.data, span.size = PyUnicode_1BYTE_DATA(value), PyUnicode_GET_LENGTH(value)
        else:
            if isinstance(value, str):
                value = (<str>value).encode("utf-8", "surrogateescape")
            span.data, span.size = PyBytes_AsString(value), len(value)
        self.held.append(value)
        return 0

    cdef int keep_objects(self, object values, size_t line) except -1:
        """Keep a row of str or bytes, in which None is a value that is missing."""
        cdef size_t place
        for place in range(self.values):
            if values[place] is None:
                note_gap(self, NO_KEY if place < self.parts else NO_WEIGHT, line)
                return 0
            self.hold(values[place], next_row(self) + place)
        keep(self, line)
        return 0

    def gaps(self):
        """For each kind of gap so far, how many lines had it, and the first."""
        return {
            Gap(gap): (self.gap_counts[gap], self.first_lines[gap])
            for gap in range(GAPS) if self.gap_counts[gap]
        }


cdef Chunk part_of(Rows rows, size_t part):
    cdef Chunk chunk = Chunk()
    chunk.owner = rows, rows.span_array, rows.held
    chunk.column.layout, chunk.column.form, chunk.column.length = SPANS, AS_STR, rows.size
    chunk.column.data = <const char*>(rows.spans + part)
    chunk.column.stride = rows.values * sizeof(countmin_span)
    if not rows.held:
        chunk.column.floor = rows.floor
    return chunk


cdef bint read_weight(countmin_span span, uint64_t* weight) noexcept nogil:
    """False unless the text is a whole number that a count can hold."""
    cdef uint64_t digit, number = 0
    cdef size_t i
    if not 0 < span.size < 20:
        return span.size > 0 and read_unusual_weight(span, weight)
    for i in range(span.size):
        digit = <uint64_t>(<Text>span.data)[i] - 48
        if digit > 9:
            return read_unusual_weight(span, weight)
        number = 10 * number + digit
    weight[0] = number
    return True


cdef bint read_unusual_weight(countmin_span span, uint64_t* weight) noexcept nogil:
    """One such as " 12", "12.0" or "1.2e+1", as tools that hold numbers as floats write them."""
    cdef Text text = <Text>span.data
    cdef Text end = text + span.size
    cdef uint8_t[LONGEST_WEIGHT] digits
    cdef int64_t place, count = 0, point = -1, exponent = 0
    cdef uint64_t digit
    if span.size > LONGEST_WEIGHT:
        return False
    while text < end and is_blank(text[0]):
        text += 1
    while text < end and is_blank((end - 1)[0]):
        end -= 1
    while text < end and (c"0" <= text[0] <= c"9" or text[0] == c"." and point < 0):
        if text[0] == c".":
            point = count
        else:
            digits[count] = text[0] - 48
            count += 1
        text += 1
    # In some countries 12.000 is twelve thousand.
    if not count or text == end and 0 < point <= 3 and count == point + 3 and digits[0]:
        return False
    if end - text >= 2 and text[0] | 32 == c"e":
        text += 1 + (text[1] == c"+" and end - text > 2)
        while text < end and c"0" <= text[0] <= c"9" and exponent < 100:
            exponent = 10 * exponent + text[0] - 48
            text += 1
    point = (count if point < 0 else point) + exponent
    weight[0] = 0
    for place in range(max(point, count)):
        digit = digits[place] if place < count else 0
        if place < point and weight[0] <= (UINT64_MAX - digit) // 10:
            weight[0] = 10 * weight[0] + digit
        elif place < point or digit:
            return False
    return text == end


cdef class Listed(Rows):
    """Rows that Python has read, as (line, its values or a Gap), which cover `lines` lines."""

    cdef object items

    def __init__(self, items, size_t lines, size_t parts=1, bint weighted=False):
        Rows.__init__(self, parts, weighted)
        self.items, self.lines = iter(items), lines

    cdef int fill(self) except -1:
        for line, values in self.items:
            if isinstance(values, int):
                note_gap(self, Gap(values), line)
            else:
                self.keep_objects(values, line)
            if self.size == self.room:
                break
        return 0


cdef struct Strings:
    const int64_t* offsets
    Text text
    const uint8_t* present  # a bitmap, or null if no value is missing
    size_t first  # the bit of row 0


cdef class Cells(Rows):
    """Rows of pyarrow's large_binary arrays: one for each part, and then one for the weight.

    `line_numbers` has each row's line. Without it, each row is a line, and an empty value is a
    key. With it, the table is text, in which an empty value is missing.
    """

    cdef const uint32_t[:] line_numbers
    cdef size_t position, length
    cdef bint is_text, trims
    cdef Strings* columns
    cdef object owner

    def __init__(self, list arrays not None, bint weighted, const uint32_t[:] line_numbers=None,
                 bint trims=False):
        """`trims` drops the spaces before each value."""
        Rows.__init__(self, len(arrays) - weighted, weighted)
        described = np.zeros(self.values * sizeof(Strings), np.uint8)
        self.columns, self.owner = <Strings*>cnp.PyArray_DATA(described), (described, tuple(arrays))
        self.line_numbers, self.is_text, self.trims = line_numbers, line_numbers is not None, trims
        length = len(line_numbers) if self.is_text else len(arrays[0])
        cdef Strings* column = self.columns
        for array in arrays:
            if str(array.type) != "large_binary" or len(array) != length:
                raise ValueError("a column is not of text, or does not have a value for each row")
            present, offsets, text = [
                0 if buffer is None else buffer.address for buffer in array.buffers()]
            column.present = <const uint8_t*><size_t>(present if array.null_count else 0)
            column.first, column.text = array.offset, <Text><size_t>text
            column.offsets = <const int64_t*><size_t>(offsets + 8 * array.offset)
            column += 1
        self.length, self.lines = length, 0 if self.is_text else length
        self.floor = <const char*>self.columns[0].text if self.parts == 1 else NULL

    cdef int fill(self) except -1:
        cdef size_t place, line
        with nogil:
            while self.position < self.length and self.size < self.room:
                line = self.line_numbers[self.position] if self.is_text else self.position
                for place in range(self.values):
                    if not find_cell(self, self.columns + place, next_row(self) + place):
                        note_gap(self, NO_KEY if place < self.parts else NO_WEIGHT, line)
                        break
                else:
                    keep(self, line)
                self.position += 1
        return 0


cdef inline bint find_cell(Cells cells, const Strings* column, countmin_span* span) noexcept nogil:
    cdef size_t bit = column.first + cells.position
    if column.present and not column.present[bit >> 3] >> (bit & 7) & 1:
        return False
    cdef Text start = column.text + column.offsets[cells.position]
    cdef Text end = column.text + column.offsets[cells.position + 1]
    while cells.trims and start < end and start[0] == c" ":
        start += 1
    set_span(span, start, end)
    return start < end or not cells.is_text
