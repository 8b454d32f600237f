"""Bad input gets a clear error, and loses nothing."""

import itertools
import signal

import numpy as np
import pytest
from helpers import MAX, each_class, filled

from countmin import CountMinSketch, TopK, WindowedSketch

NAN = float("nan")


@each_class
@pytest.mark.parametrize(
    ("name", "values"),
    {
        "width": [0, -1, 2**32 + 1, 2**61, 10**5000, 1.5, "9", True],
        "depth": [0, 65, 2**32 + 1],
        "epsilon": [0, 1, -0.1, NAN, 1e-300, "0.1"],
        "delta": [0, 1, NAN, 1e-300],
        "memory": [0, 7, 2**70, "1 lot", "-1M", 1.5],
        "seed": [-1, 2**64, 0.5, None],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters(new, name, values):
    for value in values:
        with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
            new(**{name: value})


@each_class
def test_parameters_that_conflict(new):
    for a, b in [
        ("epsilon", "width"),
        ("epsilon", "memory"),
        ("width", "memory"),
        ("delta", "depth"),
    ]:
        with pytest.raises(ValueError, match=f"{a} and {b}"):
            new(**{a: 0.1, b: 9})


def test_bad_options():
    for dtype in ("int32", "float64", "no such", None):
        with pytest.raises(ValueError, match="dtype must"):
            CountMinSketch(dtype=dtype)
    with pytest.raises(TypeError, match="conservative must"):
        CountMinSketch(conservative="no")
    for threads in (0, -1, 1.5, None, 10**6):
        with pytest.raises((TypeError, ValueError), match="threads must"):
            CountMinSketch().update(["a"], threads=threads)


@each_class
@pytest.mark.parametrize(
    ("count", "error", "cause"),
    [
        (-1, ValueError, "negative"),
        (1.5, ValueError, "whole number"),
        (NAN, ValueError, "whole number"),
        (float("inf"), ValueError, "whole number"),
        (2**64, OverflowError, "exceed"),
        (2.0**64, OverflowError, "exceed"),
        (None, TypeError, "integer"),
    ],
)
def test_a_bad_count_changes_nothing(new, count, error, cause):
    sketch = new()
    with pytest.raises(error, match=cause):
        sketch.add("a", count)
    counts = [1] * 5000 + [count]
    for keys, container in itertools.product((np.arange(5001), ["a"] * 5001), (list, np.array)):
        with pytest.raises(error, match=f"{cause}.*position 5000; nothing was counted"):
            sketch.update(keys, container(counts))
    assert sketch == new()


@each_class
@pytest.mark.parametrize("keys", [np.arange, lambda n: ["a"] * n, lambda n: iter(range(n))])
def test_a_bad_count_in_a_stream_keeps_what_came_before(new, keys):
    sketch = new()
    with pytest.raises(ValueError, match=r"negative.*position 3000; the 3000 before it were"):
        sketch.update(keys(4000), iter([2] * 3000 + [-1] * 1000))
    assert sketch.total() == 6000
    with pytest.raises(ValueError, match="the 1 before it was counted"):
        sketch.update({"a": 5, "b": -1})
    assert sketch.total() == 6005


@each_class
def test_counts_of_another_length_or_type(new):
    sketch = new()
    with pytest.raises(ValueError, match="3 keys but 2 counts"):
        sketch.update(np.arange(3), [1, 2])
    for counts in (3, "123", {1, 2, 3}, np.array(["1", "2", "3"])):
        with pytest.raises(TypeError, match="counts must be"):
            sketch.update([1, 2, 3], counts)
    with pytest.raises(TypeError, match="mapping"):
        sketch.update({"a": 1}, [1])
    assert not sketch
    for keys in (list, iter):
        with pytest.raises(ValueError, match=r"fewer counts than keys.*the 2 before"):
            sketch.update(keys([1, 2, 3]), iter([1, 1]))
        with pytest.raises(ValueError, match="more counts than keys"):
            sketch.update(keys([1]), iter([1, 1]))
    assert sketch.total() == 6


@each_class
@pytest.mark.parametrize("position", [0, 2, 2048, 5000])
@pytest.mark.parametrize("container", [list, iter, lambda keys: np.array(keys, object)])
def test_a_bad_key_keeps_what_came_before(new, position, container):
    keys, sketch = [*map(str, range(position)), object(), "c"], new()
    with pytest.raises(TypeError, match=f"object.*position {position};") as caught:
        sketch.update(container(keys))
    assert caught.value.counted == position
    assert sketch == filled(new(), keys[:position])
    with pytest.raises(TypeError, match=f"position {position}\\)"):
        sketch.estimate_many(container(keys))


def test_a_generators_own_error_keeps_its_message():
    def keys():
        yield from "ab"
        raise ValueError("mine")

    sketch = CountMinSketch()
    with pytest.raises(ValueError, match="mine") as caught:
        sketch.update(keys())
    assert (str(caught.value), caught.value.counted, sketch.total()) == ("mine", 2, 2)
    assert "the 2 before it were counted" in caught.value.__notes__[0]


@each_class
def test_large_counts_are_exact(new):
    sketch = new()
    for key, counts in {"a": [2**53, 1], "b": [2**32], "c": [10**18]}.items():
        for count in counts:
            sketch.add(key, count)
        assert sketch[key] == sum(counts)


@each_class
def test_overflow_changes_nothing(new):
    full, half = filled(new(), {"a": MAX}), filled(new(), {"a": 2**63})
    keys = np.arange(5000)
    attempts = [
        (full, lambda s: s.add("b")),
        (full, lambda s: s.add_and_estimate("b")),
        (full, lambda s: s.update(["b"])),
        (full, lambda s: s.update(iter("b"))),
        (half, lambda s: s.merge(s)),
        (half, lambda s: s.merge(s.copy())),
        (filled(new(), {"a": MAX - 4999}), lambda s: s.update(keys)),
        (new(), lambda s: s.update(keys, np.full(5000, 2**52))),
        (new(), lambda s: s.update([1, 2], [MAX, 1])),
    ]
    for sketch, attempt in attempts:
        before = sketch.to_bytes()
        with pytest.raises(OverflowError, match=r"2\*\*64 - 1"):
            attempt(sketch)
        assert sketch.to_bytes() == before
        sketch.copy().add("b", MAX - sketch.total())


@each_class
def test_a_failed_batch_gives_back_the_room_it_reserved(new):
    sketch = new()
    with pytest.raises(TypeError):
        sketch.update(["a", object()], [1, MAX - 1])
    sketch.add("a", MAX - 1)
    assert sketch["a"] == MAX


def test_the_counts_of_missing_keys_do_not_overflow():
    assert filled(CountMinSketch(), np.array([1, NAN]), [MAX, MAX])[1] == MAX


def test_overflow_in_a_stream_keeps_what_fits():
    sketch = CountMinSketch()
    with pytest.raises(OverflowError, match="the 3 before it"):
        sketch.update(np.arange(100), iter([2**62] * 100))
    assert sketch.total() == 3 * 2**62


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize(
    ("keys", "threads"),
    [
        (np.broadcast_to(7, 2**40), 1),
        (np.broadcast_to(7, 2**40), 2),
        (np.broadcast_to(np.array(b"x" * 10**5), 2**30), 1),
        (np.broadcast_to(np.array(b"x" * 10**5), 2**30), 2),
        (np.broadcast_to(np.array("a", object), 2**40), 1),
        (itertools.repeat(7), 1),
    ],
)
def test_ctrl_c_stops_a_batch_and_says_how_far_it_got(keys, threads):
    sketch = CountMinSketch()

    def press_once_started(_signal, _frame):
        if sketch:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, press_once_started)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        with pytest.raises(KeyboardInterrupt, match="before it were counted") as caught:
            sketch.update(keys, threads=threads)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert caught.value.counted == sketch.total() == sketch.table[0].sum() > 0
    if getattr(keys, "itemsize", 0) > 100:  # it did not wait for a batch of millions to end
        assert sketch.total() < 2**20


@pytest.mark.parametrize("cls", [CountMinSketch, TopK, WindowedSketch])
def test_a_sketch_that_was_never_initialised(cls):
    sketch = cls.__new__(cls)
    calls = [
        *(lambda name=name: getattr(sketch, name)("a") for name in ("add", "estimate", "bounds")),
        *(lambda name=name: getattr(sketch, name)(["a"]) for name in ("update", "estimate_many")),
        *(lambda name=name: getattr(sketch, name) for name in ("table", "nbytes", "saturated")),
        *(sketch.total, sketch.clear, sketch.copy, sketch.to_bytes, sketch.error_bound),
        lambda: CountMinSketch().merge(sketch),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="not initialised"):
            call()


def test_a_sketch_is_initialised_once():
    sketch = CountMinSketch(["a"])
    with pytest.raises(RuntimeError, match="once"):
        sketch.__init__(width=5)
    assert sketch["a"] == 1
