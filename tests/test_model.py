"""Every path gives the bytes that the plain-Python model gives."""

import random
from fractions import Fraction

import numpy as np
import pytest
from helpers import DTYPES, ODD_KEYS, filled, one_by_one
from model import Model

from countmin import CountMinSketch

pytestmark = pytest.mark.usefixtures("kernels")


def random_key(chance):
    return chance.choice(
        [
            lambda: chance.choice(ODD_KEYS),
            lambda: chance.randbytes(chance.randrange(70)),
            lambda: "".join(chance.choices("abé語😀", k=chance.randrange(20))),
            lambda: chance.randrange(-(2 ** chance.randrange(1, 100)), 2 ** chance.randrange(100)),
            lambda: chance.uniform(-1, 1) * 2.0 ** chance.randrange(-5, 200),
            lambda: chance.randrange(20),
        ]
    )()


@pytest.mark.parametrize("conservative", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5, 6, 7, 64])
def test_random_operations(depth, dtype, conservative):
    chance = random.Random(f"{depth}{dtype}{conservative}")
    parameters = {"width": chance.choice([1, 13, 256]), "depth": depth, "dtype": dtype}
    parameters |= {"seed": chance.getrandbits(64), "conservative": conservative}
    sketch, model = CountMinSketch(**parameters), Model(**parameters)
    for size in [0, 1, 11, 12, 47, 48, 130]:
        keys = [random_key(chance) for _ in range(size)]
        counts = chance.choice([None, [chance.getrandbits(chance.randrange(36)) for _ in keys]])
        chance.choice([filled, one_by_one])(sketch, keys, counts)
        one_by_one(model, keys, counts)
        assert sketch.to_bytes() == model.to_bytes()
        expected = [model.estimate(key) for key in keys]
        assert sketch.estimate_many(keys).tolist() == [sketch[key] for key in keys] == expected

        key = random_key(chance)
        model.add(key, 3)
        assert sketch.add_and_estimate(key, 3) == model.estimate(key)
        ratio = chance.choice([1, 1, Fraction(1, 2), Fraction(9, 10), Fraction(1, 2**30)])
        sketch.decay(ratio)
        model.decay(ratio)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("conservative", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "uint64"])
@pytest.mark.parametrize("width", [2719, 400_000], ids=["cached", "prefetched"])
def test_arrays_of_several_blocks(width, dtype, conservative, weighted):
    random = np.random.default_rng(width)
    keys = random.integers(0, 2**64, 1500, np.uint64)[random.zipf(1.3, 4321) % 1500]
    counts = random.integers(0, 9, len(keys)) if weighted else None
    parameters = {"width": width, "depth": 3, "dtype": dtype, "conservative": conservative}
    model = one_by_one(Model(**parameters), keys.tolist(), counts.tolist() if weighted else None)
    for sketch in (
        filled(CountMinSketch(**parameters), keys, counts),
        one_by_one(CountMinSketch(**parameters), keys.tolist(), counts),
    ):
        assert np.array_equal(sketch.table, model.rows)
        assert (sketch.total(), sketch.saturated) == (model.total, model.saturated)
    assert sketch.estimate_many(keys).tolist() == [model.estimate(key) for key in keys.tolist()]


@pytest.mark.parametrize("dtype", DTYPES)
def test_merged_sketches_equal_the_joined_streams(dtype):
    keys = np.random.default_rng(0).zipf(1.5, 3000)
    for counts in (np.ones(3000, int), np.arange(3000) ** 2):
        shards = [filled(CountMinSketch(dtype=dtype), keys[i::7], counts[i::7]) for i in range(7)]
        assert (
            sum(shards).to_bytes() == filled(CountMinSketch(dtype=dtype), keys, counts).to_bytes()
        )
