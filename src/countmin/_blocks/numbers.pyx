"""Python objects to counts and times."""

from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport UINT64_MAX

from countmin._keys.decimals cimport decimal_type
from countmin._keys.times cimport TICKS, in_readable_unit

from datetime import datetime, timedelta, timezone

import numpy as np

from countmin._support.arguments import shown

cdef object EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
cdef object MICROSECOND = timedelta(microseconds=1)
cdef object FLOATS = (float, np.floating)
cdef object TOO_LARGE = 2**65


cdef object fractional_count_error(object count):
    text = f"{count!s:.40}"
    if "nan" in text.lower():
        return ValueError(f"a count must be a whole number, not {text}: fill in the missing counts")
    return ValueError(
        f"a count must be a whole number, not {text}: scale all the counts by one factor and "
        "round them, as in (counts * 100).round(), then divide the estimates by that factor"
    )


cdef uint64_t as_unusual_count(object count) except? 0:
    if PyIndex_Check(count):
        count = PyNumber_Index(count)
    elif isinstance(count, FLOATS):
        if not count.is_integer():
            raise fractional_count_error(count)
        count = int(count)
    elif isinstance(count, decimal_type):
        if not count.is_finite() or count != count.to_integral_value():
            raise fractional_count_error(count)
        count = int(max(-TOO_LARGE, min(count, TOO_LARGE)))  # its exponent may be huge
    elif isinstance(count, np.bool_):
        return bool(count)
    else:
        raise TypeError(f"a count must be an integer, not {type(count).__name__}")
    if count < 0:
        raise ValueError(
            f"a count cannot be negative{f' ({count})' if count >= -(1 << 64) else ''}: "
            "a sketch only counts up"
        )
    if count > UINT64_MAX:
        raise OverflowError("a count cannot exceed 2**64 - 1")
    return count


cdef int64_t as_time(object moment) except? -1:
    cdef int64_t time, tick
    if isinstance(moment, float):
        time = time_of_seconds(moment)
    elif PyIndex_Check(moment) and not isinstance(moment, bool):
        time = time_of_seconds(moment) if -(1 << 62) < moment < 1 << 62 else no_time()
    elif isinstance(moment, datetime):
        if moment.tzinfo is None:
            raise ValueError(
                f"the datetime {moment} has no time zone: give it one, such as timezone.utc")
        time = time_of_ticks((moment - EPOCH) // MICROSECOND, 1000, max_time() // 1000)
    elif isinstance(moment, np.datetime64):
        readable = in_readable_unit(moment)
        tick = TICKS[np.datetime_data(readable.dtype)[0]]
        time = time_of_ticks(readable.astype(np.int64), tick, max_time() // tick)
    elif isinstance(moment, FLOATS):
        time = time_of_seconds(moment)
    else:
        raise TypeError(
            "a time must be epoch seconds, an aware datetime or a datetime64, "
            f"not {type(moment).__name__}"
        )
    if time == no_time():
        raise time_range_error(moment)
    return time


cdef object time_range_error(object moment):
    if isinstance(moment, int) and moment.bit_length() > 64:
        moment = f"({shown(moment)})"
    return ValueError(
        f"the time {moment} is not between the years 1717 and 2223; "
        "numbers are read as epoch seconds, not milliseconds"
    )
