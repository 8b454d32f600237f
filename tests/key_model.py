"""A second implementation, in plain Python, of the keys that docs/format.md specifies."""

import datetime
import enum
import ipaddress
import math
import struct
import uuid
from decimal import Decimal
from fractions import Fraction

EPOCH = datetime.datetime(1970, 1, 1)
IP_TAGS = {
    ipaddress.IPv4Address: 11,
    ipaddress.IPv6Address: 12,
    ipaddress.IPv4Network: 13,
    ipaddress.IPv6Network: 14,
    ipaddress.IPv4Interface: 15,
    ipaddress.IPv6Interface: 16,
}


def encode_key(key):
    """The key's kind and bytes."""
    if isinstance(key, str):
        return 0, key.encode("utf-8", "surrogatepass")
    if isinstance(key, bytes | bytearray | memoryview):
        return 0, bytes(key)
    if isinstance(key, tuple):
        items = map(encode_key, key)
        return 3, b"".join(struct.pack("<BI", kind, len(data)) + data for kind, data in items)
    if key is None or key != key:
        return 3, bytes([4])
    if isinstance(key, datetime.date | datetime.timedelta):
        return 3, encode_time(key)
    if isinstance(key, uuid.UUID):
        return 3, bytes([10]) + key.bytes[::-1]
    if type(key) in IP_TAGS:
        return 3, encode_ip(key)
    if isinstance(key, enum.Enum):
        return encode_key(key.value)
    if key in (math.inf, -math.inf):
        return 2, struct.pack("<d", key)
    return encode_number(Fraction(key) if isinstance(key, float | Decimal) else Fraction(int(key)))


def integer_bytes(number):
    size = max(8, number.bit_length() // 8)
    while not -(256**size) <= 2 * number < 256**size:
        size += 1
    return number.to_bytes(size, "little", signed=True)


def encode_number(value):
    numerator, denominator = value.as_integer_ratio()
    if denominator == 1:
        return 1, integer_bytes(numerator)
    if denominator.bit_count() == 1 and abs(numerator) < 2**113:
        if float(value) == value:
            return 2, struct.pack("<d", value)
        return 2, struct.pack("<I", denominator.bit_length() - 1) + integer_bytes(numerator)
    places = 0
    while value.denominator != 1:
        value, places = value * 10, places + 1
    return 3, struct.pack("<BI", 9, places) + integer_bytes(value.numerator)


def encode_time(key):
    if isinstance(key, datetime.timedelta):
        tag, number = 8, nanoseconds(key)
    elif not isinstance(key, datetime.datetime):
        tag, number = 5, (key - EPOCH.date()).days
    elif key.utcoffset() is None:
        tag, number = 6, nanoseconds(key.replace(tzinfo=None) - EPOCH)
    else:
        tag, number = 7, nanoseconds(key.replace(tzinfo=None) - EPOCH - key.utcoffset())
    return bytes([tag]) + number.to_bytes(12, "little", signed=True)


def nanoseconds(duration):
    microseconds = (duration.days * 86400 + duration.seconds) * 10**6 + duration.microseconds
    return 1000 * microseconds + getattr(duration, "nanoseconds", 0)


def encode_ip(key):
    text, _, prefix = str(key).partition("/")
    address, _, zone = text.partition("%")
    data = ipaddress.ip_address(address).packed[::-1] + (bytes([int(prefix)]) if prefix else b"")
    return bytes([IP_TAGS[type(key)]]) + data + zone.encode()
