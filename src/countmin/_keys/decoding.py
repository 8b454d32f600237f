"""Key bytes back to Python objects: the inverse of objects.pyx."""

import decimal
import ipaddress
import math
import struct
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from countmin._keys.encoding import Form, KeyKind, Limit, Tag
from countmin._keys.objects import encoded_bytes
from countmin._keys.time_values import decode_time

ITEM_HEADER = struct.Struct("<BI")
NUMBER_TYPES: dict[int | None, type] = {Form.AS_INT: int, Form.AS_BOOL: bool, Form.AS_FLOAT: float}
TIME_TAGS = Tag.DATE_TAG, Tag.NAIVE_TIME_TAG, Tag.AWARE_TIME_TAG, Tag.DURATION_TAG
# The type, the address's size, and whether a prefix length follows it.
IP_TAGS: dict[int, tuple[type, int, bool]] = {
    Tag.IPV4_ADDRESS_TAG: (ipaddress.IPv4Address, 4, False),
    Tag.IPV6_ADDRESS_TAG: (ipaddress.IPv6Address, 16, False),
    Tag.IPV4_NETWORK_TAG: (ipaddress.IPv4Network, 4, True),
    Tag.IPV6_NETWORK_TAG: (ipaddress.IPv6Network, 16, True),
    Tag.IPV4_INTERFACE_TAG: (ipaddress.IPv4Interface, 4, True),
    Tag.IPV6_INTERFACE_TAG: (ipaddress.IPv6Interface, 16, True),
}
EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def decode_key(kind: int, data: bytes, forms: bytes) -> Any:
    """Raises ValueError, struct.error or OverflowError unless these are a key's one encoding."""
    unread = iter(forms)
    key = _decode(kind, data, unread, 0)
    if next(unread, None) is not None:
        raise ValueError("a key has more types than items")
    return key


def _decode(kind: int, data: bytes, forms: Iterator[int], nesting: int) -> Any:
    form = next(forms, None)
    if kind == KeyKind.BYTES_KEY and form == Form.AS_STR:
        try:
            return data.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:  # text from a file or a C caller need not be UTF-8
            return data
    if kind == KeyKind.BYTES_KEY and form == Form.AS_BYTES:
        return data
    if kind == KeyKind.INTEGER_KEY and form in NUMBER_TYPES:
        number = _integer(data)
        if NUMBER_TYPES[form](number) == number:
            return NUMBER_TYPES[form](number)
    if kind == KeyKind.FLOAT_KEY and form == Form.AS_FLOAT:
        if len(data) == 8:
            return _double(data)
        numerator, exponent = _wide_float(data)
        return np.ldexp(np.longdouble(numerator), -exponent)
    if kind == KeyKind.TUPLE_KEY and form == Form.AS_TUPLE and nesting < Limit.MAX_NESTING:
        items, end = [], 0
        while end < len(data):
            item_kind, size = ITEM_HEADER.unpack_from(data, end)
            end += ITEM_HEADER.size + size
            items.append(_decode(item_kind, data[end - size : end], forms, nesting + 1))
        if end == len(data):
            return tuple(items)
    if form == Form.AS_DECIMAL and len(data) <= Limit.MAX_DECIMAL_DIGITS:
        return _decimal(kind, data)
    if kind == KeyKind.TUPLE_KEY and form == Form.AS_TAGGED and data:
        if data == bytes([Tag.NONE_TAG]) and nesting:
            return None
        key = _tagged(data[0], data[1:])
        if encoded_bytes(key) == data:
            return key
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


def _wide_float(data: bytes) -> tuple[int, int]:
    """n and e of a float n / 2**e, which binary128 holds and binary64 does not."""
    exponent, numerator = int.from_bytes(data[:4], "little"), _integer(data[4:])
    bits = numerator.bit_length()
    fits_double = bits <= 53 and exponent <= 1074
    if fits_double or not (numerator % 2 and bits <= 113 and 0 < exponent <= 16494):
        raise ValueError("a wide float key is not in its lowest terms, or is out of range")
    return numerator, exponent


def _decimal(kind: int, data: bytes) -> decimal.Decimal:
    if kind == KeyKind.INTEGER_KEY:
        whole = decimal.Decimal(_integer(data))
        return whole if whole.adjusted() < Limit.MAX_DECIMAL_DIGITS else whole.normalize(EXACT)
    if kind == KeyKind.FLOAT_KEY and len(data) == 8:
        return decimal.Decimal.from_float(_double(data))
    if kind == KeyKind.FLOAT_KEY:
        numerator, scale = _wide_float(data)
        return decimal.Decimal(numerator * 5**scale).scaleb(-scale, EXACT)
    if kind == KeyKind.TUPLE_KEY:
        scale = int.from_bytes(data[1:5], "little")
        key = decimal.Decimal(_integer(data[5:])).scaleb(-scale, EXACT)
        if data[0] == Tag.DECIMAL_TAG and encoded_bytes(key) == data:
            return key
    raise ValueError("a decimal key is not in its lowest terms")


def _tagged(tag: int, data: bytes) -> Any:
    if tag in TIME_TAGS:
        return decode_time(tag, int.from_bytes(data, "little", signed=True))
    if tag == Tag.UUID_TAG:
        return uuid.UUID(int=int.from_bytes(data, "little"))
    if tag not in IP_TAGS:
        raise ValueError("a key has an unknown tag")
    cls, size, has_prefix = IP_TAGS[tag]
    address = ipaddress.IPv4Address if size == 4 else ipaddress.IPv6Address
    text = str(address(int.from_bytes(data[:size], "little")))
    if zone := data[size + has_prefix :]:
        text += f"%{zone.decode('utf-8', 'surrogatepass')}"
    return cls(f"{text}/{int.from_bytes(data[size : size + 1], 'little')}" if has_prefix else text)
