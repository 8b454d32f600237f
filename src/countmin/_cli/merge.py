"""countmin merge."""

import os
import shutil
import tempfile
import time
from argparse import Namespace
from contextlib import ExitStack
from typing import Any, NamedTuple

import countmin
from countmin._cli import output, provenance
from countmin._cli.errors import blaming
from countmin._cli.sketch_files import AnySketch, open_sketch
from countmin._cli.text import plural
from countmin._storage.reader import stored_parameters

SIZES = ("width", "depth", "k", "capacity")


class Input(NamedTuple):
    """What must be known of a file in advance, so that only two need be held at a time."""

    name: str
    path: str
    sizes: dict[str, int]
    has_clock: bool
    now: float | None
    total: int  # of a window; 0 for a sketch that does not expire


def merge(options: Namespace) -> None:
    with ExitStack() as stack:
        inputs = [_look_at(name, stack) for name in options.sketches]
        sizes = {size: min(file.sizes[size] for file in inputs) for size in SIZES}
        merged, metadatas = _sum(inputs, sizes)
    with blaming(options.output):
        merged.save(options.output, provenance.merged(metadatas))

    if resized := [file.name for file in inputs if file.sizes != sizes]:
        differing = [
            size for size in SIZES if any(file.sizes[size] > sizes[size] for file in inputs)
        ]
        output.say(
            f"{resized[0]}{f' and {len(resized) - 1:,} more' * (len(resized) > 1)}: resized to the "
            f"smallest {', '.join(f'{size} ({sizes[size]:,})' for size in differing)}, "
            "so the bounds may be looser"
        )
    provenance.report_differences(
        zip(options.sketches, map(provenance.counted, metadatas), strict=True)
    )
    added = sum(file.total for file in inputs)
    if (expired := added - merged.total()) > 0:
        output.say(
            "the windows are merged as of the latest one's time, by which "
            f"{expired:,} of their {plural(added, 'count')} had expired"
        )


def _look_at(name: str, stack: ExitStack) -> Input:
    with blaming(name):
        path = name
        if not os.path.isfile(name):  # a pipe can be read only once
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "sketch")
            with open(name, "rb") as pipe, open(path, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        parameters = stored_parameters(path)
    sizes = {size: getattr(parameters, size) for size in SIZES}
    if not parameters.buckets:
        return Input(name, path, sizes, False, None, 0)
    window: Any = open_sketch(path).sketch
    return Input(name, path, sizes, parameters.has_clock, window.now, window.total())


def _sum(inputs: list[Input], sizes: dict[str, int]) -> tuple[AnySketch, list[dict[str, Any]]]:
    """With each input's metadata. Windows are added to the latest, and brought to its time."""
    latest = max(inputs, key=lambda file: (file.now is not None, file.now or 0))
    now = latest.now
    clock = None if now is None else lambda: now

    def load(file: Input, clock: Any) -> AnySketch:
        with blaming(file.name):
            sketch = countmin.load(file.path, clock=clock)
            smaller: dict[str, Any] = {size: value for size, value in sizes.items() if value}
            return sketch if file.sizes == sizes else sketch.resized(**smaller)

    merged = load(latest, (clock or time.time) if any(file.has_clock for file in inputs) else None)
    metadatas = []
    for file in inputs:
        sketch = merged if file is latest else load(file, clock)
        metadatas.append(sketch.metadata)
        if file is not latest:
            with blaming(f"{latest.name} and {file.name}"):
                merged.merge(sketch)
    return merged, metadatas
