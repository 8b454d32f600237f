import gc
import runpy
import weakref

import numpy as np
import pytest
from helpers import MAX, ROOT, each_class, filled, in_threads, one_by_one

from countmin import CountMinSketch, IncompatibleSketchError, LateEventError, TopK, WindowedSketch

numba = pytest.importorskip("numba")
flag_requests = runpy.run_path(str(ROOT / "examples/embedding/numba_loop.py"))["flag_requests"]
CLIENTS = np.random.default_rng(0).zipf(1.5, 30_000)


@numba.njit
def add(sketch, key, count, at=np.nan):
    sketch.add(key, count, at)
    return sketch.estimate(key)


@each_class
def test_the_example_gives_pythons_result(new):
    sketch, expected = new(), new()
    flagged = flag_requests(sketch, CLIENTS, 500)
    assert flagged.tolist() == [expected.add_and_estimate(key) > 500 for key in CLIENTS]
    assert sketch.to_bytes() == expected.to_bytes()


def test_the_example_shares_a_sketch_with_python_threads():
    sketch = CountMinSketch()
    in_threads(
        *[lambda: [flag_requests(sketch, CLIENTS, 1) for _ in range(10)]] * 2,
        lambda: one_by_one(sketch, CLIENTS.tolist() * 5),
    )
    assert sketch == CountMinSketch(np.tile(CLIENTS, 25))


def test_keys_follow_pythons_rules():
    keys = [-1, np.uint64(MAX), np.int8(-3), np.uint8(200), "", "ascii", "é", "日本", "😀", b"a\0"]
    sketch = TopK(20)
    assert [add(sketch, key, 2) for key in keys] == [2] * len(keys)
    assert sketch.to_bytes() == TopK(20, keys * 2).to_bytes()
    assert add(sketch, np.frombuffer(b"ascii", np.uint8), 1) == 3
    with pytest.raises(numba.TypingError, match="a key in compiled code"):
        add(sketch, 0.5, 1)


def test_batches_merges_and_totals():
    @numba.njit
    def work(sketch, other, keys):
        sketch.update(keys[::2], at=100.0)
        sketch.merge(other)
        return sketch.estimate_many(keys), sketch.total()

    sketch, other = (filled(WindowedSketch(clock=None), [1], at=90) for _ in "ab")
    expected = filled(sketch + other, CLIENTS[::2], at=100)
    estimates, total = work(sketch, other, CLIENTS)
    assert (sketch, total) == (expected, 15_002)
    assert np.array_equal(estimates, expected.estimate_many(CLIENTS))
    with pytest.raises(IncompatibleSketchError):
        work(sketch, CountMinSketch(), CLIENTS)


def test_statuses_become_exceptions():
    window = filled(WindowedSketch(clock=None), {1: MAX}, at=1000)
    for count, at, error in [
        (1, 1000.0, OverflowError),
        (0, 0.0, LateEventError),
        (-1, 1000.0, ValueError),
    ]:
        with pytest.raises(error):
            add(window, 1, count, at)
    with pytest.raises(RuntimeError, match="not initialised"):
        add(TopK.__new__(TopK), 1, 1)


def test_an_exception_does_not_leave_the_lock_held():
    @numba.njit(nogil=True)
    def count(sketch, keys):
        locked = sketch.lock()
        for key in keys:
            locked.add(10 // key)
        locked.unlock()

    sketch = CountMinSketch()
    count(sketch, np.array([1, 2]))
    with pytest.raises(ZeroDivisionError):
        count(sketch, np.array([1, 0]))
    in_threads(lambda: sketch.add(10))
    assert sketch[10] == 3


def test_compiled_code_keeps_a_sketch_alive_only_while_it_needs_it():
    @numba.njit
    def counting(sketch):
        for _ in range(2):
            yield sketch.add_and_estimate(7)

    sketch = CountMinSketch()
    reference = weakref.ref(sketch)
    add(sketch, 7, 1)
    del sketch
    assert reference() is None
    generator = counting(CountMinSketch())
    gc.collect()
    assert list(generator) == [1, 2]
