"""What all three classes do as Counter does, and where they differ."""

import array
import contextlib
import copy
import gc
import math
import pickle
import sys
import types
import weakref
from collections import Counter, deque

import numpy as np
import pytest
from helpers import each_class, filled, one_by_one

from countmin import CountMinSketch, IncompatibleSketchError, TopK, WindowedSketch


class Labelled(CountMinSketch):
    def __init__(self, label):
        super().__init__(width=50)
        self.label = label


@each_class
def test_adding_and_asking(new):
    sketch = new()
    assert not sketch
    sketch.add("a")
    sketch.add(key="a", count=np.uint8(2))
    sketch.add("b", 0)
    assert sketch.add_and_estimate("a", 2.0) == 5
    assert sketch
    assert (sketch["a"], sketch.estimate("a"), sketch.get("a"), sketch.total()) == (5, 5, 5, 5)
    assert (sketch["b"], sketch.get("b"), sketch.get("b", None)) == (0, 0, None)
    estimates = sketch.estimate_many(["b", "a"])
    assert (estimates.dtype, estimates.tolist()) == (np.int64, [0, 5])
    sketch.clear()
    assert sketch == new()


@pytest.mark.parametrize("sketch", [CountMinSketch(), TopK(1)])
def test_item_assignment_only_raises_counts(sketch):
    sketch["a"] += 3
    sketch["a"] = 10
    with pytest.raises(ValueError, match="lowered, here from 10 to 9"):
        sketch["a"] -= 1
    with pytest.raises(TypeError, match="cannot forget"):
        del sketch["a"]
    assert (sketch["a"], sketch.total()) == (10, 10)


@each_class
@pytest.mark.parametrize("length", [0, 5, 5000])
def test_any_iterable_of_keys_or_counts(new, length):
    keys, counts = range(length), range(10, 10 + length)
    plain, weighted = one_by_one(new(), keys), one_by_one(new(), keys, counts)
    containers = [list, tuple, iter, deque, np.array, lambda items: array.array("q", items)]
    for container in containers:
        assert filled(new(), container(keys)) == plain
        assert plain.estimate_many(container(keys)).tolist() == [plain[key] for key in keys]
        for other in [*containers, lambda items: np.array(items, object)]:
            assert filled(new(), container(keys), other(counts)) == weighted
    for mapping in (dict, Counter, types.MappingProxyType):
        assert filled(new(), mapping(dict(zip(keys, counts, strict=True)))) == weighted


@each_class
@pytest.mark.parametrize("length", [5, 2048, 4096, 9000])
def test_a_set_gives_what_its_list_gives(new, length):
    keys = {(i, "é") if i % 3 else f"{i:070}" for i in range(length)}
    sketch = filled(new(), list(keys), range(length))
    assert filled(new(), keys, range(length)).to_bytes() == sketch.to_bytes()
    assert sketch.estimate_many(frozenset(keys)).tolist() == [sketch[k] for k in frozenset(keys)]
    keys.add(None)
    sketch = new()
    with pytest.raises(TypeError, match="missing") as failure:
        sketch.update(keys)
    assert failure.value.counted == sketch.total() == list(keys).index(None)


@each_class
def test_a_generator_sees_what_it_has_yielded(new):
    sketch, seen = new(), []

    def keys():
        for _ in range(3000):
            yield "a"
            seen.append(sketch["a"])

    sketch.update(keys(), (1 for _ in range(3000)))
    assert seen == list(range(1, 3001))


@pytest.mark.parametrize("length", [None, 2, 99])
def test_a_progress_bar_is_read_once_whatever_length_it_claims(length):
    class Progress:
        def __init__(self, items):
            self.items = iter(items)

        def __len__(self):
            return length

        def __iter__(self):
            yield from self.items

    sketch = filled(CountMinSketch(), Progress("ab"), Progress([1, 2]))
    assert sketch.estimate_many(Progress("abc")).tolist() == [1, 2, 0]


def test_a_generator_may_reuse_its_buffer():
    def keys(buffer):
        for buffer[0] in b"abca":
            yield buffer

    sketch = TopK(3, keys(bytearray(1)))
    assert sketch.estimate_many(keys(bytearray(1))).tolist() == [2, 1, 1, 2]


@each_class
def test_sums(new):
    a, b, both = filled(new(), ["a"]), filled(new(), ["a", "b"]), filled(new(), ["a", "a", "b"])
    assert a + b == sum([a, b]) == filled(a.copy(), b) == both
    assert sum([a]) is not a
    assert (a.total(), b.total()) == (1, 2)
    same = a
    a += b
    assert a is same
    assert a == both != b
    a.merge(a)
    assert (a["a"], a.total()) == (4, 6)
    for operand in (1, Counter("a")):
        with pytest.raises(TypeError):
            a + operand
    with pytest.raises(TypeError, match="use update"):
        a.merge(["a"])


@pytest.mark.parametrize(
    ("a", "b", "difference"),
    [
        (
            CountMinSketch(),
            CountMinSketch(width=9, seed=1),
            r"width \(2719 and 9\), seed \(0 and 1",
        ),
        (CountMinSketch(), CountMinSketch(depth=2), "depth"),
        (CountMinSketch(), CountMinSketch(dtype="uint8"), r"dtype \(uint64 and uint8\)"),
        (CountMinSketch(), CountMinSketch(conservative=True), "conservative"),
        (CountMinSketch(), TopK(1, width=2719, depth=7), r"class \(CountMinSketch and TopK\)"),
        (WindowedSketch(), CountMinSketch(), "class"),
        (TopK(1), TopK(2), r"k \(1 and 2\)"),
        (TopK(1), TopK(1, capacity=9), "capacity"),
        (WindowedSketch(60), WindowedSketch(30, 3), "window .* buckets"),
        (WindowedSketch(width=9, depth=1), WindowedSketch(top=1, width=9, depth=1), "top"),
    ],
)
def test_a_merge_names_what_differs(a, b, difference):
    assert a != b
    b.add("a")
    with pytest.raises(IncompatibleSketchError, match=difference):
        a.merge(b)
    assert not a


@each_class
@pytest.mark.parametrize(
    "duplicate",
    [lambda s: s.copy(), copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))],
)
def test_copies_are_equal_and_independent(new, duplicate):
    sketch = filled(new(), ["a", "b", "a"])
    sketch.metadata = {"offsets": [1]}
    twin = duplicate(sketch)
    assert (twin, twin.metadata) == (sketch, sketch.metadata)
    twin.add("a")
    twin.metadata["offsets"].append(2)
    assert (sketch["a"], twin["a"], sketch.metadata) == (2, 3, {"offsets": [1]})


def test_a_subclass_keeps_its_type_and_attributes():
    sketch = filled(Labelled("mine"), ["a"])
    for twin in (sketch.copy(), pickle.loads(pickle.dumps(sketch))):
        assert (type(twin), twin.label, twin["a"]) == (Labelled, "mine", 1)


@each_class
def test_what_a_sketch_cannot_do_says_what_to_use(new):
    sketch = new()
    with pytest.raises(TypeError, match="TopK"):
        list(sketch)
    with pytest.raises(TypeError, match="Bloom"):
        assert 5 in sketch
    for one_key in ("text", b"text", bytearray(2), 5):
        for call in (sketch.update, sketch.estimate_many):
            with pytest.raises(TypeError, match=r"use add\(\)"):
                call(one_key)
    for call in (len, hash, reversed):
        with pytest.raises(TypeError):
            call(sketch)


@each_class
def test_the_table_starts_a_cache_line(new):
    sketches = [new(width=width, depth=3) for width in range(1, 40)]
    assert {sketch.table.ctypes.data % 64 for sketch in sketches} == {0}


@each_class
def test_the_table_is_a_live_read_only_view_that_outlives_the_name(new):
    sketch = new(width=100, depth=3)
    sketch.add("a")
    table = sketch.table
    sketch.add("a")
    assert (table.shape, table.sum()) == ((3, 100), 6)
    with pytest.raises(ValueError, match="read-only"):
        table[0, 0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        table.flags.writeable = True
    reference = weakref.ref(sketch)
    del sketch
    gc.collect()
    assert table.sum() == 6
    del table
    gc.collect()
    assert reference() is None


def test_sizing():
    sketch = CountMinSketch(["a"])
    assert repr(sketch) == (
        "<CountMinSketch dtype=uint64 conservative=False width=2719 depth=7 seed=0 total=1 noise~0>"
    )
    assert sketch.nbytes == 2719 * 7 * 8 < sys.getsizeof(sketch)
    for epsilon, delta in [(0.01, 0.01), (1e-4, 1e-6), (0.9, 0.9)]:
        sketch = CountMinSketch(epsilon=epsilon, delta=delta)
        assert sketch.width == math.ceil(math.e / epsilon)
        assert sketch.depth == math.ceil(math.log(1 / delta))
    for size in range(3, 65):
        sketch = CountMinSketch(width=size * 7, depth=size)
        assert CountMinSketch(epsilon=sketch.epsilon, delta=sketch.delta) == sketch
    assert CountMinSketch(memory=2**17, depth=4, dtype="uint32").width == 8192


@each_class
def test_memory_is_a_ceiling_that_is_nearly_reached(new):
    assert 99_000 < new(memory=100_000).nbytes <= 100_000


def test_a_write_after_a_read_sees_what_came_between():
    key, equal = "a key", "".join(["a ", "key"])
    for between, expected in [
        (lambda s: None, 3),
        (lambda s: s.add(equal), 3),
        (lambda s: s.update([equal] * 60, [0] * 59 + [1]), 3),
        (lambda s: s.clear(), 3),
        (lambda s: s["other"], 3),
        (lambda s: s.merge(s), 4),
    ]:
        sketch = CountMinSketch()
        sketch[key] += 2
        read = sketch[key]
        between(sketch)
        with contextlib.suppress(ValueError):  # it would be lowered
            sketch[key] = read + 1
        assert sketch[key] == sketch.total() == expected


def test_results_that_are_kept_never_change():
    sketch = CountMinSketch({key: 1000 + key for key in range(50)})
    kept = [(sketch[key], sketch.estimate(key), sketch.total()) for key in range(50)]
    assert kept == [(1000 + key, 1000 + key, 51_225) for key in range(50)]


@pytest.mark.parametrize(
    "size", [2**20, 2.0**20, "1M", "1 MiB", "1024kb", "0.0009765625G", "1048576"]
)
def test_memory_takes_sizes(size):
    assert (
        CountMinSketch(memory=size, depth=4).nbytes == TopK(1, memory=size, depth=4).nbytes == 2**20
    )


@pytest.mark.parametrize("new", [CountMinSketch, lambda **options: TopK(1, **options)])
def test_an_increment_is_not_lost_to_another_process(new, tmp_path):
    with new(shared=tmp_path / "s") as ours, new(shared=tmp_path / "s") as theirs:
        for between in (1, 5):
            read = ours["a", 1]
            theirs.add(("a", 1), between)
            ours["a", 1] = read + 1
        assert ours["a", 1] == 8
        ours.add(("a", 1))
        ours["a", 1] = 20
        assert ours["a", 1] == 20
