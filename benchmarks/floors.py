"""For each target that is missed, times the part of the work that cannot be left out."""

from collections import Counter, deque
from functools import partial

import datasketches
import inputs
import mmh3
import polars as pl
import pyarrow as pa
import rivals
from timing import best_times, each, figure, machine

from countmin import CountMinSketch, TopK

ROUNDS, LENGTH = 7, 300_000


def show(case, length, jobs):
    for name, seconds in best_times(jobs, ROUNDS).items():
        print(f"| {case} | {name} | {figure(seconds / length * 1e9)} |", flush=True)
        case = ""


def long_text():
    make = partial(inputs.KEYS["text of 0.5-1 kB"], LENGTH // 3)
    keys, unhashed = make(), [make() for _ in range(ROUNDS)]
    unread = iter(unhashed)
    shared = inputs.KEYS["text of 0.5-1 kB, shared"](len(keys))
    some = "".join(keys[:100]).encode()  # in cache, and with no call for each key
    show("text of 0.5-1 kB", len(keys), {
        "`update(list)`": partial(CountMinSketch().update, keys),
        "`add`, shared": rivals.adds(CountMinSketch(), shared),
        "floor: as many bytes through `mmh3`, from cache": each(mmh3.hash128, [some] * 1000),
        "`Counter`, on strings that it has hashed before": partial(Counter, keys),
        "`Counter`, on new strings": lambda: Counter(next(unread)),
    })  # fmt: skip


def hot_urls():
    keys = inputs.urls(3_000_000)
    shape = {"width": TopK(100).width, "depth": TopK(100).depth}
    show("`TopK(100)` of URLs", len(keys), {
        "`update(list)`": partial(TopK, 100, keys),
        "floor: the same table with no candidates": partial(CountMinSketch, keys, **shape),
        "DataSketches": lambda: each(datasketches.frequent_strings_sketch(12).update, keys)(),
    })  # fmt: skip


def mapping():
    counts = Counter(inputs.words())
    show("a mapping", len(counts), {
        "`CountMinSketch(mapping)`": partial(CountMinSketch, counts),
        "floor: reading its items": lambda: deque(counts.items(), 0),
        "`Counter(mapping)`, which copies the dict's memory": partial(Counter, counts),
    })  # fmt: skip


def new_sketches():
    lists = [inputs.words()[:10]] * 2000
    size = CountMinSketch().nbytes
    show("a new sketch for each 10 keys", 10 * len(lists), {
        "`CountMinSketch(list)`": each(CountMinSketch, lists),
        "floor: zeroing 149 KiB": each(bytearray, [size] * len(lists)),
        "`Counter(list)`": each(Counter, lists),
    })  # fmt: skip


def short_columns():
    columns = [pl.Series(inputs.words()[:10])] * 2000
    show("Polars words, 10 at a time", 10 * len(columns), {
        "`update`": each(CountMinSketch().update, columns),
        "for comparison: pyarrow taking the column": each(pa.chunked_array, columns),
        "`Counter.update`": each(Counter().update, columns),
    })  # fmt: skip


def main():
    print(machine(), "\n\n| case | what is timed | ns/key |\n|---|---|--:|")
    for case in (long_text, hot_urls, mapping, new_sketches, short_columns):
        case()


if __name__ == "__main__":
    main()
