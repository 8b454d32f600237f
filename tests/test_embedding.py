"""Builds the C and Cython examples against the installed package, and runs them."""

import importlib
import os
import random
import re
import shutil
import sys

import numpy as np
import pytest
from helpers import (
    MAX,
    ROOT,
    each_class,
    each_class_and_packed,
    filled,
    in_threads,
    one_by_one,
    python,
)

from countmin import CountMinSketch

RECORDS = np.zeros(50_000, [("source", "V4"), ("destination", "V4"), ("length", "u8")])
RECORDS["source"] = np.random.default_rng(0).zipf(1.3, 50_000).astype(">u4").view("V4")
RECORDS["length"] = np.arange(50_000) % 1500
READ = "".join(random.Random(0).choices("ACGTN", [20, 20, 20, 20, 1], k=20_000))
KMERS = re.findall("(?=([ACGT]{21}))", READ)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    # An emulated Python has no compiler, so its examples are cross-compiled beforehand.
    folder = os.environ.get("COUNTMIN_BUILT_EXAMPLES")
    if not folder:
        folder = str(tmp_path_factory.mktemp("built") / "embedding")
        shutil.copytree(ROOT / "examples" / "embedding", folder)
        python("setup.py", "build_ext", "--inplace", cwd=folder)
    sys.path.insert(0, folder)
    yield folder
    sys.path.remove(folder)


@pytest.fixture
def packets(built):
    return importlib.import_module("packets")


@pytest.fixture
def kmers(built):
    return importlib.import_module("kmers")


@each_class_and_packed
def test_the_c_example_gives_pythons_result(new, packets):
    sketch = new()
    packets.count_sources(sketch, RECORDS.tobytes())
    assert sketch.to_bytes() == filled(new(), RECORDS["source"], RECORDS["length"]).to_bytes()


@each_class_and_packed
def test_the_cython_example_gives_pythons_result(new, kmers):
    sketch = new()
    kmers.count_kmers(sketch, READ.encode(), 21)
    assert sketch.to_bytes() == filled(new(), KMERS).to_bytes()


@each_class
def test_the_examples_share_a_sketch_with_python_threads(new, packets, kmers):
    shared, expected = new(), new()
    in_threads(
        lambda: [packets.count_sources(shared, RECORDS.tobytes()) for _ in range(20)],
        lambda: [kmers.count_kmers(shared, READ.encode(), 21) for _ in range(20)],
        lambda: one_by_one(shared, KMERS * 5),
    )
    expected.update(RECORDS["source"], RECORDS["length"] * 20)
    expected.update(KMERS * 25)
    assert np.array_equal(shared.table, expected.table)


def test_statuses_reach_the_caller(packets, kmers):
    with pytest.raises(ValueError, match="not a sketch"):
        packets.count_sources({}, b"")
    with pytest.raises(ValueError, match="total would pass"):
        kmers.count_kmers(CountMinSketch({1: MAX}), b"ACGT", 2)


@pytest.mark.parametrize("module", ["packets", "kmers"])
@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("header[0] = 2", "has ABI 2"),
        ("header[1] = 16", "has ABI 1 (16 bytes)"),
        ("_capi.table = None", "has no C API"),
    ],
)
def test_an_abi_mismatch_is_an_import_error(built, module, sabotage, message):
    program = f"""if True:
        import ctypes, sys
        from countmin import _capi
        get = ctypes.pythonapi.PyCapsule_GetPointer
        get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        header = (ctypes.c_uint32 * 2).from_address(get(_capi.table, b"countmin._capi.table"))
        {sabotage}
        sys.path.insert(0, sys.argv[1])
        try:
            import {module}
        except ImportError as error:
            print(error)
    """
    assert message in python("-c", program, built).stdout
