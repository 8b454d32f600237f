# Which bucket a time falls in. Buckets are numbered from the epoch, and bucket i starts at
# i * window / buckets nanoseconds, rounded up: exact, even when that is no whole number.

from libc.stdint cimport int64_t, uint64_t


cdef struct Timeline:
    int64_t window
    int64_t buckets


cdef inline int64_t floor_divide(int64_t number, int64_t divisor) noexcept nogil:
    return number // divisor - (number % divisor < 0)


cdef inline int64_t start_within(Timeline line, int64_t bucket) noexcept nogil:
    """Where one of a window's own buckets starts, without overflow."""
    return bucket * (line.window // line.buckets) + (
        bucket * (line.window % line.buckets) + line.buckets - 1) // line.buckets


cdef inline int64_t bucket_start(Timeline line, int64_t bucket) noexcept nogil:
    cdef int64_t windows = floor_divide(bucket, line.buckets)
    return windows * line.window + start_within(line, bucket - windows * line.buckets)


cdef inline int64_t bucket_of(Timeline line, int64_t time) noexcept nogil:
    cdef int64_t windows = floor_divide(time, line.window)
    cdef int64_t rest = time - windows * line.window
    cdef double exact = <double>rest * line.buckets / line.window
    cdef int64_t bucket = <int64_t>exact
    if not 1e-6 < exact - bucket < 1 - 1e-6:  # too near an edge to trust a double
        bucket += (rest >= start_within(line, bucket + 1)) - (rest < start_within(line, bucket))
    return windows * line.buckets + bucket


cdef inline bint further_than(int64_t later, int64_t earlier, int64_t gap) noexcept nogil:
    # Unsigned, because two times can be more than 2**63 apart.
    return <uint64_t>later - <uint64_t>earlier > <uint64_t>gap
