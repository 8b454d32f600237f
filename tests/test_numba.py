import gc
import runpy
import sys
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import (
    MAX,
    ROOT,
    each_class_and_packed,
    filled,
    in_threads,
    one_by_one,
    python,
)

from countmin import CountMinSketch, IncompatibleSketchError, LateEventError, TopK, WindowedSketch

numba = pytest.importorskip("numba")
thin = runpy.run_path(str(ROOT / "examples/embedding/numba_loop.py"))["thin"]
TOKENS = np.random.default_rng(0).zipf(1.5, 30_000)
CHANCES = np.random.default_rng(1).random(len(TOKENS))


@numba.njit
def add(sketch, key, count, at=np.nan):
    sketch.add(key, count, at)
    return sketch.estimate(key)


@each_class_and_packed
def test_the_example_gives_pythons_result(new):
    sketch, expected = new(), new()
    counts = np.array([expected.add_and_estimate(key) for key in TOKENS])
    assert np.array_equal(thin(sketch, TOKENS, 50, CHANCES), TOKENS[CHANCES * counts < 50])
    assert sketch.to_bytes() == expected.to_bytes()


def test_the_example_shares_a_sketch_with_python_threads():
    sketch = CountMinSketch()
    in_threads(
        *[lambda: [thin(sketch, TOKENS, 1, CHANCES) for _ in range(10)]] * 2,
        lambda: one_by_one(sketch, TOKENS.tolist() * 5),
    )
    assert sketch == CountMinSketch(np.tile(TOKENS, 25))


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
    expected = filled(sketch + other, TOKENS[::2], at=100)
    estimates, total = work(sketch, other, TOKENS)
    assert (sketch, total) == (expected, 15_002)
    assert np.array_equal(estimates, expected.estimate_many(TOKENS))
    with pytest.raises(IncompatibleSketchError):
        work(sketch, CountMinSketch(), TOKENS)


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


def test_counts_are_signed_so_that_differences_do_not_wrap():
    @numba.njit
    def changes(new, old, keys):
        single = new.estimate(1) - old.estimate(1), new.add_and_estimate(1, 0) - old.estimate(1)
        return *single, new.total() - old.total(), new.estimate_many(keys) - old.estimate_many(keys)

    keys = np.array([1, 2])
    *single, many = changes(CountMinSketch({1: 3}), CountMinSketch({1: 75}), keys)
    assert (single, many.tolist(), many.dtype) == ([-72] * 3, [-72, 0], np.int64)
    assert changes(CountMinSketch({1: 2**63 - 1}), CountMinSketch(), keys)[0] == 2**63 - 1


def test_counts_from_two_to_the_63_need_uint64():
    @numba.njit
    def signed(sketch, keys, way):
        if way == 0:
            return sketch.estimate_many(keys)[1]
        return sketch.estimate(1) if way == 1 else sketch.total()

    @numba.njit
    def unsigned(sketch, keys):
        many = sketch.estimate_many(keys, dtype="uint64")
        return many[1], sketch.estimate("a", dtype="uint64"), sketch.total(dtype=np.uint64)

    sketch, keys = CountMinSketch({1: 2**63, "a": 5}), np.array([0, 1])
    for way in range(3):
        with pytest.raises(OverflowError, match='dtype="uint64"'):
            signed(sketch, keys, way)
    assert unsigned(sketch, keys) == (2**63, 5, 2**63 + 5)


# Exceptions


@contextmanager
def nothing_leaks(*arguments):
    """Also fails if something is freed twice."""
    runtime = numba.core.runtime

    def held():
        gc.collect()
        counts = runtime.rtsys.get_allocation_stats()
        blocks = counts.alloc - counts.free, counts.mi_alloc - counts.mi_free
        return blocks, [sys.getrefcount(argument) for argument in arguments]

    runtime._nrt_python.memsys_enable_stats()
    before = held()
    yield
    assert held() == before


@numba.njit
def add_one(sketch, key, count, at):
    sketch.add(key, count, at)


@numba.njit(parallel=True)
def add_in_parallel(sketches, counts, times):
    added = np.zeros(2)
    for i in numba.prange(len(counts)):
        locked = sketches[0].lock()
        add_one(locked, i, counts[i], times[i])
        locked.unlock()
        added += np.ones(2)  # Numba keeps references to such a sum that it does not count
    sketches[0].add("the loop did not raise")
    return added


@pytest.mark.parametrize("place", [0, 499, 999])
@pytest.mark.parametrize("container", [tuple, numba.typed.List])
@pytest.mark.parametrize(
    ("count", "at", "error"),
    [(-1, 1000, ValueError), (2**63 - 1, 1000, OverflowError), (1, 0, LateEventError)],
)
def test_a_parallel_loop_counts_the_other_keys_and_raises(count, at, error, container, place):
    window = filled(WindowedSketch(clock=None), {"a": 2**63 + 1}, at=1000)
    expected = filled(window.copy(), np.delete(np.arange(1000), place), at=1000)
    counts, times = np.ones(1000, np.int64), np.full(1000, 1000.0)
    counts[place], times[place] = count, at
    sketches = container([window])
    with nothing_leaks(window, counts, times), pytest.raises(error):
        add_in_parallel(sketches, counts, times)
    assert window == expected
    assert add_in_parallel(sketches, counts[1:3], times[1:3])[0] == 2  # no failure lingers
    with pytest.raises(error):  # and this thread raises at once again
        add_one(window, 1, count, float(at))


def test_a_parallel_loop_raises_the_users_own_exception_and_drops_the_lock():
    @numba.njit
    def checked(key):
        if key < 0:
            raise KeyError("negative")
        return key

    @numba.njit(parallel=True)
    def count(sketch, keys):
        for i in numba.prange(len(keys)):
            locked = sketch.lock()
            locked.add(checked(keys[i]))
            locked.unlock()

    sketch, keys = CountMinSketch(), np.arange(100_000)
    count(sketch, keys)
    assert sketch == CountMinSketch(keys)
    for place in (0, -1):
        bad = keys.copy()
        bad[place] = -1
        with pytest.raises(KeyError, match="negative"):
            in_threads(lambda bad=bad: count(sketch, bad))


def test_compiled_code_can_catch_a_failure_even_in_a_parallel_loop():
    @numba.njit
    def try_to_add(sketch, key, count):
        try:
            sketch.add(key, count)
        except Exception:
            return 0
        return 1

    @numba.njit(parallel=True)
    def count(sketch, counts):
        added = 0
        for i in numba.prange(len(counts)):
            added += try_to_add(sketch, "é" + str(i), counts[i])
        return added

    sketch, counts = CountMinSketch(), np.array([1, -1] * 50)
    assert count(sketch, counts) == sketch.total() == 50
    with nothing_leaks(sketch, counts):
        count(sketch, counts)


@pytest.mark.parametrize(
    ("way", "error"),
    list(enumerate([LateEventError] * 3 + [ValueError, ZeroDivisionError, KeyError])),
)
def test_an_exception_stops_the_function_and_leaks_nothing(way, error):
    window, keys = filled(WindowedSketch(clock=None), [1], at=1000), np.arange(10)
    assert fail(window, keys, "é", -1) == 48
    with nothing_leaks(window, keys), pytest.raises(error):
        fail(window, keys, "é", way)
    assert window["the end"] == 1


@numba.njit(nogil=True)
def fail(sketch, keys, word, way):
    copy, text, locked = keys.copy(), word + "x", sketch.lock()
    if way == 0:
        locked.add(text, at=0.0)
    elif way == 1:
        locked.update(copy[1:], at=0.0)
    elif way == 2:
        add_one(locked, text, 1, 0.0)
    elif way == 3:
        locked.add(text, 0.5)
    elif way == 4:
        locked.add(1 // keys[0])
    elif way == 5:
        raise KeyError("the user's own")
    locked.add("the end")
    locked.unlock()
    return copy.sum() + len(text) + keys[1]


def test_an_exception_from_elsewhere_does_not_leak_the_sketch():
    @numba.njit
    def count(sketch, size):
        both = [sketch, sketch.lock()]
        both[1].update(np.zeros(size, np.int64))
        return both[0].total() if size < 0 else 0

    sketch = CountMinSketch()
    count(sketch, 1)
    with pytest.raises(ValueError, match="negative dimensions"):
        count(sketch, -1)
    assert sketch.total() == 1
    reference = weakref.ref(sketch)
    del sketch
    assert reference() is None


def test_a_generator_that_raises_is_finished_and_leaks_nothing():
    @numba.njit
    def estimates(sketch, counts):
        for count in counts.copy():
            yield sketch.add_and_estimate(7, count)

    sketch, counts = CountMinSketch(), np.array([1, -1, 1])
    assert list(estimates(sketch, counts[:1])) == [1]
    with nothing_leaks(sketch, counts):
        generator = estimates(sketch, counts)
        assert next(generator) == 2
        with pytest.raises(ValueError, match="count"):
            next(generator)
        assert list(generator) == []
        del generator


def test_a_sketch_in_a_jitclass_outlives_calls_and_exceptions():
    @numba.experimental.jitclass([("sketch", numba.typeof(CountMinSketch()))])
    class Holder:
        def __init__(self, sketch):
            self.sketch = sketch

        def add(self, count):
            locked = self.sketch.lock()
            estimate = locked.add_and_estimate(1, count)
            locked.unlock()
            return estimate

    Holder(CountMinSketch()).add(1)
    sketch = CountMinSketch()
    with nothing_leaks(sketch):
        holder = Holder(sketch)
        with pytest.raises(ValueError, match="count"):
            holder.add(-1)
        in_threads(lambda: sketch.add(1))
        assert holder.add(2) == 3
        del holder


def test_a_cached_parallel_function_raises_in_a_new_process(tmp_path):
    (tmp_path / "job.py").write_text("""if True:
        import countmin.numba, numba

        @numba.njit(parallel=True, cache=True)
        def count(sketch):
            for i in numba.prange(100):
                sketch.add(i, -1 if i == 70 else 1)

        sketch = countmin.CountMinSketch()
        try:
            count(sketch)
        except ValueError:
            print(sketch.total(), len(count.stats.cache_hits))
    """)
    assert [python(tmp_path / "job.py").stdout for _ in "ab"] == ["99 0\n", "99 1\n"]
