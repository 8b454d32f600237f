"""Short forms of the runs in enduring.py."""

import sys

import pytest
from enduring import CLASSES, many_cycles, many_events, many_threads
from helpers import SANITIZED

pytestmark = pytest.mark.parametrize("new", CLASSES.values(), ids=CLASSES)
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MOST_GROWTH = float("inf") if SANITIZED else 2 << 20


@needs_proc
def test_events(new):
    assert many_events(new, rounds=30, size=100_000) < MOST_GROWTH


@needs_proc
def test_cycles(new):
    assert many_cycles(new, 2000) < MOST_GROWTH


@pytest.mark.skipif(sys.platform == "win32", reason="cannot replace a file that is being read")
@pytest.mark.parametrize(("calls", "width"), [(200, 200), (15, 50_000)])
def test_threads_mixing_every_call(new, calls, width):
    many_threads(new, calls, width)
