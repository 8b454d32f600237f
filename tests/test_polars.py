"""Polars containers give what the equivalent list gives."""

import pytest
from columns import (
    AWARE,
    BINARY,
    COLUMNS,
    DATES,
    DECIMALS,
    DURATIONS,
    FLOATS,
    INTEGERS,
    NAIVE,
    ROWS,
    TEXT,
    assert_reads_as,
    assert_serves_as_counts,
)
from helpers import each_class

from countmin import CountMinSketch

pl = pytest.importorskip("polars")


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        *(
            (TEXT, dtype)
            for dtype in (pl.String, pl.Categorical, pl.Enum(sorted({*TEXT} - {None})))
        ),
        (BINARY, pl.Binary),
        (INTEGERS, pl.UInt8),
        (FLOATS, pl.Float32),
        ([True, None], pl.Boolean),
        ([None], pl.Null),
        ([*INTEGERS, -(2**127), 2**63], pl.Int128),
        (DATES, pl.Date),
        (NAIVE, pl.Datetime("ns")),
        (AWARE, pl.Datetime("ms", "UTC")),
        (DURATIONS, pl.Duration("us")),
        (DECIMALS, pl.Decimal(20, 4)),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_series(values, dtype):
    items = values * 1000
    series = pl.Series("key", items, dtype)
    assert_reads_as(series.to_frame(), items)
    assert_reads_as(pl.concat([series[3:], series], rechunk=False), items[3:] + items)


def test_rows():
    frame = pl.DataFrame(COLUMNS)
    assert_reads_as(frame[7:], ROWS[7:])
    assert_reads_as(frame.to_struct(), ROWS)
    assert_reads_as(frame.with_columns(pl.col("a").cast(pl.Categorical)), ROWS)


@each_class
def test_counts_may_be_columns(new):
    assert_serves_as_counts(new, pl.Series)


def test_objects_are_refused():
    objects = pl.Series("o", [object()], dtype=pl.Object)
    for container in (objects, objects.to_frame().with_columns(n=1)):
        with pytest.raises(TypeError, match="objects cannot be read"):
            CountMinSketch(container)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="LazyFrame is lazy: collect it"):
        CountMinSketch(pl.LazyFrame({"a": [1]}))
