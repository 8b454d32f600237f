"""Rows, n-grams, dates, UUIDs and addresses against their targets.

python benchmarks/keys.py [--keys N] [--rounds N] [--only PATTERN]
"""

import argparse
import datetime as dt
import ipaddress
import os
import uuid
from collections import Counter
from decimal import Decimal
from functools import partial
from itertools import pairwise
from zoneinfo import ZoneInfo

os.environ["POLARS_MAX_THREADS"] = "1"

import inputs
import numpy as np
import polars as pl
from rivals import Peers
from timing import Report

from countmin import CountMinSketch, TopK, ngrams

START = dt.datetime(2024, 1, 1)
TOKYO, PARIS = dt.timezone(dt.timedelta(hours=9)), ZoneInfo("Europe/Paris")
OBJECTS = {
    "dates": lambda rank: START.date() + dt.timedelta(rank),
    "naive times": lambda rank: START + dt.timedelta(seconds=rank),
    "times in UTC": lambda rank: START.replace(tzinfo=dt.timezone.utc) + dt.timedelta(0, rank),
    "times at a fixed offset": lambda rank: START.replace(tzinfo=TOKYO) + dt.timedelta(0, rank),
    "times in a named zone": lambda rank: START.replace(tzinfo=PARIS) + dt.timedelta(0, rank),
    "UUIDs": lambda rank: uuid.UUID(int=rank * 3**70 % 2**128),
    "IPv4 addresses": lambda rank: ipaddress.IPv4Address(rank * 3**20 % 2**32),
    "IPv6 addresses": lambda rank: ipaddress.IPv6Address(rank * 3**70 % 2**128),
    "decimals": lambda rank: Decimal(rank).scaleb(-2),
}


def counting(keys, new=CountMinSketch):
    return partial(new().update, keys)


def rows(report, n):
    words = inputs.words()[: n + 1]
    for name, first, second in [
        ("words", words[:-1], words[1:]),
        ("a URL and a word", inputs.urls(n), words[1:]),
    ]:
        frame = pl.DataFrame({"a": first, "b": second})
        path, ours = f"two string columns: {name}", counting(frame)
        report.compare(path, 2, n, ours, Polars=lambda frame=frame: frame.group_by("a", "b").len())
        apart = [counting(column) for column in frame]
        report.compare(
            path, 1 / 2, n, ours, the_columns_apart=lambda jobs=apart: [j() for j in jobs]
        )
    top = counting(frame, lambda: TopK(100))
    report.compare("the same, TopK", None, n, top, Polars=lambda: frame.group_by("a", "b").len())


def sequences(report, n):
    words = inputs.words()[: n + 1]
    path, ours = "ngrams(list of words, 2)", counting(ngrams(words, 2))
    report.compare(path, 10, n, ours, Counter=lambda: Counter(pairwise(words)))
    joined = [f"{first} {second}" for first, second in pairwise(words)]
    report.compare(path, 5, n, ours, bounter=partial(Peers().bounter.update, joined))
    ids = inputs.zipf_ranks(n, 50_000)
    genome = np.random.default_rng(3).choice(np.frombuffer(b"ACGT", np.uint8), n).tobytes()
    baseline = counting(inputs.integers(n))
    for name, tokens, sizes in [
        ("int array", ids, (2, 3, 5, 8, 16, 31)),
        ("bytes", genome, (3, 16, 31)),
    ]:
        for size in sizes:
            ours = counting(ngrams(tokens, size))
            report.compare(f"ngrams({name}, {size})", 1 / 4, n, ours, our_int64_array=baseline)


def types(report, n):
    ranks = inputs.zipf_ranks(n, 100_000)
    for name, make in OBJECTS.items():
        keys = list(map(make, ranks[: n // 4].tolist()))
        ours = counting(keys)
        report.compare(f"list of {name}", 2, len(keys), ours, Counter=partial(Counter, keys))
    baseline = counting(inputs.integers(n))
    times = np.datetime64(START, "us") + inputs.integers(n) % 10**13
    for name, column in [("timestamps", times), ("dates", pl.Series(times).dt.date())]:
        report.compare(f"column of {name}", 1 / 2, n, counting(column), our_int64_array=baseline)


def shared_tuples(report, n):
    for length in (1000, n // 4):
        shared, private = ([(i, f"user{i}") for i in range(length)] for _ in range(2))
        other_lists = shared * 5
        report.compare(
            f"{length:,} distinct tuples that other lists hold too",
            0.95,
            length,
            counting(shared),
            when_none_does=counting(private),
        )
        del other_lists


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a pattern for the paths to measure")
    options = parser.parse_args()
    report = Report(options.rounds, options.only)
    report.section("Keys")
    for measure in (rows, sequences, types, shared_tuples):
        measure(report, options.keys)


if __name__ == "__main__":
    main()
