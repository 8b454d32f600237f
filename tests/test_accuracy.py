"""The promises, against exact counts."""

import math
import re

import numpy as np
import pytest
from helpers import DTYPES, each_class, each_stream, filled, stopped, stream

from countmin import CountMinSketch, WindowedSketch

MODES = [{}, {"conservative": True}, {"dtype": "uint8"}, {"dtype": "uint16", "conservative": True}]
MODES += [{"packed": True}, {"packed": True, "conservative": False}]


def exact(keys):
    """The distinct keys and as many unseen ones, with their counts."""
    distinct, counts = np.unique(keys, return_counts=True)
    return np.append(distinct, 10**12 + np.arange(len(distinct))), np.append(counts, 0 * counts)


def allowed(chance, trials):
    return chance * trials + 4 * math.sqrt(chance * trials)


@each_stream
@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 0.3), (0.01, 0.01), (0.001, 0.001)])
@pytest.mark.parametrize("conservative", [False, True])
def test_the_epsilon_delta_promise(shape, epsilon, delta, conservative):
    keys = stream(shape, 200_000)
    sketch = CountMinSketch(keys, epsilon=epsilon, delta=delta, conservative=conservative)
    distinct, counts = exact(keys)
    errors = sketch.estimate_many(distinct).astype(int) - counts
    assert errors.min() >= 0
    assert np.mean(errors > epsilon * len(keys)) <= delta


HISTORIES = {
    "one pass": [],
    "merged": [],
    "decayed": [0.7],
    "decayed often": [0.7] * 12,
    "narrowed": [250],
    "narrowed unevenly": [333],
    "widened": [4000],
    "widened and narrowed": [1700, 1000, 500],
    "decayed and narrowed": [0.5, 0.5, 500],
}


@each_stream
@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("history", HISTORIES)
def test_bounds_cover_the_truth_at_their_confidence(shape, mode, history):
    keys = stream(shape, 200_000, seed=1)
    distinct, counts = exact(keys)
    shards = np.array_split(keys, 8 if history == "merged" else 1)
    sketch = sum(CountMinSketch(shard, width=1000, depth=4, **mode) for shard in shards)
    capped = np.minimum(counts, min(np.iinfo(sketch.dtype).max, len(keys)))
    for decays, step in enumerate(HISTORIES[history]):
        if step < 1:
            sketch.decay(step)
            counts, capped = (
                np.floor(values * step + decays * 0.6180339887498949 % 1 + 1e-9)
                for values in (counts, capped)
            )
        else:
            sketch = sketch.resized(step)
    estimates = sketch.estimate_many(distinct)
    assert (estimates >= capped).all()
    for confidence in (0.5, 0.9, 0.999, None):
        bound = sketch.error_bound(confidence)
        most = allowed(sketch.delta if confidence is None else 1 - confidence, len(counts))
        lower, upper = sketch.bounds_many(distinct, confidence)
        assert (upper >= counts).all()
        assert np.sum(estimates - capped > bound) <= most
        assert np.sum(lower > counts) <= most
        assert (lower >= estimates - bound).all()
        assert sketch.bounds(distinct[1], confidence) == (lower[1], upper[1])
        if not (sketch.packed or sketch.saturated):
            assert (lower[1], upper[1]) == (max(0, estimates[1] - bound), estimates[1])


@each_stream
@pytest.mark.parametrize("top", [None, 10])
def test_bounds_of_windows_and_their_snapshots(shape, top):
    keys = stream(shape, 100_000)
    window = WindowedSketch(10, 10, top, clock=None, width=500, depth=3)
    window.update(keys, at=np.arange(len(keys)) / 5000)
    distinct, counts = (values[::11].tolist() for values in exact(keys[45_000:]))
    for sketch in (window, window.snapshot()):
        lower, upper = np.array([sketch.bounds(key, 0.9) for key in distinct]).T
        assert (upper >= counts).all()
        assert np.sum(lower > counts) <= allowed(0.1, len(counts))


def test_the_bound_is_the_cells_quantile_and_far_tighter_than_the_promise():
    sketch = CountMinSketch(stream("skewed", 500_000))
    quantile = np.quantile(sketch.table, 1 - 0.01 ** (1 / 7), method="inverted_cdf")
    assert sketch.error_bound(0.99) == quantile
    assert sketch.error_bound() < sketch.epsilon * sketch.total() / 2.5


def test_the_bound_allows_for_rounding():
    # Two keys share the cell. Each floors to 0, but their sum floors to 1.
    sketch = CountMinSketch(["a", "b"], width=1)
    sketch.decay(0.5)
    assert sketch.bounds("a") == (0, 1)
    assert CountMinSketch.from_bytes(sketch.to_bytes()).error_bound() == 2


@each_class
def test_bounds_in_a_loop_seldom_measure_again_and_stay_valid(new):
    sketch = filled(new(width=2719, depth=7), stream("skewed", 50_000), np.arange(50_000))
    bounds = set()
    for key in range(300):
        sketch.add(key, 10**9)
        low, high = np.quantile(sketch.table, [1 - 1 / math.e, 0.66], method="inverted_cdf")
        assert low <= sketch.error_bound() <= high
        bounds.add(sketch.error_bound())
    assert len(bounds) <= 10  # two for each measurement
    sketch.clear()
    assert sketch.error_bound() == 0


@pytest.mark.parametrize("confidence", [0, 1, -1, 99, float("nan"), "0.9"])
def test_bad_confidence(confidence):
    with pytest.raises((TypeError, ValueError), match="confidence must"):
        CountMinSketch().bounds("a", confidence)


def test_conservative_adds_are_closer_and_merge_safely():
    keys = stream("skewed", 100_000)
    distinct, counts = exact(keys)
    plain, careful = (
        CountMinSketch(keys, width=500, conservative=mode).estimate_many(distinct).astype(int)
        for mode in (False, True)
    )
    assert (careful <= plain).all()
    assert (careful - counts).mean() < 0.7 * (plain - counts).mean()
    assert sum(CountMinSketch({"a": 100}, conservative=True) for _ in "12")["a"] == 200


@pytest.mark.parametrize("conservative", [False, True])
@pytest.mark.parametrize("dtype", DTYPES[:3])
def test_narrow_cells_cap_and_say_so_until_cleared(dtype, conservative):
    most = int(np.iinfo(dtype).max)
    for overfill in (lambda s: s.add("a"), lambda s: s.update(["a"] * 99), lambda s: s.merge(s)):
        sketch = CountMinSketch({"a": most}, dtype=dtype, conservative=conservative)
        assert not sketch.saturated
        overfill(sketch)
        assert (sketch.saturated, sketch["a"]) == (True, most)
        assert sketch.total() > most
        sketch.decay(0)
        assert CountMinSketch.from_bytes(sketch.copy().to_bytes()).saturated
        sketch.clear()
        assert not sketch.saturated


@pytest.mark.parametrize("dtype", DTYPES)
def test_inner_product(dtype):
    first, second = (stream("uniform", 4000, seed) for seed in (1, 2))
    a, b = (CountMinSketch(keys, dtype=dtype) for keys in (first, second))
    truth = int(np.bincount(first, minlength=1000) @ np.bincount(second, minlength=1000))
    assert a.inner_product(b) == min((a.table.astype(int) * b.table.astype(int)).sum(axis=1))
    assert truth <= a.inner_product(b) <= truth + a.epsilon * 4000**2


def test_inner_product_is_exact_past_64_bits_and_refuses_to_undercount():
    huge = CountMinSketch({"a": 2**63, "b": 2**63 - 1})
    assert huge.inner_product(huge) == 2**126 + (2**63 - 1) ** 2
    careful, capped = CountMinSketch(conservative=True), CountMinSketch({1: 256}, dtype="uint8")
    for a, b, cause in [
        (careful, careful, "conservative"),
        (huge, careful, "conservative"),
        (CountMinSketch(dtype="uint8"), capped, "saturated"),
        (huge, CountMinSketch(seed=1), "seed"),
        (huge, WindowedSketch(clock=stopped), "class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            a.inner_product(b)


@each_class
@pytest.mark.parametrize("container", [list, np.array, iter, lambda keys: list(keys)[:9]])
def test_estimates_are_signed_so_that_differences_do_not_wrap(new, container):
    january, february = (filled(new(), dict.fromkeys(range(60), count)) for count in (100, 28))
    keys = range(60)
    difference = february.estimate_many(container(keys)) - january.estimate_many(container(keys))
    assert set(difference.tolist()) == {-72}
    january.add(0, 2**63)
    assert january.estimate_many(container(range(1, 60))).max() == 100
    for name in ("estimate_many", "bounds_many"):
        with pytest.raises(OverflowError, match=rf'{name}\(keys, dtype="uint64"\)'):
            getattr(january, name)(container(keys))
        assert np.max(getattr(january, name)(container(keys), dtype=np.uint64)) == 2**63 + 100
    with pytest.raises(ValueError, match="dtype must"):
        january.estimate_many([1], dtype="float64")


@each_class
@pytest.mark.parametrize("container", [list, np.array, iter])
def test_bounds_many_gives_each_keys_bounds(new, container):
    sketch, keys = filled(new(width=300), stream("skewed", 50_000)), list(range(3000))
    lower, upper = sketch.bounds_many(container(keys), 0.9)
    assert list(zip(lower, upper, strict=True)) == [sketch.bounds(key, 0.9) for key in keys]
    assert (lower.dtype, upper.dtype, lower[1] > 0) == (np.int64, np.int64, True)
    assert np.array(sketch.bounds_many(np.array([np.nan, 1])))[:, 0].tolist() == [0, 0]


@pytest.mark.parametrize("conservative", [False, True])
def test_a_capped_keys_upper_bound_is_the_total(conservative):
    sketch = CountMinSketch({"a": 1000, "b": 3}, dtype="uint8", conservative=conservative)
    assert (sketch.bounds("a"), sketch.bounds("b")) == ((255, 1003), (3, 3))
    assert "saturated" in repr(sketch)
    sketch.decay(0.5)
    sketch = CountMinSketch.from_bytes(sketch.to_bytes()).resized(500)
    assert sketch.bounds_many(["a", "b"])[1].tolist() == [501, 1]


@pytest.mark.parametrize("mode", [{}, {"packed": True}], ids=str)
def test_a_large_tables_sampled_bound_holds_and_is_close(mode):
    keys = stream("skewed", 1_500_000) + np.arange(1_500_000) % 300_000
    sketch = CountMinSketch(keys, width=200_000 // (1 + 15 * len(mode)), depth=4, **mode)
    distinct, counts = exact(keys)
    for confidence in (0.9, 0.9999):
        lower, _ = sketch.bounds_many(distinct, confidence)
        assert np.sum(lower > counts) <= allowed(1 - confidence, len(counts))
    if not mode:
        low, high = np.quantile(sketch.table, [1 - 0.1**0.25, 0.45], method="inverted_cdf")
        assert low <= sketch.error_bound(0.9) <= high


@each_class
def test_repr_shows_what_an_unseen_key_estimates(new):
    sketch = filled(new(width=500, depth=3), stream("uniform", 100_000))
    noise = int(re.search(r"noise~(\d+)", repr(sketch))[1])
    assert noise == pytest.approx(np.median(sketch.estimate_many(-np.arange(1, 999))), rel=0.1)
