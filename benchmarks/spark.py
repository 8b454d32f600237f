"""Times countmin.spark beside Spark's own count_min_sketch(), on one Parquet file."""

import os
import sys
import tempfile
from functools import partial

import inputs
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, functions
from timing import Report

from countmin import CountMinSketch
from countmin.spark import aggregate


def discard(batches):
    for _ in batches:
        yield from ()


def collect(query):
    query().collect()


def main(folder):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[2]")
    quiet = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    spark = builder.config(map=quiet).getOrCreate()
    report = Report(rounds=3)
    report.section("Spark on two cores, with a table of about 2719 x 7", "s")
    words = pa.array(inputs.words())
    for copies in (1, 10):
        path = os.path.join(folder, f"{copies}.parquet")
        pq.write_table(pa.table({"word": pa.chunked_array([words] * copies)}), path)
        frame = spark.read.parquet(path)
        # Spark's width is 2 / eps, and its depth is log2(1 / (1 - confidence)).
        theirs = functions.count_min_sketch("word", 2 / 2719, 0.99, 1)
        ours = partial(aggregate, frame, "word", like=CountMinSketch())
        for rival, query in {
            "count_min_sketch": partial(frame.select, theirs),
            "only_passing_the_batches_to_Python": partial(frame.mapInArrow, discard, frame.schema),
        }.items():
            job = partial(collect, query)
            report.compare(f"{copies * len(words) / 1e6:.0f}M words", None, 1, ours, **{rival: job})
    spark.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
