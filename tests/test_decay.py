"""Decay follows the exact product, however often it is called."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from helpers import MAX

from countmin import CountMinSketch, TopK

each_decaying = pytest.mark.parametrize(
    "new",
    [
        CountMinSketch,
        lambda **sizing: CountMinSketch(packed=True, **sizing),
        lambda **sizing: CountMinSketch(dtype="uint16", conservative=True, **sizing),
        lambda **sizing: TopK(1, **sizing),
    ],
    ids=["plain", "packed", "narrow", "topk"],
)


@each_decaying
@pytest.mark.parametrize("factor", [0.5, 0.9, 0.99, 0.999])
def test_adds_and_decays_in_turn_do_not_drift(new, factor):
    sketch, exact = new(width=3), 0
    for step in range(20_000):
        if step < 6000:
            sketch.add("a")
            exact += 1
        sketch.decay(factor)
        exact *= factor
        assert abs(sketch["a"] - exact) < 3.5
        if step % 1000 == 0:  # the rounding goes on where it was
            sketch = type(sketch).from_bytes(sketch.to_bytes()) + new(width=3)
            lower, upper = sketch.bounds("a")
            assert lower <= exact + 3.5 * isinstance(sketch, TopK)
            assert upper == sketch.total()
    assert (sketch["a"], sketch.total()) == (0, 0)


@each_decaying
def test_a_gentle_decay_is_gentle(new):
    sketch = new()
    sketch.add("a", 100)
    for _ in range(100):
        sketch.decay(0.9999)
    assert 98 <= sketch["a"] <= 100


def test_a_topk_keeps_a_key_that_is_a_tenth_of_its_stream():
    top, chance = TopK(1, width=500), random.Random(0)
    for step in range(5000):
        top.add(chance.getrandbits(60) if step % 10 else "hot")
        top.decay(0.99)
    [(key, count)] = top.most_common()
    assert (key, 7 <= count <= 12) == ("hot", True)


def test_random_factors_wander_no_further_than_the_manual_says():
    sketch, exact, chance, errors = CountMinSketch(width=1, depth=1), 0, random.Random(0), []
    for _ in range(30_000):
        count, factor = chance.randrange(1000), 1 - chance.uniform(0, 0.002)
        sketch.add("a", count)
        sketch.decay(factor)
        exact = (exact + count) * factor
        errors.append(sketch["a"] - exact)
    assert math.sqrt(np.mean(np.square(errors))) < 1.5 * 0.3 / math.sqrt(0.001)


@pytest.mark.parametrize("new", [CountMinSketch, lambda counts: TopK(1, counts)])
@pytest.mark.parametrize(
    ("factor", "ratio"),
    [
        *((factor, Fraction(factor)) for factor in (0, 1, 0.5, 1 - 2**-53, 1e-300, math.exp(-1))),
        (0.3, Fraction(3, 10)),
        (1 / 3, Fraction(1, 3)),
        (np.float32(0.25), Fraction(1, 4)),
        (Fraction(MAX - 1, MAX), Fraction(MAX - 1, MAX)),
    ],
)
def test_a_first_decay_rounds_down_exactly(new, factor, ratio):
    for count in (1, 3, 10, 2**53 + 1, 10**19, MAX):
        sketch = new({"a": count})
        sketch.decay(factor)
        assert sketch["a"] == sketch.total() == math.floor(count * ratio)


@pytest.mark.parametrize("factor", [-0.1, 1.1, float("nan"), "0.5", None, Fraction(1, 3**50)])
def test_bad_decay(factor):
    with pytest.raises((TypeError, ValueError), match="decay factor"):
        CountMinSketch().decay(factor)
