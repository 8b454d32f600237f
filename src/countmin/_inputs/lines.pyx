"""Splits text into lines or fields, without the GIL and with no object for any of them."""

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcmp

from countmin cimport countmin_span
from countmin._blocks.column cimport SPANS
from countmin._inputs.chunks cimport Chunk
from countmin._keys.encoding cimport AS_STR
from countmin._support.shims cimport prefetch
from countmin.cmsketch_core cimport load_word

import numpy as np

cnp.import_array()

cdef enum:
    KEYS_PER_CHUNK = 1 << 15


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == 32 or byte == 9


cdef inline uint64_t differs(uint64_t word, uint64_t byte) noexcept nogil:
    """Has the top bit set in each of the word's bytes that is not `byte`."""
    word ^= byte * 0x0101010101010101ULL
    return (word & 0x7F7F7F7F7F7F7F7FULL) + 0x7F7F7F7F7F7F7F7FULL | word


cdef inline uint64_t filled(const uint8_t* text) noexcept nogil:
    """Has 1 in each of the next 8 bytes that is not a blank."""
    cdef uint64_t word = load_word(text)
    return (differs(word, 32) & differs(word, 9)) >> 7 & 0x0101010101010101ULL


cdef inline bint find_field(const uint8_t* text, const uint8_t* end, size_t field,
                            countmin_span* span) noexcept nogil:
    """Fields count from 1, between runs of blanks, as in awk."""
    cdef uint64_t marks, starts, in_field = 0
    while end - text >= 8:  # skip whole words while the field does not start in them
        marks = filled(text)
        starts = (marks & ~(marks << 8 | in_field)) * 0x0101010101010101ULL >> 56
        if starts >= field:
            break
        field -= starts
        in_field = marks >> 56
        text += 8
    while text < end:
        marks = not is_blank(text[0])
        field -= marks & ~in_field
        if not field:
            break
        in_field = marks
        text += 1
    span.data = text
    while end - text >= 8 and filled(text) == 0x0101010101010101ULL:
        text += 8
    while text < end and not is_blank(text[0]):
        text += 1
    span.size = text - <const uint8_t*>span.data
    return not field


cdef class Lines:
    """The keys in some whole lines of text, as an iterator of chunks for update().

    A key is the line, or with `field` that field of it. Carriage returns at a line's end and a
    byte order mark at its start are no part of it.
    """

    cdef const uint8_t[::1] text
    cdef size_t field
    cdef uint8_t terminator
    cdef size_t position
    cdef readonly size_t blank  # lines so far that held nothing but blanks
    cdef readonly size_t lacking  # and those that lacked the field

    def __cinit__(self, const uint8_t[::1] text not None, size_t field, uint8_t terminator):
        self.text, self.field, self.terminator = text, field, terminator

    def __iter__(self):
        return self

    def __next__(self):
        if self.position >= <size_t>len(self.text):
            raise StopIteration
        spans = np.empty(KEYS_PER_CHUNK * sizeof(countmin_span), np.uint8)
        cdef Chunk chunk = Chunk()
        chunk.owner = self, spans
        chunk.column.layout, chunk.column.form = SPANS, AS_STR
        chunk.column.data, chunk.column.stride = cnp.PyArray_BYTES(spans), sizeof(countmin_span)
        chunk.column.floor = <const char*>&self.text[0]
        with nogil:
            chunk.column.length = self.split(<countmin_span*>chunk.column.data)
        return chunk

    cdef size_t split(self, countmin_span* spans) noexcept nogil:
        cdef const uint8_t* line = &self.text[self.position]
        cdef const uint8_t* limit = &self.text[0] + self.text.shape[0]
        cdef const uint8_t* start
        cdef const uint8_t* end
        cdef const uint8_t* first
        cdef size_t n = 0
        while line < limit and n < KEYS_PER_CHUNK:
            start = line
            prefetch(line + 1024)  # another core has just written it
            end = <const uint8_t*>memchr(line, self.terminator, limit - line)
            if not end:
                end = limit
            line = end + (end < limit)
            while end > start and (end - 1)[0] == 13:
                end -= 1
            # On any line, since joining files puts their marks in the middle.
            if end - start >= 3 and not memcmp(start, b"\xef\xbb\xbf", 3):
                start += 3
            first = start
            while first < end and is_blank(first[0]):
                first += 1
            if first == end:
                self.blank += 1
            elif not self.field:
                spans[n].data, spans[n].size = start, end - start
                n += 1
            elif find_field(first, end, self.field, &spans[n]):
                n += 1
            else:
                self.lacking += 1
        self.position = line - &self.text[0]
        return n

    def key_lists(self):
        """The remaining keys, as lists of bytes."""
        cdef Chunk chunk
        cdef const countmin_span* spans
        for chunk in self:
            spans = <const countmin_span*>chunk.column.data
            yield [(<const char*>spans[i].data)[:spans[i].size] for i in range(chunk.column.length)]
