"""Checks of users' arguments, whose errors name the argument and stay short."""

import numbers
import operator
import re
import reprlib
from datetime import timedelta
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Duration: TypeAlias = float | timedelta | np.timedelta64

INT64_MAX = 2**63 - 1
UINT64_MAX = 2**64 - 1


def shown(value: object) -> str:
    """A value as a message quotes it, however large it is."""
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an int of {value.bit_length()} bits"
    if isinstance(value, str | bytes | numbers.Number | type | np.dtype | None):
        return reprlib.repr(value)
    return f"a value of type {type(value).__name__}"


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {shown(value)}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {shown(number)}")
    return number


def real_number(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {shown(value)}")
    return value


def flag(name: str, value: Any) -> bool:
    if not (isinstance(value, int | np.bool_) and value in (True, False)):
        raise TypeError(f"{name} must be True or False, not {shown(value)}")
    return bool(value)


def probability(name: str, value: Any) -> float:
    if not 0 < real_number(name, value) < 1:
        raise ValueError(f"{name} must be greater than 0 and less than 1, not {shown(value)}")
    return float(value)


def proportion(name: str, value: Any) -> Fraction:
    """A number from 0 to 1 as its writer meant it: 0.3 is 3/10, though the float is just under."""
    if not 0 <= real_number(name, value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {shown(value)}")
    if isinstance(value, Fraction):
        return value
    exact = Fraction(float(value))
    simple = exact.limit_denominator(10**6)
    return simple if float(simple) == value else exact


def byte_size(name: str, value: Any) -> int:
    """A number of bytes, or text such as "64M" or "1.5 GiB". K, M, G and T are powers of 1,024."""
    if not isinstance(value, str):
        return whole_number(name, value, 0, UINT64_MAX)
    parts = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?) *(?:([kmgt])i?)?b?", value.strip().lower())
    if not parts:
        raise ValueError(f"{name} must be bytes, such as 65536 or 4M, not {shown(value)}")
    return int(Fraction(parts[1]) * 1024 ** " kmgt".index(parts[2] or " "))


def nanoseconds(name: str, duration: Duration) -> int:
    """Of a positive duration, up to INT64_MAX."""
    if isinstance(duration, timedelta) and duration > timedelta(0):
        return min(duration // timedelta(microseconds=1) * 1000, INT64_MAX)
    if isinstance(duration, timedelta | np.timedelta64):
        duration = float(np.timedelta64(duration) / np.timedelta64(1, "s"))
    if not real_number(name, duration) > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {shown(duration)}")
    seconds = float(min(duration, 1e10))
    return min(max(int(seconds) * 10**9 + round(seconds % 1 * 10**9), 1), INT64_MAX)


def check_clock(clock: object) -> None:
    if clock is not None and not callable(clock):
        raise TypeError(f"clock must be a function that gives the time, not {shown(clock)}")
