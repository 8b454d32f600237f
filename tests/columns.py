"""What the tests of containers share: sample values, and the check against the equivalent list."""

import datetime as dt
from decimal import Decimal

import pytest
from helpers import filled, one_by_one

from countmin import CountMinSketch, TopK

UTC = dt.timezone.utc
TEXT = ["a", None, "", "é", "twelve bytes", "thirteen byte", "x" * 40, "a", "日本語"]
BINARY = [None if text is None else text.encode() + b"\0\xff" for text in TEXT]
INTEGERS = [0, None, 7, 127, 7]
FLOATS = [0.5, None, 7.0, float("nan"), float("inf")]
DATES = [dt.date(2024, 2, 29), None, dt.date.min, dt.date(1969, 12, 31), dt.date.max]
NAIVE = [dt.datetime(2024, 2, 29, 1, 2, 3), None, dt.datetime(1969, 12, 31, 23, 59, 59)]
AWARE = [moment and moment.replace(tzinfo=UTC) for moment in NAIVE]
DURATIONS = [dt.timedelta(days=3, seconds=1), None, dt.timedelta(seconds=-1), dt.timedelta()]
DECIMALS = [Decimal(7), None, Decimal("-0.5"), Decimal("0.1"), Decimal("-1234.567"), Decimal(0)]
# A table with a missing value in each column, and a row that has nothing else.
ROWS = [
    (TEXT[i % 9], INTEGERS[i % 5], DATES[i % 5], [0.5, None, 1e300][i % 3]) for i in range(2500)
]
COLUMNS = dict(zip("abcd", map(list, zip(*ROWS, strict=True)), strict=True))


def assert_reads_as(column, items):
    present = [item for item in items if item is not None and item == item]
    expected = one_by_one(TopK(9), present)
    assert TopK(9, column).to_bytes() == expected.to_bytes()
    assert CountMinSketch(column) == CountMinSketch(present)
    estimates = [0 if item is None or item != item else expected[item] for item in items]
    assert expected.estimate_many(column).tolist() == estimates


def assert_serves_as_counts(new, column):
    """`column` makes a container of a list."""
    keys, counts = [f"k{i % 50}" for i in range(5000)], [i % 7 for i in range(5000)]
    for container in (keys, iter(keys)):
        assert filled(new(), container, column(counts)) == filled(new(), keys, counts)
    sketch = new()
    for bad, cause in {None: "missing|NoneType", -1: "negative"}.items():
        with pytest.raises((TypeError, ValueError), match=f"({cause}).*position 4999; nothing"):
            sketch.update(keys, column([*counts[:-1], bad]))
    with pytest.raises(ValueError, match="5000 keys but 4999 counts"):
        sketch.update(keys, column(counts[1:]))
    assert not sketch
