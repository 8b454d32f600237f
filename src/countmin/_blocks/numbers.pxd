# Counts are uint64. Times are int64 nanoseconds since the epoch.

from cpython.long cimport PyLong_CheckExact
from libc.stdint cimport int64_t, uint64_t, INT64_MIN

from countmin._keys.objects cimport read_word
from countmin._keys.times cimport NANOSECONDS
from countmin._support.shims cimport likely

cdef uint64_t as_unusual_count(object count) except? 0
cdef int64_t as_time(object moment) except? -1
cdef object time_range_error(object moment)


cdef inline uint64_t as_count(object count) except? 0:
    cdef uint64_t word = 0
    cdef bint negative = False
    if likely(PyLong_CheckExact(count) and read_word(count, &word, &negative) and not negative):
        return word
    return as_unusual_count(count)


cdef inline int64_t no_time() noexcept nogil:
    """As an event's time, this means now. As a window's, it means that none is known yet."""
    return INT64_MIN


cdef inline int64_t max_time() noexcept nogil:
    """The year 2223, which leaves room for a window on either side."""
    return 8000000000000000000LL


cdef inline bint is_count(double value) noexcept nogil:
    return 0 <= value < 18446744073709551616.0 and <double><uint64_t>value == value


cdef inline int64_t time_of_seconds(double seconds) noexcept nogil:
    """no_time() if out of range."""
    if not -8e9 <= seconds <= 8e9:
        return no_time()
    # In two parts, since a double cannot hold today's date in nanoseconds.
    cdef int64_t whole = <int64_t>seconds
    cdef double rest = (seconds - whole) * 1e9
    return whole * NANOSECONDS + <int64_t>(rest + (0.5 if rest >= 0 else -0.5))


cdef inline int64_t time_of_ticks(int64_t ticks, int64_t tick, int64_t most) noexcept nogil:
    """no_time() if out of range. `most` is max_time() // tick."""
    return ticks * tick if -most <= ticks <= most else no_time()
