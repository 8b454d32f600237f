import random
import struct
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from helpers import ODD_KEYS, check_guarantees, filled, one_by_one, stream
from model import MASK, Model, scaling

from countmin import CountMinSketch, HotKey, TopK, WindowedSketch


@pytest.mark.parametrize("seed", range(60))
def test_the_guarantees_hold_through_any_history(seed):
    chance = random.Random(seed)
    sizing = {"width": chance.choice([1, 8, 200]), "depth": chance.choice([1, 3]), "seed": seed}
    sizing |= {"capacity": chance.choice([3, 5, 40]), "packed": seed % 3 == 0}
    decays = [0] * 4
    names = [
        *range(30),
        *(f"{'long ' * (i % 15)}{i}" for i in range(30)),
        *((i, "t") for i in range(9)),
    ]
    shards = [(TopK(3, **sizing), Counter()) for _ in range(4)]
    for _ in range(40):
        index = chance.randrange(4)
        sketch, truth = shards[index]
        action = chance.choice(["batch", "batch", "single", "single", "merge", "decay", "store"])
        if action in ("batch", "single"):
            if chance.random() < 0.2:
                chance.shuffle(names)
            keys = chance.choices(names, [1 / (i + 1) for i in range(69)], k=chance.randrange(90))
            counts = [chance.choice([0, 1, 1, 1, 7, 500]) for _ in keys]
            (filled if action == "batch" else one_by_one)(sketch, keys, counts)
            for key, count in zip(keys, counts, strict=True):
                truth[key] += count
        elif action == "merge":
            source = chance.randrange(4)
            other, other_truth = shards[source]
            decays[index] = max(decays[index], decays[source])
            sketch.merge(other)
            truth.update(dict(other_truth))
        elif action == "decay":
            tenths = chance.choice([0, 1, 5, 9])
            sketch.decay(tenths / 10)
            for key in truth:
                truth[key] = scaling(Fraction(tenths, 10), decays[index])(truth[key])
            decays[index] += 1
        else:
            shards[index] = TopK.from_bytes(sketch.to_bytes()), truth
        if chance.random() < 0.5:  # reading empties the queue, so sometimes leave it full
            check_guarantees(*shards[index])


@pytest.mark.parametrize("width", [8, 5000])
def test_batches_single_adds_and_reloading_give_the_same_bytes(width):
    keys = [f"{key}{'.' * (key % 90)}" for key in stream("skewed", 20_000).tolist()]
    sizing = {"width": width, "capacity": 40}
    whole = TopK(10, keys, **sizing)
    assert one_by_one(TopK(10, **sizing), keys).to_bytes() == whole.to_bytes()
    asked = TopK(10, **sizing)
    assert all(asked.add_and_estimate(key) == asked[key] for key in keys)
    assert asked.to_bytes() == whole.to_bytes()
    resumed = TopK.from_bytes(filled(TopK(10, **sizing), keys[:7777]).to_bytes())
    assert filled(resumed, keys[7777:]).to_bytes() == whole.to_bytes()
    assert np.array_equal(whole.table, CountMinSketch(keys, width=width, depth=whole.depth).table)
    check_guarantees(whole, Counter(keys))


def test_weights_rank_the_keys():
    sketch = TopK(3, {"A": 8, "B": 6, "C": 5, "D": 10})
    assert sketch.most_common() == [("D", 10), ("A", 8), ("B", 6)]
    assert sketch.ranking(1) == [HotKey(key="D", estimate=10, lower=10, certain=True)]
    assert (len(sketch.most_common(9)), sketch.most_common(0), sketch.cutoff) == (4, [], 0)


def test_keys_come_back_as_the_type_they_were_admitted_as():
    for feed in (filled, one_by_one):
        sketch = feed(TopK(99), ODD_KEYS, range(99, 99 - len(ODD_KEYS), -1))
        for twin in (sketch, sketch + sketch, TopK.from_bytes(sketch.to_bytes())):
            assert ascii([key for key, _ in twin.most_common()]) == ascii(ODD_KEYS)
    sketch = TopK(3, [b"a", "a", "a", 7.0, 7, np.int8(3)])
    assert ascii(sketch.most_common()) == "[(b'a', 3), (7.0, 2), (3, 1)]"


@pytest.mark.parametrize("before", [0, 16, 32, 48])
@pytest.mark.parametrize("after", [0, 15, 16, 40])
def test_keys_whose_hashes_collide_are_told_apart(before, after):
    def unscramble(word, first, bits, second):
        word = word * pow(second, -1, 2**64) & MASK
        return ((word >> bits | word << 64 - bits) & MASK) * pow(first, -1, 2**64) & MASK

    def key(*scrambled):
        c1, c2 = 0x87C37B91114253D5, 0x4CF5AD432745937F
        steps = [(c1, 31, c2), (c2, 33, c1)] * 2
        words = (unscramble(w, *s) for w, s in zip(scrambled, steps, strict=True))
        return struct.pack(f"<{before}x4Q{after}x", *words)

    # A difference that rotates into the top bit passes through additions, and is then cancelled.
    a, b = key(0, 0, 0, 0), key(1 << 36, 0, 1 << 63 | 1 << 36, 1 << 63)
    assert all(Model(1, 1, seed).hash(a) == Model(1, 1, seed).hash(b) for seed in range(5))
    assert TopK(2, [a, a, b] * 50).ranking() == [(a, 100, 100, True), (b, 50, 50, True)]


def test_a_merge_follows_the_documented_arithmetic():
    a, b = (TopK(2, counts, capacity=2) for counts in ({"x": 9, "y": 5, "z": 3}, {"z": 8, "w": 7}))
    assert (a.cutoff, b.cutoff) == (3, 0)
    merged = a + b
    assert merged.ranking() == [("z", 11, 8, True), ("x", 9, 9, True)]
    assert merged.cutoff == 7  # w was dropped
    assert merged.ranking(1) == [("z", 11, 8, False)]


@pytest.mark.parametrize("shards", [1, 16])
def test_the_defaults_find_the_top_hundred_in_a_mebibyte(shards):
    keys = stream("skewed", 1_000_000)
    sketch = sum(TopK(100, part) for part in np.array_split(keys, shards))
    truth = {key for key, _ in Counter(keys.tolist()).most_common(100)}
    assert len(truth & {key for key, _ in sketch.most_common()}) >= 99
    assert sketch.nbytes <= 2**20


def test_memory_follows_the_candidates_and_not_the_stream():
    assert TopK(10**6, ["a"], width=10).nbytes < 2000
    sketch = TopK(10, np.arange(10_000))
    size = sketch.nbytes
    rising = np.arange(10_000, 500_000)
    sketch.update(rising, rising)
    assert sketch.nbytes == size
    assert len(sketch.ranking(10**6)) == sketch.capacity >= 40


def test_heavy_hitters():
    sketch = TopK(2, {"a": 70, "b": 20, "c": 7, "d": 2, "e": 1}, capacity=3)
    assert [hot.key for hot in sketch.heavy_hitters(0.07)] == ["a", "b", "c"]
    assert sketch.heavy_hitters(0.2) == sketch.ranking(2)
    assert sketch.heavy_hitters(1) == TopK(1).heavy_hitters(0.5) == []
    with pytest.raises(ValueError, match=r"share of 0\.02"):
        sketch.heavy_hitters(0.02)


def test_bad_arguments():
    for arguments, name in [
        ({"k": 0}, "k"),
        ({"k": 10**9}, "k"),
        ({"k": 5, "capacity": 4}, "capacity"),
    ]:
        with pytest.raises(ValueError, match=f"^{name} must"):
            TopK(**arguments)
    with pytest.raises(ValueError, match="n must"):
        TopK(1).most_common(-1)
    with pytest.raises(ValueError, match="share must"):
        TopK(1).heavy_hitters(5)


def test_noise_is_not_listed_as_counts():
    flat = TopK(3, np.arange(3_000_000))
    assert flat.most_common() == []
    assert [(hot.lower, hot.estimate > 300) for hot in flat.ranking()] == [(1, True)] * 3
    flat.add("hot", 1000)
    assert [key for key, _ in flat.most_common()] == ["hot"]
    window = filled(
        WindowedSketch(top=3, clock=None), np.arange(500_000), at=np.arange(500_000) / 1e4
    )
    assert window.most_common() == window.snapshot().most_common() == []


def test_keys_in_place_of_k_get_a_short_error():
    for keys in (["word"] * 10**6, "text" * 10**6, np.arange(9)):
        with pytest.raises(TypeError, match=r"^k must.{,99}TopK\(10, keys\)$"):
            TopK(keys)
        with pytest.raises(TypeError, match=r"^\w+ must.{,99}$"):
            TopK(keys, 10)


@pytest.mark.parametrize("shape", ["skewed", "uniform"])
def test_a_window_of_many_buckets_lists_its_keys(shape):
    keys = stream(shape, 600_000)
    window = WindowedSketch(1440, 1440, top=10, clock=None, width=256)
    window.update(keys, at=np.arange(len(keys)) * 1440 / len(keys))
    truth = Counter(keys.tolist())
    listed = window.ranking(10**6)
    assert len(listed) == window.capacity
    assert all(hot.lower <= truth[hot.key] <= hot.estimate == window[hot.key] for hot in listed)
    unlisted = truth.keys() - {hot.key for hot in listed}
    assert max(truth[key] for key in unlisted) <= window.cutoff
    expected = truth.most_common(10) if shape == "skewed" else []
    assert [key for key, _ in window.most_common()] == [key for key, _ in expected]


def test_a_short_listing_starts_the_long_one():
    top = TopK(1000, stream("uniform", 20_000), capacity=5000)
    everything = [hot[:3] for hot in top.ranking(10**6)]
    for n in (0, 1, 7, 300, 400):
        assert [hot[:3] for hot in top.ranking(n)] == everything[:n]
