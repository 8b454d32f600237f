"""Hands each JSON record to a decoder, and takes the values that it finds as text."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t

from countmin cimport countmin_span
from countmin._cli.readers.rows cimport (
    BLANK, NO_KEY, NO_WEIGHT, NOT_JSON, Rows, keep, next_row, note_gap, set_span,
)
from countmin._cli.readers.scanning cimport (
    Line, Text, count_byte, find_either, find_far, is_blank, next_line,
)

from types import MemberDescriptorType

import numpy as np

cdef enum:
    BATCH = 256  # records in one call of the decoder, whose objects then stay in cache


cdef extern from "structmember.h":
    ctypedef struct PyMemberDef
    ctypedef struct PyMemberDescrObject:
        PyMemberDef* d_member
    object PyMember_GetOne(const char* instance, PyMemberDef* member)

cdef struct Bounds:
    int64_t start, end, line


@cython.final
cdef class Place:
    """An attribute of a decoded record that may hold a name's value, and where to try next.

    If there is an `inner` json_table.Paths, the value is inside that attribute's own JSON.
    """

    cdef object descriptor, inner
    cdef PyMemberDef* member
    cdef Place following

    def __init__(self, descriptor, inner, Place following):
        if type(descriptor) is not MemberDescriptorType:
            raise TypeError("a record's attributes must be slots")
        self.descriptor, self.inner, self.following = descriptor, inner, following
        self.member = (<PyMemberDescrObject*>descriptor).d_member

    cdef inline object find(self, object record):
        raw = PyMember_GetOne(<const char*><void*>record, self.member)
        return raw if self.inner is None and raw is not None else self.find_further(record, raw)

    cdef object find_further(self, object record, object raw):
        if raw is not None:
            try:
                raw = (<Place>self.inner.places[0]).find(self.inner.decode(raw))
            except self.inner.errors:  # it is not an object
                raw = None
        return raw if raw is not None or self.following is None else self.following.find(record)


@cython.final
cdef class Records(Rows):
    """The keys of JSON Lines or, given the `bounds` from find_records, of a JSON document.

    `paths` is a json_table.Paths. Lanes take turns at this, since it needs the GIL.
    """

    cdef object view, paths
    cdef const uint8_t[::1] text
    cdef const int64_t[:, ::1] bounds
    cdef Py_ssize_t position
    cdef tuple places
    cdef bint has_escapes, all_objects

    def __init__(self, text, paths, bint weighted, const int64_t[:, ::1] bounds=None):
        Rows.__init__(self, len(paths.places) - weighted, weighted)
        self.text = self.view = memoryview(text)
        self.paths, self.floor = paths, <const char*>&self.text[0]
        self.places = tuple([<Place?>place for place in paths.places])
        self.bounds, self.has_escapes = bounds, True

    cdef int fill(self) except -1:
        cdef Text text = &self.text[0]
        cdef const Bounds* batch
        cdef size_t i, count
        cdef list records
        if self.bounds is None:
            self.find_lines()
        elif not self.lines:
            self.lines = count_byte(text, text + len(self.text), c"\n")
        while self.position < self.bounds.shape[0] and self.size < self.room:
            batch = <const Bounds*>&self.bounds[self.position, 0]
            count = self.bounds.shape[0] - self.position
            count = min(count, <size_t>BATCH, self.room - self.size)
            records = self.decode_together(batch, count)
            if records is None:
                records = [self.decode_alone(batch[i]) for i in range(count)]
            for i in range(count):
                self.read(records[i], text + batch[i].start, text + batch[i].end, batch[i].line)
            self.position += count
        return 0

    cdef int find_lines(self) except -1:
        cdef Text text = &self.text[0]
        cdef Text limit = text + len(self.text)
        cdef int64_t[:, ::1] bounds = np.empty((len(self.text) // 32 + 1, 3), np.int64)
        cdef Py_ssize_t count = 0
        cdef Line line
        line.following = text
        with nogil:
            self.has_escapes, self.all_objects = find_far(text, limit, c"\\") < limit, True
            while line.following < limit:
                if next_line(&line, limit):
                    if count == bounds.shape[0]:
                        with gil:
                            bounds = doubled(bounds.base)
                    bounds[count, 0], bounds[count, 1] = line.start - text, line.end - text
                    bounds[count, 2] = self.lines
                    self.all_objects &= line.start[0] == c"{" and (line.end - 1)[0] == c"}"
                    count += 1
                else:
                    note_gap(self, BLANK, self.lines)
                self.lines += 1
        self.bounds = bounds[:count]
        return 0

    cdef list decode_together(self, const Bounds* batch, size_t count):
        """None unless each is one object. No JSON value can go on from a } to a {."""
        cdef size_t i
        for i in range(0 if self.all_objects else count):
            if self.text[batch[i].start] != c"{" or self.text[batch[i].end - 1] != c"}":
                return None
        try:
            records = self.paths.decode_all(self.view[batch[0].start:batch[count - 1].end])
        except self.paths.errors:
            return None
        return records if <size_t>len(records) == count else None

    cdef object decode_alone(self, Bounds bounds):
        source = self.view[bounds.start:bounds.end]
        try:
            return self.paths.decode(source)
        except self.paths.errors:
            return self.paths.decode_unusual(bytes(source))

    cdef inline int read(self, object record, Text start, Text end, size_t line) except -1:
        cdef size_t place
        if record is None:
            for _ in range(count_byte(start, end - 1, c"\n") + 1):
                note_gap(self, NOT_JSON, line)
            return 0
        for place in range(self.values):
            raw = (<Place>self.places[place]).find(record)
            if raw is None or not self.take(raw, start, end, next_row(self) + place):
                note_gap(self, NO_KEY if place < self.parts else NO_WEIGHT, line)
                return 0
        keep(self, line)
        return 0

    cdef inline int take(self, object raw, Text first, Text limit, countmin_span* span) except -1:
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
