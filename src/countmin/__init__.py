"""A Count-Min Sketch: how often a key occurred in a stream, in fixed memory, never too low."""

import importlib
import os
from typing import TYPE_CHECKING

from countmin._inputs.ngrams import ngrams
from countmin._sketches.hot_keys import HotKey
from countmin._sketches.plain import CountMinSketch
from countmin._sketches.topk import TopK
from countmin._sketches.window import Clock as _Clock
from countmin._sketches.window import Default as _Default
from countmin._sketches.window import WindowedSketch
from countmin._storage import files as _files
from countmin._storage import format as _format
from countmin._support.errors import IncompatibleSketchError, LateEventError, SketchFormatError

__version__ = "0.1.0"
__all__ = [
    "CountMinSketch",
    "HotKey",
    "IncompatibleSketchError",
    "LateEventError",
    "SketchFormatError",
    "TopK",
    "WindowedSketch",
    "get_include",
    "load",
    "ngrams",
]


def load(
    path: _files.Path, *, clock: _Clock | _Default = _Default.AS_STORED
) -> CountMinSketch | TopK | WindowedSketch:
    """Exactly the sketch, of any class, that save() wrote. Raises SketchFormatError if damaged.

    `clock` is for a window, which has lost whatever has expired by that clock.
    """
    stored, metadata = _format.decode(_files.read_sketch(path))
    if stored.shape.kind == _format.Kind.WINDOW:
        return WindowedSketch._from_records(stored, metadata, clock=clock)
    cls = TopK if stored.shape.kind == _format.Kind.TOP_K else CountMinSketch
    return cls._from_records(stored, metadata)


def get_include() -> str:
    """The folder that holds countmin.h."""
    return os.path.join(os.path.dirname(__file__), "include")


if not TYPE_CHECKING:  # a checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        """Makes countmin.dask and countmin.spark work without an import of their own."""
        if name not in ("dask", "spark"):
            raise AttributeError(f"module 'countmin' has no attribute {name!r}")
        return importlib.import_module(f"countmin.{name}")
