"""Key bytes back to Python objects: the inverse of _objects.pyx."""

import math
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from countmin._keys.objects import MAX_TUPLE_NESTING

ITEM_HEADER = struct.Struct("<BI")
BYTES_KEY, INTEGER_KEY, FLOAT_KEY, TUPLE_KEY = range(4)


class Form(IntEnum):
    BYTES = 0
    STR = 1
    INT = 2
    BOOL = 3
    FLOAT = 4
    TUPLE = 5


NUMBER_TYPES: dict[int | None, type] = {Form.INT: int, Form.BOOL: bool, Form.FLOAT: float}


def decode_key(kind: int, data: bytes, forms: bytes) -> Any:
    """Raises ValueError, struct.error or OverflowError unless these are a key's one encoding."""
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
    if kind == INTEGER_KEY and form in NUMBER_TYPES:
        number = _integer(data)
        if NUMBER_TYPES[form](number) == number:
            return NUMBER_TYPES[form](number)
    if kind == FLOAT_KEY and form == Form.FLOAT:
        return _double(data) if len(data) == 8 else _wide_float(data)
    if kind == TUPLE_KEY and form == Form.TUPLE and nesting < MAX_TUPLE_NESTING:
        items, end = [], 0
        while end < len(data):
            item_kind, size = ITEM_HEADER.unpack_from(data, end)
            end += ITEM_HEADER.size + size
            items.append(_decode(item_kind, data[end - size : end], forms, nesting + 1))
        if end == len(data):
            return tuple(items)
    raise ValueError("a key's kind, type and bytes disagree")


def _integer(data: bytes) -> int:
    number = int.from_bytes(data, "little", signed=True)
    if len(data) != max(8, max(number, ~number).bit_length() // 8 + 1):
        raise ValueError("an integer key is not in the fewest bytes")
    return number


def _double(data: bytes) -> float:
    value: float = struct.unpack("<d", data)[0]
    if math.isnan(value) or value.is_integer():
        raise ValueError("a float key is NaN or a whole number")
    return value


def _wide_float(data: bytes) -> Any:
    """One that binary128 holds and binary64 does not."""
    exponent, numerator = int.from_bytes(data[:4], "little"), _integer(data[4:])
    bits = numerator.bit_length()
    fits_double = bits <= 53 and exponent <= 1074
    if fits_double or not (numerator % 2 and bits <= 113 and 0 < exponent <= 16494):
        raise ValueError("a wide float key is not in its lowest terms, or is out of range")
    return np.ldexp(np.longdouble(numerator), -exponent)
