"""Hands each JSON record to a decoder, and takes the values that it finds as text."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t

from countmin cimport countmin_span
from countmin._cli.readers.rows cimport (
    BLANK, NO_KEY, NO_WEIGHT, NOT_JSON, Rows, keep, next_row, note_gap, set_span,
)
from countmin._cli.readers.scanning cimport (
    Line, Text, count_byte, find_either, find_far, is_blank, next_line,
)

import numpy as np

cdef enum:
    BATCH = 256  # records in one call of the decoder, whose objects then stay in cache


cdef class Records(Rows):
    """The keys of JSON Lines or, given the `bounds` from find_records, of a JSON document.

    `paths` is a json_table.Paths.
    """

    cdef object view, paths
    cdef const uint8_t[::1] text
    cdef const int64_t[:, ::1] bounds
    cdef Py_ssize_t position
    cdef list places
    cdef bint has_escapes

    def __init__(self, text, paths, bint weighted, const int64_t[:, ::1] bounds=None):
        Rows.__init__(self, len(paths.places) - weighted, weighted)
        self.text = self.view = memoryview(text)
        self.paths, self.places, self.floor = paths, paths.places, <const char*>&self.text[0]
        self.bounds, self.has_escapes = bounds, True

    cdef int fill(self) except -1:
        cdef Text text = &self.text[0]
        cdef Py_ssize_t i, end
        cdef list records
        if self.bounds is None:
            self.find_lines()
        elif not self.lines:
            self.lines = count_byte(text, text + len(self.text), c"\n")
        while self.position < self.bounds.shape[0] and self.size < self.room:
            end = self.position + min(<size_t>BATCH, self.room - self.size)
            end = min(end, self.bounds.shape[0])
            records = self.decode_together(self.position, end)
            for i in range(self.position, end):
                self.read(records[i - self.position] if records else self.decode_alone(i), i)
            self.position = end
        return 0

    cdef int find_lines(self) except -1:
        cdef Text text = &self.text[0]
        cdef Text limit = text + len(self.text)
        cdef int64_t[:, ::1] bounds = np.empty((len(self.text) // 32 + 1, 3), np.int64)
        cdef Py_ssize_t count = 0
        cdef Line line
        line.following = text
        with nogil:
            self.has_escapes = find_far(text, limit, c"\\") < limit
            while line.following < limit:
                if next_line(&line, limit):
                    if count == bounds.shape[0]:
                        with gil:
                            bounds = doubled(bounds.base)
                    bounds[count, 0], bounds[count, 1] = line.start - text, line.end - text
                    bounds[count, 2] = self.lines
                    count += 1
                else:
                    note_gap(self, BLANK, self.lines)
                self.lines += 1
        self.bounds = bounds[:count]
        return 0

    cdef list decode_together(self, Py_ssize_t first, Py_ssize_t end):
        """None unless each is one object. No JSON value can go on from a } to a {."""
        cdef Py_ssize_t i
        for i in range(first, end):
            if self.text[self.bounds[i, 0]] != c"{" or self.text[self.bounds[i, 1] - 1] != c"}":
                return None
        source = self.view[self.bounds[first, 0]:self.bounds[end - 1, 1]]
        try:
            records = self.paths.decode_all(source)
        except (ValueError, RecursionError):
            return None
        return records if len(records) == end - first else None

    cdef object decode_alone(self, Py_ssize_t i):
        source = self.view[self.bounds[i, 0]:self.bounds[i, 1]]
        try:
            return self.paths.decode(source)
        except (ValueError, RecursionError):
            return self.paths.decode_unusual(bytes(source))

    cdef int read(self, object record, Py_ssize_t i) except -1:
        cdef Text start = &self.text[self.bounds[i, 0]]
        cdef Text end = &self.text[0] + self.bounds[i, 1]
        cdef size_t place, line = self.bounds[i, 2]
        if record is None:
            for _ in range(count_byte(start, end - 1, c"\n") + 1):
                note_gap(self, NOT_JSON, line)
            return 0
        for place in range(self.values):
            raw = find_value(record, <list>self.places[place])
            if raw is None or not self.take(raw, start, end, next_row(self) + place):
                note_gap(self, NO_KEY if place < self.parts else NO_WEIGHT, line)
                return 0
        keep(self, line)
        return 0

    cdef int take(self, object raw, Text first, Text limit, countmin_span* span) except -1:
        """False for null. A plain value that lies between `first` and `limit` is left there."""
        cdef Py_buffer view
        PyObject_GetBuffer(raw, &view, PyBUF_SIMPLE)
        cdef Text start = <Text>view.buf
        cdef Text end = start + view.len
        PyBuffer_Release(&view)
        if start == end or start[0] == c"n":
            return False
        if first <= start < limit and start[0] not in b"{[" and not (
            self.has_escapes and find_far(start, end, c"\\") < end
        ):
            set_span(span, start + (start[0] == c'"'), end - (start[0] == c'"'))
        else:
            self.hold(self.paths.text_of(raw), span)
        return True


cdef object find_value(object record, list places):
    """The first of the places, each an attribute and perhaps the Paths inside it, to have one."""
    cdef tuple place
    for place in places:
        raw, inner = getattr(record, place[0]), place[1]
        if raw is not None and inner is not None:
            try:
                raw = find_value(inner.decode(raw), inner.places[0])
            except ValueError:  # it is not an object
                continue
        if raw is not None:
            return raw
    return None


cdef object doubled(object array):
    return np.concatenate([array, array])


def find_records(const uint8_t[::1] text not None, bint ended):
    """The bytes used, and (start, end, line) for each whole value that is not itself an array.

    Arrays are only stepped through, so that one of any size is read in constant memory.
    """
    found = np.empty((len(text) // 16 + 16, 3), np.int64)
    cdef int64_t[:, ::1] bounds = found
    cdef Text start = &text[0]
    cdef Text limit = start + len(text)
    cdef Text end
    cdef Text at = start
    cdef size_t count = 0, line = 0
    with nogil:
        while at < limit:
            if is_between_records(at[0]):
                line += at[0] == c"\n"
                at += 1
                continue
            end = end_of_record(at, limit)
            if not end and not ended:
                break
            end = end if end else limit
            if count == <size_t>bounds.shape[0]:
                with gil:
                    bounds = found = doubled(found)
            bounds[count, 0], bounds[count, 1], bounds[count, 2] = at - start, end - start, line
            count += 1
            line += count_byte(at, end, c"\n")
            at = end
    return at - start, found[:count]


cdef inline bint is_between_records(uint8_t byte) noexcept nogil:
    return is_blank(byte) or byte in b"\n\r,[]"


cdef inline Text end_of_record(Text text, Text limit) noexcept nogil:
    """Null if it may go on past the limit. What is not an object ends at a comma or line end."""
    cdef Text start = text
    cdef size_t depth = 0
    while text < limit:
        if text[0] == c'"':
            text = find_either(text + 1, limit, c'"', c"\\")
            while limit - text >= 2 and text[0] == c"\\":
                text = find_either(text + 2, limit, c'"', c"\\")
            if text == limit:
                break
        elif not depth and text > start and text[0] in b"\n,]{":
            return text
        elif text[0] == c"{":
            depth += 1
        elif text[0] == c"}" and depth:
            depth -= 1
            if not depth:
                return text + 1
        text += 1
    return NULL
