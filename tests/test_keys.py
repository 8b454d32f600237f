import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import os
import pathlib
import pickle
import random

import numpy as np
import pytest
from helpers import ODD_KEYS, each_class, filled, one_by_one
from model import Model

from countmin import CountMinSketch, TopK


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 7


Point = collections.namedtuple("Point", "x y")


@each_class
def test_distinct_keys_are_counted_apart(new):
    sketch = one_by_one(new(), ODD_KEYS, range(1, 100))
    assert [sketch[key] for key in ODD_KEYS] == list(range(1, len(ODD_KEYS) + 1))


@pytest.mark.parametrize(
    "spellings",
    [
        [7, 7.0, np.int8(7), np.uint64(7), np.float16(7), np.longdouble(7), Level.HIGH],
        [1, True, np.True_, 1.0],
        [0, -0.0, False],
        [2**64 - 1, np.uint64(2**64 - 1)],
        [2**63, 2.0**63, np.float32(2**63)],
        [-(2**63), -(2.0**63), np.int64(-(2**63))],
        [int(1e300), 1e300],
        [0.5, np.float32(0.5), np.longdouble(0.5)],
        ["red", b"red", bytearray(b"red"), memoryview(b"r-e-d")[::2], Colour.RED, np.str_("red")],
        [b"red", np.bytes_(b"red"), np.void(b"red")],
        [b"", bytearray(), memoryview(np.zeros((0, 3)))],
        [b"\0\2\1\3", memoryview(np.arange(4, dtype="u1").reshape(2, 2).T)],
        ["é😀", "é😀".encode(), np.str_("é😀")],
        [(1, "a"), (1.0, b"a"), Point(True, "a"), np.array([(1, "a")], "i4,U1")[0]],
    ],
    ids=lambda spellings: ascii(spellings[0])[:12],
)
def test_one_key_has_many_spellings(spellings):
    assert CountMinSketch(spellings)[spellings[0]] == len(spellings)
    assert TopK(3, spellings * 20).most_common() == [(spellings[0], 20 * len(spellings))]


def test_integers_and_whole_floats_at_every_boundary():
    numbers = [
        sign * 2**bits + step for bits in range(140) for sign in (1, -1) for step in (-1, 0, 1)
    ]
    floats = [
        sign * scale * 2.0**bits for bits in range(1023) for sign in (1, -1) for scale in (1, 1.5)
    ]
    for keys in (numbers, floats, np.array(floats)):
        model = one_by_one(Model(997, 2), np.asarray(keys, object))
        assert CountMinSketch(keys, width=997, depth=2).table.tolist() == model.rows


def test_text_is_the_same_key_once_python_has_cached_its_utf8():
    keys = ["é" * length for length in range(1, 200)]
    before = CountMinSketch(keys)
    pickle.dumps(keys)  # fills the cache
    assert CountMinSketch(keys) == one_by_one(CountMinSketch(), keys) == before


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is double here")
def test_long_doubles_are_not_rounded():
    keys = np.array([1, 3 * 2**60], np.longdouble) / 3 + [0, 1]
    sketch = TopK.from_bytes(filled(TopK(2), keys, [2, 1]).to_bytes())
    assert sketch.most_common() == [(keys[0], 2), (2**60 + 1, 1)]
    assert sketch[1 / 3] == sketch[2**60] == 0


@each_class
@pytest.mark.parametrize(
    "key",
    [
        [1],
        {1},
        {1: 2},
        1j,
        fractions.Fraction(1, 3),
        datetime.time(1),
        pathlib.PurePath("a"),
        np.zeros(1),
        np.array(1),
        dataclasses.make_dataclass("Route", ["start"])("here"),
    ],
    ids=lambda key: type(key).__name__,
)
def test_other_types_are_refused_by_name_with_a_conversion_that_works(new, key):
    sketch = new()
    for call in (sketch.add, sketch.estimate, sketch.bounds, lambda key: sketch.add((1, key))):
        with pytest.raises(TypeError, match=f"type {type(key).__name__}: convert it") as caught:
            call(key)
    assert not sketch
    conversion = str(caught.value).partition("convert it with ")[2]
    sketch.add(eval(conversion, {"key": key, "os": os, "dataclasses": dataclasses}))


@pytest.mark.parametrize(
    "missing",
    [
        *(None, float("nan"), np.float32("nan"), np.datetime64("NaT", "s"), np.ma.masked),
        *(np.timedelta64("NaT", "Y"), decimal.Decimal("-NaN"), decimal.Decimal("sNaN")),
    ],
    ids=lambda missing: type(missing).__name__,
)
def test_a_missing_value_raises_alone_and_is_none_in_a_tuple(missing):
    sketch = TopK(1)
    for call in (sketch.add, sketch.estimate, lambda key: sketch.update([key] * 100)):
        with pytest.raises((TypeError, ValueError), match="missing value"):
            call(missing)
    sketch.update([("a", missing, (missing,))] * 100)
    assert sketch.most_common() == [(("a", None, (None,)), 100)]


def test_tuples_have_limits():
    key = "leaf"
    for _ in range(32):
        key = (key,)
    assert TopK.from_bytes(TopK(1, [key]).to_bytes()).most_common() == [(key, 1)]
    with pytest.raises(ValueError, match="nest at most 32"):
        CountMinSketch().add((key,))
    doubling = "leaf"
    for _ in range(32):
        doubling = (doubling, doubling)
    with pytest.raises(ValueError, match="16 MiB"):
        CountMinSketch().add(doubling)


def test_long_integers_of_every_length():
    chance = random.Random(0)
    numbers = [
        sign * (chance.getrandbits(bits) >> zeros << zeros | 1 << bits) + step
        for bits in range(55, 500)
        for zeros in (0, 60, 120, bits)
        for sign, step in ((1, 0), (1, -1), (-1, 0), (-1, -1))
    ]
    model = one_by_one(Model(9973, 2), [*numbers, *zip(numbers)])
    assert (
        CountMinSketch([*numbers, *zip(numbers)], width=9973, depth=2).table.tolist() == model.rows
    )


def test_every_character_in_every_width_of_string():
    limits = (0x100, 0x10000, 0x110000)
    keys = [
        "".join(map(chr, range(start, min(start + 125 + start % 4, limit))))
        for limit in limits
        for start in range(1, limit, 125)
    ]
    encoded = CountMinSketch([key.encode("utf-8", "surrogatepass") for key in keys])
    assert CountMinSketch(keys) == CountMinSketch(np.array(keys)) == encoded


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdg")
def test_numpy_scalars_are_their_values(code):
    limits = np.iinfo(code) if np.dtype(code).kind in "iu" else None
    array = np.array([limits.min, limits.max, 1] if limits else [-2.5, 0, 6e4], code)
    values = array.astype(float if code == "g" else code).tolist()
    for wrap in (list, lambda keys: list(zip(keys))):
        assert TopK(3, wrap(array) * 20).to_bytes() == TopK(3, wrap(values) * 20).to_bytes()


def test_a_subclass_cannot_send_the_encoder_in_circles():
    class Void(np.void):
        def item(self):
            return self

        tobytes = item

    class Wide(np.longdouble):
        def as_integer_ratio(self):
            return self, 1

    third = np.longdouble(1) / 3
    keys = [np.zeros(1, (Void, 2))[0], Wide(third)]
    assert list(map(type, keys)) == [Void, Wide]
    assert CountMinSketch(keys) == CountMinSketch([b"\0\0", third])
