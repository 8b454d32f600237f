"""A NumPy array gives what the equivalent list gives."""

import datetime
import tracemalloc

import numpy as np
import pytest
from columns import assert_reads_as
from helpers import each_class, filled, one_by_one, python
from numpy.dtypes import StringDType

from countmin import CountMinSketch, TopK

TEXT = ["", "ab", "a\0b", "é", "日本語", "😀x", "x" * 16, "long " * 30, "ab"]
NUMBER_TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 g >i2 >i8 >u4 >f2 >f8 >g"


def sample(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 7, 7, 100]
    elif dtype.kind == "f":
        top = float(min(np.finfo(dtype).max, np.finfo(float).max))
        values = [0.0, -0.0, 7, -1.5, 6e-8, np.inf, -np.inf, top, -top, top / 2]
    elif dtype.kind in "SV":
        values = [text.encode() for text in TEXT]
    else:
        values = [True, False, True] if dtype.kind == "b" else TEXT
    return np.array(values * 700, dtype)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(
    "dtype",
    [
        *NUMBER_TYPES.split(),
        "S2",
        "S8",
        "S200",
        "U3",
        "U200",
        ">U8",
        "V4",
        "V40",
        "O",
        StringDType(),
    ],
    ids=str,
)
def test_every_dtype_in_every_stride(dtype):
    whole = sample(dtype)
    for keys in (whole, whole[::-3], whole[:5], whole[:0], np.broadcast_to(whole[1:2], 50)):
        items = keys.astype(float).tolist() if keys.dtype.kind == "f" else keys.tolist()
        expected = one_by_one(TopK(20), items)
        assert TopK(20, keys).to_bytes() == expected.to_bytes()
        assert CountMinSketch(keys) == CountMinSketch(items)
        assert expected.estimate_many(keys).tolist() == [expected[key] for key in items]


def test_padding_is_no_part_of_a_key_except_in_void_arrays():
    for dtype in ("S8", "U8", StringDType(), object):
        assert CountMinSketch(np.array(["ab"], dtype))["ab"] == 1
    sketch = CountMinSketch(np.array([b"\x0a\0\0\0"], "V4"))
    assert (sketch[b"\x0a\0\0\0"], sketch[b"\x0a"]) == (1, 0)


def test_unaligned_fields_and_whole_records():
    records = np.array([(1, 7, "é", 2.0)] * 100, "u1,i8,U2,f8")
    assert filled(CountMinSketch(), records["f1"], records["f3"])[7] == 200
    assert CountMinSketch(records["f2"])["é"] == 100
    assert CountMinSketch(records)[1, 7, "é", 2] == 100


@pytest.mark.parametrize("dtype", NUMBER_TYPES.split())
def test_counts_of_every_dtype(dtype):
    counts = (np.arange(10_000) % 100).astype(dtype)[::2]
    expected = one_by_one(CountMinSketch(), range(5000), [int(count) for count in counts])
    assert filled(CountMinSketch(), np.arange(5000), counts) == expected


@each_class
@pytest.mark.parametrize(
    "keys",
    [
        np.array([1.0, np.nan, 2.0]),
        np.array([1, np.nan, 2], "f2"),
        np.array([1, np.nan, 2], "g"),
        np.array([1, None, 2], object),
        np.array(["1", np.nan, "2"], object),
        np.array(["1", None, "2"], StringDType(na_object=None)),
        np.array(["1", np.nan, "2"], StringDType(na_object=np.nan)),
        np.ma.array([1, 1, 2], mask=[0, 1, 0]),
        np.ma.array(["1", "1", "2"], object, mask=[0, 1, 0]),
        np.ma.array([(1, 2), (1, 2), (3, 4)], "i4,i4", mask=[(0, 0), (1, 1), (0, 0)]),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_missing_values_are_skipped_and_estimate_as_zero(new, keys):
    keys = keys[np.arange(6000) % 3]
    sketch = filled(new(width=1), keys, np.arange(6000) % 3 + 1)
    assert sketch.total() == 8000
    estimates = sketch.estimate_many(keys)
    assert not estimates[1::3].any()
    assert estimates[::3].all()
    assert filled(new(), keys) == filled(new(), np.asarray(keys[:3:2]).tolist() * 2000)


def test_a_string_that_stands_for_na_is_that_string():
    assert CountMinSketch(np.array(["NA", "b"], StringDType(na_object="NA")))["NA"] == 1


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        (np.zeros((2, 2, 2)), "reshape"),
        (np.array(5), "add"),
        (np.zeros((2, 0)), "no columns"),
        (np.zeros(2, complex), "complex128"),
        (np.zeros(2, "m8[M]"), "no fixed length"),
        (np.ones(2, "M8[ps]"), "finer than a nanosecond"),
        (np.zeros(2, "i4,(2,)i4"), "field that is an array"),
    ],
)
def test_arrays_that_hold_no_keys(keys, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        CountMinSketch(keys)


def test_keys_longer_than_the_scratch_space():
    keys = ["a", "é" * 100_000, "b", "c" * 200_000, "é" * 100_000] * 12
    for container in (list, np.array, lambda keys: np.array(keys, StringDType())):
        assert TopK(4, container(keys)).to_bytes() == one_by_one(TopK(4), keys).to_bytes()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: (np.arange(n).astype(">i4"), np.ones(n, ">f8")),
        lambda n: (np.ma.array(np.arange(n), mask=np.arange(n) % 2), [1] * n),
        lambda n: (np.zeros(n, "i4,i4"), None),
        lambda n: ([f"é{i}" for i in range(n)], iter([1] * n)),
    ],
)
def test_python_allocates_under_a_mebibyte_however_long_the_input(make):
    sketch, inputs = CountMinSketch(), make(300_000)
    tracemalloc.start()
    try:
        sketch.update(*inputs)
        assert tracemalloc.get_traced_memory()[1] < 700_000  # C takes at most 340,000 more
    finally:
        tracemalloc.stop()


def test_the_process_does_not_grow_with_the_input():
    pytest.importorskip("resource")
    program = """if True:
        import resource, sys, numpy as np, countmin
        def peak():
            scale = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale
        def count(n):
            for sketch in countmin.CountMinSketch(), countmin.TopK(5):
                sketch.update(np.broadcast_to(np.array("é" * 50), n), np.broadcast_to(2.0, n))
                sketch.update(f"a new key that is long enough to allocate {i}" for i in range(n))
        count(20_000)
        before = peak()
        count(600_000)
        print(peak() - before)
    """
    assert int(python("-c", program).stdout) < 2**20


@each_class
@pytest.mark.parametrize(
    "fields",
    [
        "i8,i8",
        "u8,?,f4,f8",
        "S3,U5,V2,>i4,>U2",
        "U4000,u1",
        "g,i2",
        "O,i1",
        [("outer", "i1"), ("inner", "i2,S2")],
    ],
    ids=str,
)
def test_records_are_tuples_of_their_fields(new, fields):
    records, numbers = np.zeros(3000, fields), np.random.default_rng(0).zipf(1.5, 3000)
    for name in records.dtype.names:
        kind = records.dtype[name].kind
        if kind == "U":
            records[name] = np.char.add("é😀", numbers.astype(str))
        elif kind != "V":
            records[name] = numbers % 999 / 4 if kind == "f" else -numbers
        if records.dtype[name] == "f8":
            records[name][::7] = 1e300
    tuples = records.tolist()
    assert filled(new(), records[::-1]).to_bytes() == one_by_one(new(), tuples[::-1]).to_bytes()
    masked = np.ma.array(records, mask=np.arange(3000) % 2)
    assert filled(new(), masked).to_bytes() == one_by_one(new(), tuples[::2]).to_bytes()


def test_a_missing_field_is_none():
    records = np.array([(1, 2.0, "2024-01-01"), (1, np.nan, "NaT")], "i4,f8,M8[D]")
    rows = [(1, 2.0, datetime.date(2024, 1, 1)), (1, None, None)]
    assert_reads_as(records, rows)
    assert CountMinSketch(list(records)) == CountMinSketch(rows)
    masked = np.ma.array(records, mask=[(1, 0, 0), (1, 1, 1)])
    assert_reads_as(masked, [(None, *rows[0][1:]), None])


@pytest.mark.parametrize("name", ["mask", "recordmask", "data", "columns", "dtype", "ndim"])
def test_a_field_may_have_any_name(name):
    records = np.rec.fromarrays([[1, 2, 3, 4], [0, 24, 0, 8]], names=["ip", name])
    assert_reads_as(records, [(1, 0), (2, 24), (3, 0), (4, 8)])


@pytest.mark.parametrize(
    "dtype", ["?", "i2", ">u8", "f4", "S8", "U200", "O", StringDType()], ids=str
)
def test_rows_of_two_dimensions(dtype):
    whole = sample(dtype)[:2100].reshape(-1, 3)
    for array in (whole, np.asfortranarray(whole)[::-2, ::-1], whole[:, :2], whole[:0]):
        assert_reads_as(array, list(map(tuple, array.tolist())))
    assert_reads_as(whole[:, :1], whole[:, 0].tolist())
    masked = np.ma.array(whole, mask=np.arange(2100).reshape(-1, 3) % 7 < 3)
    assert_reads_as(masked, list(map(tuple, masked.tolist())))


@pytest.mark.parametrize("width", [31, 600, 2048, 2049, 5000])
def test_wide_rows(width):
    array = np.random.default_rng(width).integers(0, 3, (40, width))
    assert_reads_as(array, list(map(tuple, array.tolist())))


def test_rows_longer_than_the_scratch_space():
    array = np.array([["a", "é" * 70_000, "語" * 50_000], ["b", "c", "d"]] * 3)
    for rows in (array, array.astype(StringDType()), array.astype(object)):
        assert_reads_as(rows, list(map(tuple, array.tolist())))


@pytest.mark.parametrize("unit", ["Y", "M", "W", "D", "h", "m", "s", "25ms", "ms", "us"])
def test_dates_and_times_in_every_unit(unit):
    numbers = np.array([0, 1, -1, 1000, -1500, np.iinfo(np.int64).min] * 500)
    for code in ("<M8", ">M8", *(() if unit in "YM" else ("m8",))):
        array = numbers.astype(f"{code}[{unit}]")
        assert_reads_as(array, array.tolist())
        assert CountMinSketch(zip(array[:6])) == CountMinSketch(zip(array[:6].tolist()))
