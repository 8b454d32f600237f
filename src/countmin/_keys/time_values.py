"""The objects that dates, times and durations come back as."""

import datetime
import sys
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Instant:
    """An aware time that a datetime cannot hold: it has nanoseconds, or lies outside its years."""

    utc: np.datetime64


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
        return Instant(exact) if tag == Tag.AWARE_TIME_TAG else exact
    if tag == Tag.DURATION_TAG:
        return pandas.Timedelta(exact)
    return pandas.Timestamp(exact, tz=ORIGINS[tag].tzinfo)
