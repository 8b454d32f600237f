"""Dates, times, decimals, UUIDs, addresses and enums: one value is one key, and comes back."""

import datetime as dt
import enum
import ipaddress as ip
import pickle
import random
import struct
import uuid
import zoneinfo
from decimal import Decimal, localcontext

import numpy as np
import pytest
from helpers import each_class, filled, one_by_one, python
from key_model import encode_key
from model import Model

from countmin import CountMinSketch, TopK
from countmin._keys.decoding import decode_key

UTC = dt.timezone.utc
KEYS = [
    *(dt.date(1970, 1, 1), dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=UTC), 0),
    *(dt.timedelta(), uuid.UUID(int=0), bytes(16), ip.ip_address(0), ip.IPv6Address(0)),
    *(dt.date.min, dt.date.max, dt.datetime.min, dt.datetime.max, dt.timedelta.min),
    *(dt.timedelta.max, uuid.UUID(int=2**128 - 1), uuid.UUID(int=3**80), Decimal("0.1"), 0.1),
    *(Decimal("-1e-400"), Decimal(10**400), Decimal("-Infinity"), Decimal(2.0**-1074)),
    *map(ip.ip_address, ["10.0.0.0", "255.255.255.255", "::ffff:10.0.0.0", "fe80::", "fe80::%é"]),
    *map(ip.ip_network, ["10.0.0.0/8", "10.0.0.0/32", "fe80::/10", "fe80::%1/10"]),
    *map(ip.ip_interface, ["10.0.0.0/8", "10.1.2.3/8", "fe80::/10", "fe80::1%eth0/64"]),
    *((None,), (None, None), ((None,),), (), (dt.date(1970, 1, 1),), (ip.ip_address(0), None)),
]


class Shape(enum.Enum):
    DAY = dt.date(2024, 2, 29)
    SQUARE = (2, 2)
    NAME = "name"
    NOTHING = None


class Moment(dt.datetime):
    pass


class Summer(dt.tzinfo):
    def utcoffset(self, moment):
        return dt.timedelta(hours=2 - moment.fold)


def assert_as_modelled(keys):
    expected = one_by_one(Model(9973, 2), keys).rows
    for container in (list, iter):
        assert CountMinSketch(container(keys), width=9973, depth=2).table.tolist() == expected
    top = TopK.from_bytes(TopK(len(keys), keys).to_bytes())
    assert {hot.key for hot in top.ranking()} == set(keys)


@each_class
def test_each_is_a_key_of_its_own(new):
    sketch = one_by_one(new(), KEYS, range(1, 100))
    assert [sketch[key] for key in KEYS] == list(range(1, len(KEYS) + 1))
    assert filled(new(), KEYS * 9).to_bytes() == one_by_one(new(), KEYS * 9).to_bytes()


def test_each_is_encoded_as_specified_and_comes_back_as_its_type():
    assert_as_modelled([*KEYS, *((key, "a") for key in KEYS)])
    top = TopK.from_bytes(filled(TopK(99), KEYS, range(len(KEYS), 0, -1)).to_bytes())
    assert [(type(key), key) for key, _ in top.most_common()] == [(type(key), key) for key in KEYS]


@pytest.mark.parametrize(
    "spellings",
    [
        [7, Decimal("7.0"), Decimal("700e-2"), Decimal("0.07E+2")],
        [0, Decimal("-0.00"), Decimal("0e50")],
        [0.5, Decimal("0.50")],
        [Decimal("1.1"), Decimal("1.10000000000000000000000000000000000000000")],
        [float("inf"), Decimal("inf")],
        [dt.date(2024, 2, 29), np.datetime64("2024-02-29"), Shape.DAY],
        [dt.date(2024, 2, 1), np.datetime64("2024-02")],
        [
            *(dt.datetime(1970, 1, 1, 1), Moment(1970, 1, 1, 1), np.datetime64(1, "h")),
            *(np.datetime64(3600 * 10**9, "ns"), np.datetime64(3600 * 10**12, "ps")),
        ],
        [
            dt.datetime(2024, 1, 1, 23, tzinfo=UTC),
            dt.datetime(2024, 1, 2, 8, tzinfo=dt.timezone(dt.timedelta(hours=9))),
            dt.datetime(2024, 1, 2, 1, tzinfo=Summer()),
            Moment(2024, 1, 2, 0, tzinfo=Summer(), fold=1),
        ],
        [dt.timedelta(days=-7), np.timedelta64(-1, "W"), np.timedelta64(-7 * 86400_000, "ms")],
        [(2, 2), Shape.SQUARE],
        [("name", None), (Shape.NAME, Shape.NOTHING)],
    ],
    ids=lambda spellings: ascii(spellings[0])[:30],
)
def test_one_key_has_many_spellings(spellings):
    assert CountMinSketch(spellings)[spellings[0]] == len(spellings)
    assert TopK(3, spellings[::-1] * 20).most_common() == [(spellings[0], 20 * len(spellings))]


def test_dates_and_times_throughout_the_calendar():
    chance = random.Random(0)
    days = [*range(1, 800), *range(730_000, 731_500), *chance.sample(range(2, 3_652_000), 1000)]
    assert_as_modelled(list(map(dt.date.fromordinal, days)))
    spans = [dt.timedelta(day, 0, chance.randrange(86400 * 10**6)) for day in days[-1000:]]
    moments = [dt.datetime.min + span for span in spans]
    zones = [dt.timezone(dt.timedelta(seconds=chance.uniform(-8e4, 8e4))) for _ in spans]
    aware = [moment.replace(tzinfo=zone) for moment, zone in zip(moments, zones, strict=True)]
    assert_as_modelled([*spans, *(-span for span in spans), *moments, *aware])


def test_decimals_of_every_size_whatever_the_context():
    chance = random.Random(0)
    numbers = [
        Decimal(f"{sign}{(chance.getrandbits(bits) | 1 << bits) * factor**power}e{exponent}")
        for bits in (0, 5, 30, 31, 32, 52, 53, 62, 63, 64, 95, 112, 113, 127, 300)
        for factor, power in ((1, 0), (5, 1), (5, 7), (10, 7), (2, 7), (5, 40))
        for exponent in (0, 30, -1, -7, -8, -40)
        for sign in "+-"
    ]
    with localcontext() as context:
        context.prec, context.capitals = 3, 0
        context.traps = dict.fromkeys(context.traps, True)
        top = TopK(len(numbers), numbers)
        listed = {hot.key for hot in top.ranking()}
    assert listed == set(numbers)
    assert_as_modelled(numbers)


def test_decimals_have_limits():
    keys = [Decimal(f"{'9' * 10_000}e{exponent}") for exponent in (10_000, -10_000)]
    top = TopK.from_bytes(TopK(2, keys).to_bytes())
    assert [top[key] for key, _ in top.most_common()] == [1, 1]
    for text in ("1e999999999999999999", "1e-10001", "1" * 10**6):
        with pytest.raises(ValueError, match="at most 10000 digits"):
            top.add(Decimal(text))


def test_whole_decimals_are_counts():
    sketch = filled(CountMinSketch(), ["a", "a"], [Decimal("2.00"), Decimal("1e3")])
    for count, error, advice in [
        ("0.5", ValueError, "whole number, not 0.5: scale"),
        ("sNaN", ValueError, "fill in"),
        ("-1", ValueError, "negative"),
        ("1e999999999", OverflowError, "exceed"),
        ("0." + "1" * 10**5, ValueError, "^.{0,300}$"),
    ]:
        with pytest.raises(error, match=advice):
            sketch.add("a", Decimal(count))
    assert sketch["a"] == sketch.total() == 1002


def test_objects_whose_insides_are_wrong_are_refused():
    loop = enum.Enum("Loop", "SELF").SELF
    loop._value_ = loop
    address = ip.ip_address(0)
    for address._ip in (-1, 2**32, 2**200, "text"):
        with pytest.raises(ValueError, match="32 bits"):
            CountMinSketch().add(address)
    with pytest.raises(ValueError, match="leads back"):
        CountMinSketch().add(loop)
    with pytest.raises(ValueError, match=r"Shape\.NOTHING has no value"):
        CountMinSketch(np.array([Shape.NOTHING], object))


def test_nanoseconds_come_back_without_pandas():
    program = """if True:
        import numpy as np, pickle, sys
        from countmin import TopK
        from countmin._keys.decoding import decode_key
        for tag in 6, 7, 8:
            data = bytes([tag]) + (1001).to_bytes(12, "little")
            key = pickle.loads(pickle.dumps(decode_key(3, data, bytes([7]))))
            assert TopK(1, [key]).most_common() == [(key, 1)] and "pandas" not in sys.modules
            print(type(key).__name__, getattr(key, "utc", key))
    """
    assert python("-c", program).stdout.splitlines() == [
        "datetime64 1970-01-01T00:00:00.000001001",
        "Instant 1970-01-01T00:00:00.000001001",
        "timedelta64 1001 nanoseconds",
    ]


def test_an_instant_before_year_one_comes_back():
    key = dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=1)))
    top = TopK(1, [key])
    assert top[pickle.loads(pickle.dumps(top.most_common()[0][0]))] == 1


def test_stored_keys_decode_only_from_their_one_encoding():
    chance, decoded = random.Random(0), 0
    for key in KEYS * 100:
        kind, data = encode_key(key)
        data = bytearray(
            data[: chance.choice([999, 999, 999, 13, 5, 1])] + b"\0" * (chance.random() < 0.1)
        )
        if data:
            data[chance.randrange(len(data))] = chance.choice(
                [0, 4, 9, 12, 255, chance.getrandbits(8)]
            )
        try:
            found = decode_key(kind, bytes(data), bytes([chance.choice([6, 7])]))
        except (ValueError, OverflowError, struct.error):
            continue
        decoded += 1
        if type(found).__module__.partition(".")[0] not in ("numpy", "pandas", "countmin"):
            assert encode_key(found) == (kind, data)
    assert decoded > 500


def test_a_time_zone_with_rules_or_with_a_bad_offset():
    class Zone(dt.tzinfo):
        def utcoffset(self, moment):
            return [None, "an hour", dt.timedelta(days=2)][moment.hour]

    assert CountMinSketch([dt.datetime(2024, 1, 1, tzinfo=Zone())])[dt.datetime(2024, 1, 1)] == 1
    for hour in (1, 2):
        with pytest.raises(ValueError, match="less than a day"):
            CountMinSketch().add(dt.datetime(2024, 1, 1, hour, tzinfo=Zone()))
    if "Europe/Paris" in zoneinfo.available_timezones():
        twice = dt.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
        top = TopK(2, [twice, twice, twice.replace(fold=1)] * 20)
        assert [(key.hour, count) for key, count in top.most_common()] == [(0, 40), (1, 20)]
