"""The real engines, started here on loopback."""

import os
import sys
from collections import Counter
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import pytest
from helpers import check_guarantees, filled, python, stream

from countmin import CountMinSketch, TopK, WindowedSketch

KEYS = stream("skewed", 60_000)
WORDS = [f"w{key}" for key in KEYS.tolist()]
WEIGHTS = KEYS % 7
TRUTH = Counter(WORDS)
# This TopK has room for every key, so even its candidates do not depend on the partitions.
LIKES = [
    CountMinSketch,
    lambda: CountMinSketch(dtype="uint8", seed=3),
    lambda: TopK(5, capacity=10**5),
    lambda: CountMinSketch(packed=True, conservative=False, width=99),
]
each_like = pytest.mark.parametrize("new", LIKES, ids=["plain", "narrow", "topk", "packed"])


def named_class():
    """Local, so that it travels to the workers by value."""

    class Named(TopK):
        def __init__(self, name):
            super().__init__(99)
            self.name = name

    return Named


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, processes=True, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.usefixtures("client")
class TestDask:
    @each_like
    def test_bags_arrays_and_series(self, new):
        import dask.array
        import dask.bag
        import dask.dataframe
        import pandas as pd

        from countmin.dask import aggregate

        like = filled(new(), ["not counted"])
        before = like.to_bytes()
        series = dask.dataframe.from_pandas(pd.Series([*WORDS, None], name="word"), npartitions=9)
        for collection, keys in [
            (dask.bag.from_sequence(WORDS, npartitions=3).filter(bool), WORDS),
            (dask.array.from_array(KEYS, chunks=900), KEYS),
            (series, WORDS),
            (series.to_frame(), WORDS),
            (dask.bag.from_sequence([]), []),
        ]:
            assert aggregate(collection, like=like).to_bytes() == filled(new(), keys).to_bytes()
        assert like.to_bytes() == before

    def test_a_small_topk_keeps_its_guarantees_and_is_repeatable(self):
        import dask.bag

        from countmin.dask import aggregate

        bag = dask.bag.from_sequence(WORDS, npartitions=20)
        result = aggregate(bag, like=TopK(5))
        check_guarantees(result, TRUTH)
        assert result.to_bytes() == aggregate(bag, like=TopK(5), scheduler="sync").to_bytes()

    @each_like
    def test_a_killed_worker_changes_nothing(self, new, client, tmp_path):
        import dask.array

        from countmin.dask import aggregate

        marker = tmp_path / "killed"

        def die_once(block, block_id=None):
            if block_id == (13,) and not marker.exists():
                marker.touch()
                os._exit(1)
            return block

        client.wait_for_workers(2)
        keys = dask.array.from_array(KEYS, chunks=3000).map_blocks(die_once, meta=KEYS[:0])
        assert aggregate(keys, like=new()).to_bytes() == filled(new(), KEYS).to_bytes()
        assert marker.exists()

    def test_bad_arguments(self):
        import dask.array
        import dask.dataframe
        import pandas as pd

        from countmin.dask import aggregate

        frame = dask.dataframe.from_pandas(pd.DataFrame({"a": [1], "b": [2]}), npartitions=1)
        ones = dask.array.ones(4)
        for collection, options, advice in [
            (dask.array.zeros((2, 2, 2)), {}, "3 dimensions"),
            ([1], {}, "Dask bag"),
            (frame["a"], {"like": WindowedSketch()}, "like must be"),
            (frame["a"], {"counts": frame["b"]}, "must name a column"),
            (frame["a"], {"counts": "b"}, "must name a column"),
            (frame, {"counts": "c"}, "no columns named 'c'"),
            (ones, {"counts": [1] * 4}, "must be one too"),
            (ones, {"counts": ones[1:]}, "do not match"),
            (ones[ones > 0], {"counts": ones[ones > 0]}, "compute_chunk_sizes"),
            *((frame, {name: "b"}, f"keyword '{name}'") for name in ("weights", "at", "threads")),
        ]:
            with pytest.raises((TypeError, ValueError), match=advice):
                aggregate(collection, **{"like": CountMinSketch(), "scheduler": "sync", **options})

    @each_like
    def test_rows_and_weights(self, new):
        import dask.array
        import dask.dataframe
        import pandas as pd

        from countmin.dask import aggregate

        table = pd.DataFrame({"word": WORDS, "bytes": WEIGHTS, "digit": KEYS % 10})
        frame = dask.dataframe.from_pandas(table, npartitions=5)
        rows = list(zip(WORDS, (KEYS % 10).tolist(), strict=True))
        assert aggregate(frame, new(), counts="bytes") == filled(new(), rows, WEIGHTS)
        pairs, weights = KEYS.reshape(-1, 2), WEIGHTS[:30_000]
        array = dask.array.from_array(pairs, chunks=(7000, 1))
        result = aggregate(array, new(), counts=dask.array.from_array(weights, chunks=11_000))
        assert result == filled(new(), map(tuple, pairs.tolist()), weights)

    def test_like_may_be_a_subclass_with_its_own_arguments(self):
        import dask.bag

        from countmin.dask import aggregate

        like = named_class()("words")
        result = aggregate(dask.bag.from_sequence(WORDS[:99], npartitions=9), like)
        assert (type(result), result.name) == (type(like), "words")
        assert result.to_bytes() == filled(like, WORDS[:99]).to_bytes()


@pytest.fixture(scope="module")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = sql.SparkSession.builder.master("local[2,2]")  # two cores, two tries
        with builder.config(map={"spark.ui.enabled": False}).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def frame(spark):
    import pyarrow as pa

    table = pa.table({"word": [*WORDS, None], "number": pa.array([*KEYS, None], pa.int32())})
    return spark.createDataFrame(table).repartition(4).cache()


class TestSpark:
    @each_like
    def test_columns(self, new, frame):
        from countmin.spark import aggregate

        like = filled(new(), ["not counted"])
        assert aggregate(frame, "word", like=like).to_bytes() == filled(new(), WORDS).to_bytes()
        assert (
            aggregate(frame, frame.number, like=like).to_bytes() == filled(new(), KEYS).to_bytes()
        )
        assert like == filled(new(), ["not counted"])

    def test_many_partitions_and_none(self, frame):
        from countmin.spark import aggregate

        check_guarantees(aggregate(frame.repartition(35), "word", like=TopK(5)), TRUTH)
        assert aggregate(frame.where("false"), "word", like=TopK(5)) == TopK(5)

    @each_like
    def test_a_retried_task_counts_once(self, new, frame, tmp_path):
        from pyspark import TaskContext

        from countmin.spark import aggregate

        marker = str(tmp_path / "failed")

        def fail_once(batches):
            yield from batches
            if TaskContext.get().partitionId() == 2 and not TaskContext.get().attemptNumber():
                Path(marker).touch()
                raise RuntimeError("this task fails after handing over its rows")

        flaky = frame.mapInArrow(fail_once, frame.schema)
        assert aggregate(flaky, "word", like=new()).to_bytes() == filled(new(), WORDS).to_bytes()
        assert Path(marker).exists()

    def test_a_column_that_holds_no_keys(self, spark):
        from countmin.spark import aggregate

        frame = spark.sql("select array(1) as list, 'a' as word, struct(map(1, 2) as m) as s")
        for column, counts, advice in [
            ("list", None, "'list' is of type array.*explode"),
            (["word", "s"], None, "'m' is of type map"),
            ([], None, "at least one"),
            ("word", "word", "column of numbers"),
            ("word", [1], "column of numbers"),
        ]:
            with pytest.raises(TypeError, match=advice):
                aggregate(frame, column, like=CountMinSketch(), counts=counts)

    def test_rows_of_every_type_with_weights(self, spark):
        from countmin.spark import aggregate

        frame = spark.range(0, 6, 1, 2).selectExpr(
            "nullif(id % 2, 0) as n",
            "date '2024-02-29' as day",
            "timestamp '2024-01-01 09:00:00+09:00' as instant",
            "timestamp_ntz '2024-01-01 09:00:00' as reading",
            "interval 90 seconds as duration",
            "struct(1.25, 'a') as pair",
            "cast(id as decimal(20, 2)) as bytes",
        )
        result = aggregate(frame, frame.columns[:-1], named_class()("rows"), counts="bytes")
        instant, reading = datetime(2024, 1, 1, tzinfo=timezone.utc), datetime(2024, 1, 1, 9)
        rest = date(2024, 2, 29), instant, reading, timedelta(seconds=90), (1.25, "a")
        assert result.most_common() == [((1, *rest), 9), ((None, *rest), 6)]
        assert aggregate(frame, "bytes", TopK(1), counts=frame.bytes).most_common() == [(5, 5)]


def test_the_adapters_are_imported_only_when_named():
    pytest.importorskip("dask")
    program = "import countmin, sys; print('dask' in sys.modules, countmin.dask.aggregate.__name__)"
    assert python("-c", program).stdout.split() == ["False", "aggregate"]
