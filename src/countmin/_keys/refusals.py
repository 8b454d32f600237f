"""What to tell someone whose object is no key.

Each conversion keeps equal values equal and unequal ones apart.
"""

import datetime
import numbers
import os
from collections.abc import Mapping, Sequence, Set

import numpy as np

CONVERSIONS: list[tuple[type | tuple[type, ...], str]] = [
    (Set, "tuple(sorted(key))"),
    (Mapping, "tuple(sorted(key.items()))"),
    ((Sequence, np.ndarray), "tuple(key)"),
    (datetime.time, "key.isoformat()"),
    (os.PathLike, "os.fspath(key)"),
    (numbers.Rational, "key.as_integer_ratio()"),
    (numbers.Complex, "(key.real, key.imag)"),
]
# For types whose libraries are not imported here.
CONVERSIONS_BY_ATTRIBUTE = {
    "__dataclass_fields__": "dataclasses.astuple(key)",
    "start_time": "(key.start_time, key.end_time)",
    "closed_left": "(key.left, key.right, key.closed)",
}


def key_type_error(item: object) -> TypeError:
    cls = type(item)
    conversions = [text for base, text in CONVERSIONS if issubclass(cls, base)]
    conversions += [text for name, text in CONVERSIONS_BY_ATTRIBUTE.items() if hasattr(cls, name)]
    if isinstance(item, np.ndarray) and not item.ndim:
        advice = "convert it with key[()]"
    elif conversions:
        advice = f"convert it with {conversions[0]}"
    elif hasattr(cls, "__arrow_c_stream__") or hasattr(cls, "__arrow_c_array__"):
        advice = "pass a table or a column to update() or estimate_many() by itself"
    else:
        advice = "convert it to a tuple of the values that identify it"
    return TypeError(f"a key cannot be of type {cls.__name__}: {advice}")
