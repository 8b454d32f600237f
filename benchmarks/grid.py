"""The wide benchmark's table: each class and mode beside Counter and the fastest peer."""

import re
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import rivals
from timing import best_times, each, figure, machine

from countmin import CountMinSketch, TopK, WindowedSketch

FOLDER = tempfile.TemporaryDirectory()


def shared(**sizing):
    path = Path(FOLDER.name, "sketch")
    path.unlink(missing_ok=True)
    return CountMinSketch(shared=path, **sizing)


CLASSES = {
    "sketch": CountMinSketch,
    "top 100": partial(TopK, 100),
    "window": WindowedSketch,
    "packed": partial(CountMinSketch, packed=True),
    "shared": shared,
}
PEER_TARGET = 2


class Grid:
    """Ratios are for the first class that has the call. Bold marks one that misses its target."""

    def __init__(self, rounds, only):
        self.rounds, self.only = rounds, only
        print(machine(), end="\n\n")
        print("| call | input |", *(f"{name} |" for name in CLASSES), "`Counter` | fastest peer |")
        print("|---|---|", "--:|" * (len(CLASSES) + 1), "---|", sep="")

    def wants(self, call, subject):
        return re.search(self.only, f"{call}: {subject}")

    def row(self, call, subject, length, ours, counter=None, peers=(), target=1, **sizing):
        """`ours` turns a sketch into a job, or into None if its class has no such call."""
        if not self.wants(call, subject):
            return
        jobs = {name: ours(new(**sizing)) for name, new in CLASSES.items()}
        jobs |= {"Counter": counter, **rivals.fastest(dict(peers))}
        times = best_times({name: job for name, job in jobs.items() if job}, self.rounds)
        costs = {name: seconds / length * 1e9 for name, seconds in times.items()}
        own = next(iter(costs.values()))

        def beside(name, least):
            ratio = costs[name] / own
            shown = f"{ratio:.2f}x" if ratio < 2.1 else f"{ratio:.1f}x"
            return f"{figure(costs[name])}, {f'**{shown}**' if ratio < least else shown}"

        cells = [figure(costs[name]) if name in costs else "" for name in CLASSES]
        cells.append(beside("Counter", target) if counter else "")
        peer = min(set(costs) - {*CLASSES, "Counter"}, key=costs.get, default=None)
        cells.append(f"{peer} {beside(peer, PEER_TARGET)}" if peer else "")
        print("|", " | ".join([f"`{call}`", subject, *cells]), "|", flush=True)

    def updates(self, call, subject, make_batches, target=2, exact=None, **sizing):
        """Peers get batches of their own, since they make Python keep each string's UTF-8."""
        if not self.wants(call, subject):
            return
        batches, counter = make_batches(), Counter({None: 0})  # an empty one only copies a mapping
        count = (lambda batch: counter.update(exact(batch))) if exact else counter.update
        peers = rivals.Peers(**sizing).batch_adds(make_batches())
        if isinstance(batches[0], dict):  # the others would take its keys and drop its counts
            peers = {"bounter": peers["bounter"]}
        self.row(
            call, subject, sum(map(len, batches)), lambda sketch: each(sketch.update, batches),
            each(count, batches), peers, target, **sizing,
        )  # fmt: skip
