"""Packed counters, against exact counts, the unpacked sketch and the model."""

import random
import struct
from collections import Counter
from fractions import Fraction

import model
import numpy as np
import pytest
from helpers import MAX, ODD_KEYS, check_guarantees, each_stream, filled, one_by_one, stream

from countmin import CountMinSketch, SketchFormatError, TopK

each_mode = pytest.mark.parametrize("conservative", [False, True])
EDGES = [2**bits + step for bits in (3, 6, 12, 24, 48, 62) for step in (-2, -1, 0)]


def packed(conservative, keys=None, **sizing):
    return CountMinSketch(keys, packed=True, conservative=conservative, **sizing)


def test_defaults_and_refusals():
    sketch = CountMinSketch(memory="64K", packed=True)
    assert (sketch.packed, sketch.conservative, sketch.depth, sketch.width) == (True, True, 4, 2048)
    assert (sketch.nbytes, sketch.table.dtype, sketch.saturated) == (65_536, np.uint64, False)
    assert CountMinSketch(packed=True, delta=0.001).depth == 7
    assert (TopK(3, packed=True).conservative, TopK(3).packed) == (True, False)
    with pytest.raises(ValueError, match="dtype"):
        CountMinSketch(packed=True, dtype="uint8")
    with pytest.raises(ValueError, match=r"packed \(True and False\)"):
        sketch.merge(CountMinSketch(width=2048, depth=4, conservative=True))


@pytest.mark.usefixtures("kernels")
@each_mode
@pytest.mark.parametrize("depth", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_every_path_gives_the_models_bytes(width, depth, conservative):
    chance = random.Random(f"{width}{depth}{conservative}")
    shape = {"width": width, "depth": depth, "seed": chance.getrandbits(64)}
    sketch = packed(conservative, **shape)
    expected = model.PackedModel(**shape, conservative=conservative)
    for turn, size in enumerate([0, 1, 11, 12, 64, 65, 200, 30, 130, 50]):
        keys = [
            chance.choice([chance.randrange(300), chance.choice(ODD_KEYS)]) for _ in range(size)
        ]
        bits = chance.choice([2, 5, 7 * turn + 1]) if turn > 4 else 2
        counts = chance.choice(
            [None, [chance.getrandbits(chance.randrange(min(bits, 55))) for _ in keys]]
        )
        chance.choice([filled, one_by_one])(sketch, keys, counts)
        one_by_one(expected, keys, counts)
        assert sketch.to_bytes() == expected.to_bytes()
        estimates = [expected.estimate(key) for key in keys]
        assert sketch.estimate_many(keys).tolist() == [sketch[key] for key in keys] == estimates
        expected.add(turn, 3)
        assert sketch.add_and_estimate(turn, 3) == expected.estimate(turn)
        if turn > 6:
            ratio = chance.choice([Fraction(1, 2), Fraction(9, 10), Fraction(1, 2**20)])
            sketch.decay(ratio)
            expected.decay(ratio)
    assert sketch.to_bytes() == expected.to_bytes()


@pytest.mark.usefixtures("kernels")
@each_mode
def test_a_table_that_is_prefetched_gives_the_models_estimates(conservative):
    keys = stream("skewed", 5000)
    expected = one_by_one(model.PackedModel(50_000, 3, 0, conservative), keys.tolist())
    sketch = packed(conservative, keys, width=50_000, depth=3)
    assert sketch.estimate_many(keys).tolist() == [expected.estimate(key) for key in keys.tolist()]


@each_mode
@pytest.mark.parametrize("seed", range(25))
def test_between_the_truth_and_the_unpacked_sketch_through_any_history(seed, conservative):
    chance = random.Random(seed)
    shape = {"width": chance.choice([1, 4, 60]), "depth": chance.choice([1, 4]), "seed": seed}

    def new():
        return [packed(conservative, **shape), CountMinSketch(conservative=conservative, **shape)]

    pair, truth, decays, names = new(), np.zeros(500, object), 0, np.arange(500)
    for _ in range(30):
        keys = np.array(
            [int(chance.paretovariate(0.5)) % 500 for _ in range(chance.randrange(400))], int
        )
        counts = np.array(
            [chance.choice([1, 1, 1, 5, 2 ** chance.randrange(40)]) for _ in keys], int
        )
        action = chance.choice(["add", "add", "merge", "decay", "store"])
        if action in ("add", "merge"):
            for sketch, shard in zip(pair, new(), strict=True):
                if action == "add":
                    sketch.update(keys, counts)
                else:
                    sketch.merge(filled(shard, keys, counts))
            np.add.at(truth, keys, counts.astype(object))
        elif action == "decay":
            ratio = chance.choice([Fraction(1, 2), Fraction(99, 100), Fraction(1, 2**20)])
            for sketch in pair:
                sketch.decay(ratio)
            truth = np.array(list(map(model.scaling(ratio, decays), truth)), object)
            decays += 1
        else:
            pair[0] = CountMinSketch.from_bytes(pair[0].to_bytes())
        ours, unpacked = (sketch.estimate_many(names) for sketch in pair)
        assert (truth <= ours).all()
        assert (ours <= unpacked).all()
        assert pair[0].total() == pair[1].total()


@each_stream
@pytest.mark.parametrize("width", [7, 500, 20_000])
def test_plain_shards_equal_one_pass_in_any_order(shape, width):
    keys = stream(shape, 100_000)
    for counts in (np.ones(len(keys), int), 1 << np.arange(len(keys)) ** 2 % 1009 // 23):
        whole = filled(packed(False, width=width), keys, counts).to_bytes()
        shards = [filled(packed(False, width=width), keys[i::7], counts[i::7]) for i in range(7)]
        assert sum(shards).to_bytes() == whole
        assert filled(packed(False, width=width), keys[::-1], counts[::-1]).to_bytes() == whole
        assert filled(packed(False, width=width), keys, counts, threads=2).to_bytes() == whole


@each_mode
@pytest.mark.parametrize("way", ["add", "batch", "merge", "assign"])
def test_a_count_crosses_every_level(way, conservative):
    sketch, count = packed(conservative, width=5), 0
    for target in [*EDGES, 2**63 - 2, 2**63 - 1, 2**63, MAX]:
        if way == "add":
            assert sketch.add_and_estimate("a", target - count) == target
        elif way == "batch":
            sketch.update(["a"] * 60, [target - count] + [0] * 59)
        elif way == "merge":
            sketch.merge(packed(conservative, {"a": target - count}, width=5))
        else:
            sketch["a"] += target - count
        count = target
        assert sketch["a"] == sketch.bounds("a")[1] == target
        assert sketch.estimate_many(["a"] * 70, dtype="uint64").tolist() == [target] * 70
        assert CountMinSketch.from_bytes(sketch.to_bytes())["a"] == target
    sketch.decay(0.25)
    assert (sketch["a"], sketch.saturated) == (MAX // 4, False)


@each_mode
def test_a_full_counter_reads_as_the_total_and_its_bounds_hold(conservative):
    sketch = packed(conservative, {"a": 2**63 + 10, "b": 2**62})
    assert (sketch["a"], sketch["b"]) == (sketch.total(), 2**62)
    assert 2**62 < sketch.bounds("a")[0] <= 2**63 + 10
    sketch.decay(0.5)
    lower, upper = sketch.bounds("a")
    assert lower <= 2**62 + 5 <= upper


@each_mode
def test_accuracy_does_not_wear_away_under_decay(conservative):
    sketch, errors = packed(conservative, width=2000), []
    for epoch in range(60):  # each has hot keys of its own, which join counters all over the table
        sketch.update(stream("skewed", 30_000, epoch) + epoch * 10**10)
        errors.append(sketch.estimate_many(-1 - np.arange(5000)).mean())
        sketch.decay(0.5)
    assert np.mean(errors[-10:]) < 1.2 * np.mean(errors[10:20])
    for _ in range(30):
        sketch.decay(0.5)
    assert not sketch.table.any()


@each_stream
def test_the_error_is_a_fraction_of_that_of_narrow_conservative_cells(shape):
    keys = stream(shape, 300_000)
    distinct, counts = np.unique(keys, return_counts=True)
    ours, narrow = (
        np.mean(
            CountMinSketch(keys, memory="128K", depth=4, **mode).estimate_many(distinct) - counts
        )
        for mode in ({"packed": True}, {"conservative": True, "dtype": "uint32"})
    )
    assert ours < narrow / 4


def test_a_packed_topk_finds_the_top_keys_in_little_memory():
    keys = stream("skewed", 500_000)
    truth = Counter(keys.tolist())
    top = sum(
        TopK(100, part, packed=True, memory="16K", capacity=128) for part in (keys[::2], keys[1::2])
    )
    assert top.nbytes <= 32 * 1024
    assert len(dict(top.most_common()).keys() & dict(truth.most_common(100)).keys()) >= 99
    check_guarantees(top, Counter(dict(truth.most_common(3000))))


def test_inner_product():
    first, second = (stream("skewed", 20_000, seed) for seed in (1, 2))
    a, b = (packed(False, keys) for keys in (first, second))
    ours, theirs = Counter(first.tolist()), Counter(second.tolist())
    unpacked = CountMinSketch(first, depth=4).inner_product(CountMinSketch(second, depth=4))
    assert sum(ours[key] * theirs[key] for key in ours) <= a.inner_product(b) <= unpacked
    b.decay(0.5)
    with pytest.raises(ValueError, match="would undercount"):
        a.inner_product(b)


@pytest.mark.parametrize(
    "word",
    [
        1 << 48 | 7,  # joined, though it would fit
        1 << 56 | 64,  # a four whose pairs are not joined
        1 << 62 | 1 << 30,
        0x7FFF << 48 | 2**24 - 1,
        1 << 63 | 2**48 - 1,
        1 << 49 | 1 << 56 | 1 << 11,
    ],
    ids=hex,
)
def test_a_stored_word_that_is_no_layout_is_refused(word):
    data = packed(True, {"a": 2**60}, width=1, depth=1).to_bytes()
    assert CountMinSketch.from_bytes(model.sealed(data[:-12] + struct.pack("<Q", 1 << 48 | 8)))
    with pytest.raises(SketchFormatError, match="layout"):
        CountMinSketch.from_bytes(model.sealed(data[:-12] + struct.pack("<Q", word)))
