import random
import sys

import mmh3
import numpy as np
import pytest
from helpers import python

from countmin import CountMinSketch, cmsketch_core
from countmin._support import processor as _processor


@pytest.mark.parametrize("seed", [0, 1, 8, 0x9747B28C, 2**32 - 1])
def test_murmur3_matches_mmh3(seed):
    for length in range(420):
        data = random.Random(length).randbytes(length)
        assert cmsketch_core.murmur3(data, seed) == mmh3.hash64(data, seed, signed=False)[0]


@pytest.mark.parametrize("seed", range(17))
@pytest.mark.parametrize("dtype", ["int64", "V8"])
def test_rows_are_independent_for_every_seed(seed, dtype):
    # 0.07 are expected. Rows derived as h1 + row * h2 give about 1,500.
    keys = np.arange(1_000_094).view(dtype)
    sketch = CountMinSketch(keys[:94], width=256, depth=14, seed=seed)
    assert np.count_nonzero(sketch.estimate_many(keys[94:])) <= 3


@pytest.mark.parametrize("width", [7, 256, 2719, 100_003])
def test_consecutive_keys_spread_evenly(width):
    table = CountMinSketch(np.arange(50 * width), width=width, depth=5).table
    chi_squared = ((table - 50.0) ** 2 / 50).sum(axis=1)
    assert (abs(chi_squared - width) < 5 * (2 * width) ** 0.5).all()


def test_seeds_give_different_tables():
    seeds = [0, 1, 2**32, 2**63, 2**64 - 1]
    assert len({CountMinSketch(["a"], seed=seed).table.tobytes() for seed in seeds}) == len(seeds)


def test_pythons_own_hash_seed_does_not_matter():
    program = "import countmin; print(countmin.TopK(2, ['a', ('b', 1.5)], width=9).to_bytes())"
    outputs = {python("-c", program, environment={"PYTHONHASHSEED": s}).stdout for s in "12"}
    assert len(outputs) == 1


def test_the_fastest_kernels_are_chosen_unless_the_environment_names_others():
    program = "import countmin.cmsketch_core as core; print(core.active_kernels())"
    for name, expected in {
        "": _processor.available_kernels()[-1],
        "baseline": "baseline",
    }.items():
        assert (
            python("-c", program, environment={"COUNTMIN_KERNELS": name}).stdout.strip() == expected
        )
    with pytest.raises(ValueError, match=r"one of .*baseline"):
        cmsketch_core.use_kernels("sse9")


@pytest.mark.skipif(sys.platform != "linux", reason="NumPy's report is compared on Linux only")
def test_kernel_detection_agrees_with_numpy():
    features = np._core._multiarray_umath.__cpu_features__
    available = _processor.available_kernels()
    assert ("avx2" in available) == features.get("AVX2", False)
    assert ("avx512" in available) == features.get("AVX512_SKX", False)
