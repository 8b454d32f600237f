"""Lists of objects: keys that are put off or remembered, and lists that change meanwhile."""

import random
import sys
import weakref

import numpy as np
import pytest
from helpers import ODD_KEYS, each_class, filled, one_by_one
from model import Model

from countmin import CountMinSketch, TopK

COSTLY = ["x" * 64, b"y" * 500, "é" * 9, "語" * 300, ("a", 1, (2.5,)), 10**40]


def meddler(action):
    """The key 0.5, whose conversion runs `action`."""

    class Meddler(np.float32):
        def __float__(self):
            action()
            return 0.5

    return Meddler(0.5)


def copy_of(key):
    if isinstance(key, tuple):
        return (*key,)[:-1] + key[-1:]
    return key[:1] + key[1:] if isinstance(key, str | bytes) else key + 0


@each_class
@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_types_gives_what_single_adds_give(new, seed):
    chance = random.Random(seed)
    pool = [*ODD_KEYS, *COSTLY, "é" * 20_000]
    keys = [
        key if chance.random() < 0.5 else copy_of(key)
        for _ in range(60)
        for key in chance.choices(chance.sample(pool, 3), k=chance.choice([1, 5, 300]))
    ]
    expected = one_by_one(new(), keys)
    for container in (list, iter, lambda keys: np.fromiter(keys, object)):
        assert filled(new(), container(keys)).to_bytes() == expected.to_bytes()
        assert expected.estimate_many(container(keys)).tolist() == [expected[key] for key in keys]


@pytest.mark.parametrize("container", [list, iter])
def test_more_shared_objects_than_are_remembered(container):
    pool = [f"{i:070}" for i in range(20_000)]
    model = one_by_one(Model(997, 2), pool, [6] * len(pool))
    assert CountMinSketch(container(pool * 6), width=997, depth=2).table.tolist() == model.rows


@each_class
@pytest.mark.parametrize("container", [list, iter])
def test_a_batch_keeps_no_reference_even_when_it_fails(new, container):
    keys = list(map(copy_of, COSTLY))
    before = list(map(sys.getrefcount, keys))
    for call in (new().update, new().estimate_many):
        call(container(keys * 500))
        with pytest.raises(TypeError):
            call(container([*keys * 500, object()]))
    assert list(map(sys.getrefcount, keys)) == before


def test_an_object_at_a_freed_address_is_not_taken_for_the_last():
    def keys():
        for i in range(3000):
            yield from [f"{i:070}"] * 8

    assert CountMinSketch(keys()) == one_by_one(CountMinSketch(), keys())


def test_a_batch_recalls_nothing_from_the_one_before():
    keys = [f"{i:070}" for i in range(3000)] * 6
    for seed in range(3):
        assert CountMinSketch(keys, seed=seed) == one_by_one(CountMinSketch(seed=seed), keys)


def test_batches_within_batches_have_memory_of_their_own():
    sketches, keys = [TopK(5) for _ in range(8)], [*COSTLY, "語" * 50_000] * 20

    def count(level):
        inner = [] if level == 7 else [meddler(lambda: count(level + 1))]
        sketches[level].update([*keys, *inner, *keys])

    count(0)
    expected = one_by_one(TopK(5), [*keys, 0.5, *keys])
    assert sketches[:7] == [expected] * 7


def test_a_shared_tuple_that_holds_a_buffer_is_read_each_time():
    buffer = bytearray(1)
    keys = [("x" * 70, buffer)] * 600

    def changing():
        for index, key in enumerate(keys):
            buffer[0] = index % 3
            yield key

    assert CountMinSketch(changing())["x" * 70, b"\2"] == 200


def test_a_generators_long_keys_are_not_all_held():
    class Text(str):
        pass

    alive, most = weakref.WeakSet(), 0

    def keys():
        nonlocal most
        for i in range(300):
            key = Text(f"{i:01000000}")
            alive.add(key)
            most = max(most, len(alive))
            yield from [key] * 8

    assert CountMinSketch(keys()).total() == 2400
    assert most < 20


CHANGES = {
    "emptied": list.clear,
    "halved": lambda keys: keys.__delitem__(slice(len(keys) // 2, None)),
    "grown": lambda keys: keys.extend(f"a later key, number {i}" for i in range(5000)),
    "replaced": lambda keys: keys.__setitem__(
        slice(None), [("other", i) for i in range(len(keys))]
    ),
}


@each_class
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("length", [10, 300, 5000])
@pytest.mark.parametrize("spell", ["a key of some length {}".format, lambda i: ("é" * 20, i)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_list_that_changes_size_during_update(new, change, length, spell, weighted):
    keys, sketch, place = list(map(spell, range(length))), new(), length // 3
    keys[place] = meddler(lambda: CHANGES[change](keys))
    try:
        sketch.update(keys, [1] * length if weighted else None)
    except ValueError as error:
        assert weighted and "counts than keys" in str(error)
        assert error.counted == sketch.total()
    assert set(sketch.table.sum(axis=1)) == {sketch.total()}
    assert sketch.estimate_many([*map(spell, range(place)), 0.5]).all()
    if not weighted and change in ("grown", "replaced"):
        assert sketch.total() == len(keys)
    if isinstance(sketch, TopK):  # no candidate was read from freed memory
        known = {
            0.5,
            *map(spell, range(length)),
            *(key for key in keys if type(key) in (str, tuple)),
        }
        assert {hot.key for hot in sketch.ranking(1000)} <= known


@each_class
@pytest.mark.parametrize("change", CHANGES)
def test_a_list_that_changes_size_during_estimate_many(new, change):
    keys = [f"a key of some length {i}" for i in range(5000)]
    sketch = filled(new(), keys)
    keys[100] = meddler(lambda: CHANGES[change](keys))
    assert sketch.estimate_many(keys)[:100].all()


@each_class
@pytest.mark.parametrize("bad", [None, object(), ("a", object())])
def test_a_bad_key_among_keys_that_were_put_off(new, bad):
    keys = [key for i in range(700) for key in (i, (i, "é"), str(i))]
    sketch = new()
    with pytest.raises((TypeError, ValueError), match="position 1000;"):
        sketch.update([*keys[:1000], bad, *keys[1000:]])
    assert sketch == one_by_one(new(), keys[:1000])


@each_class
@pytest.mark.parametrize("wrap", [lambda key: key, lambda key: (key,)])
def test_an_item_that_is_replaced_before_its_turn_counts_as_the_new_one(new, wrap):
    keys = ["old"] * 100
    keys[10] = wrap(meddler(lambda: keys.__setitem__(11, "new")))
    assert filled(new(), keys) == filled(new(), [wrap(0.5), "new", *["old"] * 98])


@each_class
def test_a_list_that_is_emptied_counts_up_to_there(new):
    keys = [f"key number {i} of many" for i in range(100)]
    expected = filled(new(), [*keys[:60], 0.5])
    keys[60] = meddler(keys.clear)
    assert filled(new(), keys) == expected


@pytest.mark.parametrize("container", [list, iter])
def test_shared_objects_that_stop_recurring_and_start_again(container):
    distinct = [(i, "x" * 70) for i in range(9000)]
    others = distinct * 5  # so that each looks as if it may come again
    keys = [*distinct, *distinct[:20] * 500, *others[:9000]]
    assert CountMinSketch(container(keys)) == one_by_one(CountMinSketch(), keys)
