"""For each target that is missed, times the part of the work that cannot be left out.

Each case gives a title, how many keys a job handles, and its jobs. Ours comes first.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import datasketches
import inputs
import mmh3
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import rivals
from timing import best_times, each, figure, machine

from countmin import CountMinSketch, TopK

ROUNDS, LENGTH = 7, 1_000_000


def hashing(keys):
    """As many bytes as the keys have, from cache, and with no call for each key."""
    some = "".join(keys[:: len(keys) // 100]).encode()
    return each(mmh3.hash128, [some] * (len(keys) // 100))


def long_text():
    make = partial(inputs.KEYS["text of 0.5-1 kB"], LENGTH // 10)
    keys, unhashed = make(), [make() for _ in range(ROUNDS)]
    unread = iter(unhashed)
    return "list of 0.5-1 kB text", len(keys), {
        "`update`": partial(CountMinSketch().update, keys),
        "floor: `mmh3` on as many bytes": hashing(keys),
        "`Counter`": partial(Counter, keys),
        "`Counter`, on strings not hashed before": lambda: Counter(next(unread)),
    }  # fmt: skip


def long_increments():
    keys = inputs.KEYS["text of 0.5-1 kB, shared"](LENGTH // 10)
    return "`+= 1` on 0.5-1 kB text, shared", len(keys), {
        "`s[key] += 1`": rivals.increments(CountMinSketch(), keys),
        "floor: `mmh3` on as many bytes, twice": hashing(keys * 2),
        "`Counter`": rivals.increments(Counter(), keys),
    }  # fmt: skip


def large_set():
    make = partial(inputs.KEYS["Chinese, 10-20 characters"], LENGTH // 3)
    keys = set(make())
    return "set of Chinese text", len(keys), {
        "`update`": partial(CountMinSketch().update, keys),
        "guide: `str.encode` on each": lambda: deque(map(str.encode, keys), 0),
        "`Counter` that holds these objects": partial(Counter(keys).update, keys),
        "`Counter` that holds equal ones": partial(Counter(make()).update, keys),
    }  # fmt: skip


def mapping():
    counts = Counter(inputs.words())
    return "mapping into an empty sketch", len(counts), {
        "`CountMinSketch(mapping)`": partial(CountMinSketch, counts),
        "floor: reading its items": lambda: deque(counts.items(), 0),
        "`Counter(mapping)`": partial(Counter, counts),
    }  # fmt: skip


def new_sketches():
    lists = [inputs.words()[:10]] * 2000
    return "a new sketch for each 10 keys", 10 * len(lists), {
        "`CountMinSketch(list)`": each(CountMinSketch, lists),
        "floor: zeroing 149 KiB": each(bytearray, [CountMinSketch().nbytes] * len(lists)),
        "`Counter(list)`": each(Counter, lists),
    }  # fmt: skip


def short_columns():
    columns = [pl.Series(inputs.words()[:10])] * 2000
    return "Polars words, 10 at a time", 10 * len(columns), {
        "`update`": each(CountMinSketch().update, columns),
        "guide: pyarrow taking the column": each(pa.chunked_array, columns),
        "`Counter`": each(Counter().update, columns),
    }  # fmt: skip


def records():
    keys = inputs.records(LENGTH)
    encoded = np.zeros((LENGTH, 26), "u1").view("V26").ravel()
    return "records of two int64", LENGTH, {
        "`update`": partial(CountMinSketch().update, keys),
        "floor: their 26-byte tuples, ready made": partial(CountMinSketch().update, encoded),
        "zpds, on the raw bytes": partial(rivals.Peers().zpds.add_many, keys),
    }  # fmt: skip


def non_ascii():
    keys = inputs.non_ascii(LENGTH)
    return "list of Cyrillic words", LENGTH, {
        "`update`": partial(CountMinSketch().update, keys),
        "floor: their UTF-8, ready in Arrow": partial(CountMinSketch().update, pa.array(keys)),
        "bounter": partial(rivals.Peers().bounter.update, keys),
    }  # fmt: skip


def one_repeated_key():
    column = pa.array(inputs.TEXTS["repeated"](LENGTH))
    return "Arrow column of one string", LENGTH, {
        "`update`": partial(CountMinSketch().update, column),
        "floor: one int64, as often": partial(CountMinSketch().update, np.ones(LENGTH, int)),
        "`value_counts`": partial(pc.value_counts, column),
    }  # fmt: skip


def two_values():
    keys = inputs.KEYS["booleans"](LENGTH)
    return "list of booleans", LENGTH, {
        "`update`": partial(CountMinSketch().update, keys),
        "floor: the same in an array": partial(CountMinSketch().update, np.array(keys)),
        "`Counter`": partial(Counter, keys),
    }  # fmt: skip


def cold_queries():
    keys, width, depth = inputs.unique_strings(LENGTH), 2**20, 5
    rival = rivals.Peers(width, depth).bounter
    rival.update(keys)
    five_cells = CountMinSketch(keys, width=width, depth=depth)
    one_cell = CountMinSketch(keys, width=width * depth, depth=1)
    return "unique keys in 2^20 x 5", LENGTH, {
        "`s[key]`": rivals.subscripts(five_cells, keys),
        "floor: one cell of as large a table": rivals.subscripts(one_cell, keys),
        "bounter": rivals.subscripts(rival, keys),
    }  # fmt: skip


def large_merge():
    width, depth = 2**20, 5
    ours, other = (CountMinSketch(inputs.words(), width=width, depth=depth) for _ in range(2))
    theirs, their_other = (rivals.Peers(width, depth).datasketches for _ in range(2))
    cells, other_cells = ours.table.copy(), other.table.copy()
    return "2^20 x 5, for each cell", width * depth, {
        "`merge`": partial(ours.merge, other),
        "floor: NumPy's `+=` on as many": partial(np.add, cells, other_cells, out=cells),
        "DataSketches": partial(theirs.merge, their_other),
    }  # fmt: skip


def two_threads():
    keys = inputs.integers(10 * LENGTH)

    def apart():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(CountMinSketch, np.split(keys, 2)))

    return "int64 array on two threads", len(keys), {
        "`update(threads=2)`": partial(CountMinSketch().update, keys, threads=2),
        "floor: a sketch for each half, unmerged": apart,
        "one thread": partial(CountMinSketch().update, keys),
    }  # fmt: skip


def hot_urls(title, feed):
    keys = inputs.urls(LENGTH)
    return title, LENGTH, {
        "`TopK(100)`": feed(TopK(100), keys),
        "floor: a sketch that keeps no keys": feed(CountMinSketch(), keys),
        "DataSketches": each(datasketches.frequent_strings_sketch(12).update, keys),
    }  # fmt: skip


CASES = [
    long_text, long_increments, large_set, mapping, new_sketches, short_columns, records,
    non_ascii, one_repeated_key, two_values, cold_queries, large_merge, two_threads,
    partial(hot_urls, "URLs, by `add`", lambda sketch, keys: each(sketch.add, keys)),
    partial(hot_urls, "URLs, in a list", lambda sketch, keys: partial(sketch.update, keys)),
]  # fmt: skip


def profile(job):
    """The shared objects that take a tenth of the job's time or more, by Linux's perf."""
    with tempfile.NamedTemporaryFile() as samples:
        command = ["perf", "record", "-qo", samples.name, "-t", str(os.getpid()), "sleep", "3"]
        with subprocess.Popen(command) as recorder:
            while recorder.poll() is None:
                job()
        command = ["perf", "report", "-qi", samples.name, "--sort=dso", "--percent-limit=10"]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    shares = re.findall(r"([\d.]+)% +\[?(\w+)", report)
    return ", ".join(f"`{name}` {float(share):.0f}%" for share, name in shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="needs Linux's perf")
    options = parser.parse_args()
    print(machine(), "\n\n| case | what is timed | ns/key | profile |\n|---|---|--:|---|")
    for case in CASES:
        title, length, jobs = case()
        times = best_times(jobs, ROUNDS)
        shares = profile(next(iter(jobs.values()))) if options.profile else ""
        for name, seconds in times.items():
            print(f"| {title} | {name} | {figure(seconds / length * 1e9)} | {shares} |", flush=True)
            title = shares = ""


if __name__ == "__main__":
    main()
