import random
from collections import Counter

import numpy as np
import pytest
from helpers import Clock, check_guarantees, each_class, filled, stream

from countmin import CountMinSketch, IncompatibleSketchError, TopK, WindowedSketch

KEYS = stream("skewed", 30_000)
DISTINCT, COUNTS = np.unique(KEYS, return_counts=True)
PLAIN = [{}, {"dtype": "uint8"}, {"packed": True, "conservative": False}]


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("mode", PLAIN, ids=str)
@pytest.mark.parametrize("width", [3000, 1500, 1000, 600, 8, 1])
def test_a_width_that_divides_gives_the_table_built_at_that_size(width, mode):
    weights = np.arange(len(KEYS)) % 50 == 0
    for counts in (None, weights * KEYS % 10**7):
        large = filled(CountMinSketch(width=3000, depth=5, seed=9, **mode), KEYS, counts)
        expected = filled(CountMinSketch(width=width, depth=3, seed=9, **mode), KEYS, counts)
        assert large.resized(width, 3) == expected


@pytest.mark.parametrize("mode", [*PLAIN[::2], {"conservative": True}, {"packed": True}], ids=str)
@pytest.mark.parametrize("seed", range(12))
def test_any_series_of_sizes_never_undercounts(seed, mode):
    chance = random.Random(seed)
    sketch, passes = CountMinSketch(KEYS, width=chance.randrange(1, 3000), depth=6, **mode), 1
    for _ in range(5):
        width = chance.choice([chance.randrange(1, 9), chance.randrange(1, 5000), 2 * sketch.width])
        sketch = sketch.resized(width, chance.randint(max(1, sketch.depth - 1), sketch.depth))
        if chance.random() < 0.5:
            sketch.update(KEYS)
            passes += 1
        sketch = CountMinSketch.from_bytes(sketch.to_bytes())
        assert (sketch.width, sketch.total()) == (width, passes * len(KEYS))
        lower, upper = sketch.bounds_many(DISTINCT, 0.99)
        assert (passes * COUNTS <= upper).all()
        assert upper.max() <= sketch.total()
        assert np.mean(lower > passes * COUNTS) <= 0.02


def test_a_wider_table_keeps_its_estimates_and_takes_less_noise():
    narrow = CountMinSketch(KEYS, width=100)
    wide = narrow.resized(1600)
    assert np.array_equal(wide.estimate_many(DISTINCT), narrow.estimate_many(DISTINCT))
    assert wide.resized(100) == narrow
    assert filled(wide, KEYS).error_bound() < 0.6 * filled(narrow, KEYS).error_bound()


def test_inner_product_after_resizing_is_never_too_low():
    sketch = CountMinSketch(KEYS, width=1000).resized(777)
    assert sketch.inner_product(sketch) >= (COUNTS**2).sum()
    with pytest.raises(ValueError, match="resized"):
        sketch.resized(500).inner_product(sketch.resized(500))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "sizes", [{"k": 2, "capacity": 3}, {"k": 90}, {"width": 77}, {"memory": "1M", "capacity": 999}]
)
def test_a_topk_keeps_its_guarantees(sizes, packed):
    top, truth = TopK(10, KEYS, width=512, packed=packed), Counter(KEYS.tolist())
    resized = top.resized(**sizes)
    assert (resized.k, resized.packed) == (sizes.get("k", 10), packed)
    assert resized.capacity == sizes.get("capacity", 720 if "k" in sizes else 256)
    assert resized.most_common(2) == truth.most_common(2)
    check_guarantees(resized, truth)
    check_guarantees(filled(TopK.from_bytes(resized.to_bytes()), KEYS), truth + truth)


@pytest.mark.parametrize("top", [None, 5])
@pytest.mark.parametrize("width", [250, 333, 2500])
def test_a_window_goes_on_expiring(width, top):
    clock = Clock(0)
    window = WindowedSketch(top=top, clock=clock, width=1000)
    for clock.now, keys in zip(range(0, 60, 10), np.split(KEYS, 6), strict=True):
        window.update(keys)
    resized = window.resized(width)
    for left in range(6, -1, -1):
        clock.now += 10
        truth = Counter(KEYS[len(KEYS) // 6 * (6 - left) :].tolist())
        assert (resized.total(), resized.span) == (truth.total(), window.span)
        assert (resized.estimate_many(list(truth)) >= list(truth.values())).all()
        assert WindowedSketch.from_bytes(resized.to_bytes(), clock) == resized
        if top:
            check_guarantees(resized, truth)
    assert not resized.table.any()


@each_class
def test_a_merge_of_two_sizes_names_the_cure(new):
    large, small = (filled(new(width=width), KEYS) for width in (2000, 1000))
    with pytest.raises(IncompatibleSketchError, match=r"width.*resized\(\)"):
        small.merge(large)
    small.merge(large.resized(small.width))
    assert np.array_equal(small.table, filled(new(width=1000), np.tile(KEYS, 2)).table)
    assert large.resized() == large
    assert large.resized(memory="64K").table.nbytes <= 65_536
    with pytest.raises(IncompatibleSketchError, match=r"seed \(0 and 1\)$"):
        small.merge(new(width=1000, seed=1))


def test_refusals():
    with pytest.raises(ValueError, match="depth can only fall"):
        CountMinSketch().resized(depth=8)
    with pytest.raises(ValueError, match="width and memory"):
        CountMinSketch().resized(5, memory=999)
    with pytest.raises(ValueError, match="capacity must"):
        TopK(10).resized(capacity=9)
    for sketch in (CountMinSketch(), WindowedSketch()):
        with pytest.raises(TypeError, match="keeps keys"):
            sketch.resized(k=3)
