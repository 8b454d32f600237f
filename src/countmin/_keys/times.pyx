"""Dates, times and durations as keys: a tag, and days or nanoseconds since 1970."""

cimport cpython.datetime as dt
cimport numpy as cnp
from libc.stdint cimport INT64_MIN

from countmin._keys.encoding cimport (
    AWARE_TIME_TAG, DURATION_TAG, NAIVE_TIME_TAG, TIME_BYTES, Key, key_of_tagged,
)
from countmin._keys.writer cimport append_key, is_a

import datetime

import numpy as np

from countmin._keys.time_values import Instant


cdef extern from "datetime.h":
    ctypedef struct PyDateTime_DateTime:
        char hastzinfo
        void* tzinfo

cnp.import_array()
dt.import_datetime()

date_type, datetime_type, timedelta_type = datetime.date, datetime.datetime, datetime.timedelta
TICKS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "D": day_nanoseconds()}

cdef object UTC = datetime.timezone.utc, utc_offset = datetime.datetime.utcoffset
cdef object numpy_datetime = np.datetime64, numpy_timedelta = np.timedelta64, instant_type = Instant


cdef inline int64_t days_since_1970(object date) noexcept:
    # Years that begin in March have their leap day last, and months that follow a pattern.
    cdef unsigned int month = dt.PyDateTime_GET_MONTH(date), early = month < 3
    cdef unsigned int year = dt.PyDateTime_GET_YEAR(date) - early
    cdef unsigned int in_year = (153 * (month + 12 * early - 3) + 2) // 5
    cdef unsigned int days = 365 * year + year // 4 - year // 100 + year // 400 + in_year
    return <int64_t>days + dt.PyDateTime_GET_DAY(date) - 719469


cdef inline int64_t microseconds_since_1970(object moment) noexcept:
    """By the clock's reading."""
    cdef int64_t hours = 24 * days_since_1970(moment) + dt.PyDateTime_DATE_GET_HOUR(moment)
    cdef int64_t minutes = 60 * hours + dt.PyDateTime_DATE_GET_MINUTE(moment)
    cdef int64_t seconds = 60 * minutes + dt.PyDateTime_DATE_GET_SECOND(moment)
    return 1000000 * seconds + dt.PyDateTime_DATE_GET_MICROSECOND(moment)


cdef inline int64_t whole_seconds(object duration) noexcept:
    cdef int64_t days = dt.PyDateTime_DELTA_GET_DAYS(duration)
    return DAY_SECONDS * days + dt.PyDateTime_DELTA_GET_SECONDS(duration)


cdef Pair plain_time_tail(object item) noexcept:
    """The key of a date, datetime or timedelta, or zeros if its time zone must be asked."""
    cdef PyDateTime_DateTime* moment = <PyDateTime_DateTime*>item
    if type(item) is not date_type and is_a(item, datetime_type):
        if moment.hastzinfo and moment.tzinfo != <void*>UTC:
            return Pair(0, 0)
        return time_tail(AWARE_TIME_TAG if moment.hastzinfo else NAIVE_TIME_TAG,
                         microseconds_since_1970(item), 1000, 0)
    if type(item) is not timedelta_type and is_a(item, date_type):
        return time_tail(DATE_TAG, days_since_1970(item), 1, 0)
    return time_tail(DURATION_TAG, whole_seconds(item), NANOSECONDS,
                     1000 * dt.PyDateTime_DELTA_GET_MICROSECONDS(item))


cdef Pair zoned_time_tail(object moment) except *:
    cdef int64_t microseconds = microseconds_since_1970(moment)
    offset = utc_offset(moment)
    if offset is None:
        return time_tail(NAIVE_TIME_TAG, microseconds, 1000, 0)
    microseconds -= 1000000 * whole_seconds(offset) + dt.PyDateTime_DELTA_GET_MICROSECONDS(offset)
    return time_tail(AWARE_TIME_TAG, microseconds, 1000, 0)


cdef Tag numpy_time_tag(object dtype) except *:
    """Of a datetime64 or timedelta64 that is read without conversion. Otherwise 0."""
    unit, step = np.datetime_data(dtype)
    if step != 1 or unit not in TICKS or (unit == "D" and dtype.kind == "m"):
        return <Tag>0
    return DURATION_TAG if dtype.kind == "m" else DATE_TAG if unit == "D" else NAIVE_TIME_TAG


cdef object in_readable_unit(object times):
    """A datetime64 or timedelta64 scalar or array, with the same values in a unit of TICKS."""
    dtype = times.dtype
    unit = np.datetime_data(dtype)[0]
    if unit in ("Y", "M", "generic") and dtype.kind == "m":
        if not np.isnat(times).all():
            raise TypeError(
                f"a {dtype} has no fixed length: use days or a shorter unit, or count it as a "
                "tuple such as (3, 'months')"
            )
        return times.astype(np.int64).astype("m8[s]")
    if unit in ("Y", "M", "W", "D"):
        unit = "D" if dtype.kind == "M" else "s"
    elif unit not in TICKS:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    readable = times.astype(f"{dtype.kind}8[{unit}]")
    if not (np.isnat(times) | (readable.astype(dtype) == times)).all():
        raise ValueError(f"a {dtype} is finer than a nanosecond, or too large for {readable.dtype}")
    return readable


cdef inline int64_t scalar_tick(object scalar) noexcept:
    """Nanoseconds in the unit of a datetime64 or timedelta64, if that is from s to ns. Else 0."""
    cdef cnp.PyArray_DatetimeMetaData* unit = &(<cnp.PyDatetimeScalarObject*>scalar).obmeta
    cdef int64_t tick = 1
    if unit.num != 1 or not cnp.NPY_FR_s <= unit.base <= cnp.NPY_FR_ns:
        return 0
    for _ in range(<int>cnp.NPY_FR_ns - <int>unit.base):
        tick *= 1000
    return tick


cdef Pair numpy_time_tail(object scalar, bint is_aware) except *:
    """Zeros for NaT."""
    cdef cnp.PyDatetimeScalarObject* fields = <cnp.PyDatetimeScalarObject*>scalar
    cdef Tag tag = AWARE_TIME_TAG if is_aware else NAIVE_TIME_TAG
    if fields.obval == INT64_MIN:
        return Pair(0, 0)
    if is_a(scalar, numpy_timedelta):
        tag = DURATION_TAG
    elif fields.obmeta.base == cnp.NPY_FR_D and fields.obmeta.num == 1:
        return time_tail(DATE_TAG, fields.obval, 1, 0)
    if not scalar_tick(scalar):
        return numpy_time_tail(in_readable_unit(np.asarray(scalar))[()], is_aware)
    return ticks_tail(tag, fields.obval, scalar_tick(scalar))


cdef inline bint is_numpy_time(object item) noexcept:
    return is_a(item, numpy_datetime) or is_a(item, numpy_timedelta)


cdef int append_time(Writer* writer, object item, Written* written) except -1:
    """False if the item is no date, time or duration."""
    cdef Pair tail
    cdef Key key
    cdef bint is_plain = is_plain_time(item)
    if not is_plain and is_numpy_time(item):
        tail = numpy_time_tail(item, False)
    elif type(item) is instant_type:
        tail = numpy_time_tail(numpy_datetime(item.utc), True)
    elif not (is_plain or is_a(item, date_type) or is_a(item, timedelta_type)):
        return False
    elif not is_plain and is_numpy_time(exact := getattr(item, "asm8", None)):
        # pandas' subclasses hold nanoseconds and distant years, which their base classes do not.
        tail = numpy_time_tail(exact, getattr(item, "tzinfo", None) is not None)
    else:
        tail = plain_time_tail(item)
        if not tail.first:
            writer.conversions += 1
            tail = zoned_time_tail(item)
    if tail.first:
        key_of_tagged(&key, tail, TIME_BYTES)
        append_key(&writer.bytes, &key, written)
    else:
        written.is_missing = True
    return True
