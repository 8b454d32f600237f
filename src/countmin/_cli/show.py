"""countmin show."""

import time
from argparse import Namespace
from typing import Any

from countmin import CountMinSketch, TopK
from countmin._cli import output, provenance
from countmin._cli.arguments import is_live
from countmin._cli.errors import InputError
from countmin._cli.listing import Listing, listing_of
from countmin._cli.live import watching
from countmin._cli.sketch_files import SketchFile, open_sketch


def show(options: Namespace) -> None:
    file = open_sketch(options.sketch)
    if is_live(options):
        _watch(file, options)
        return
    parameters = _parameters(file)
    has_keys = isinstance(file.counts, TopK)
    if not options.json:
        output.write_parameters(parameters)
        output.write_lines([""] * has_keys)
    if has_keys:
        output.write_last_listing(_listing(file, options.n, parameters), options.json)
    elif options.json:
        output.write_json({**parameters, "keys": []})
    file.report_age()


def _watch(file: SketchFile, options: Namespace) -> None:
    def latest() -> Listing:
        return _listing(open_sketch(file.path), options.n, {"live": True})

    _listing(file, 1, {})
    with watching(latest, options.interval, options.json):
        while True:
            time.sleep(3600)
    output.write_last_listing(latest(), options.json)
    open_sketch(file.path).report_age()


def _listing(file: SketchFile, n: int, facts: dict[str, Any]) -> Listing:
    if isinstance(file.sketch, CountMinSketch) or not isinstance(file.counts, TopK):
        raise InputError(f"{file.path}: this sketch keeps no keys, so there are none to watch")
    return listing_of(file.sketch, n, facts)


def _parameters(file: SketchFile) -> dict[str, Any]:
    sketch = file.sketch
    names = ["width", "depth", "seed", "epsilon", "delta", "nbytes"]
    if isinstance(sketch, CountMinSketch):
        names += ["dtype", "packed", "conservative", "saturated"]
    elif isinstance(sketch, TopK):
        names += ["packed", "k", "capacity", "cutoff"]
    else:
        names += ["window", "buckets", "top", "now", "span", "dropped"]
    parameters = {"class": type(sketch).__name__, **{name: getattr(sketch, name) for name in names}}
    if "dtype" in parameters:
        parameters["dtype"] = str(sketch.dtype)
    if (age := file.age) is not None:
        parameters["age"] = round(age)
    metadata = dict(sketch.metadata)
    if file.counted:
        del metadata[provenance.ENTRY]
    return {
        **parameters,
        "total": file.counts.total(),
        "error_bound": file.counts.error_bound(),
        **{f"counted_{name}": value for name, value in file.counted.items()},
        "metadata": metadata,
    }
