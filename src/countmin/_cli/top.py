"""countmin top."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

from countmin import TopK, WindowedSketch
from countmin._cli import output, provenance
from countmin._cli.arguments import SIZING, request_of
from countmin._cli.errors import InputError, UsageError, blaming
from countmin._cli.listing import Listing, listing_of
from countmin._cli.live import showing_progress, watching
from countmin._cli.readers.files import parts_of, read_file
from countmin._cli.readers.request import Request
from countmin._cli.readers.rows import Gap
from countmin._cli.tally import Tally
from countmin._cli.text import plural
from countmin._storage.shared_file import is_shared_file

# However few are listed, so that sketches saved with different -n merge as they are.
LEAST_K = 100
WINDOW_BUCKETS = 20  # so a window holds at most a twentieth more than was asked for
COUNTED_ANYWAY = {Gap.UNCLOSED_QUOTE, Gap.INSIDE_QUOTES}


def top(options: Namespace) -> None:
    request = request_of(options)
    files = list(_files(options.files or ["-"], request))
    _check_destination([path for path, _ in files], options.save)
    new_sketch = _sketch_maker(options)
    try:
        # A live listing needs all the counts in one sketch.
        tally = Tally(cache(new_sketch) if request.eager else new_sketch)
    except (TypeError, ValueError) as error:
        raise UsageError(error) from None

    started, interrupted = time.time(), False
    try:
        with _display(tally, [path for path, _ in files], request, options):
            for path, folder in files:
                with blaming(path):
                    tally.start_file(path)
                    read_file(path, folder, request, tally)
                    tally.finish_file()
    except KeyboardInterrupt:
        interrupted = True
    with blaming(tally.path):
        sketch = tally.finish()

    if options.save and not interrupted:
        with blaming(options.save):
            sketch.save(options.save, provenance.metadata_for(request, started, time.time()))
    try:
        facts = _facts(tally, request, interrupted)
        output.write_last_listing(listing_of(sketch, options.n, facts), options.json)
    finally:
        _report_gaps(tally, request)
    if interrupted:
        unsaved = f", and {options.save} was not written" if options.save else ""
        raise KeyboardInterrupt(f"interrupted: these counts are partial{unsaved}")


def _files(paths: Sequence[str], request: Request) -> Iterator[tuple[str, str | None]]:
    """Each file, with the folder that it is a part of. A missing one fails before a long count."""
    for path in paths:
        with blaming(path):
            if path == "-" or not os.path.isdir(path):
                _status(path)
                yield path, None
            elif not request.columns:
                raise ValueError("this is a folder: name its files, or for Parquet add --column")
            elif parts := list(parts_of(path)):
                yield from ((part, path) for part in parts)
            else:
                raise ValueError("this folder has no files")


def _status(path: str) -> os.stat_result:
    return os.fstat(0) if path == "-" else os.stat(path)


def _check_destination(paths: Sequence[str], destination: str | None) -> None:
    if destination is None:
        return
    if os.path.isdir(destination or "."):
        raise InputError(f"{destination or '--save'}: this is a folder, and not a file's name")
    if not os.path.exists(destination):
        if not os.access(os.path.dirname(destination) or ".", os.W_OK):
            raise InputError(f"{destination}: its folder is missing or cannot be written to")
    elif not os.access(destination, os.W_OK):
        raise InputError(f"{destination}: it cannot be written to")
    elif is_shared_file(destination):
        raise InputError(f"{destination}: this is a shared sketch, which others may be using")
    elif os.path.isfile(destination) and any(
        os.path.samestat(_status(path), os.stat(destination)) for path in paths
    ):
        raise UsageError(f"--save would overwrite the input, {destination}")


def _sketch_maker(options: Namespace) -> Callable[[], TopK | WindowedSketch]:
    sizing = {name: getattr(options, name) for name in SIZING}
    k = max(options.n, min(LEAST_K, options.capacity or LEAST_K))
    if not options.window:
        return partial(TopK, k, packed=options.packed, **sizing)
    if options.packed:
        raise UsageError("a window cannot be packed: leave out --packed or --window")
    return partial(WindowedSketch, options.window, WINDOW_BUCKETS, top=k, **sizing)


def _display(
    tally: Tally, paths: Sequence[str], request: Request, options: Namespace
) -> AbstractContextManager[None]:
    def so_far() -> Listing:
        sketch = tally.new_sketch()
        still = sketch.copy() if isinstance(sketch, TopK) else sketch
        return listing_of(still, options.n, _facts(tally, request, is_partial=True))

    if request.eager:
        return watching(so_far, options.interval, options.json)
    if "-" in paths and sys.stdin.isatty():  # a bar would draw over what is being typed
        return nullcontext()
    measurable = all(path != "-" and os.path.isfile(path) for path in paths)
    total = sum(map(os.path.getsize, paths)) if measurable else None
    return showing_progress(lambda: tally.bytes_read, total)


def _facts(tally: Tally, request: Request, is_partial: bool) -> dict[str, Any]:
    counts = {gap: found.lines for gap, found in tally.gaps.copy().items()}
    blank = counts.pop(Gap.BLANK, 0)
    lacking = sum(count for gap, count in counts.items() if gap not in COUNTED_ANYWAY)
    live = {"live": True} if request.eager else {}
    return {"lacking": lacking, "blank": blank, "partial": is_partial, **live}


def _report_gaps(tally: Tally, request: Request) -> None:
    for note, (path, *others) in tally.notes.items():
        output.say(f"{path}{f' and {len(others):,} more' if others else ''}: {note}")
    for gap, (count, place) in sorted(tally.gaps.items()):
        first = "the first is " * (count > 1)
        output.say(f"{_what_happened(gap, count, request)}: {first}{place}")


def _what_happened(gap: Gap, count: int, request: Request) -> str:
    lines, rows = plural(count, "line"), plural(count, "row")
    was = "was" if count == 1 else "were"
    if request.columns:
        no_key = f"{rows} had no value in column {' or '.join(map(repr, request.columns))}"
        no_weight = f"{rows} had no whole number in column {request.weight!r}"
    else:
        no_key = f"{lines} had no field {max(request.fields)}"
        source = "field" if isinstance(request.weight, int) else "group"
        no_weight = f"{lines} had no whole number in {source} {request.weight}"
    return {
        Gap.BLANK: f"{plural(count, 'blank line')} skipped",
        Gap.NO_KEY: f"{lines} did not match" if request.pattern else no_key,
        Gap.NO_WEIGHT: no_weight,
        Gap.TOO_LONG: f"{lines} {was} longer than the limit of 16 MiB",
        Gap.NOT_JSON: f"{lines} {was} not JSON",
        Gap.TOO_MANY_VALUES: f"{rows} had more values than the header",
        Gap.COMMENT: f"{plural(count, 'comment')} skipped",
        Gap.REPEATED_HEADER: f"{lines} repeated the header",
        Gap.UNCLOSED_QUOTE: f"{rows} had a quote mark that is not closed, which was read as text",
        Gap.INSIDE_QUOTES: f"{lines} {was} read as part of a quoted value, but could be rows",
    }[gap]
