"""A Count-Min Sketch: how often a key occurred in a stream, in fixed memory, never too low."""

import importlib
import os
from typing import TYPE_CHECKING

from countmin._inputs.ngrams import ngrams
from countmin._sketches.hot_keys import HotKey
from countmin._sketches.limiter import RateLimiter
from countmin._sketches.plain import CountMinSketch
from countmin._sketches.topk import TopK
from countmin._sketches.window import WindowedSketch
from countmin._storage import format as _format
from countmin._storage import reader as _reader
from countmin._support.errors import IncompatibleSketchError, LateEventError, SketchFormatError

__version__ = "0.2.0"
__all__ = [
    "CountMinSketch",
    "HotKey",
    "IncompatibleSketchError",
    "LateEventError",
    "RateLimiter",
    "SketchFormatError",
    "TopK",
    "WindowedSketch",
    "get_include",
    "load",
    "ngrams",
]


def load(
    path: _format.Path, *, clock: _reader.Clock | _reader.Default = _reader.Default.AS_STORED
) -> CountMinSketch | TopK | WindowedSketch:
    """The sketch, of any class, that save() wrote, or a private copy of a shared one.

    Args:
        path: The file. If it is damaged, this raises SketchFormatError.
        clock: A window's clock, or None to see it as it was stored. By default, a window that had
            any clock gets the system's.
    """
    engine, metadata = _reader.load(path, clock)
    classes = {cls._class: cls for cls in (CountMinSketch, TopK, WindowedSketch)}
    return classes[engine.parameters.sketch_class]._around(engine, metadata)


def get_include() -> str:
    """The folder that holds countmin.h."""
    return os.path.join(os.path.dirname(__file__), "include")


if not TYPE_CHECKING:  # a checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        """Makes countmin.dask and countmin.spark work without an import of their own."""
        if name not in ("dask", "spark"):
            raise AttributeError(f"module 'countmin' has no attribute {name!r}")
        return importlib.import_module(f"countmin.{name}")
