"""Times each of countmin's paths beside its rivals, in one run, and prints the ratios."""

import argparse
import time
from collections import Counter
from functools import partial

import bounter
import datasketches
import hazy
import inputs
import madoka
import numpy as np
import pandas as pd
import polars as pl
import probstructs
import pyarrow as pa
import pyarrow.compute as pc
import zpds
from timing import Report, each

from countmin import CountMinSketch, TopK, WindowedSketch
from countmin.cmsketch_core import active_kernels

SMALL, LARGE = (2719, 7), (2**20, 5)


def each_subscript(table, keys):
    def job():
        for key in keys:
            table[key]

    return job


def increments(table, keys):
    def job():
        for key in keys:
            table[key] += 1

    return job


class Contest:
    """One sketch of each library, all of one shape, and the data to run through them."""

    def __init__(self, report, shape, text, numbers):
        self.report, self.shape, self.text, self.numbers = report, shape, text, numbers
        width, depth = shape
        self.ours = self.new()
        self.datasketches = datasketches.count_min_sketch(depth, width)
        self.hazy = hazy.CountMinSketch(width=width, depth=depth)
        # bounter needs a power of two. The next one down favours it.
        self.bounter = bounter.CountMinSketch(width=1 << width.bit_length() - 1, depth=depth)
        self.zpds = zpds.CountMinSketch.from_shape(width, depth)
        self.madoka = madoka.CroquisUint64(width, depth, k=0)
        report.section(f"Table of {width} x {depth}")

    def new(self, **options):
        return CountMinSketch(width=self.shape[0], depth=self.shape[1], **options)

    def target(self, small, large):
        return small if self.shape == SMALL else large

    def array_target(self, small, large):
        return {"avx512": self.target(small, large), "avx2": 3}.get(active_kernels(), 2)

    def single_keys(self):
        compare, ours, text = self.report.compare, self.ours, self.text
        numbers = self.numbers[: len(text)].tolist()
        compare(
            "`add(str)`",
            self.target(4, 3),
            len(text),
            each(ours.add, text),
            datasketches=each(self.datasketches.update, text),
            hazy=each(self.hazy.add, text),
            bounter=each(self.bounter.increment, text),
            zpds=each(self.zpds.add, text),
            madoka=each(self.madoka.inc, text),
        )
        compare(
            "`add(int)`",
            self.target(3.5, 3),
            len(numbers),
            each(ours.add, numbers),
            datasketches=each(self.datasketches.update, numbers),
            hazy=each(self.hazy.add, numbers),
        )
        compare(
            "`s[str]`",
            self.target(3, 2.5),
            len(text),
            each_subscript(ours, text),
            datasketches=each(self.datasketches.get_estimate, text),
            hazy=each(self.hazy.query, text),
            bounter=each_subscript(self.bounter, text),
            zpds=each(self.zpds.estimate, text),
            madoka=each(self.madoka.get, text),
        )
        compare(
            "`add(str)`, beside `counter[key] += 1`",
            self.target(3, None),
            len(text),
            each(ours.add, text),
            Counter=lambda: increments(Counter(), text)(),
        )
        compare(
            "conservative `add(str)`",
            3,
            len(text),
            each(self.new(conservative=True, dtype="uint32").add, text),
            bounter=each(self.bounter.increment, text),
        )

    def list_updates(self):
        return {
            "hazy": self.hazy.update_many,
            "bounter": self.bounter.update,
            "zpds": self.zpds.add_many,
        }

    def batches(self, path, target, items, size, ours, **rivals):
        parts = [items[start : start + size] for start in range(0, len(items), size)]
        jobs = {name: each(function, parts) for name, function in rivals.items()}
        self.report.compare(path, target, len(items), each(ours, parts), **jobs)

    def lists(self):
        ours, text = self.ours, self.text
        whole = partial(self.batches, items=text, size=len(text))
        queries = {"hazy": self.hazy.query_many, "zpds": self.zpds.estimate_many}
        conservative = self.new(conservative=True, dtype="uint32")
        whole("`update(list)`", self.target(10, 6), ours=ours.update, **self.list_updates())
        whole("`update(list)`, beside `Counter(list)`", self.target(5, None), ours=ours.update,
              Counter=Counter)  # fmt: skip
        whole("conservative `update(list)`", 5, ours=conservative.update,
              bounter=self.bounter.update)  # fmt: skip
        whole("`estimate_many(list)`", self.target(8, 5), ours=ours.estimate_many, **queries)
        for size in (10, 1000):
            path = f"`update(list)`, {size} keys at a time"
            self.batches(path, 2, text[:500_000], size, ours.update, **self.list_updates())

    def arrays(self):
        ours, numbers = self.ours, self.numbers
        update = partial(self.batches, ours=ours.update, zpds=self.zpds.add_many)
        update("`update(int64 array)`", self.array_target(5, 4), numbers, len(numbers))
        self.batches(
            "`estimate_many(int64 array)`",
            self.array_target(4, 3),
            numbers,
            len(numbers),
            ours.estimate_many,
            zpds=self.zpds.estimate_many,
        )
        for size in (10, 1000):
            update(f"`update(int64 array)`, {size} keys at a time", 2, numbers[:500_000], size)
        self.report.compare(
            "`update(int64 array, threads=2)`",
            self.target(1.7, 1.5),
            len(numbers),
            partial(ours.update, numbers, threads=2),
            one_thread=partial(ours.update, numbers),
        )

    def columns(self):
        compare, length = self.report.compare, len(self.text)
        arrow = pa.array(self.text)
        plain = partial(self.ours.update, arrow)
        exact = partial(pc.value_counts, arrow)
        compare("`update(Arrow strings)`", self.target(2, 1), length, plain, value_counts=exact)
        for name, column in {"pandas": pd.Series(self.text), "Polars": pl.Series(arrow)}.items():
            ours = partial(self.ours.update, column)
            compare(f"`update({name} strings)`", 0.67, length, ours, plain_Arrow=plain)

    def whole_tables(self):
        self.report.section("Whole tables of {} x {}".format(*self.shape), "us")
        repeats = self.target(200, 3)
        width, depth = self.shape
        ours, theirs = self.new(), datasketches.count_min_sketch(depth, width)
        checked = hazy.CountMinSketch(width=width, depth=depth)
        ours.update(self.text)
        checked.update_many(self.text)
        each(theirs.update, self.text)()
        self.report.compare(
            "`merge`",
            1,
            repeats,
            each(self.new().merge, [ours] * repeats),
            datasketches=each(
                datasketches.count_min_sketch(depth, width).merge, [theirs] * repeats
            ),
        )

        def round_trip(sketch):
            type(sketch).from_bytes(sketch.to_bytes())

        self.report.compare(
            "`to_bytes` and back",
            2,
            repeats,
            each(round_trip, [ours] * repeats),
            hazy=each(round_trip, [checked] * repeats),
        )


def hot_keys(report, text):
    report.section("TopK(100)")

    def one_by_one():
        each(datasketches.frequent_strings_sketch(12).update, text)()

    def ours_one_by_one():
        each(TopK(100).add, text)()

    report.compare("TopK `add`", 2.5, len(text), ours_one_by_one, datasketches=one_by_one)
    report.compare(
        "TopK `update(list)`", 5, len(text), partial(TopK, 100, text), datasketches=one_by_one
    )


def windows(report, text, numbers):
    report.section("WindowedSketch(60, 6)")
    window, plain = WindowedSketch(), CountMinSketch()
    report.compare(
        "window `add`", 0.4, len(text), each(window.add, text), plain_add=each(plain.add, text)
    )
    few = text[:200_000]

    def stamped(add):
        for second, key in enumerate(few):
            add(key, second // 1000)

    def ours():
        add = WindowedSketch(clock=None).add
        stamped(lambda key, second: add(key, 1, second))

    def theirs():
        increment = probstructs.ExponentialCountMinSketch(*SMALL, 60).inc
        stamped(lambda key, second: increment(key, second, 1))

    report.compare("window `add(key, at=)`", 2, len(few), ours, probstructs=theirs)
    rising = time.time() + np.linspace(0, 600, len(numbers))
    jitter = np.random.default_rng(3).uniform(-30, 0, len(numbers))
    for order, times in {"in order": rising, "up to 30 s late": rising + jitter}.items():
        report.compare(
            f"window `update(array, at=array)`, {order}",
            None,
            len(numbers),
            lambda times=times: WindowedSketch(clock=None).update(numbers, at=times),
            plain_update=partial(plain.update, numbers),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", choices=inputs.TEXTS, default="words", help="the string keys")
    parser.add_argument("--keys", type=int, default=3_000_000, help="how many string keys")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="REGEX", help="the paths to time")
    options = parser.parse_args()
    text, numbers = inputs.TEXTS[options.text](options.keys), inputs.integers(10_000_000)
    report = Report(options.rounds, options.only)
    for shape in (SMALL, LARGE):
        contest = Contest(report, shape, text, numbers)
        contest.single_keys()
        contest.lists()
        contest.arrays()
        contest.columns()
        contest.whole_tables()
    hot_keys(report, text)
    windows(report, text, numbers)


if __name__ == "__main__":
    main()
