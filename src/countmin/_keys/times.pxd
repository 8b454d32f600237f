from libc.stdint cimport int64_t

from countmin._keys.encoding cimport DATE_TAG, Tag, time_tail
from countmin._keys.writer cimport Writer, Written
from countmin.cmsketch_core cimport Pair

cdef enum:
    NANOSECONDS = 1000000000
    DAY_SECONDS = 86400

cdef object date_type, datetime_type, timedelta_type
# Nanoseconds in each of NumPy's units that is read without conversion.
cdef dict TICKS

cdef Pair plain_time_tail(object item) noexcept
cdef int append_time(Writer* writer, object item, Written* written) except -1
cdef Tag numpy_time_tag(object dtype) except *
cdef object in_readable_unit(object times)


cdef inline bint is_plain_time(object item) noexcept:
    return type(item) is datetime_type or type(item) is date_type or type(item) is timedelta_type


cdef inline int64_t day_nanoseconds() noexcept nogil:
    return <int64_t>DAY_SECONDS * NANOSECONDS


cdef inline Pair ticks_tail(Tag tag, int64_t ticks, int64_t tick) noexcept nogil:
    """The key of an item of a column whose unit is `tick` nanoseconds."""
    cdef int64_t daily
    if tag != DATE_TAG:
        return time_tail(tag, ticks, <unsigned int>tick, 0)
    if tick != day_nanoseconds():
        daily = day_nanoseconds() // tick
        ticks = ticks // daily - (ticks % daily < 0)
    return time_tail(tag, ticks, 1, 0)
