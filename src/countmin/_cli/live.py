"""What goes on while the main thread waits for input: a progress bar, or a listing."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from countmin._cli import output
from countmin._cli.listing import Listing

QUIET_SECONDS = 0.5
INTERVAL_SECONDS = 1.0
GRACE_SECONDS = 2.0


@contextmanager
def _repeating(action: Callable[[], None], delay: float, interval: float) -> Iterator[None]:
    """Runs the action on another thread. If it fails, the main thread is stopped, and raises."""
    stopped = threading.Event()
    failures: list[Exception] = []

    def repeat() -> None:
        wait = delay
        try:
            while not stopped.wait(wait):
                action()
                wait = interval
        except Exception as error:
            failures.append(error)
            os.kill(os.getpid(), signal.SIGTERM)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
    for failure in failures:
        if not isinstance(failure, BrokenPipeError):  # the last listing will meet that again
            raise failure


@contextmanager
def showing_progress(bytes_read: Callable[[], int], total: int | None) -> Iterator[None]:
    """Only on a terminal, and only once the wait is long."""
    if not sys.stderr.isatty():
        yield
        return
    bars: list[Any] = []

    def draw() -> None:
        from countmin._cli.terminal import progress_bar  # rich is slow to import

        with suppress(OSError):  # a count outlives its terminal
            if not bars:
                bars.append(stack.enter_context(progress_bar(total)))
            bars[0].update(bars[0].task_ids[0], completed=bytes_read(), refresh=True)

    with ExitStack() as stack, _repeating(draw, QUIET_SECONDS, 0.1):
        yield


@contextmanager
def watching(
    listing: Callable[[], Listing], interval: float | None, as_json: bool
) -> Iterator[None]:
    """Lists at intervals until the block ends. Ctrl-C and SIGTERM end it, and are no error."""

    def stop(*_: object) -> None:
        ignore_signals()
        raise KeyboardInterrupt

    def ignore_signals() -> None:
        """For a while, since a second one would cut the saving short."""
        until = time.monotonic() + GRACE_SECONDS

        def interrupt_if_late(*_: object) -> None:
            if time.monotonic() > until:
                raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt_if_late)

    def write() -> None:
        output.write_listing(listing(), as_json)
        output.write_lines([""] * (not as_json))

    interval = interval or INTERVAL_SECONDS
    with ExitStack() as stack:
        if sys.stdout.isatty() and not as_json:
            from countmin._cli.terminal import live_view

            draw = stack.enter_context(live_view(listing))
            repeating = _repeating(draw, min(interval, 0.2), interval)
        else:
            repeating = _repeating(write, interval, interval)
        with suppress(KeyboardInterrupt):
            try:
                signal.signal(signal.SIGINT, stop)
                signal.signal(signal.SIGTERM, stop)
                stack.enter_context(repeating)
                yield
            finally:
                ignore_signals()
