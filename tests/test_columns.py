"""Arrow, pandas, Polars and DuckDB columns give what the equivalent list gives."""

import datetime
import tracemalloc

import numpy as np
import pytest
from helpers import each_class, filled, python

from countmin import CountMinSketch, TopK, WindowedSketch

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
duckdb = pytest.importorskip("duckdb")

TEXT = ["a", None, "", "é", "twelve bytes", "thirteen byte", "x" * 40, "a", "日本語"]
BINARY = [None if text is None else text.encode() + b"\0\xff" for text in TEXT]
INTEGERS = [0, None, 7, 127, 7]
FLOATS = [0.5, None, 7.0, float("nan"), float("inf")]
SAMPLES = {
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], TEXT),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], BINARY),
    **{
        pa.type_for_alias(f"int{bits}"): [*INTEGERS, -(2 ** (bits - 1))] for bits in (8, 16, 32, 64)
    },
    **{pa.type_for_alias(f"uint{bits}"): [*INTEGERS, 2**bits - 1] for bits in (8, 16, 32, 64)},
    **dict.fromkeys([pa.float16(), pa.float32(), pa.float64()], FLOATS),
    pa.binary(3): [b"a\0\0", None, b"abc"],
    pa.bool_(): [True, None, False, True, True],
    pa.null(): [None],
}


def assert_reads_as(column, items):
    present = [item for item in items if item is not None and item == item]
    expected = TopK(9, present)
    assert TopK(9, column).to_bytes() == expected.to_bytes()
    assert CountMinSketch(column) == CountMinSketch(present)
    estimates = [0 if item is None or item != item else expected[item] for item in items]
    assert expected.estimate_many(column).tolist() == estimates


@pytest.mark.parametrize("kind", SAMPLES, ids=str)
def test_every_arrow_type_sliced_chunked_and_encoded(kind):
    values = SAMPLES[kind]
    items = values * (2500 // len(values))
    whole, dictionary = pa.array(items, kind), pa.array(values[:1] + values, kind)[1:]
    assert_reads_as(whole, items)
    assert_reads_as(whole[3:2203], items[3:2203])
    assert_reads_as(whole[:0], [])
    assert_reads_as(pa.chunked_array([whole[5:9], whole[:0], whole[1:]]), items[5:9] + items[1:])
    assert_reads_as(pa.table({"only": whole}).slice(11), items[11:])
    positions = [None, *range(len(values))] * 300
    for index_type in (pa.int8(), pa.uint16(), pa.int64()):
        encoded = pa.DictionaryArray.from_arrays(pa.array(positions, index_type), dictionary)
        assert_reads_as(encoded[1:], [None if i is None else values[i] for i in positions[1:]])


def test_a_structs_offset_and_nulls_apply_on_top_of_its_childs():
    child = pa.array([*"abcdefg", None, *"hij"])[2:]
    mask = pa.array([False, False, False, True] + [False] * 5)
    struct = pa.StructArray.from_arrays([child], ["key"], mask=mask)[1:8]
    assert_reads_as(struct, ["d", "e", None, "g", None, "h", "i"])


def test_dictionaries_that_are_empty_or_malformed():
    assert_reads_as(pa.array([None] * 3, pa.string()).dictionary_encode(), [None] * 3)
    for index in (-1, 2):
        bad = pa.DictionaryArray.from_arrays([0] * 9 + [index], ["a", "b"], safe=False)
        with pytest.raises(ValueError, match="malformed"):
            CountMinSketch(bad)


def pandas_cases():
    yield from (
        (TEXT, dtype) for dtype in (object, "string[python]", "string[pyarrow]", "category")
    )
    yield from ((INTEGERS, dtype) for dtype in ("Int8", "UInt64", "category", "int32[pyarrow]"))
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


def test_pandas_missing_markers_and_multi_indexes():
    assert_reads_as(pd.Series(["a", pd.NA, pd.NaT, np.nan], dtype=object), ["a", None, None, None])
    assert_reads_as(pd.MultiIndex.from_tuples([(1, "a"), (2, "b")]), [(1, "a"), (2, "b")])


def test_pandas_without_pyarrow():
    program = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import pandas as pd, countmin
        for dtype in None, "string", "category":
            print(countmin.TopK(2, pd.Series(["a", None, "a"], dtype=dtype)).most_common())
    """
    assert python("-c", program).stdout.splitlines() == ["[('a', 2)]"] * 3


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
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_polars(values, dtype):
    items = values * 1000
    series = pl.Series("key", items, dtype)
    assert_reads_as(series.to_frame(), items)
    assert_reads_as(pl.concat([series[3:], series], rechunk=False), items[3:] + items)


def test_streams_from_duckdb_and_parquet(tmp_path):
    query = "select nullif(range % 100, 0)::varchar from range(300_000)"
    expected = CountMinSketch({str(number): 3000 for number in range(1, 100)})
    assert CountMinSketch(duckdb.sql(query)) == expected
    assert expected.estimate_many(duckdb.sql(query)).sum() == 297_000 * 3000
    pq.write_table(pa.table(duckdb.sql(query)), tmp_path / "keys.parquet")
    for threads in (1, 2):
        with pq.ParquetFile(tmp_path / "keys.parquet") as file:
            reader = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(5000))
            assert filled(CountMinSketch(), reader, threads=threads) == expected


def test_a_stream_is_held_one_batch_at_a_time_and_its_failure_is_reported():
    held, before = [], pa.total_allocated_bytes()

    def batches():
        for _ in range(20):
            held.append(pa.total_allocated_bytes() - before)
            yield pa.record_batch({"key": [1] * 10_000})
        raise RuntimeError("the disk is on fire")

    sketch = CountMinSketch()
    with pytest.raises(OSError, match="on fire") as caught:
        sketch.update(pa.RecordBatchReader.from_batches(pa.schema({"key": pa.int64()}), batches()))
    assert caught.value.counted == sketch[1] == 200_000
    assert max(held) < 200_000
    del caught
    assert pa.total_allocated_bytes() <= before


def test_no_python_object_is_made_for_a_key():
    words = [f"word {number}" for number in range(200_000)]
    sketch = CountMinSketch()
    for column in (pa.array(words), pl.Series(words), pd.Series(words, dtype="string[pyarrow]")):
        sketch.update(column[:1])
        tracemalloc.start()
        sketch.update(column)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000


@each_class
@pytest.mark.parametrize(
    "column",
    [
        lambda items: pa.chunked_array([items[:7], items[7:3000], items[3000:]]),
        lambda items: pd.Series(items, dtype="Int32"),
        lambda items: pd.Series(items, dtype=object),
        pl.Series,
    ],
)
def test_counts_may_be_columns(new, column):
    keys, counts = [f"k{i % 50}" for i in range(5000)], [i % 7 for i in range(5000)]
    chunked_keys = pa.chunked_array([keys[:2100], keys[2100:]])
    for container in (keys, iter(keys), chunked_keys):
        assert filled(new(), container, column(counts)) == filled(new(), keys, counts)
    sketch = new()
    for bad, cause in {None: "missing|NoneType", -1: "negative"}.items():
        with pytest.raises((TypeError, ValueError), match=f"({cause}).*position 4999; nothing"):
            sketch.update(chunked_keys, column([*counts[:-1], bad]))
    with pytest.raises(ValueError, match="5000 keys but 4999 counts"):
        sketch.update(chunked_keys, column(counts[1:]))
    assert not sketch


def test_times_may_be_columns():
    seconds = 1_700_000_000 + np.arange(100)
    expected = filled(WindowedSketch(clock=None), seconds, at=seconds).to_bytes()
    naive = pd.Series(seconds.astype("M8[s]"))
    aware = naive.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    arrow = [
        pa.array(aware).cast(pa.timestamp(unit, "Asia/Tokyo")) for unit in ("s", "ms", "us", "ns")
    ]
    for at in (naive, aware, list(aware), pl.Series(arrow[2]), pl.Series(seconds * 1.0), *arrow):
        assert filled(WindowedSketch(clock=None), seconds, at=at).to_bytes() == expected
    with pytest.raises(ValueError, match=r"time is missing.*position 1"):
        WindowedSketch(clock=None).update([1, 2], at=pa.array([5, None]))


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        *(
            (table({"url": [1], "b": [2]}), r"has 2: pass one of them, such as table\['url'\]")
            for table in (pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame)
        ),
        (pa.array([[1]]), "nested type.*cast it to string"),
        (pa.array([datetime.date.min]), "date type"),
        (pa.array([1], pa.decimal128(5)), "decimal type"),
        (pa.array([1], pa.timestamp("s")), "timestamps are not keys"),
        (pd.Series([1], dtype="M8[s]"), "timestamps are not keys"),
        (pd.Series([1], dtype="M8[s]").astype("category"), "timestamps are not keys"),
        (pd.Series([1], dtype="m8[s]"), "timedelta64"),
        (pd.Series(pd.period_range("2020", periods=1)), "Period"),
        (pl.Series([object()], dtype=pl.Object), "cannot be read"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_read_says_what_to_pass(column, advice):
    with pytest.raises(TypeError, match=advice):
        CountMinSketch(column)
