"""Times each path that has a target beside its rivals, in one run, and prints the ratios."""

import argparse
import time
from collections import Counter
from functools import partial

import chart
import datasketches
import inputs
import numpy as np
import pandas as pd
import polars as pl
import probstructs
import pyarrow as pa
import pyarrow.compute as pc
from rivals import DEFAULT_SHAPE, Peers, increments, subscripts
from timing import Report, each

from countmin import CountMinSketch, TopK, WindowedSketch
from countmin.cmsketch_core import active_kernels

SMALL, LARGE = DEFAULT_SHAPE, (2**20, 5)


class Contest:
    """One sketch of each library, all of one shape, and the data to run through them."""

    def __init__(self, report, shape, text, numbers):
        self.report, self.shape, self.text, self.numbers = report, shape, text, numbers
        self.ours, self.peers = self.new(), Peers(*shape)
        # Queries of an empty table read one shared page of zeros, and --only can skip the adds.
        for fill in (partial(self.ours.update, text), *self.peers.adds(text).values()):
            fill()
        report.section("Table of {} x {}".format(*shape))

    def new(self, **options):
        return CountMinSketch(width=self.shape[0], depth=self.shape[1], **options)

    def target(self, small, large):
        return small if self.shape == SMALL else large

    def array_target(self, small, large):
        return {"avx512": self.target(small, large), "avx2": 3}.get(active_kernels(), 2)

    def single_keys(self):
        ours, peers, text = self.ours, self.peers, self.text
        numbers = self.numbers[: len(text)].tolist()
        adds, number_adds = peers.adds(text), peers.adds(numbers)
        conservative = self.new(conservative=True, dtype="uint32")
        exact = {"Counter": lambda: increments(Counter(), text)()}
        for path, target, job, rivals in [
            ("`add(str)`", self.target(3.5, 3), each(ours.add, text), adds),
            ("`add(int)`", self.target(3.5, 3), each(ours.add, numbers),
             {name: number_adds[name] for name in ("DataSketches", "hazy")}),
            ("`s[str]`", self.target(2.7, 2.5), subscripts(ours, text), peers.queries(text)),
            ("`add(str)`, beside `counter[key] += 1`", self.target(3, None), each(ours.add, text),
             exact),
            ("`s[str] += 1`", self.target(3, None), increments(ours, text), exact),
            ("conservative `add(str)`", 3, each(conservative.add, text),
             {"bounter": adds["bounter"]}),
        ]:  # fmt: skip
            self.report.compare(path, target, len(text), job, **rivals)

    def lists(self):
        ours, peers, text = self.ours, self.peers, self.text
        update, adds = partial(ours.update, text), peers.batch_adds([text])
        conservative = self.new(conservative=True, dtype="uint32")
        for path, target, job, rivals in [
            ("`update(list)`", self.target(10, 6), update, adds),
            ("`update(list)`, beside `Counter(list)`", self.target(5, None), update,
             {"Counter": partial(Counter, text)}),
            ("conservative `update(list)`", 5, partial(conservative.update, text),
             {"bounter": adds["bounter"]}),
            ("`estimate_many(list)`", self.target(8, 5), partial(ours.estimate_many, text),
             peers.batch_queries([text])),
        ]:  # fmt: skip
            self.report.compare(path, target, len(text), job, **rivals)

    def arrays(self):
        ours, zpds, numbers = self.ours, self.peers.zpds, self.numbers
        for name, target, own, theirs in [
            ("update", self.array_target(5, 4), ours.update, zpds.add_many),
            ("estimate_many", self.array_target(4, 3), ours.estimate_many, zpds.estimate_many),
        ]:
            self.report.compare(
                f"`{name}(int64 array)`", target, len(numbers), partial(own, numbers),
                zpds=partial(theirs, numbers),
            )  # fmt: skip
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
        peers = Peers(*self.shape)
        ours, theirs, checked = self.new(), peers.datasketches, peers.hazy
        ours.update(self.text)
        checked.update_many(self.text)
        each(theirs.update, self.text)()
        self.report.compare(
            "`merge`",
            1,
            repeats,
            each(self.new().merge, [ours] * repeats),
            DataSketches=each(Peers(*self.shape).datasketches.merge, [theirs] * repeats),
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


def packed(report, text):
    """Beside bounter at the same memory and depth."""
    for memory in ("128K", "1M", "32M", "1G") if report.wants("packed") else ():
        report.section(f"Packed, {memory}")
        ours = CountMinSketch(text, packed=True, memory=memory)
        theirs = Peers(2 * ours.width, ours.depth).bounter  # whose cells are half as large
        theirs.update(text)
        for path, target, own, rival in [
            ("`update(list)`", 4, partial(ours.update, text), partial(theirs.update, text)),
            ("`add(str)`", 3, each(ours.add, text), each(theirs.increment, text)),
            (
                "`estimate_many(list)`",
                5,
                partial(ours.estimate_many, text),
                subscripts(theirs, text),
            ),
        ]:
            report.compare(f"packed {path}", target, len(text), own, bounter=rival)


def listings(report, numbers):
    """Ten times the buckets, and so the candidates, should take about ten times as long."""
    report.section("A window's `most_common(10)`", "us")
    if report.wants("listing"):
        few, many = (WindowedSketch(n, n, top=10, clock=None, width=512) for n in (144, 1440))
        for window in (few, many):
            keys = numbers[: 1000 * window.buckets] % 10**5
            window.update(keys, at=np.arange(len(keys)) / 1000)
        report.compare(
            "listing 1,440 full buckets",
            None,
            1,
            many.most_common,
            **{"144 buckets": few.most_common},
        )


def hot_keys(report, name, text):
    report.section(f"TopK(100) of {name}")

    def one_by_one():
        each(datasketches.frequent_strings_sketch(12).update, text)()

    def ours_one_by_one():
        each(TopK(100).add, text)()

    report.compare("TopK `add`", 2.5, len(text), ours_one_by_one, DataSketches=one_by_one)
    report.compare(
        "TopK `update(list)`", 5, len(text), partial(TopK, 100, text), DataSketches=one_by_one
    )


def windows(report, text, numbers):
    report.section("WindowedSketch(60, 6)")
    window, plain = WindowedSketch(), CountMinSketch()
    report.compare(
        "window `add`", 0.59, len(text), each(window.add, text), plain_add=each(plain.add, text)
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
    parser.add_argument("--chart", action="store_true", help="draw the README's chart again")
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
    packed(report, text)
    hot_keys(report, options.text, text)
    if options.text != "urls":
        hot_keys(report, "urls", inputs.urls(options.keys))
    windows(report, text, numbers)
    listings(report, numbers)
    if options.chart:
        chart.draw(report.costs)


if __name__ == "__main__":
    main()
