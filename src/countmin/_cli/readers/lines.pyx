"""Splits a log's lines into keys and weights."""

cimport numpy as cnp
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from countmin cimport countmin_span
from countmin._cli.readers.rows cimport (
    BLANK, NO_KEY, NO_WEIGHT, Rows, keep, next_row, note_gap, set_span,
)
from countmin._cli.readers.scanning cimport (
    Line, Text, find_either, is_blank, mark_count, marks, next_line, nth_mark,
)
from countmin.cmsketch_core cimport load_word

import numpy as np

cnp.import_array()

cdef struct Splitting:
    int delimiter  # a byte, or -1 for runs of blanks
    bint quoted
    bint is_table  # in which brackets and backslashes are text

cdef struct Wanted:
    int64_t field  # from 1, or 0 for the whole line
    int64_t place  # among the row's values


# Each of these finds the field that comes `ahead` fields after `text`, where 1 is the next. It
# returns that field's end, or null if the line has too few.

cdef inline Text find_between_blanks(Text text, Text end, size_t ahead,
                                     countmin_span* span) noexcept nogil:
    cdef uint64_t filled, starts, in_field = 0
    while end - text >= 8:
        filled = marks(load_word(text), c" ") | marks(load_word(text), c"\t")
        filled ^= 0x0101010101010101ULL
        starts = filled & ~(filled << 8 | in_field)
        if mark_count(starts) >= ahead:
            text, ahead, in_field = text + nth_mark(starts, ahead), 1, 0
            break
        ahead -= mark_count(starts)
        in_field = filled >> 56
        text += 8
    while text < end:
        filled = not is_blank(text[0])
        ahead -= filled & ~in_field
        if not ahead:
            end = find_either(text, end, c" ", c"\t")
            set_span(span, text, end)
            return end
        in_field = filled
        text += 1
    return NULL


cdef inline Text find_between_delimiters(Text text, Text end, size_t ahead, bint at_start,
                                         uint8_t delimiter, countmin_span* span) noexcept nogil:
    cdef uint64_t marked
    ahead -= at_start  # now the delimiters to pass
    while ahead and end - text >= 8:
        marked = marks(load_word(text), delimiter)
        if mark_count(marked) >= ahead:
            text, ahead = text + nth_mark(marked, ahead) + 1, 0
        else:
            text, ahead = text + 8, ahead - mark_count(marked)
    while ahead and text < end:
        ahead -= text[0] == delimiter
        text += 1
    if ahead:
        return NULL
    end = find_either(text, end, delimiter, delimiter)
    set_span(span, text, end)
    return end


cdef inline Text find_quoted(Text text, Text end, size_t ahead, bint at_start, Splitting how,
                             countmin_span* span) noexcept nogil:
    cdef uint8_t one = c" " if how.delimiter < 0 else how.delimiter
    cdef uint8_t other = c"\t" if how.delimiter < 0 else how.delimiter
    cdef Text start
    while ahead:
        if how.delimiter < 0:
            while text < end and is_blank(text[0]):
                text += 1
            if text == end:
                return NULL
        elif not at_start:
            if text == end:
                return NULL
            text += 1
        start, at_start = text, False
        ahead -= 1
        if text < end and (text[0] == c'"' or text[0] == c"[" and not how.is_table):
            text = find_closing_mark(text, end, c'"' if how.is_table else c"\\")
            if text == end:
                return NULL  # where this field ends, and so which the others are, is not known
            text += 1
            if text == end or text[0] == one or text[0] == other:
                set_span(span, start + 1, text - 1)
                continue
        text = find_either(text, end, one, other)
        set_span(span, start, text)
    return text


cdef inline Text find_closing_mark(Text text, Text end, uint8_t escape) noexcept nogil:
    """Brackets nest, and a quote mark may be doubled or follow `escape`."""
    cdef size_t depth = 1
    if text[0] == c"[":
        while depth and (text := find_either(text + 1, end, c"]", c"[")) < end:
            depth += 1 if text[0] == c"[" else -1
        return text
    while True:
        text = find_either(text + 1, end, c'"', escape)
        if end - text < 2:
            return text if text < end and text[0] == c'"' else end
        if text[0] == c'"' and text[1] != c'"':
            return text
        text += 1


cdef class Lines(Rows):
    """The keys in some whole lines of text, with no object for a line and without the GIL.

    A key is made of `fields`, which count from 1; 0 is the whole line. `weight` is a field too.
    Fields lie between runs of blanks, as in awk, or between single delimiters, as in cut. If
    `quoted`, "..." and [...] are one field each, without those marks.
    """

    cdef const uint8_t[::1] text
    cdef Text position, limit
    cdef Splitting how
    cdef const Wanted* wanted  # in the order of the line
    cdef size_t wanted_count
    cdef object wanted_array

    def __init__(self, const uint8_t[::1] text not None, fields=(0,), weight=None,
                 bytes delimiter=None, bint quoted=False):
        Rows.__init__(self, len(fields), weight is not None)
        self.text, self.position = text, &text[0]
        self.limit, self.floor = self.position + len(text), <const char*>self.position
        self.how = Splitting(-1 if delimiter is None else ord(delimiter), quoted, False)
        numbers = [*fields] if weight is None else [*fields, weight]
        self.wanted_array = np.array(sorted(zip(numbers, range(len(numbers)))), np.int64)
        self.wanted = <const Wanted*>cnp.PyArray_DATA(self.wanted_array)
        self.wanted_count = len(numbers)

    cdef int fill(self) except -1:
        with nogil:
            # Each call is compiled for its own case.
            if self.how.delimiter >= 0:
                split_lines(self, self.how, self.wanted_count)
            elif self.how.quoted:
                split_lines(self, Splitting(-1, True, False), self.wanted_count)
            elif self.wanted_count > 1:
                split_lines(self, Splitting(-1, False, False), self.wanted_count)
            else:
                split_lines(self, Splitting(-1, False, False), 1)
        return 0


cdef inline void split_lines(Lines rows, Splitting how, size_t count) noexcept nogil:
    cdef Line line
    cdef size_t found, number = rows.lines
    line.following = rows.position
    while line.following < rows.limit and rows.size < rows.room:
        if not next_line(&line, rows.limit):
            note_gap(rows, BLANK, number)
        elif (found := find_fields(line, rows.wanted, count, how, next_row(rows))) == count:
            keep(rows, number)
        elif found + 1 == count and <size_t>rows.wanted[found].place == rows.parts:
            note_gap(rows, NO_WEIGHT, number)
        else:
            note_gap(rows, NO_KEY, number)
        number += 1
    rows.position, rows.lines = line.following, number


cdef inline size_t find_fields(Line line, const Wanted* wanted, size_t count, Splitting how,
                               countmin_span* row) noexcept nogil:
    """How many of the wanted fields the line has."""
    cdef Text text = line.start
    cdef countmin_span span
    cdef size_t i, ahead, field = 0
    set_span(&span, line.start, line.end)
    for i in range(count):
        ahead = wanted[i].field - field
        if ahead and how.quoted:
            text = find_quoted(text, line.end, ahead, not field, how, &span)
        elif ahead and how.delimiter >= 0:
            text = find_between_delimiters(text, line.end, ahead, not field, how.delimiter, &span)
        elif ahead:
            text = find_between_blanks(text, line.end, ahead, &span)
        if not text:
            return i
        row[wanted[i].place] = span
        field += ahead
    return count


cdef class PlainRows(Lines):
    """A table's plain rows, given each one's line. An empty value is missing."""

    cdef const uint32_t[:] line_numbers
    cdef Py_ssize_t done

    def __init__(self, text, fields, weight, delimiter, quoted, line_numbers):
        Lines.__init__(self, text, fields, weight, delimiter, quoted)
        self.line_numbers = line_numbers

    cdef int fill(self) except -1:
        cdef Splitting how = Splitting(<uint8_t>self.how.delimiter, self.how.quoted, True)
        cdef Line line
        cdef size_t part, number
        cdef bint has_key
        line.following = self.position
        with nogil:
            while self.done < self.line_numbers.shape[0] and self.size < self.room:
                number = self.line_numbers[self.done]
                self.done += 1
                if not next_line(&line, self.limit):
                    note_gap(self, BLANK, number)
                    continue
                for part in range(self.values):
                    next_row(self)[part].size = 0
                find_fields(line, self.wanted, self.values, how, next_row(self))
                has_key = True
                for part in range(self.parts):
                    has_key &= next_row(self)[part].size > 0
                if has_key:
                    keep(self, number)
                else:
                    note_gap(self, NO_KEY, number)
        self.position = line.following
        return 0


cdef class Matches(Lines):
    """The `groups` of a compiled pattern's first match in each line.

    `weight` is the number of a field, or the name of a group. A group that took no part in the
    match is empty.
    """

    cdef object search
    cdef tuple groups

    def __init__(self, text, pattern, groups, weight=None, delimiter=None, quoted=False):
        by_group = isinstance(weight, str)
        Lines.__init__(self, text, [0] * len(groups), 0 if by_group else weight, delimiter, quoted)
        self.search, self.groups = pattern.search, (*groups, weight) if by_group else (*groups,)

    cdef int fill(self) except -1:
        cdef Line line
        cdef size_t place
        line.following = self.position
        while line.following < self.limit and self.size < self.room:
            if not next_line(&line, self.limit):
                note_gap(self, BLANK, self.lines)
            elif (match := self.search(text_of(line))) is None:
                note_gap(self, NO_KEY, self.lines)
            elif self.values > find_fields(
                line, self.wanted, self.values, self.how, next_row(self)
            ):
                note_gap(self, NO_WEIGHT, self.lines)
            else:
                for place in range(<size_t>len(self.groups)):
                    self.hold(match[self.groups[place]] or "", next_row(self) + place)
                keep(self, self.lines)
            self.lines += 1
            self.position = line.following
        return 0


cdef inline str text_of(Line line):
    return PyUnicode_DecodeUTF8(<char*>line.start, line.end - line.start, "surrogateescape")
