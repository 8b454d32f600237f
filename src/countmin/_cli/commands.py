"""top, show, query and merge."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import countmin
from countmin import CountMinSketch, TopK, WindowedSketch
from countmin._cli import output
from countmin._cli.arguments import SIZING, UsageError, parse
from countmin._cli.progress import Meter, metering
from countmin._cli.sources import InputError, blaming, opened, read_blocks
from countmin._cli.tally import Tally
from countmin._inputs.lines import Lines

FAILED, MISUSED, INTERRUPTED = 1, 2, 130
# However few are listed, so that sketches saved with different -n merge.
LEAST_K = 100


def run(arguments: list[str]) -> int:
    try:
        options = parse(arguments)
        return {"top": top, "show": show, "query": query, "merge": merge}[options.command](options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 0
    except KeyboardInterrupt:
        output.say("interrupted")
        return INTERRUPTED
    except (InputError, UsageError, OSError, MemoryError) as error:
        output.say(str(error) or "out of memory")
        return MISUSED if isinstance(error, UsageError) else FAILED


def top(options: Namespace) -> int:
    paths = options.files or ["-"]
    if options.format and options.column is None:
        raise UsageError("--format is for a table: add --column NAME")
    _check_files(paths, options.save)
    sizing = {name: getattr(options, name) for name in SIZING}
    k = max(options.n, min(LEAST_K, options.capacity or LEAST_K))
    try:
        tally = Tally(partial(TopK, k, **sizing))
    except ValueError as error:
        raise UsageError(error) from None

    interrupted = False
    try:
        with metering(paths, in_bytes=options.column is None) as meter:
            for path in paths:
                with blaming(path):
                    count = _count_lines if options.column is None else _count_column
                    count(path, options, tally, meter)
    except KeyboardInterrupt:
        interrupted = True
    finally:
        sketch = tally.finish()

    if options.save and not interrupted:
        with blaming(options.save):
            sketch.save(options.save)
    try:
        _list_hot_keys(
            sketch,
            options,
            {"lacking": tally.lacking, "blank": tally.blank, "partial": interrupted},
        )
    finally:
        _report_gaps(tally, options, interrupted)
    return INTERRUPTED if interrupted else 0


def _check_files(paths: Sequence[str], destination: str | None) -> None:
    """Finds now what would otherwise fail after a long count."""
    for path in paths:
        with blaming(path):
            status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        if destination and os.path.isfile(destination):  # noqa: SIM102
            if os.path.samestat(status, os.stat(destination)):
                raise UsageError(f"--save would overwrite the input, {destination}")
    if destination is not None:
        if os.path.isdir(destination or "."):
            raise InputError(f"{destination or '--save'}: this is a folder, and not a file's name")
        if not os.path.exists(destination) and not os.access(
            os.path.dirname(destination) or ".", os.W_OK
        ):
            raise InputError(f"{destination}: its folder is missing or cannot be written to")


def _count_lines(path: str, options: Namespace, tally: Tally, meter: Meter) -> None:
    with opened(path) as (stream, raw):
        start = meter.done

        def take(text: memoryview, terminator: int) -> None:
            tally.add(Lines(text, options.field or 0, terminator))
            meter.advance(start + raw.tell() - meter.done if meter.total else len(text))

        read_blocks(stream, take, held=tally.most_pending)


def _count_column(path: str, options: Namespace, tally: Tally, meter: Meter) -> None:
    from countmin._cli.tables import column_chunks  # DuckDB is slow to import

    with column_chunks(path, options.column, options.format, partial(meter.advance, 0)) as chunks:
        for chunk in chunks:
            tally.add(chunk)
            meter.advance(len(chunk))


def _report_gaps(tally: Tally, options: Namespace, interrupted: bool) -> None:
    if tally.lacking and options.column is None:
        output.say(f"{_plural(tally.lacking, 'line')} had no field {options.field}")
    elif tally.lacking:
        output.say(f"{_plural(tally.lacking, 'row')} had no value in column {options.column!r}")
    if tally.blank:
        output.say(f"{_plural(tally.blank, 'blank line')} skipped")
    if interrupted:
        unsaved = f", and {options.save} was not written" if options.save else ""
        output.say(f"interrupted: these counts are partial{unsaved}")


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _list_hot_keys(sketch: TopK, options: Namespace, facts: dict[str, Any]) -> None:
    hot_keys, total, cutoff = sketch.ranking(options.n), sketch.total(), sketch.cutoff
    if options.json:
        output.write_json({**facts, "total": total, "cutoff": cutoff}, hot_keys)
    else:
        output.write_ranking(hot_keys, total, cutoff)


def _load(path: str) -> CountMinSketch | TopK | WindowedSketch:
    with blaming(path):
        return countmin.load(path)


def show(options: Namespace) -> int:
    sketch = _load(options.sketch)
    names = ["width", "depth", "seed", "epsilon", "delta", "nbytes"]
    if isinstance(sketch, CountMinSketch):
        names += ["dtype", "conservative", "saturated"]
    elif isinstance(sketch, TopK):
        names += ["k", "capacity", "cutoff"]
    else:
        names += ["window", "buckets", "top", "now", "span", "dropped"]
    values = {name: getattr(sketch, name) for name in names}
    parameters = {"class": type(sketch).__name__, **values}
    if "dtype" in parameters:
        parameters["dtype"] = str(sketch.dtype)
    counts = sketch.snapshot() if isinstance(sketch, WindowedSketch) else sketch
    parameters.update(
        total=counts.total(), error_bound=counts.error_bound(), metadata=sketch.metadata
    )
    if not options.json:
        output.write_parameters(parameters)
        output.write_lines([""] * isinstance(counts, TopK))
    if isinstance(counts, TopK):
        _list_hot_keys(counts, options, parameters)
    elif options.json:
        output.write_json(parameters, [])
    return 0


def query(options: Namespace) -> int:
    sketch = _load(options.sketch)

    def answer(keys: list[bytes]) -> None:
        output.write_estimates(keys, sketch.estimate_many(keys).tolist(), options.json)

    def answer_lines(text: memoryview, terminator: int) -> None:
        for keys in Lines(text, 0, terminator).key_lists():
            answer(keys)

    if options.keys:
        answer([os.fsencode(key) for key in options.keys])
    else:
        with blaming("-"), opened("-") as (stream, _):
            read_blocks(stream, answer_lines, eager=True)
    return 0


def merge(options: Namespace) -> int:
    first, *others = options.sketches
    merged = _load(first)
    for path in others:
        with blaming(f"{first} and {path}"):
            merged.merge(_load(path))
    with blaming(options.output):
        merged.save(options.output)
    return 0
