"""Threads that share a sketch, and update(threads=n)."""

import sys
import sysconfig
import threading

import numpy as np
import pytest
from helpers import MAX, each_class, filled, in_threads, one_by_one, python, stream

from countmin import CountMinSketch, LateEventError, TopK, WindowedSketch

KEYS = stream("skewed", 300_000)
WORDS = [f"word {key} with some length" for key in KEYS[:5000].tolist()]


def repeat(times, job):
    return lambda: [job() for _ in range(times)]


@each_class
@pytest.mark.parametrize("width", [2719, 50_000])
def test_any_mix_of_calls_loses_no_count(new, width):
    other = filled(new(width=width), KEYS[:1000])

    def jobs(sketch):
        return [
            repeat(4, lambda: one_by_one(sketch, WORDS)),
            repeat(5000, lambda: sketch.add_and_estimate("a")),
            repeat(4, lambda: sketch.update(KEYS)),
            repeat(2, lambda: sketch.update(KEYS, threads=2)),
            repeat(20, lambda: sketch.update(WORDS)),
            repeat(300, lambda: sketch.update(KEYS[:100])),
            repeat(30, lambda: sketch.merge(other)),
            repeat(5, lambda: (sketch.estimate_many(KEYS), sketch.bounds("a"))),
        ]

    shared, alone = new(width=width), new(width=width)
    in_threads(*jobs(shared))
    for job in jobs(alone):
        job()
    assert shared.total() == alone.total()
    assert np.array_equal(shared.table, alone.table)


@each_class
def test_copies_taken_meanwhile_agree_with_their_totals(new):
    sketch, done = new(), threading.Event()

    def write():
        while not done.is_set():
            sketch.update(KEYS)
            one_by_one(sketch, WORDS[:100])

    def read():
        try:
            for _ in range(30):
                type(sketch).from_bytes(sketch.to_bytes())  # which checks the rows' sums
                for twin in (sketch.copy(), new() + sketch):
                    assert set(twin.table.sum(axis=1)) == {twin.total()}
        finally:
            done.set()

    in_threads(write, write, read)


@each_class
def test_add_and_estimate_is_atomic(new):
    sketch, seen = new(), []
    count = repeat(5000, lambda: seen.append(sketch.add_and_estimate("a")))
    in_threads(count, count, count, repeat(3, lambda: sketch.estimate_many(KEYS)))
    assert sorted(seen) == list(range(1, 15_001))


@each_class
@pytest.mark.parametrize("width", [10, 50_000])
def test_crossed_merges_do_not_deadlock(new, width):
    a, b = (filled(new(width=width), ["a"]) for _ in "ab")
    in_threads(repeat(30, lambda: a.merge(b)), repeat(30, lambda: b.merge(a)))
    assert a["a"] == a.total() > 30
    assert b["a"] == b.total() > 30


def test_of_two_batches_that_cannot_both_fit_one_changes_nothing():
    sketch, refusals = CountMinSketch(), []
    counts = np.full(len(KEYS), MAX // len(KEYS))

    def count():
        try:
            sketch.update(KEYS, counts)
        except OverflowError as error:
            refusals.append(error.counted)

    in_threads(count, count)
    assert refusals == [0]
    assert sketch == filled(CountMinSketch(), KEYS, counts)


def test_a_list_may_change_while_another_thread_counts_it():
    keys, sketch = [f"a key of some length {i}" for i in range(5000)], TopK(3)

    def churn():
        for round_number in range(100):
            keys[:] = [f"a key of some length {i}" for i in range(round_number * 50)]

    in_threads(
        churn, repeat(200, lambda: sketch.update(keys)), repeat(3, lambda: sketch.update(KEYS))
    )
    assert set(sketch.table.sum(axis=1)) == {sketch.total()}


def test_an_array_batch_releases_the_gil():
    sketch, totals = CountMinSketch(), set()
    keys = np.broadcast_to(7, 4_000_000)  # one piece, so no look at signals lets others in
    while not any(total % len(keys) for total in totals):
        assert sketch.total() < 200 * len(keys)
        worker = threading.Thread(target=sketch.update, args=(keys,))
        worker.start()
        while worker.is_alive():
            totals.add(sketch.total())


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this has a GIL")
def test_importing_leaves_the_gil_off():
    assert not sys._is_gil_enabled()
    python("-Werror", "-c", "import countmin._capi, countmin._cli.readers.lines")


@pytest.mark.parametrize("threads", [2, 3, 16])
@pytest.mark.parametrize(
    "new", [CountMinSketch, lambda: CountMinSketch(dtype="uint8"), lambda: WindowedSketch(10**8)]
)
def test_threads_give_one_threads_table(new, threads):
    counts = np.arange(len(KEYS)) % 5
    for inputs in [
        (KEYS, counts),
        (KEYS.astype(">i8"),),
        (KEYS.astype("S9"),),
        (WORDS,),
        (KEYS[:9],),
    ]:
        assert filled(new(), *inputs, threads=threads) == filled(new(), *inputs)


@pytest.mark.parametrize("counts", [None, np.full(len(KEYS), 2**31)], ids=["ones", "heavy"])
def test_threads_on_a_table_too_large_for_the_cache(counts):
    ours, expected = (CountMinSketch({1: 2**40}, width=50_000, depth=3, seed=5) for _ in "ab")
    assert filled(ours, KEYS, counts, threads=3) == filled(expected, KEYS, counts)


def test_threads_really_share_the_work(monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda new: started.append(new) or start(new))
    assert filled(CountMinSketch(), KEYS, threads=3) == CountMinSketch(KEYS)
    assert len(started) == 2


def test_threads_in_a_thread_that_outlives_the_main_one():
    program = """if True:
        import countmin, numpy, threading
        def count():
            threading.main_thread().join()
            sketch = countmin.CountMinSketch()
            sketch.update(numpy.zeros(500_000), threads=2)
            print(sketch[0])
        threading.Thread(target=count).start()
    """
    assert python("-c", program).stdout.split() == ["500000"]


def test_the_work_is_done_even_if_no_thread_can_start(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert filled(CountMinSketch(), KEYS, threads=3) == CountMinSketch(KEYS)


@each_class
def test_bounds_are_of_one_moment_while_a_thread_merges_and_clears(new):
    sketch, full, done = new(epsilon=1e-4), filled(new(epsilon=1e-4), np.arange(2_000_000)), []

    def change():
        while not done:
            sketch.merge(full)
            sketch.clear()

    def ask():
        try:
            for _ in range(150):
                assert sketch.bounds("never added", 0.999999)[0] == 0
                assert not sketch.bounds_many(["never added"] * 60, 0.999999)[0].any()
        finally:
            done.append(True)

    in_threads(change, ask)


def test_threads_keep_the_guarantees_of_order_dependent_modes():
    distinct, counts = np.unique(KEYS, return_counts=True)
    careful = filled(CountMinSketch(conservative=True), KEYS, threads=4)
    assert (counts <= careful.estimate_many(distinct)).all()
    assert (careful.table <= CountMinSketch(KEYS).table).all()
    top = filled(TopK(10), KEYS, threads=4)
    assert (counts <= top.estimate_many(distinct)).all()
    assert top.most_common() == list(zip(distinct[:10].tolist(), counts[:10].tolist(), strict=True))


def test_threads_in_a_window():
    times = np.linspace(0, 500, len(KEYS))
    for at in (times, 20):
        ours, expected = (
            filled(WindowedSketch(clock=None), KEYS, at=at, threads=n) for n in (2, 1)
        )
        assert ours.to_bytes() == expected.to_bytes()
    with pytest.raises(LateEventError, match="nothing was counted"):
        ours.update(KEYS, at=-100, threads=2)
    assert ours == expected


@pytest.mark.parametrize("position", [10, 200_000])
def test_a_fault_under_threads_leaves_a_prefix_counted(position):
    sketch = CountMinSketch()
    with pytest.raises(ValueError, match=f"position {position};"):
        sketch.update(KEYS, iter([1] * position + [-1]), threads=2)
    assert sketch == CountMinSketch(KEYS[:position])
