"""Streams and sketches that several test files use."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from countmin import CountMinSketch, TopK, WindowedSketch

ROOT = Path(__file__).parent.parent
MAX = 2**64 - 1
# AddressSanitizer holds freed memory back, so that the size of a process says nothing.
SANITIZED = "ASAN_OPTIONS" in os.environ
DTYPES = ["uint8", "uint16", "uint32", "uint64"]

ODD_KEYS = [
    *("", "a", "a\0", b"a\0b", b"\xff\xfe", "é", "naïve", "日本語", "日本誤", "😀", "\ud800"),
    *("x" * 15, "x" * 16, "y" * 17, "z" * 64, "z" * 65, "é" * 126, "😀" * 127, "long" * 5000),
    *(0, 7, -1, 2**30, -(2**30), 2**60, 2**63 - 1, -(2**63), 2**63, MAX, 2**64, -(2**63) - 1),
    *(2**71, -(2**71), 10**40, True, 0.5, -2.5e-300, 1e300, float("inf"), float("-inf")),
    *((), ("ab", "c"), ("a", "bc"), (1, (2.5, b"x"), "é"), ((),), (False, 3.0)),
]

each_class = pytest.mark.parametrize(
    "new",
    [
        pytest.param(CountMinSketch, id="plain"),
        pytest.param(lambda **sizing: TopK(5, **sizing), id="topk"),
        pytest.param(lambda **sizing: WindowedSketch(clock=stopped, **sizing), id="window"),
        pytest.param(lambda **sizing: WindowedSketch(top=5, clock=stopped, **sizing), id="hot"),
    ],
)
each_class_and_packed = pytest.mark.parametrize(
    "new",
    [
        *each_class.args[1],
        pytest.param(lambda **sizing: CountMinSketch(packed=True, **sizing), id="packed"),
        pytest.param(lambda **sizing: TopK(5, packed=True, **sizing), id="packed-topk"),
    ],
)


def stopped():
    return 1000.0


class Clock:
    def __init__(self, now=1000.0):
        self.now = now

    def __call__(self):
        return self.now


def filled(sketch, *arguments, **keywords):
    sketch.update(*arguments, **keywords)
    return sketch


def one_by_one(sketch, keys, counts=None):
    for index, key in enumerate(keys):
        sketch.add(key, 1 if counts is None else counts[index])
    return sketch


def stream(shape, length, seed=0):
    random = np.random.default_rng(seed)
    if shape == "skewed":
        return random.zipf(1.2, length) % 10**9
    keys = random.integers(0, length // 4, length)
    if shape == "few heavy":
        heavy = random.random(length) < 0.8
        keys[heavy] = -1 - random.integers(0, 60, heavy.sum())
    return keys


each_stream = pytest.mark.parametrize("shape", ["skewed", "uniform", "few heavy"])


def in_threads(*jobs):
    """Runs the jobs at once, and fails if one raises or they do not finish."""
    failures = []
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        try:
            job()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=run, args=(job,), daemon=True) for job in jobs]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(300)
    finally:
        sys.setswitchinterval(interval)
    assert not any(thread.is_alive() for thread in threads), "deadlock"
    if failures:
        raise failures[0]


def python(*arguments, check=True, environment=(), **options):
    """Runs this interpreter, and returns the finished process."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        timeout=600,
        env={**os.environ, **dict(environment)},
        **{"encoding": "utf-8", **options},
    )
    assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done


def check_guarantees(sketch, truth):
    """Everything that a TopK, or a window with top=k, promises about exact counts."""
    listed = sketch.ranking(10**6)
    names = [hot.key for hot in listed]
    assert len(set(names)) == len(names) <= sketch.capacity
    assert [hot.estimate for hot in listed] == sorted(
        (hot.estimate for hot in listed), reverse=True
    )
    for hot in listed:
        assert hot.lower <= truth[hot.key] <= hot.estimate == sketch[hot.key]
    cutoff = sketch.cutoff
    assert all(count <= cutoff for key, count in truth.items() if key not in names)
    assert (sketch.estimate_many(list(truth)) >= list(truth.values())).all()
    for n in (1, 3):
        for hot in sketch.ranking(n):
            assert not hot.certain or sum(count > truth[hot.key] for count in truth.values()) < n
