"""Counts the readers' jobs on several cores, and keeps account of the lines that gave no key."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from countmin import TopK, WindowedSketch
from countmin._cli.errors import InputError, file_name
from countmin._cli.readers.request import Job
from countmin._cli.readers.rows import Gap

MOST_LANES = 4  # one thread reads, and it cannot feed more


class Done(NamedTuple):
    keys: int
    lines: int
    gaps: list[tuple[Gap, tuple[int, int]]]


class Occurrences(NamedTuple):
    lines: int
    first: str  # such as "line 7 of access.log"


def _count(job: Job, sketch: TopK | WindowedSketch) -> Done:
    gaps: list[tuple[Gap, tuple[int, int]]] = []
    count = lines = 0
    for rows in job:
        for keys, weights in rows:
            sketch.update(keys, weights)
            count += len(keys)
        lines += rows.lines
        gaps += rows.gaps().items()
    return Done(count, lines, gaps)


class Tally:
    """Deals jobs to its lanes in turn, so that a run's result can be repeated.

    A lane is a thread with a sketch from `new_sketch`, which may give them all the same one.
    """

    def __init__(self, new_sketch: Callable[[], TopK | WindowedSketch]) -> None:
        self.new_sketch = new_sketch
        self.lanes = [(ThreadPoolExecutor(1), new_sketch())]
        self.width = min(os.cpu_count() or 1, MOST_LANES)
        self.most_pending = 4 * self.width
        self.dealt = self.bytes_read = self.keys = 0
        self.suspicion: InputError | None = None
        self.pending: deque[Future[Done]] = deque()
        self.gaps: dict[Gap, Occurrences] = {}
        self.notes: dict[str, list[str]] = {}  # each with the files that it is true of
        self.start_file("-")

    def start_file(self, path: str) -> None:
        self.path, self.unit, self.file_lines = path, "line", 0

    def add(self, job: Job) -> None:
        if len(self.lanes) == self.dealt < self.width:
            self.lanes.append((ThreadPoolExecutor(1), self.new_sketch()))
        thread, sketch = self.lanes[self.dealt % self.width]
        self.pending.append(thread.submit(_count, job, sketch))
        self.dealt += 1
        while len(self.pending) > self.most_pending or (self.pending and self.pending[0].done()):
            self._collect()

    def note(self, message: str) -> None:
        self.notes.setdefault(message, []).append(file_name(self.path))

    def suspect(self, cause: ValueError) -> None:
        self.suspicion = self.suspicion or InputError(f"{file_name(self.path)}: {cause}")

    def advance(self, size: int) -> None:
        self.bytes_read += size

    def _collect(self) -> None:
        """In the order of the file, since only then is it known which line a job starts at."""
        done = self.pending[0].result()
        self.pending.popleft()
        for gap, (count, first) in sorted(done.gaps, key=lambda item: item[1][1]):
            place = f"{self.unit} {self.file_lines + first + 1} of {file_name(self.path)}"
            known = self.gaps.get(gap, Occurrences(0, place))
            self.gaps[gap] = known._replace(lines=known.lines + count)
        self.file_lines += done.lines
        self.keys += done.keys

    def finish_file(self) -> None:
        while self.pending:
            self._collect()

    def finish(self) -> TopK | WindowedSketch:
        self.finish_file()
        if self.suspicion and not self.keys:
            raise self.suspicion
        first, *others = (sketch for _, sketch in self.lanes)
        for sketch in others:
            if sketch is not first:
                first.merge(sketch)
        return first
