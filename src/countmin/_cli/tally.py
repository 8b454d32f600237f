"""Counts blocks of lines on several cores."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from countmin import TopK
from countmin._inputs.chunks import Chunk
from countmin._inputs.lines import Lines

MOST_LANES = 4  # one thread reads, and it cannot feed more


class Lane:
    """One thread and its own sketch."""

    def __init__(self, sketch: TopK) -> None:
        self.sketch = sketch
        self.thread = ThreadPoolExecutor(1)
        self.blank = self.lacking = 0

    def count_lines(self, lines: Lines) -> None:
        for chunk in lines:
            self.sketch.update(chunk)
        self.blank += lines.blank
        self.lacking += lines.lacking

    def count_column(self, chunk: Chunk) -> None:
        before = self.sketch.total()
        self.sketch.update(chunk)
        self.lacking += len(chunk) - (self.sketch.total() - before)


class Tally:
    """Deals the input to the lanes in turn, so that a run's result can be repeated."""

    def __init__(self, new_sketch: Callable[[], TopK]) -> None:
        self.new_sketch = new_sketch
        self.lanes = [Lane(new_sketch())]
        self.width = min(os.cpu_count() or 1, MOST_LANES)
        self.most_pending = 2 * self.width
        self.dealt = 0
        self.pending: deque[Future[None]] = deque()
        self.blank = self.lacking = 0

    def add(self, work: Lines | Chunk) -> None:
        if len(self.lanes) == self.dealt < self.width:
            self.lanes.append(Lane(self.new_sketch()))
        lane = self.lanes[self.dealt % self.width]
        self.dealt += 1
        if isinstance(work, Lines):
            self.pending.append(lane.thread.submit(lane.count_lines, work))
        else:
            self.pending.append(lane.thread.submit(lane.count_column, work))
        # A column's chunks are far larger than blocks of lines.
        while len(self.pending) > (self.most_pending if isinstance(work, Lines) else 1):
            self.pending.popleft().result()

    def finish(self) -> TopK:
        for lane in self.lanes:
            lane.thread.shutdown()
        for future in self.pending:
            future.result()
        first, *others = self.lanes
        for lane in others:
            first.sketch.merge(lane.sketch)
        self.blank = sum(lane.blank for lane in self.lanes)
        self.lacking = sum(lane.lacking for lane in self.lanes)
        return first.sketch
