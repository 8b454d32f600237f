"""Clocks go wrong, and a window survives it."""

import pickle
import random
import shutil
import subprocess
import sys
import threading

import pytest
from helpers import SANITIZED, Clock, filled, in_threads, python

import countmin
from countmin import WindowedSketch


def run(window, clock, seconds):
    for _ in range(seconds):
        clock.now += 1
        window.add("a")
    return window["a"]


@pytest.mark.parametrize("top", [None, 3])
@pytest.mark.parametrize("step", [-3600, -86_400 * 365, -11, -17.5])
def test_counts_keep_their_ages_when_the_clock_steps_back(step, top):
    clock = Clock(1e9)
    window = WindowedSketch(top=top, clock=clock)
    assert run(window, clock, 105) == 66
    clock.now += step
    assert (window["a"], window.now) == (66, clock.now)
    for _ in range(200):
        assert 61 <= run(window, clock, 1) <= 80
    assert window["a"] <= 70


def test_a_clock_that_reads_a_day_ahead_once():
    clock = Clock(1e9)
    window = WindowedSketch(clock=clock)
    run(window, clock, 100)
    clock.now += 86_400
    assert window["a"] == 0  # a custom clock's jump is time passing
    clock.now -= 86_400
    assert run(window, clock, 3604) == 65


@pytest.mark.parametrize("seed", range(40))
def test_no_step_back_expires_anything_early(seed):
    chance = random.Random(seed)
    clock, elapsed, events = Clock(1e6), 0, []
    window = WindowedSketch(60, chance.choice([1, 6, 7]), clock=clock)
    bucket = 60 / window.buckets
    for _ in range(300):
        if chance.random() < 0.03:
            clock.now -= chance.randrange(1, 4000) / 8
        else:
            passing = chance.randrange(40) / 8
            clock.now, elapsed = clock.now + passing, elapsed + passing
        ahead = chance.choice([0, 0, 0, int(bucket)])
        window.add("a", at=window.now + ahead if ahead else None)
        events.append(elapsed)
        assert window["a"] >= sum(elapsed - at <= 60 for at in events)
        assert abs(window.now - clock.now) <= bucket
    clock.now += 60 + 3 * bucket
    assert window["a"] == 0


def test_a_window_on_a_clock_that_starts_again(tmp_path):
    clock = Clock(500_000)
    window = WindowedSketch(clock=clock)
    run(window, clock, 100)
    window.save(tmp_path / "window.cms")
    clock.now = 0
    for loaded in (countmin.load(tmp_path / "window.cms", clock=clock), window):
        assert (loaded["a"], loaded.now) == (61, 0)
        assert pickle.loads(pickle.dumps(loaded))["a"] == 61
    clock.now = 70
    assert window["a"] == 0


def test_advancing_too_far_does_not_stop_a_clock_for_long():
    clock = Clock(1000)
    window = WindowedSketch(clock=clock)
    window.advance(90_000)
    assert window.now == 90_000
    assert 61 <= run(window, clock, 200) <= 70


def test_a_stale_reading_from_another_thread_is_no_step():
    readings, read, overtaken = iter([1000, 1001, 1030, 1031]), threading.Event(), threading.Event()

    def clock():
        reading = next(readings, 1031)
        if reading == 1001:
            read.set()
            overtaken.wait(60)
        return reading

    def overtake():
        read.wait(60)
        window.add("a")
        overtaken.set()

    window = WindowedSketch(20, 20, clock=clock)
    in_threads(lambda: window.add("a"), overtake)
    assert window["a"] == 2


@pytest.mark.parametrize("merge", [WindowedSketch.merge, WindowedSketch.update, lambda a, b: a + b])
def test_a_window_from_a_fast_host_is_refused(merge):
    clock = Clock(1e9)
    window = WindowedSketch(clock=clock)
    run(window, clock, 104)
    before = window.to_bytes()
    with pytest.raises(ValueError, match="other window is ahead of the clock"):
        merge(window, WindowedSketch(clock=Clock(clock.now + 120)))
    assert (window["a"], window.to_bytes()) == (65, before)


def test_a_window_that_is_a_little_ahead_expires_nothing():
    clock = Clock(1e9)
    window = WindowedSketch(clock=clock)
    run(window, clock, 104)
    window.merge(filled(WindowedSketch(clock=Clock(clock.now + 9)), ["a"]))
    assert (window["a"], window.now) == (66, clock.now)
    with pytest.raises(ValueError, match="ahead of the clock"):
        window.merge(filled(WindowedSketch(clock=Clock(clock.now + 9)), ["a"], at=clock.now + 18))


def test_a_window_beyond_max_jump_is_refused():
    window, later = (filled(WindowedSketch(clock=None), ["a"], at=at) for at in (0, 86_401))
    with pytest.raises(ValueError, match=r"other window.*max_jump"):
        window.merge(later)
    assert (window["a"], window.now) == (1, 0)
    assert window.copy() == window
    window.advance(later.now)
    assert (window + later)["a"] == 1


# Moves the clocks of the process that loads it, through two variables that ctypes can reach.
FALSE_CLOCKS = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
long passed, stepped;
int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    int settable = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    time->tv_sec += passed + (settable ? stepped : 0);
    return status;
}
"""
ON_THE_SYSTEM_CLOCK = """
import ctypes, sys, time, countmin
passed, stepped = (ctypes.c_long.in_dll(ctypes.CDLL(None), name) for name in ("passed", "stepped"))
window = countmin.WindowedSketch()
def run(seconds):
    for _ in range(seconds):
        passed.value += 1
        window.add("a")
        yield window["a"]
list(run(100))
for step in map(int, sys.argv[1:]):
    stepped.value += step
    counts = list(run(200))
    print(min(counts), max(counts), counts[-1], round(window.now - time.time()))
passed.value += 80
print(window["a"])
"""


@pytest.mark.skipif(
    sys.platform != "linux" or SANITIZED or not shutil.which("cc") or "emulated" in sys.executable,
    reason="preloads a library",
)
def test_steps_of_the_system_clock(tmp_path):
    library = tmp_path / "clocks.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=FALSE_CLOCKS, text=True, check=True)
    steps = [86_400, -86_400, 3, 47, -3600, -4, 10**8]
    done = python("-c", ON_THE_SYSTEM_CLOCK, *steps, environment={"LD_PRELOAD": str(library)})
    *rows, idle = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    assert (len(rows), idle) == (len(steps), [0])
    for least, most, last, offset in rows:
        assert (least >= 60, most <= 81, last <= 71, offset) == (True, True, True, 0)
