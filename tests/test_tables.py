"""counts= and at= that name a column, and iterables of tables, in every library that has them."""

from collections import deque
from itertools import pairwise

import numpy as np
import pytest
from helpers import each_class_and_packed, filled

from countmin import CountMinSketch, TopK, WindowedSketch

N = 5000
COLUMNS = {
    "host": np.array([f"h{i % 7}" for i in range(N)]),
    "bytes": np.arange(N) % 5,
    "port": np.arange(N) % 3,
    "time": 1_700_000_000 + np.arange(N) // 50,
}
ROWS = list(zip(COLUMNS["host"].tolist(), COLUMNS["port"].tolist(), strict=True))


def slices(columns):
    edges = [0, 0, 1, 2100, N]
    return [
        {name: column[start:end] for name, column in columns.items()}
        for start, end in pairwise(edges)
    ]


def records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def pandas_frame(columns):
    return pytest.importorskip("pandas").DataFrame(columns)


def pandas_objects(columns):
    return pandas_frame(columns).astype(object)


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


def arrow_batch(columns):
    return pytest.importorskip("pyarrow").record_batch(columns)


def arrow_table(columns):
    return pytest.importorskip("pyarrow").Table.from_batches(map(arrow_batch, slices(columns)))


def arrow_structs(columns):
    return arrow_table(columns).to_struct_array()


def arrow_stream(columns):
    return arrow_table(columns).to_reader()


def duckdb_relation(columns):
    return pytest.importorskip("duckdb").connect().from_arrow(arrow_table(columns))


def batch_generator(columns):
    yield from map(arrow_batch, slices(columns))


def batch_list(columns):
    return list(batch_generator(columns))


def frame_deque(columns):
    return deque(map(pandas_frame, slices(columns)))


def frame_iterator(columns):
    return iter([polars_frame(part) for part in slices(columns)[1:]])


IN_MEMORY = [records, pandas_frame, pandas_objects, polars_frame, arrow_table, arrow_structs]
STREAMS = [arrow_stream, duckdb_relation, batch_generator, batch_list, frame_deque, frame_iterator]
each_table = pytest.mark.parametrize("table", IN_MEMORY + STREAMS)


def only(*names, **changed):
    return {name: changed.get(name, COLUMNS[name]) for name in names}


@each_table
@each_class_and_packed
def test_rows_with_counts_by_name_or_by_position(new, table):
    expected = filled(new(), ROWS, COLUMNS["bytes"])
    by_name = filled(new(), table(only("host", "bytes", "port")), counts="bytes")
    assert by_name.to_bytes() == expected.to_bytes()
    for counts in (COLUMNS["bytes"], iter(COLUMNS["bytes"].tolist())):
        assert filled(new(), table(only("host", "port")), counts) == expected
    estimates = expected.estimate_many(table(only("host", "port")))
    assert estimates.tolist() == [expected[row] for row in ROWS]


@each_table
def test_one_column_that_is_left_is_its_values(table):
    expected = TopK(7, COLUMNS["host"], counts=COLUMNS["bytes"])
    assert TopK(7, table(only("bytes", "host")), counts="bytes") == expected
    in_threads = filled(CountMinSketch(), table(only("bytes", "host")), "bytes", threads=2)
    assert in_threads == CountMinSketch(COLUMNS["host"], counts=COLUMNS["bytes"])


@each_table
def test_times_by_name(table):
    def window(*arguments, **keywords):
        return filled(WindowedSketch(top=5, clock=None), *arguments, **keywords).to_bytes()

    weights, times = COLUMNS["bytes"], COLUMNS["time"]
    expected = window(ROWS, weights, at=times)
    assert window(table(COLUMNS), counts="bytes", at="time") == expected
    assert window(table(only("time", "host", "port")), weights, at="time") == expected
    assert window(table(only("host", "port", "bytes")), "bytes", at=times) == expected


@each_table
def test_a_bad_count_changes_nothing_in_memory_and_ends_a_stream(table):
    counts = np.where(np.arange(N) == 3000, -1, 1)
    sketch = CountMinSketch()
    with pytest.raises(ValueError, match=r"negative.*position 3000") as caught:
        sketch.update(table(only("host", "bytes", bytes=counts)), counts="bytes")
    assert caught.value.counted == sketch.total() == (0 if table in IN_MEMORY else 3000)


@each_table
def test_names_that_will_not_do(table):
    sketch = CountMinSketch()
    for columns, name, advice in [
        (COLUMNS, "size", r"no columns named 'size': its columns are \['host', 'bytes'"),
        (COLUMNS, "x" * 10**6, "^.{0,300}$"),
        (COLUMNS, "host", "column of numbers|integer, not str"),
        (only("bytes"), "bytes", "no column left"),
    ]:
        with pytest.raises((TypeError, ValueError), match=advice):
            sketch.update(table(columns), counts=name)
    assert not sketch


def test_a_name_needs_a_table_with_one_such_column():
    for keys in (["a"], ["a"] * 99, np.zeros((2, 2)), {"a"}, iter("a")):
        with pytest.raises(TypeError, match=r"not a table|data frame, not str"):
            CountMinSketch().update(keys, counts="n")
    frame = pandas_frame(COLUMNS)
    with pytest.raises(TypeError, match="Series, not a table"):
        CountMinSketch().update(frame["host"], counts="bytes")
    with pytest.raises(ValueError, match="2 columns named 'bytes'"):
        CountMinSketch().update(frame[["host", "bytes", "bytes"]], counts="bytes")
    with pytest.raises(TypeError, match="not several columns"):
        CountMinSketch().update(frame["host"], counts=frame[["bytes", "port"]])


@each_class_and_packed
def test_a_row_that_is_too_long_is_refused_after_those_before_it(new):
    texts = ["a", "b", "c" * 2**23, "d"]
    sketch = new()
    with pytest.raises(ValueError, match=r"at most 16 MiB.*position 2"):
        sketch.update(np.array([texts, texts], object).T)
    assert sketch == filled(new(), [("a", "a"), ("b", "b")])


def test_constructors_take_counts():
    assert CountMinSketch(["a", "b"], counts=[2, 3])["b"] == 3
    assert TopK(1, ["a", "b"], counts=[2, 3]).most_common() == [("b", 3)]
    with pytest.raises(TypeError, match="go with keys"):
        CountMinSketch(counts=[1])
