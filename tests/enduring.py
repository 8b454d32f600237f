"""Long runs. The suite makes short ones; as a script, this makes them at full length."""

import contextlib
import copy
import gc
import mmap
import pickle
import random
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from helpers import filled, in_threads, one_by_one, stopped
from model import level_of, values_of

import countmin
from countmin import CountMinSketch, TopK, WindowedSketch

CLASSES = {
    "CountMinSketch": CountMinSketch,
    "TopK": partial(TopK, 10),
    "packed": partial(CountMinSketch, packed=True, conservative=False),
    "WindowedSketch": partial(WindowedSketch, top=10, clock=stopped),
}


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def growth(steps, step):
    """By how many bytes the process grows, from the first tenth of the steps to the end."""
    for index in range(steps):
        if index == steps // 10:
            settled = resident_bytes()
        step(index)
    return resident_bytes() - settled


def row_sums(sketch):
    if not sketch.packed:
        return set(sketch.table.sum(axis=1))
    rows = ([values_of(word) for word in row] for row in sketch.resized(1).table.tolist())
    return {sum(v for i, v in enumerate(values) if i % 2 ** level_of(v) == 0) for [values] in rows}


def many_events(new, rounds, size):
    """Each round has `size` events, in every form, and hot keys that no other round has."""
    sketch = new()
    ranks = np.random.default_rng(0).zipf(1.2, size // 100) % 10**6
    expires = isinstance(sketch, WindowedSketch)

    def step(index):
        words = [f"/a/path/long/enough/to/allocate/{index}/{rank}" for rank in ranks.tolist()]
        if expires:
            sketch.advance(stopped() + 7 * index)
        for part in range(80):
            sketch.update(ranks + (index * 100 + part << 20))
        for _ in range(16):
            sketch.update(words)
        sketch.update(np.array(words, "S"))
        sketch.update(list(zip(words, ranks.tolist(), strict=True)))
        sketch.update(word + "é" for word in words)
        one_by_one(sketch, words)
        first = max(0, -(-(7 * index // 10 - 6) * 10 // 7)) if expires else 0  # not yet expired
        assert sketch.total() == (index + 1 - first) * size
        assert row_sums(sketch) == {sketch.total()}
        assert sketch[words[0]] >= 18 * words.count(words[0])

    return growth(rounds, step)


def many_cycles(new, cycles):
    """Create, pickle and merge."""
    new = partial(new, width=16, depth=2)
    merged = new()

    def step(index):
        sketch = filled(new(), [f"a key that is long enough to allocate {index}", index % 7])
        merged.merge(pickle.loads(pickle.dumps(sketch)))

    grown = growth(cycles, step)
    assert merged.total() == 2 * cycles
    assert row_sums(merged) == {2 * cycles}
    return grown


NUMBERS = np.arange(70_000) % 999
WORDS = [f"word {i % 50} é" * (i % 9) for i in range(600)]


def writes(other):
    return [
        lambda s: s.add("a"),
        lambda s: s.add(("a tuple", 10**30), 3),
        lambda s: s.add_and_estimate("é" * 200),
        lambda s: s.update(WORDS),
        lambda s: s.update(WORDS[:9], list(range(9))),
        lambda s: s.update(iter(WORDS)),
        lambda s: s.update({"a": 2, 7: 1}),
        lambda s: s.update(NUMBERS[:100]),
        lambda s: s.update(NUMBERS[:5000], NUMBERS[:5000]),
        lambda s: s.update(NUMBERS, threads=2),
        lambda s: s.merge(other),
    ]


def reads(other, path):
    def whole(twin):
        # Decay rounds each cell apart.
        assert twin.packed or twin.table.max() <= twin.total()

    def saved(sketch):
        sketch.save(path, {"by": "one of many threads"})
        whole(countmin.load(path, clock=stopped))

    return [
        lambda s: (s["a"], s.get(7), s.estimate(b""), bool(s), s.total(), repr(s), s.nbytes),
        lambda s: (s.estimate_many(WORDS), s.estimate_many(NUMBERS[:5000])),
        lambda s: (s.bounds("a"), s.error_bound(0.9), s.saturated, s.table[0, 0], s == other),
        lambda s: whole(copy.copy(s)),
        lambda s: whole(s + other),
        lambda s: whole(pickle.loads(pickle.dumps(s))),
        saved,
        lambda s: s.resized(99),
        lambda s: s.ranking() if hasattr(s, "ranking") else s.packed or s.inner_product(other),
        lambda s: getattr(s, "cutoff", None),
        lambda s: (s.span, s.now, s.dropped, s.snapshot()) if hasattr(s, "span") else None,
    ]


def raise_one(sketch):
    with contextlib.suppress(ValueError):  # another thread got in between
        sketch["a"] += 1


FORGETTING = [
    lambda s: s.clear(),
    lambda s: s.advance(s.now + 13) if hasattr(s, "advance") else (s.decay(0.5), raise_one(s)),
]


def many_threads(new, calls, width, threads=4):
    """Every call at once: first those that only add, then also those that forget."""
    new = partial(new, width=width)
    sketch, other = new(), filled(new(), WORDS)
    adding, made = writes(other), [Counter() for _ in range(threads)]

    def work(seed, choices):
        chance = random.Random(seed)
        for call in chance.choices(choices, k=calls):
            call(sketch)
            made[seed][call] += 1

    with tempfile.TemporaryDirectory() as folder:
        keeping = adding + reads(other, Path(folder, "sketch.cms"))
        in_threads(*(partial(work, seed, keeping) for seed in range(threads)))
        expected = new()
        for call in adding:
            once = new()
            call(once)
            for _ in range(sum(tally[call] for tally in made)):
                expected.merge(once)
        assert np.array_equal(sketch.table, expected.table)
        assert row_sums(sketch) == {sketch.total()} == {expected.total()}
        in_threads(*(partial(work, seed, keeping + FORGETTING) for seed in range(threads)))


def main(only_threads):
    print(f"GIL {'on' if getattr(sys, '_is_gil_enabled', lambda: True)() else 'off'}")
    runs = {
        "a billion events": partial(many_events, rounds=200, size=5_000_000),
        "a million cycles": partial(many_cycles, cycles=10**6),
    }
    if only_threads:
        runs = {
            "80,000 calls, small table": partial(many_threads, calls=10_000, width=200),
            "4,000 calls, large table": partial(many_threads, calls=500, width=50_000),
        }
    for title, run in runs.items():
        for name, new in CLASSES.items():
            start, grown = time.perf_counter(), run(new)
            memory = "" if grown is None else f", grew by {grown / 1024:.0f} KiB"
            print(f"{name}: {title} in {time.perf_counter() - start:.0f} s{memory}", flush=True)
            assert grown is None or grown < 4 << 20


if __name__ == "__main__":
    main(only_threads=sys.argv[1:] == ["threads"])
