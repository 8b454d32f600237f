"""countmin merge."""

import time
from argparse import Namespace
from typing import Any, NamedTuple

import countmin
from countmin import WindowedSketch
from countmin._cli import output, provenance
from countmin._cli.errors import blaming
from countmin._cli.sketch_files import open_sketch
from countmin._cli.text import plural
from countmin._storage.reader import stored_parameters


class Summary(NamedTuple):
    """What the merge must know of a file in advance, so that it need hold only two at a time."""

    path: str
    total: int
    now: float | None
    has_clock: bool
    metadata: dict[str, Any]


def merge(options: Namespace) -> None:
    summaries = list(map(_summary, options.sketches))
    # Windows are added to the latest, and the others are brought to its time as they are loaded.
    latest = max(summaries, key=lambda summary: (summary.now is not None, summary.now or 0))
    now = latest.now
    clock = None if now is None else lambda: now
    has_clock = any(summary.has_clock for summary in summaries)
    with blaming(latest.path):
        merged = countmin.load(latest.path, clock=(clock or time.time) if has_clock else None)
    for summary in summaries:
        if summary is not latest:
            with blaming(f"{latest.path} and {summary.path}"):
                merged.merge(countmin.load(summary.path, clock=clock))

    records = [(summary.path, provenance.counted(summary.metadata)) for summary in summaries]
    with blaming(options.output):
        merged.save(options.output, provenance.merged([summary.metadata for summary in summaries]))
    provenance.report_differences(records)
    added = sum(summary.total for summary in summaries)
    if isinstance(merged, WindowedSketch) and (expired := added - merged.total()):
        output.say(
            "the windows are merged as of the latest one's time, by which "
            f"{expired:,} of their {plural(added, 'count')} had expired"
        )


def _summary(path: str) -> Summary:
    sketch = open_sketch(path).sketch
    if not isinstance(sketch, WindowedSketch):
        return Summary(path, sketch.total(), None, False, sketch.metadata)
    has_clock = bool(stored_parameters(path).has_clock)
    return Summary(path, sketch.total(), sketch.now, has_clock, sketch.metadata)
