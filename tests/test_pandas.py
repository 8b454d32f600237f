"""pandas containers give what the equivalent list gives."""

import datetime as dt
import importlib.util

import numpy as np
import pytest
from columns import (
    AWARE,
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
from helpers import each_class, filled, python

from countmin import CountMinSketch, TopK, WindowedSketch

pd = pytest.importorskip("pandas")


def pandas_cases():
    yield from ((TEXT, dtype) for dtype in (object, "string[python]", "category"))
    yield from ((INTEGERS, dtype) for dtype in ("Int8", "UInt64", "category"))
    if importlib.util.find_spec("pyarrow"):
        yield from [(TEXT, "string[pyarrow]"), (INTEGERS, "int32[pyarrow]")]
        yield DATES, "date32[pyarrow]"
    yield from ((NAIVE, dtype) for dtype in ("M8[s]", "M8[ns]", "category", object))
    yield from ((AWARE, dtype) for dtype in ("datetime64[ms, UTC]", "category"))
    yield AWARE, pd.DatetimeTZDtype("ns", dt.timezone(dt.timedelta(hours=9)))
    yield from ((DURATIONS, dtype) for dtype in ("m8[s]", "m8[ns]", "category"))
    yield from ((values, object) for values in (DATES, DECIMALS))
    yield [2**62 + 1, 2**62, 5], "int64"
    yield [2**62 + 1, None, 2**62], "Int64"
    yield FLOATS, "float64"
    yield [0.5, None], "Float32"
    yield [True, None, False], "boolean"
    yield [(1, "a"), None, 2**70, "b"], "category"
    yield [None], "category"
    yield [0, 0, 5], "Sparse[int]"


@pytest.mark.parametrize(
    ("values", "dtype"), list(pandas_cases()), ids=lambda value: ascii(value)[:16]
)
def test_pandas_counts_values_and_never_the_index(values, dtype):
    items = values * 1000
    series = pd.Series(items, index=range(7, 7 + len(items)), dtype=dtype)
    for column in (series, series.array, series.to_frame(), pd.Index(series)):
        assert_reads_as(column, items)
    assert_reads_as(series[::-2], items[::-2])
    rows = [(item if item == item else None, 1) for item in items]
    assert_reads_as(series.to_frame().assign(one=1), rows)


def test_pandas_missing_markers_and_multi_indexes():
    assert_reads_as(pd.Series(["a", pd.NA, pd.NaT, np.nan], dtype=object), ["a", None, None, None])
    index = pd.MultiIndex.from_arrays([COLUMNS["a"], pd.array(COLUMNS["b"]), COLUMNS["c"]])
    assert_reads_as(index[3:], [row[:3] for row in ROWS[3:]])
    assert_reads_as(pd.MultiIndex.from_tuples([(1,), (2,)]), [(1,), (2,)])


def test_pandas_without_pyarrow():
    program = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import pandas as pd, countmin
        for dtype in None, "string", "category":
            print(countmin.TopK(2, pd.Series(["a", None, "a"], dtype=dtype)).most_common())
    """
    assert python("-c", program).stdout.splitlines() == ["[('a', 2)]"] * 3


def test_rows_of_mixed_columns_keep_each_ones_type():
    frame = pd.DataFrame({**COLUMNS, "b": pd.array(COLUMNS["b"])}, index=range(9, 2509))
    assert_reads_as(frame, ROWS)
    assert_reads_as(frame.astype(object)[::-1], ROWS[::-1])
    assert_reads_as(frame.set_axis(["mask"] * 4, axis=1), ROWS)
    assert_reads_as(pd.DataFrame({"a": [2**62 + 1], "b": [0.5]}), [(2**62 + 1, 0.5)])
    assert_reads_as(frame[:0], [])


@each_class
def test_the_rows_before_a_bad_object_are_counted(new):
    keys = [f"k{i}" for i in range(2500)]
    frame = pd.DataFrame({"n": range(2501), "key": pd.Series([*keys, object()], dtype=object)})
    sketch = new()
    with pytest.raises(TypeError, match=r"type object.*position 2500; the 2500 before"):
        sketch.update(frame)
    assert sketch == filled(new(), enumerate(keys))


def test_timestamps_keep_their_nanoseconds():
    naive = pd.Timestamp("2024-05-06 07:08:09.123456789")
    for key in (naive, naive.tz_localize("+09:00"), pd.Timedelta(-1001, "ns")):
        top = TopK(3, pd.Series([key, key, key + pd.Timedelta(1, "ns")]))
        assert top.most_common() == [(key, 2), (key + pd.Timedelta(1, "ns"), 1)]
        assert (top[key], top[key.floor("us")]) == (2, 0)
    distant = np.datetime64("30000-01-01", "s")
    assert CountMinSketch([pd.Timestamp(distant)])[distant] == 1
    assert CountMinSketch([(pd.NaT, pd.NA)])[None, None] == 1


@each_class
@pytest.mark.parametrize("dtype", ["Int32", object])
def test_counts_may_be_columns(new, dtype):
    assert_serves_as_counts(new, lambda items: pd.Series(items, dtype=dtype))


def test_times_may_be_columns():
    seconds = 1_700_000_000 + np.arange(100)
    expected = filled(WindowedSketch(clock=None), seconds, at=seconds).to_bytes()
    naive = pd.Series(seconds.astype("M8[s]"))
    aware = naive.dt.tz_localize("UTC").dt.tz_convert("+09:00")
    for at in (naive, aware, list(aware)):
        assert filled(WindowedSketch(clock=None), seconds, at=at).to_bytes() == expected


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        (pd.Series(pd.period_range("2020", periods=1)), "Period.*start_time, key.end_time"),
        (pd.Series(pd.cut([1], [0, 2])), "Interval.*left, key.right"),
        (pd.DataFrame(index=[1]), "no columns"),
    ],
    ids=range(3),
)
def test_what_cannot_be_read_says_what_to_pass(column, advice):
    with pytest.raises(TypeError, match=advice):
        CountMinSketch(column)
