"""The objects that dates, times and durations come back as."""

import datetime
import sys
from typing import Any

import numpy as np

from countmin._keys.encoding import Tag

EPOCH = datetime.datetime(1970, 1, 1)
ORIGINS: dict[int, Any] = {
    Tag.DATE_TAG: EPOCH.date(),
    Tag.NAIVE_TIME_TAG: EPOCH,
    Tag.AWARE_TIME_TAG: EPOCH.replace(tzinfo=datetime.timezone.utc),
    Tag.DURATION_TAG: datetime.timedelta(),
}
UNITS = "ns", "us", "ms", "s"


class ExactTime(datetime.datetime):
    """A time in UTC that a datetime cannot hold: it has nanoseconds, or lies outside its years.

    `asm8` is the exact time, as on a pandas Timestamp. The other fields are as near as they can be.
    """

    asm8: np.datetime64

    def __new__(cls, exact: np.datetime64) -> "ExactTime":
        near: Any = exact.item() if exact.dtype != "M8[ns]" else exact.astype("M8[us]").item()
        if not isinstance(near, datetime.datetime):
            near = datetime.datetime.max if near > 0 else datetime.datetime.min
        fields: Any = *near.timetuple()[:6], near.microsecond, datetime.timezone.utc
        self = super().__new__(cls, *fields)
        self.asm8 = exact
        return self

    def __eq__(self, other: object) -> bool:
        is_aware = getattr(other, "tzinfo", None) is not None
        return is_aware and bool(self.asm8 == getattr(other, "asm8", None))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.asm8)

    def __repr__(self) -> str:
        return f"ExactTime({self.asm8!r})"

    def __str__(self) -> str:
        return f"{self.asm8}+00:00"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.asm8,)


def decode_time(tag: int, number: int) -> Any:
    """`number` is days for a date, and otherwise nanoseconds."""
    try:
        if tag == Tag.DATE_TAG:
            return ORIGINS[tag] + datetime.timedelta(number)
        if not number % 1000:
            return ORIGINS[tag] + datetime.timedelta(microseconds=number // 1000)
    except OverflowError:
        pass
    return _beyond_the_standard_library(tag, number)


def _beyond_the_standard_library(tag: int, number: int) -> Any:
    step = 0
    while tag != Tag.DATE_TAG and step < 3 and not number % 1000:
        number, step = number // 1000, step + 1
    if abs(number) >= 2**63:
        raise ValueError("a time key is out of range")
    unit = "D" if tag == Tag.DATE_TAG else UNITS[step]
    exact: Any = np.int64(number).astype(f"{'m' if tag == Tag.DURATION_TAG else 'M'}8[{unit}]")
    pandas = sys.modules.get("pandas")
    if pandas is None or unit != "ns":
        return ExactTime(exact) if tag == Tag.AWARE_TIME_TAG else exact
    if tag == Tag.DURATION_TAG:
        return pandas.Timedelta(exact)
    return pandas.Timestamp(exact, tz=ORIGINS[tag].tzinfo)
