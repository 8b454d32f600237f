"""Times all three classes through every interface, on many kinds of key, batch and table."""

import argparse
import pickle
from collections import Counter
from functools import cache, partial

import command
import embedding
import inputs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import rivals
from grid import Grid
from timing import each

from countmin import CountMinSketch, TopK, WindowedSketch

LENGTH = 300_000


def words():
    return inputs.KEYS["words"](LENGTH)


def numbers(length=LENGTH):
    return inputs.zipf_ranks(length, 100_000)


def single_adds(grid, subject, make_keys, **sizing):
    if grid.wants("add", subject):
        keys, peers = make_keys(), rivals.Peers(**sizing).adds(make_keys())
        counter = rivals.increments(Counter(), keys)
        grid.row("add", subject, LENGTH, partial(rivals.adds, keys=keys), counter, peers, **sizing)


def kinds_of_key(grid):
    for kind, make in inputs.KEYS.items():
        grid.updates("update(list)", kind, lambda make=make: [make(LENGTH)])
    for kind, make in inputs.KEYS.items():
        single_adds(grid, kind, partial(make, LENGTH))


def other_calls(grid, kind):
    keys, counts = inputs.KEYS[kind](LENGTH), (inputs.zipf_ranks(LENGTH, 1500) + 1).tolist()
    row, peers = partial(grid.row, subject=kind, length=LENGTH), rivals.Peers()
    plus_one = rivals.increments(Counter(), keys)
    plus_count = rivals.weighted_increments(Counter(), keys, counts)

    def increments(sketch):
        return None if isinstance(sketch, WindowedSketch) else rivals.increments(sketch, keys)

    def generate(sketch):
        return lambda: sketch.update(key for key in keys)

    def filled(sketch):
        sketch.update(keys)
        return sketch

    row("s[key] += 1", ours=increments, counter=plus_one)
    row("add_and_estimate", ours=lambda s: each(s.add_and_estimate, keys), counter=plus_one)
    row("add(key, count)", ours=lambda s: rivals.weighted_adds(s, keys, counts), counter=plus_count)
    row("update(list, counts)", ours=lambda s: partial(s.update, keys, counts), counter=plus_count,
        target=2)  # fmt: skip
    row("update(generator)", ours=generate, counter=generate(Counter()))
    grid.updates("update(set)", kind, lambda: [set(keys)], target=1)
    grid.updates("update(mapping)", kind, lambda: [Counter(keys)], target=1)
    row("s[key]", ours=lambda s: rivals.subscripts(filled(s), keys), peers=peers.queries(keys))
    row("estimate_many(list)", ours=lambda s: partial(filled(s).estimate_many, keys),
        peers=peers.batch_queries([keys]))  # fmt: skip


COLUMNS = {
    "int64": numbers,
    "int64, strided": lambda: np.repeat(numbers(), 4)[::4],
    "int64, masked": lambda: np.ma.masked_equal(numbers(), 7),
    "int32, big-endian": lambda: numbers().astype(">i4"),
    "uint8": lambda: numbers().astype("u1"),
    "float64": lambda: numbers() / 4,
    "float32": lambda: (numbers() / 4).astype("f4"),
    "long double": lambda: numbers().astype("g") / 4,
    "records of two int64": partial(inputs.records, LENGTH),
    "the same, viewed as `V16`": lambda: inputs.records(LENGTH).view("V16"),
    "`S32` words": lambda: np.array(words(), "S32"),
    "`U32` words": lambda: np.array(words(), "U32"),
    "`U20` Chinese": lambda: np.array(inputs.KEYS["Chinese, 10-20 characters"](LENGTH)),
    "`StringDType` words": lambda: np.array(words(), "T"),
    "object words": lambda: np.array(words(), object),
    "Arrow words": lambda: pa.array(words()),
    "Arrow text of 100-200 B": lambda: pa.array(inputs.KEYS["text of 100-200 B"](LENGTH)),
    "Arrow int64 with nulls": lambda: pa.array(numbers(), mask=numbers() == 7),
    "pandas words": lambda: pd.Series(words()),
    "pandas category": lambda: pd.Series(words(), dtype="category"),
    "pandas `Int64`": lambda: pd.Series(numbers(), dtype="Int64"),
    "Polars words": lambda: pl.Series(words()),
}


def as_list(column):
    """Counter is quicker through a list than on the column itself."""
    return column.to_list() if isinstance(column, pl.Series) else column.tolist()


def arrays(grid):
    for name, make in COLUMNS.items():
        grid.updates("update(array)", name, lambda make=make: [make()], exact=as_list)
    keys = numbers()
    counts, row = keys % 1500, partial(grid.row, subject="int64", length=LENGTH)
    exact = rivals.weighted_increments(Counter(), keys.tolist(), counts.tolist())
    row("update(array, counts)", ours=lambda s: partial(s.update, keys, counts), counter=exact,
        target=2)  # fmt: skip
    row("estimate_many(array)", ours=lambda s: partial(s.estimate_many, keys),
        peers=rivals.Peers().batch_queries([keys]))  # fmt: skip


def cut(make_items, size, convert=lambda batch: batch):
    items = make_items()
    return [convert(items[start : start + size]) for start in range(0, 50_000, size)]


def batch_sizes(grid):
    for size in (10, 100, 1000):
        grid.updates("update(list)", f"words, {size} at a time", partial(cut, words, size))
        grid.updates("update(array)", f"int64, {size} at a time", partial(cut, numbers, size))
    grid.updates("update(list)", "words, 10M at a time", lambda: [(inputs.words() * 2)[: 10**7]])
    grid.updates("update(array)", "int64, 10M at a time", lambda: [numbers(10**7)])
    for call, subject, items, convert, target in [
        ("update(array)", "Arrow words", words, pa.array, 2),
        ("update(array)", "pandas int64", numbers, pd.Series, 2),
        ("update(array)", "Polars words", words, pl.Series, 2),
        ("update(mapping)", "words", words, Counter, 1),
    ]:
        grid.updates(call, f"{subject}, 10 at a time", partial(cut, items, 10, convert), target)
    tens, counts = cut(words, 10), list(range(1, 11))
    row = partial(grid.row, subject="words, 10 at a time", length=10 * len(tens))

    def weighted(sketch):
        return lambda: [sketch.update(batch, counts) for batch in tens]

    def generated(sketch):
        return lambda: [sketch.update(key for key in batch) for batch in tens]

    exact = rivals.weighted_increments(Counter(), words(), counts * len(tens))
    row("update(list, counts)", ours=weighted, counter=exact, target=2)
    row("update(generator)", ours=generated, counter=generated(Counter()))


def table_sizes(grid):
    unique = cache(lambda: [inputs.integers(3_000_000)])
    for name, memory in {"4 KiB": 2**12, "4 MiB": 2**22, "1 GiB": 2**30}.items():
        sizing = {"width": memory // 32, "depth": 4}
        single_adds(grid, f"words, table of {name}", words, **sizing)
        grid.updates("update(list)", f"words, table of {name}", lambda: [words()], **sizing)
        grid.updates("update(array)", f"unique int64, table of {name}", unique, **sizing)


def whole_sketches(grid):
    keys, repeats = words(), 20
    exact = Counter(keys)
    everything, ranked = (CountMinSketch, TopK, WindowedSketch), (TopK,)

    def job(call, counts):
        return each(partial(call, other=counts.copy()), [counts] * repeats)

    def row(name, call, classes=everything, counter=None):
        def ours(sketch):
            sketch.update(keys)
            able = isinstance(sketch, classes) and not (name == "inner_product" and sketch.packed)
            return job(call, sketch) if able else None

        grid.row(name, "for each call, after words", repeats, ours, counter and job(counter, exact))

    for name, call in {
        "copy": lambda s, other: s.copy(),
        "a + b": lambda s, other: s + other,
        "a == b": lambda s, other: s == other,
        "pickle": lambda s, other: pickle.loads(pickle.dumps(s)),
    }.items():
        row(name, call, counter=call)
    hottest = lambda s, other: s.most_common(10)  # noqa: E731
    row("most_common(10)", hottest, ranked, counter=hottest)
    row("heavy_hitters", lambda s, other: s.heavy_hitters(0.01), ranked)
    row("bounds", lambda s, other: s.bounds("the"))
    row("decay", lambda s, other: s.decay(0.9999), (CountMinSketch, TopK))
    row("resized", lambda s, other: s.resized(1000))
    row("inner_product", lambda s, other: s.inner_product(other), (CountMinSketch,))


def fragmented_heap(grid):
    """As in a long-lived process, where a large malloc is slow. This spoils later rows."""
    sizes = 2 ** np.random.default_rng(7).uniform(9, 18, 20_000)
    hoard = [bytes(int(size)) for size in sizes]
    del hoard[::2]
    grid.updates("update(array)", "int64, 10 at a time, fragmented heap", partial(cut, numbers, 10))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="REGEX", help='matches "call: input"')
    parser.add_argument("--every-call", action="store_true", help="on every kind of key")
    options = parser.parse_args()
    grid = Grid(options.rounds, options.only)
    kinds_of_key(grid)
    for kind in inputs.KEYS if options.every_call else ["words"]:
        other_calls(grid, kind)
    for rows in (arrays, batch_sizes, table_sizes, embedding.rows, command.rows, whole_sketches):
        rows(grid)
    fragmented_heap(grid)


if __name__ == "__main__":
    main()
