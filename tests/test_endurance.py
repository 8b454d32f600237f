"""Short forms of the runs in enduring.py."""

import sys
from pathlib import Path

import pytest
from enduring import CLASSES, many_threads
from helpers import SANITIZED, python

pytestmark = pytest.mark.parametrize("name", CLASSES)
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MOST_GROWTH = float("inf") if SANITIZED else 2 << 20


def growth_in(run, name, *arguments):
    """In a new process, since what other tests leave in this one also changes its size."""
    program = f"import enduring as e; print(e.{run}(e.CLASSES[{name!r}], *{arguments}))"
    return int(python("-c", program, cwd=Path(__file__).parent).stdout)


@needs_proc
def test_events(name):
    assert growth_in("many_events", name, 30, 100_000) < MOST_GROWTH


@needs_proc
def test_cycles(name):
    assert growth_in("many_cycles", name, 2000) < MOST_GROWTH


@pytest.mark.skipif(sys.platform == "win32", reason="cannot replace a file that is being read")
@pytest.mark.parametrize(("calls", "width"), [(200, 200), (15, 50_000)])
def test_threads_mixing_every_call(name, calls, width):
    many_threads(CLASSES[name], calls, width)
