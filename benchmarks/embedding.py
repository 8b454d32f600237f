"""The wide benchmark's rows for C, Cython and Numba."""

import importlib
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import inputs
import numba
import numpy as np
import pyximport
import rivals

import countmin.numba

EXAMPLES = Path(__file__).parent.parent / "examples/embedding"
LENGTH = 1_000_000


@numba.njit(nogil=True)
def add_each(sketch, keys):
    for key in keys:
        sketch.add(key)


@numba.njit(nogil=True)
def add_each_locked(sketch, keys):
    locked = sketch.lock()
    for key in keys:
        locked.add(key)
    locked.unlock()


@numba.njit(nogil=True)
def update(sketch, keys):
    sketch.update(keys)


def build(folder):
    """The two examples, and c_calls.pyx."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    sys.path.append(folder)
    pyximport.install(build_dir=folder, setup_args={"include_dirs": [countmin.get_include()]})
    return map(importlib.import_module, ("packets", "kmers", "c_calls"))


def rows(grid):
    if not any(grid.wants(caller, "") for caller in ("C", "Cython", "Numba")):
        return
    with tempfile.TemporaryDirectory() as folder:
        packets, kmers, c_calls = build(folder)
    keys = inputs.zipf_ranks(LENGTH, 100_000)
    records = np.zeros(LENGTH, "u4,u4,u8")
    records["f0"], records["f2"] = keys, keys % 1500
    read = np.random.default_rng(6).choice(list(b"ACGT"), LENGTH).astype("u1").tobytes()

    def row(caller, subject, function, *arguments, counter):
        grid.row(caller, subject, LENGTH, lambda s: partial(function, s, *arguments), counter)

    exact = rivals.weighted_increments(Counter(), keys.tolist(), records["f2"].tolist())
    row("C", "batch of weighted packet records", packets.count_sources, records.tobytes(),
        counter=exact)  # fmt: skip
    exact = partial(Counter, re.findall(b"(?=(.{11}))", read))
    row("Cython", "11-mers singly, locked once", kmers.count_kmers, read, 11, counter=exact)
    exact = partial(Counter, keys.tolist())
    row("Cython", "int64 singly", c_calls.add_all, keys, counter=exact)
    row("Cython", "int64 batch", partial(c_calls.add_all, batched=True), keys, counter=exact)
    row("Numba", "int64 singly", add_each, keys, counter=exact)
    row("Numba", "int64 singly, locked once", add_each_locked, keys, counter=exact)
    row("Numba", "int64 batch", update, keys, counter=exact)
