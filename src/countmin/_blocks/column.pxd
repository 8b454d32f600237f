# Flat memory that holds keys, counts or times.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from countmin._keys.encoding cimport Form, Tag


cdef enum Layout:
    ABSENT
    # Numbers of item_size bytes
    SIGNED
    UNSIGNED
    FLOATING
    INTERVALS  # Arrow's months (always 0), days and nanoseconds, which read as nanoseconds
    BOOLEAN_BYTES
    BOOLEAN_BITS
    DECIMALS  # two's complement, over 10**scale
    # Strings
    FIXED  # item_size bytes
    ZERO_PADDED  # the same, less trailing zeros
    CODE_POINTS  # UCS-4, less trailing zeros
    OFFSETS  # integers of item_size bytes that divide `text`
    VIEWS  # Arrow's string views into `buffers`
    SPANS  # countmin_span
    NUMPY_STRINGS  # StringDType, whose descriptor is `text`
    NULLS
    ENCODED  # Key, but for its hash
    # Tuples. item_size is a guess at one's size, or 0.
    ROWS  # of an item of each of `fields`, whose starts are added to this column's
    NGRAMS  # of field_count consecutive items of the one field
    # Python objects, which need the GIL
    OBJECTS  # pointers, among which missing values are skipped
    SEQUENCE  # `data` is a list or a tuple

cdef struct Bitmap:
    const uint8_t* bits  # null if no item is missing
    Py_ssize_t offset  # of item 0

cdef struct Column:
    Layout layout
    Form form
    const char* data
    Py_ssize_t stride
    size_t item_size
    Py_ssize_t start  # the next item
    Py_ssize_t length  # how many are left
    Bitmap present[2]  # the column's own, and that of a struct around it
    const Column* dictionary  # if set, the items are positions in it
    const Column* fields
    size_t field_count
    const char* text
    const char* floor  # if set, memory is readable from here up to any string
    const char* const* buffers
    const int64_t* buffer_sizes
    Py_ssize_t buffer_count
    int64_t tick  # nanoseconds in the unit of dates, times or durations; otherwise 0
    Tag tag  # which of those they are
    int scale

# These take a Column by value, so that the compiler knows that their stores cannot change it.
# `picks` chooses among a dictionary's items; null means the next n in order.
cdef const uint64_t* read_words(Column column, const uint64_t* picks, size_t n,
                                uint64_t* words) noexcept nogil
cdef void mark_missing(Column column, const uint64_t* picks, size_t n,
                       uint8_t* missing) noexcept nogil
cdef size_t leading_present(const Column* column, size_t n) noexcept nogil


cdef inline void column_skip(Column* column, Py_ssize_t n) noexcept nogil:
    column.start += n
    column.length -= n


cdef inline bint holds_numbers(const Column* column) noexcept nogil:
    return SIGNED <= column.layout <= BOOLEAN_BITS


cdef inline bint holds_tuples(const Column* column) noexcept nogil:
    return column.layout == ROWS or column.layout == NGRAMS


cdef inline bint holds_objects(const Column* column) noexcept nogil:
    return column.layout >= OBJECTS


cdef inline bint has_bitmap(const Column* column) noexcept nogil:
    return column.present[0].bits != NULL or column.present[1].bits != NULL


cdef inline Py_ssize_t index_at(const Column* column, const uint64_t* picks,
                                size_t i) noexcept nogil:
    return column.start + <Py_ssize_t>(picks[i] if picks else i)


cdef inline const char* address_at(const Column* column, const uint64_t* picks,
                                   size_t i) noexcept nogil:
    return column.data + index_at(column, picks, i) * column.stride


cdef inline double as_double(uint64_t word) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &word, 8)
    return value
