"""Dates, times and durations as keys: a tag, and days or nanoseconds since 1970."""

cimport cpython.datetime as dt
cimport numpy as cnp
from cpython.object cimport Py_TYPE
from libc.stdint cimport INT64_MIN

from countmin._keys.encoding cimport (
    AWARE_TIME_TAG, DURATION_TAG, NAIVE_TIME_TAG, TIME_BYTES, Key, key_of_tagged,
)
from countmin._keys.writer cimport append_key, is_a

import datetime

import numpy as np

from countmin._keys.time_values import Instant


cdef extern from "Python.h":
    const unsigned long Py_TPFLAGS_IMMUTABLETYPE

cdef extern from "datetime.h":
    ctypedef struct PyDateTime_DateTime:
        char hastzinfo
        void* tzinfo

cnp.import_array()
dt.import_datetime()

date_type, datetime_type, timedelta_type = datetime.date, datetime.datetime, datetime.timedelta
TICKS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "D": day_nanoseconds()}

cdef object UTC = datetime.timezone.utc, timezone_type = datetime.timezone
cdef object fixed_offset = datetime.timezone.utcoffset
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


cdef inline Pair aware_time_tail(object moment, object offset) noexcept:
    cdef int64_t ahead = 1000000 * whole_seconds(offset)
    ahead += dt.PyDateTime_DELTA_GET_MICROSECONDS(offset)
    return time_tail(AWARE_TIME_TAG, microseconds_since_1970(moment) - ahead, 1000, 0)


cdef Pair plain_time_tail(object item) noexcept:
    """The key of a date, datetime or timedelta, or zeros if its time zone has rules to ask."""
    cdef PyDateTime_DateTime* moment = <PyDateTime_DateTime*>item
    if type(item) is not date_type and is_a(item, datetime_type):
        if not moment.hastzinfo or moment.tzinfo == <void*>UTC:
            return time_tail(AWARE_TIME_TAG if moment.hastzinfo else NAIVE_TIME_TAG,
                             microseconds_since_1970(item), 1000, 0)
        if type(<object>moment.tzinfo) is timezone_type:
            return aware_time_tail(item, fixed_offset(<object>moment.tzinfo, None))
        return Pair(0, 0)
    if type(item) is not timedelta_type and is_a(item, date_type):
        return time_tail(DATE_TAG, days_since_1970(item), 1, 0)
    return time_tail(DURATION_TAG, whole_seconds(item), NANOSECONDS,
                     1000 * dt.PyDateTime_DELTA_GET_MICROSECONDS(item))


cdef Pair zoned_time_tail(Writer* writer, object moment) except *:
    zone = <object>(<PyDateTime_DateTime*>moment).tzinfo
    writer.conversions += not Py_TYPE(zone).tp_flags & Py_TPFLAGS_IMMUTABLETYPE  # it is Python code
    offset = zone.utcoffset(moment)  # three times as quick as moment.utcoffset()
    if offset is None:
        return time_tail(NAIVE_TIME_TAG, microseconds_since_1970(moment), 1000, 0)
    if not is_a(offset, timedelta_type) or not -1 <= dt.PyDateTime_DELTA_GET_DAYS(offset) <= 0:
        raise ValueError("a time zone's utcoffset() must be a timedelta of less than a day")
    return aware_time_tail(moment, offset)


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


cdef inline int64_t tick_of(int unit) noexcept:
    """Nanoseconds in one of NumPy's units, if that is from s to ns. Otherwise 0."""
    cdef int64_t tick = 1
    if not <int>cnp.NPY_FR_s <= unit <= <int>cnp.NPY_FR_ns:
        return 0
    for _ in range(<int>cnp.NPY_FR_ns - unit):
        tick *= 1000
    return tick


cdef Pair pandas_time_tail(object item, int64_t tick) except *:
    """A Timestamp or a Timedelta, whose base class holds neither nanoseconds nor distant years."""
    cdef int64_t ticks = item._value  # the public `asm8` takes five times as long
    if ticks == INT64_MIN:
        return Pair(0, 0)
    if not is_a(item, datetime_type):
        return ticks_tail(DURATION_TAG, ticks, tick)
    cdef bint is_aware = (<PyDateTime_DateTime*>item).hastzinfo
    return ticks_tail(AWARE_TIME_TAG if is_aware else NAIVE_TIME_TAG, ticks, tick)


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
    if fields.obmeta.num != 1 or not tick_of(fields.obmeta.base):
        return numpy_time_tail(in_readable_unit(np.asarray(scalar))[()], is_aware)
    return ticks_tail(tag, fields.obval, tick_of(fields.obmeta.base))


cdef inline bint is_numpy_time(object item) noexcept:
    return is_a(item, numpy_datetime) or is_a(item, numpy_timedelta)


cdef int append_time(Writer* writer, object item, Written* written) except -1:
    """False if the item is no date, time or duration."""
    cdef Pair tail
    cdef Key key
    cdef int64_t tick
    cdef bint is_plain = is_plain_time(item)
    if not is_plain and is_numpy_time(item):
        tail = numpy_time_tail(item, False)
    elif type(item) is instant_type:
        tail = numpy_time_tail(numpy_datetime(item.utc), True)
    elif not (is_plain or is_a(item, date_type) or is_a(item, timedelta_type)):
        return False
    elif not is_plain and (tick := tick_of(getattr(item, "_creso", -1))):
        tail = pandas_time_tail(item, tick)
    elif not is_plain and is_numpy_time(exact := getattr(item, "asm8", None)):  # pandas' NaT
        tail = numpy_time_tail(exact, getattr(item, "tzinfo", None) is not None)
    else:
        tail = plain_time_tail(item)
        if not tail.first:
            tail = zoned_time_tail(writer, item)
    if tail.first:
        key_of_tagged(&key, tail, TIME_BYTES)
        append_key(&writer.bytes, &key, written)
    else:
        written.is_missing = True
    return True
