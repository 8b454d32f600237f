"""Finds where the rows of a CSV or TSV file end, and sorts them by how they can be read.

A regular row has the table's number of values, and quote marks only where RFC 4180 puts them, so
every CSV library reads it the same way. A plain row needs no library, since its values can be used
where they lie: it is one line with no doubled quote mark, and either regular or short of values
and without quote marks. Given an odd row, a library fails, or takes the rows after it for part of
a value.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, memmove

from countmin._cli.readers.scanning cimport (
    Line, Text, count_byte, find_either, find_far, has_mark, next_line,
)

from collections import namedtuple

import numpy as np

Sorted = namedtuple("Sorted", [
    "size", "lines",  # how much of the text was used
    "plain", "regular", "odd",  # each a Pile
    "has_quotes",
    "inside", "first_inside",  # lines that look like rows, but lie inside a quoted value
])

cdef enum:
    # No one value is believed to hold this many lines in a row that each look like a whole row.
    MOST_ROWS_IN_A_VALUE = 20

cdef enum Verdict:
    PLAIN
    REGULAR
    ODD
    STRAY  # a quote mark opens a value and does not close it
    UNFINISHED  # more text is needed to tell

cdef struct Row:
    Line last  # its last line
    size_t lines
    size_t values
    size_t full_lines  # those that would be whole rows if quote marks were text
    bint has_escapes


@cython.final
cdef class Pile:
    """Rows of one kind, one after another in `room`, with each one's line and where it ends."""

    cdef uint8_t[::1] room
    cdef uint32_t[:, ::1] places
    cdef Py_ssize_t size, count

    def __init__(self, uint8_t[::1] room not None):
        self.room, self.places = room, np.empty((len(room) // 32 + 1, 2), np.uint32)

    @property
    def text(self):
        return memoryview(self.room.base)[:self.size]

    @property
    def lines(self):
        return self.places.base[:self.count, 0]

    @property
    def ends(self):
        return self.places.base[:self.count, 1]

    @cython.initializedcheck(False)
    cdef inline int add(self, Text start, Text end, size_t line) except -1 nogil:
        if self.count == self.places.shape[0]:
            with gil:
                self.places = np.concatenate([self.places.base] * 4)
        if &self.room[self.size] != start:
            memmove(&self.room[self.size], start, end - start)
        self.size += end - start
        self.places[self.count, 0], self.places[self.count, 1] = line, self.size
        self.count += 1
        return 0


@cython.final
cdef class RowFinder:
    """For a table of `width` values in a row. If `spaced`, a space follows each delimiter."""

    cdef uint8_t delimiter
    cdef size_t width
    cdef bint spaced
    cdef bytes header
    cdef Text header_text
    cdef Py_ssize_t header_size
    cdef Text limit
    cdef bint final, mostly_regular, has_quotes
    cdef Text quote, carriage_return  # the next of each

    def __init__(self, bytes delimiter, size_t width, bytes header not None, bint spaced):
        self.delimiter, self.width, self.spaced = ord(delimiter), width, spaced
        self.header = header if width > 1 else b""  # one value may well equal its column's name
        self.header_text, self.header_size = self.header, len(self.header)

    def sort(self, uint8_t[::1] text not None, bint ended, bint full):
        """Sort some whole lines into rows. This overwrites the lines that it uses.

        It stops at a row that may go on after the text, unless the file has `ended`, or the text
        is as `full` as it can be and starts with that row.
        """
        # The commonest kind stays where it is. The others touch few of their pages.
        spare = np.empty(len(text), np.uint8)
        cdef Pile plain = Pile(spare if self.mostly_regular else text.base)
        cdef Pile regular = Pile(text.base if self.mostly_regular else spare)
        cdef Pile odd = Pile(np.empty(len(text), np.uint8))
        cdef Text start = &text[0]
        cdef size_t number = 0, inside = 0, first_inside = 0
        cdef Verdict verdict
        cdef Line line
        cdef Row row
        self.limit = start + len(text)
        self.quote = self.carriage_return = NULL
        self.has_quotes = False
        with nogil:
            while start < self.limit:
                line.following, self.final = start, ended or full and not number
                row.lines, verdict = 1, PLAIN
                if next_line(&line, self.limit):
                    verdict = self.judge(line, &row)
                else:
                    row.last = line
                if verdict == UNFINISHED:
                    break
                if row.lines > 1 and 2 * row.full_lines > row.lines:
                    first_inside = first_inside if inside else number + 1
                    inside += row.lines - 1
                # A library would drop a second byte order mark, but only at a block's start.
                if verdict == ODD or self.is_header(line) or has_mark(line):
                    odd.add(line.start, row.last.end, number)
                elif verdict == PLAIN:
                    plain.add(start, row.last.following, number)
                else:
                    regular.add(line.start, row.last.following, number)
                start = row.last.following
                number += row.lines
        self.mostly_regular = regular.size > plain.size
        return Sorted(
            start - &text[0], number, plain, regular, odd, self.has_quotes, inside, first_inside)

    cdef inline bint is_header(self, Line line) noexcept nogil:
        return 0 < line.end - line.start == self.header_size and not memcmp(
            line.start, self.header_text, self.header_size)

    cdef inline Verdict judge(self, Line line, Row* row) noexcept nogil:
        cdef Verdict verdict = REGULAR
        cdef Row escaped
        cdef bint is_short
        if self.quote < line.start:
            self.quote = find_far(line.start, self.limit, c'"')
        if self.quote >= line.end:
            row.last, row.values = line, count_byte(line.start, line.end, self.delimiter) + 1
            is_short = row.values < self.width and line.start[0] != c"#"
            if (is_short or row.values == self.width) and not self.spaced:
                return PLAIN
        elif (verdict := self.follow_quotes(line, row, c'"')) == STRAY:
            # Some programs write a quote mark inside a value with a backslash before it.
            verdict = self.follow_quotes(line, &escaped, c"\\")
            if verdict == UNFINISHED:
                return verdict
            row.last, row.lines = line, 1
            if verdict != STRAY and escaped.values == self.width:
                row[0] = escaped
            return ODD
        if verdict != REGULAR:
            return verdict
        if self.carriage_return < line.start:
            self.carriage_return = find_far(line.start, self.limit, c"\r")
        # To a library, a carriage return with no line feed after it ends a row.
        if self.carriage_return < line.end or row.last.following - row.last.end > 2 or (
            row.last.following - row.last.end == 2 and row.last.end[1] != c"\n"
        ):
            return ODD
        if row.values != self.width:
            return ODD
        self.has_quotes = True
        return REGULAR if self.spaced or row.lines > 1 or row.has_escapes else PLAIN

    cdef inline Verdict follow_quotes(self, Line line, Row* row, uint8_t escape) noexcept nogil:
        cdef Text first = line.start
        cdef Text text = first
        cdef Text mark
        cdef Text before
        cdef Verdict verdict = REGULAR
        cdef size_t full_in_a_row = 0
        cdef bint is_tabbed = self.delimiter == c"\t" and self.width > 1
        row.lines, row.values, row.full_lines, row.has_escapes = 1, 1, 0, False
        while True:
            before = mark = find_either(text, line.end, c'"', c'"')
            row.values += count_byte(text, mark, self.delimiter)
            if mark == line.end:
                break
            text = mark + 1
            while self.spaced and before > first and (before - 1)[0] == c" ":
                before -= 1
            if before > first and (before - 1)[0] != self.delimiter:
                continue  # inside a value that is not quoted, it is text
            if before != mark:
                verdict = ODD
            while True:
                text = find_either(text, line.end, c'"', escape)
                if line.end - text >= 2 and text[0] == escape and (
                    escape != c'"' or text[1] == c'"'
                ):
                    text, row.has_escapes = text + 2, True
                elif text < line.end and text[0] == c'"':
                    break
                else:  # the value goes on in the next line
                    if line.following == self.limit:
                        return STRAY if self.final else UNFINISHED
                    if row.lines == 1:
                        row.full_lines = full_in_a_row = self.is_full(line)
                    text = line.following
                    next_line(&line, self.limit)
                    if line.start < line.end:
                        full_in_a_row = (full_in_a_row + 1) * self.is_full(line)
                        row.full_lines += full_in_a_row > 0
                    if find_far(text, line.end, c"\r") < line.end:
                        verdict = ODD
                    row.lines += 1
                    # A spreadsheet's cell can hardly hold a tab, but prose often holds commas.
                    if is_tabbed and row.full_lines >= 2 or (
                        full_in_a_row >= MOST_ROWS_IN_A_VALUE and self.width > 1
                    ):
                        return STRAY
            text += 1
            if text < line.end and text[0] != self.delimiter:
                return STRAY
        row.last = line
        if row.lines > 1 and row.values != self.width and row.full_lines:
            return STRAY
        return verdict

    cdef inline bint is_full(self, Line line) noexcept nogil:
        return count_byte(line.start, line.end, self.delimiter) + 1 == self.width
