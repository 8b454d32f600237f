"""Arrow columns and tables give what the equivalent list gives."""

import datetime as dt
import tracemalloc
import uuid
from collections import deque
from decimal import Decimal

import numpy as np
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
from helpers import each_class_and_packed, filled

from countmin import CountMinSketch, TopK, WindowedSketch

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

UNITS = "s", "ms", "us", "ns"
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
    **dict.fromkeys([pa.date32(), pa.date64()], DATES),
    **{pa.timestamp(unit): NAIVE for unit in UNITS},
    **{pa.timestamp(unit, "+09:00"): AWARE for unit in UNITS},
    **{pa.duration(unit): DURATIONS for unit in UNITS},
    **{getattr(pa, f"decimal{bits}", pa.decimal128)(7, 3): DECIMALS for bits in (32, 64, 128)},
    pa.decimal128(38, 18): [*DECIMALS, Decimal(2**60) + Decimal("0.5"), Decimal(10**19)],
    pa.decimal128(38, -3): [Decimal(7000), None, Decimal("-1e30")],
    pa.decimal256(76, 20): [*DECIMALS, Decimal(f"-{'9' * 56}.{'9' * 20}"), Decimal(2**180)],
}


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
    rows = [(key, key) for key in (item if item == item else None for item in items)]
    assert_reads_as(pa.table([whole, whole], ["a", "b"]).slice(3), rows[3:])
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


def test_streams_and_iterables_of_batches(tmp_path):
    table = pa.table(COLUMNS)
    pq.write_table(table, tmp_path / "rows.parquet")
    expected = CountMinSketch(ROWS)
    with pq.ParquetFile(tmp_path / "rows.parquet") as file:
        reader = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(700))
        assert filled(CountMinSketch(), reader, threads=2) == expected
    assert CountMinSketch(table.to_batches(7)) == expected
    assert CountMinSketch(deque(table.to_batches(999))) == expected
    with pytest.raises(TypeError, match=r"record batch or a data frame, not str.*position 2500"):
        CountMinSketch([*table.to_batches(7), "a key"])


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
    for column in (pa.array(words), pa.table({"a": words, "b": words})):
        sketch.update(column[:1])
        tracemalloc.start()
        sketch.update(column)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000


@each_class_and_packed
@pytest.mark.parametrize("kind", [pa.int16(), pa.decimal128(38, 0), pa.decimal256(40, 5)], ids=str)
def test_counts_may_be_columns(new, kind):
    assert_serves_as_counts(
        new, lambda items: pa.chunked_array([items[:7], items[7:3000], items[3000:]], kind)
    )


@pytest.mark.parametrize("scale", [0, 2])
def test_decimal_counts_at_their_limits(scale):
    def counted(count):
        return filled(CountMinSketch(), ["a"], pa.array([count], pa.decimal128(38, scale)))["a"]

    assert [counted(n) for n in (2**63 - 1, 2**63, 2**64 - 1)] == [2**63 - 1, 2**63, 2**64 - 1]
    for count in (2**64, 2**64 + 2**63, 10**30):
        with pytest.raises(OverflowError):
            counted(count)
    for count in (-(2**63), -(2**63) - 1, -(2**64)):
        with pytest.raises(ValueError, match="negative"):
            counted(count)
    with pytest.raises(ValueError, match=r"whole number, not 1.25: scale"):
        CountMinSketch().update(["a"], pa.array([Decimal("1.25")]))


def test_times_may_be_columns():
    seconds = 1_700_000_000 + np.arange(100)
    expected = filled(WindowedSketch(clock=None), seconds, at=seconds).to_bytes()
    for unit in UNITS:
        at = pa.array(seconds.astype("M8[s]")).cast(pa.timestamp(unit, "+09:00"))
        assert filled(WindowedSketch(clock=None), seconds, at=at).to_bytes() == expected
    with pytest.raises(ValueError, match=r"time is missing.*position 1"):
        WindowedSketch(clock=None).update([1, 2], at=pa.array([5, None]))
    with pytest.raises(TypeError, match="numbers or timestamps"):
        WindowedSketch(clock=None).update([1], at=pa.array([5], pa.duration("s")))


def test_rows_of_tables_and_structs():
    table = pa.table(COLUMNS)
    assert (None, None, None, None) in ROWS
    assert_reads_as(table, ROWS)
    assert_reads_as(table.to_batches()[0].slice(5), ROWS[5:])
    assert_reads_as(table.to_struct_array()[9:], ROWS[9:])
    assert_reads_as(pa.table({"only": table.to_struct_array()}), ROWS)
    uneven = [
        pa.chunked_array([column[:at], column[at:]]).dictionary_encode()
        for column, at in zip(map(pa.array, COLUMNS.values()), (1, 700, 0, 2049), strict=True)
    ]
    assert_reads_as(pa.table(uneven, list(COLUMNS)), ROWS)


def test_a_struct_in_a_row_is_a_tuple_and_a_null_one_is_none():
    inner = pa.array([{"x": 0, "y": "-"}, {"x": 1, "y": None}, None, {"x": 2, "y": "é" * 20}] * 600)
    tuples = [(0, "-"), (1, None), None, (2, "é" * 20)] * 600
    assert_reads_as(inner[1:], tuples[1:])
    table = pa.table({"n": range(2399), "s": inner[1:]})
    assert_reads_as(table.slice(2), list(enumerate(tuples[1:]))[2:])


def test_rows_have_the_limits_of_tuples():
    column, key = pa.array([7]), 7
    for _ in range(32):
        column, key = pa.StructArray.from_arrays([column, pa.array([1])], "ab"), (key, 1)
    assert_reads_as(column, [key])
    with pytest.raises(ValueError, match="nest at most 32"):
        CountMinSketch(pa.table([column, column], list("ab")))
    texts = ["a", "b" * 200_000, "c", "d" * 8_000_000]
    assert_reads_as(pa.table([texts, texts], list("ab")), list(zip(texts, texts, strict=True)))


def test_intervals_without_months_are_durations():
    kind = pa.month_day_nano_interval()
    intervals = pa.array([(0, 3, 10**9), None, (0, -1, 86399 * 10**9), (0, 0, 0)], kind)
    assert_reads_as(intervals, DURATIONS)
    for interval in ((1, 0, 0), (0, 2**31 - 1, 0)):
        with pytest.raises(ValueError, match="months has no fixed length"):
            CountMinSketch(pa.array([interval], kind))


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="this pyarrow has no UUID type")
def test_uuid_columns_and_their_scalars_are_bytes():
    column = pa.array([uuid.UUID(int=5).bytes], pa.uuid())
    sketch = CountMinSketch(column)
    assert (sketch[uuid.UUID(int=5).bytes], sketch[column[0]], sketch[uuid.UUID(int=5)]) == (
        1,
        1,
        0,
    )


def test_a_scalar_is_its_value():
    for values in (TEXT, DATES, NAIVE, DURATIONS, DECIMALS):
        assert CountMinSketch(zip(pa.array(values))) == CountMinSketch(zip(values))


def test_times_that_the_standard_library_cannot_hold_come_back_as_the_same_keys():
    extremes = [2**63 - 1, -(2**63) + 1, 1, 1_700_000_000_123_456_789]
    for unit in UNITS:
        for kind in (pa.timestamp(unit), pa.timestamp(unit, "UTC"), pa.duration(unit)):
            top = filled(TopK(4), pa.array(extremes).cast(kind), [4, 3, 2, 1])
            listed = dict(TopK.from_bytes(top.to_bytes()).most_common())
            assert [top[key] for key in listed] == list(listed.values()) == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        (pa.array([[1]]), "list type.*explode it"),
        (pa.table({"n": [1], "when": [dt.time(1)]}), "column 'when' of time of day type.*date"),
        (pa.table({"x" * 10**5: [[1]]}), "^.{0,200}$"),
        (pa.table({}), "no columns"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_says_what_to_pass(column, advice):
    with pytest.raises(TypeError, match=advice):
        CountMinSketch(column)
