from libc.stdint cimport uint8_t, uint64_t

from countmin cimport countmin_span
from countmin._cli.readers.scanning cimport Text
from countmin._keys.encoding cimport ITEM_HEADER, MAX_TUPLE_BYTES


cpdef enum Gap:
    # Why a line gave no key
    BLANK
    NO_KEY
    NO_WEIGHT
    TOO_LONG
    NOT_JSON
    TOO_MANY_VALUES
    COMMENT
    REPEATED_HEADER
    # What is doubtful about a line that was read
    UNCLOSED_QUOTE
    INSIDE_QUOTES

cdef enum:
    GAPS = 10


cdef class Rows:
    cdef size_t parts  # of a key
    cdef size_t values  # of a row: the parts, and then the weight if there is one
    cdef size_t size, room  # rows in the present chunk, and the most
    cdef countmin_span* spans
    cdef uint64_t* weights
    cdef const char* floor  # if set, memory is readable from here up to any value
    cdef list held  # objects that the present chunk's values lie in
    cdef object span_array, weight_array
    cdef readonly size_t lines  # how many lines of the file these rows have covered so far
    cdef size_t gap_counts[GAPS]
    cdef size_t first_lines[GAPS]

    cdef int fill(self) except -1
    cdef int hold(self, object value, countmin_span* span) except -1
    cdef int keep_objects(self, object values, size_t line) except -1

cdef bint read_weight(countmin_span span, uint64_t* weight) noexcept nogil


cdef inline void set_span(countmin_span* span, Text start, Text end) noexcept nogil:
    span.data, span.size = start, end - start


cdef inline countmin_span* next_row(Rows rows) noexcept nogil:
    """Where a reader puts a row's values, before it calls keep()."""
    return rows.spans + rows.size * rows.values


cdef inline void note_gap(Rows rows, Gap gap, size_t line) noexcept nogil:
    if not rows.gap_counts[<size_t>gap]:
        rows.first_lines[<size_t>gap] = line
    rows.gap_counts[<size_t>gap] += 1


cdef inline void keep(Rows rows, size_t line) noexcept nogil:
    cdef countmin_span* row = next_row(rows)
    cdef size_t part, size = 0
    if rows.values > rows.parts and not read_weight(row[rows.parts], rows.weights + rows.size):
        note_gap(rows, NO_WEIGHT, line)
        return
    if rows.parts > 1:
        for part in range(rows.parts):
            size += ITEM_HEADER + row[part].size + 1
        if size > MAX_TUPLE_BYTES:
            note_gap(rows, TOO_LONG, line)
            return
    rows.size += 1
