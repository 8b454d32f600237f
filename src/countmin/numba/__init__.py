"""Importing this lets `@njit` functions take any of the three sketches as an argument.

Their methods compile to calls of the C API, so they need no GIL. docs/embedding.md lists them.

_header     the C API's addresses and constants
_symbols    how compiled code calls those addresses
_type       a sketch as a value in compiled code, and how long it lives
_unwinding  exceptions that leak nothing, and that get out of a parallel loop
_methods    add, estimate and the rest
"""

from countmin.numba import _methods, _unwinding  # noqa: F401
from countmin.numba._type import SketchType  # noqa: F401

__all__: list[str] = []
