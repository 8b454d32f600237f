"""Key bytes back to Python objects: the inverse of _keys.pyx."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from countmin._objects import MAX_TUPLE_NESTING

ITEM_HEADER = struct.Struct("<BI")
BYTES_KEY, INTEGER_KEY, FLOAT_KEY, TUPLE_KEY = range(4)


class Form(IntEnum):
    BYTES = 0
    STR = 1
    INT = 2
    BOOL = 3
    FLOAT = 4
    TUPLE = 5


def decode_key(kind: int, data: bytes, forms: bytes) -> Any:
    """Raises ValueError, struct.error or OverflowError if these spell no key."""
    unread = iter(forms)
    key = _decode(kind, data, unread, 0)
    if next(unread, None) is not None:
        raise ValueError("a key has more types than items")
    return key


def _decode(kind: int, data: bytes, forms: Iterator[int], nesting: int) -> Any:
    form = next(forms, None)
    if kind == BYTES_KEY and form == Form.STR:
        try:
            return data.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:  # text from a file or a C caller need not be UTF-8
            return data
    if kind == BYTES_KEY and form == Form.BYTES:
        return data
    if kind == INTEGER_KEY and len(data) >= 8 and form in (Form.INT, Form.BOOL, Form.FLOAT):
        number = int.from_bytes(data, "little", signed=True)
        return number if form == Form.INT else bool(number) if form == Form.BOOL else float(number)
    if kind == FLOAT_KEY and form == Form.FLOAT:
        if len(data) < 12:
            return struct.unpack("<d", data)[0]
        numerator = int.from_bytes(data[4:], "little", signed=True)
        return np.ldexp(np.longdouble(numerator), -int.from_bytes(data[:4], "little"))
    if kind == TUPLE_KEY and form == Form.TUPLE and nesting < MAX_TUPLE_NESTING:
        items, end = [], 0
        while end < len(data):
            item_kind, size = ITEM_HEADER.unpack_from(data, end)
            end += ITEM_HEADER.size + size
            items.append(_decode(item_kind, data[end - size : end], forms, nesting + 1))
        if end == len(data):
            return tuple(items)
    raise ValueError("a key's kind, type and bytes disagree")
