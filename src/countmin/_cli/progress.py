"""A progress bar that appears only on a terminal, and only once the wait is long."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

QUIET_SECONDS = 0.5


class Meter:
    def __init__(self, stack: ExitStack, total: int | None, in_bytes: bool) -> None:
        self.stack, self.total, self.in_bytes = stack, total, in_bytes
        self.due = time.monotonic() + QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self.done = 0
        self.show: Any = None

    def advance(self, amount: int) -> None:
        self.done += amount
        if self.show is None and time.monotonic() >= self.due:
            from countmin._cli.terminal import progress_bar  # rich is slow to import

            bar = self.stack.enter_context(progress_bar(self.in_bytes))
            self.show = partial(bar.update, bar.add_task("", total=self.total, completed=self.done))
        if self.show is not None:
            self.show(completed=self.done)


@contextmanager
def metering(paths: Sequence[str], in_bytes: bool) -> Iterator[Meter]:
    measurable = in_bytes and all(path != "-" and os.path.isfile(path) for path in paths)
    with ExitStack() as stack:
        yield Meter(stack, sum(map(os.path.getsize, paths)) if measurable else None, in_bytes)
