import math
import pickle
import random
import time
from collections import Counter
from datetime import datetime, timedelta, timezone
from fractions import Fraction

import numpy as np
import pytest
from helpers import MAX, Clock, check_guarantees, filled, stopped

import countmin
from countmin import CountMinSketch, LateEventError, TopK, WindowedSketch


class ExactWindow:
    """Keeps every event. Times are multiples of 1/8, so floats hold them exactly."""

    def __init__(self, window, buckets, clock, drops):
        self.length, self.buckets = Fraction(window, buckets), buckets
        self.clock, self.drops = clock, drops
        self.events, self.dropped, self.now = [], 0, None
        self.tick()

    def tick(self, time=None):
        readings = [self.now, time, self.clock and self.clock()]
        self.now = max((reading for reading in readings if reading is not None), default=None)

    def is_live(self, at):
        return Fraction(at) // self.length >= Fraction(self.now) // self.length - self.buckets

    def add(self, key, count, at):
        if self.clock and at - self.now > self.length:
            raise ValueError
        self.tick(None if self.clock else at)
        if self.is_live(at):
            self.events.append((key, count, at))
        elif self.drops:
            self.dropped += count
        else:
            raise LateEventError

    def counts(self):
        counts = Counter()
        for key, count, at in self.events:
            counts[key] += count * self.is_live(at)
        return counts


def outcome(job):
    try:
        job()
    except ValueError as error:
        return type(error)
    return None


@pytest.mark.parametrize("seed", range(80))
def test_against_an_exact_model(seed):
    chance = random.Random(seed)
    window, buckets = chance.choice([(60, 6), (10, 1), (60, 7), (5, 20)])
    now = chance.choice([-100.0, 1_700_000_003.0])
    clock = chance.choice([None, Clock(now)])
    late, top = chance.choice(["raise", "drop"]), chance.choice([None, 2])
    sizing = {"width": 20, "depth": 2, **({"capacity": 4} if top else {})}
    pairs = [
        (
            WindowedSketch(window, buckets, top, clock, late, **sizing),
            ExactWindow(window, buckets, clock, late == "drop"),
        )
        for _ in range(2)
    ]
    for _ in range(40):
        now += int(chance.choice([0, 0, 0.1, 0.3, 0.8, 1.5, -0.2]) * window * 8) / 8
        if clock:  # never more than a bucket behind: test_clocks.py has the larger steps
            clock.now = now = max(now, pairs[0][1].now - window * 8 // buckets / 8)
        for sketch, model in pairs:
            model.tick()
            assert sketch.now == model.now
        sketch, model = chance.choice(pairs)
        spread = chance.choice([0, window, 10 * window])
        events = [
            (
                chance.randrange(12),
                chance.randrange(5),
                now + chance.randint(-spread, spread // 6) / 8,
            )
            for _ in range(chance.choice([1, 5, 60]))
        ]
        events = chance.choice([events, sorted(events, key=lambda event: event[2])])
        expected = outcome(lambda: [model.add(*event) for event in events])  # noqa: B023
        container = chance.choice([None, list, iter, np.array])
        if container:
            columns = [container(column) for column in zip(*events, strict=True)]
            assert outcome(lambda: sketch.update(*columns)) == expected  # noqa: B023
        else:
            assert outcome(lambda: [sketch.add(*event) for event in events]) == expected  # noqa: B023
        if chance.random() < 0.15:
            other, other_model = chance.choice(pairs)
            sketch.merge(other)
            model.tick(other_model.now)
            model.events, model.dropped = (
                model.events + other_model.events,
                model.dropped + other_model.dropped,
            )

        truth = model.counts()
        assert np.array_equal(sketch.table, CountMinSketch(truth, width=20, depth=2).table)
        assert (sketch.total(), sketch.dropped, sketch.now) == (
            truth.total(),
            model.dropped,
            model.now,
        )
        stored = sketch.to_bytes()
        assert WindowedSketch.from_bytes(stored, clock=clock).to_bytes() == stored
        if top:
            check_guarantees(sketch, truth)
            check_guarantees(sketch.snapshot(), truth)


@pytest.mark.parametrize(("idle", "left"), [(0, 11), (3, 8), (10, 1), (11, 0), (10**8, 0)])
def test_reading_after_an_idle_time_expires_exactly_the_old_buckets(idle, left):
    clock = Clock(0)
    window = WindowedSketch(10, 10, clock=clock)
    for clock.now in range(11):
        window.add(clock.now)
    clock.now += idle
    assert window.estimate_many(range(11)).tolist() == [0] * (11 - left) + [1] * left


@pytest.mark.parametrize(
    "read",
    [
        *(lambda w: w["a"], lambda w: w.get("a"), lambda w: w.total(), lambda w: w.table.any()),
        *(lambda w: w.bounds("a")[1], lambda w: w.most_common(), lambda w: w.snapshot(), bool),
        *(
            lambda w: w.estimate_many(np.array(["a"]))[0],
            lambda w: w.copy(),
            lambda w: w.error_bound(),
        ),
    ],
)
def test_every_read_expires_buckets(read):
    clock = Clock()
    window = filled(WindowedSketch(top=1, clock=clock, width=1), ["a"])
    assert read(window)
    clock.now += 70
    assert not read(window)


def test_a_generators_keys_are_stamped_as_they_come():
    clock = Clock(0)
    window = WindowedSketch(10, 10, clock=clock)
    window.update("a" for clock.now in range(100))
    assert window["a"] == 11


def test_every_way_of_writing_a_time():
    moment = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    seconds, utc = moment.timestamp(), np.datetime64("2026-03-01T10")
    expected = filled(WindowedSketch(clock=None), ["a"], at=seconds)
    units = ["h", "10s", "s", "ms", "us", "ns"]
    for at in [moment, int(seconds), np.uint32(seconds), *(utc.astype(f"M8[{u}]") for u in units)]:
        for times in (at, [at], np.array([at]), iter([at])):
            window = filled(WindowedSketch(timedelta(minutes=1), clock=None), ["a"], at=times)
            assert window.to_bytes() == expected.to_bytes()
    assert WindowedSketch(np.timedelta64(1, "m")).window == 60


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        (1_700_000_000_000, "not milliseconds"),
        (1e9 + 90_000, "max_jump"),
        (float("nan"), "time nan"),
        (float("inf"), "time inf"),
        (np.datetime64("NaT", "s"), "NaT"),
        (np.datetime64("9999-01-01"), "between the years"),
        (datetime(2001, 9, 9), "no time zone"),
        ("2001-09-09", "epoch seconds|numbers or timestamps"),
    ],
)
def test_one_bad_stamp_wipes_nothing(at, cause):
    window = filled(WindowedSketch(clock=None), ["a"], at=1e9)
    before = window.to_bytes()
    for times in (at, [at], np.array([at])):
        with pytest.raises((TypeError, ValueError), match=cause):
            window.update(["b"], at=times)
    assert window.to_bytes() == before


def test_jumps():
    window = WindowedSketch(clock=None, max_jump=100)
    with pytest.raises(ValueError, match="needs a time"):
        window.add("a")
    with pytest.raises(ValueError, match=r"101 s after.*the 3 before it were counted"):
        window.update(np.arange(4), at=[0, 100, 200, 301])
    window.advance(10**9)
    window.advance(0)
    assert (window.now, window.total(), window.add_and_estimate("a")) == (10**9, 0, 1)
    with pytest.raises(ValueError, match="max_jump"):
        filled(WindowedSketch(clock=None), ["a", "b"], at=[-7e9, 7e9])
    month = filled(WindowedSketch(30 * 86_400, clock=None), ["a", "a"], at=[0, 29 * 86_400])
    assert month["a"] == 2


def test_an_event_ahead_of_the_clock_lasts_its_own_full_window():
    clock = Clock(9)
    window = WindowedSketch(60, 6, clock=clock)
    with pytest.raises(ValueError, match="ahead of the clock"):
        window.add("a", at=19.5)
    assert (window.add_and_estimate("a", at=19), window.now) == (1, 9)
    clock.now = 79
    assert window["a"] == 1
    clock.now = 80
    assert window["a"] == 0


def test_missing_keys_bring_no_time_and_no_drops():
    window = WindowedSketch(clock=None, late="drop")
    window.update(np.array([1, np.nan, np.nan, 1, 1]), at=[1000, 9e8, 0, 0, 1001])
    assert (window[1], window.dropped, window.now) == (2, 1, 1001)


def test_span_gives_the_right_rate_at_any_age():
    clock = Clock(1003)
    window = WindowedSketch(60, 6, clock=clock)
    assert window.span == 1
    for age in range(1, 200):
        window.add("a", 5)
        clock.now += 1
        assert window["a"] / window.span == 5
        assert min(age, 60) <= window.span < 70


def test_expiry_makes_room():
    window = filled(WindowedSketch(clock=None), {"a": MAX}, at=0)
    with pytest.raises(OverflowError):
        window.add("a", at=69)
    assert window.now == 0
    other = filled(WindowedSketch(clock=None), {"b": MAX}, at=70)
    assert (window + other).total() == (other + window).total() == MAX
    assert window.add_and_estimate("a", 5, at=70) == 5


def test_windows_of_different_machines_merge_into_the_single_stream():
    times = np.linspace(1e9, 1e9 + 100, 5000)
    keys = np.arange(5000) % 77
    parts = [filled(WindowedSketch(clock=None), keys[i::3], at=times[i::3]) for i in range(3)]
    assert sum(parts).to_bytes() == filled(WindowedSketch(clock=None), keys, at=times).to_bytes()


def test_the_system_clock_is_the_default():
    before = time.time()
    window = filled(WindowedSketch(3600), ["a"])
    window.add("a", at=time.time())
    assert before - 1 <= window.now <= time.time() + 1
    assert pickle.loads(pickle.dumps(window))["a"] == 2


def test_a_loaded_window_takes_a_clock(tmp_path):
    path = tmp_path / "window.cms"
    filled(WindowedSketch(clock=stopped), ["a"]).save(path)
    assert countmin.load(path)["a"] == 0  # by the system clock, decades have passed
    assert countmin.load(path, clock=stopped)["a"] == countmin.load(path, clock=None)["a"] == 1
    filled(WindowedSketch(clock=None), ["a"], at=5).save(path)
    assert countmin.load(path)["a"] == 1


def test_snapshots_do_not_expire():
    clock = Clock()
    plain, hot = (filled(WindowedSketch(top=top, clock=clock), ["a", "a"]) for top in (None, 3))
    snapshots = plain.snapshot(), hot.snapshot()
    clock.now += 100
    assert snapshots == (CountMinSketch(["a", "a"]), TopK(3, ["a", "a"]))


def test_clear_keeps_a_clocks_time_and_forgets_event_time():
    clock = Clock()
    clocked, replay = (filled(WindowedSketch(clock=c), ["a"], at=1000) for c in (clock, None))
    clock.now = 995
    clocked.clear()
    replay.clear()
    assert (clocked.now, replay.now, replay.add_and_estimate("a", at=5)) == (1000, None, 1)


def test_a_clock_that_fails_changes_nothing():
    clock = Clock()
    window = filled(WindowedSketch(clock=clock), ["a"])
    clock.now = math.nan
    with pytest.raises(ValueError, match="time nan"):
        window.add("a")
    clock.now = 1000
    assert window["a"] == 1


def test_bad_arguments():
    for name, values in {
        "window": [0, -1, math.nan, math.inf, 1e-9, "60", timedelta(0), timedelta.max],
        "buckets": [0, 1.5, 10**6],
        "top": [0],
        "clock": [5],
        "late": ["ignore"],
        "max_jump": [0, timedelta(-1)],
        "capacity": [10],
    }.items():
        for value in values:
            with pytest.raises((TypeError, ValueError), match=f"^{name} "):
                WindowedSketch(**{name: value})
    with pytest.raises(TypeError, match="top=k"):
        WindowedSketch().most_common()
    with pytest.raises(TypeError, match=r"use add\(\)"):
        WindowedSketch()["a"] += 1
    with pytest.raises(ValueError, match="2 keys but 1 times"):
        WindowedSketch().update(["a", "b"], at=[0])
