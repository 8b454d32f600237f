"""The keys other than text that a program may have counted, read from how they are printed."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID


def _duration(text: str) -> timedelta:
    *days, hours, minutes, seconds = re.findall(r"-?[\d.]+", text)
    clock = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return timedelta(days=int(days[0]) if days else 0) + clock


def _fractions(text: str) -> list[Any]:
    """Equal numbers are one key, and 0.1 as a float is not equal to 0.1 as a Decimal."""
    return list(dict.fromkeys([float(text), Decimal(text)]))


READERS: dict[str, Callable[[str], list[Any]]] = {
    r"0|-?[1-9]\d{0,999}": lambda text: [int(text)],
    r"-?\d{1,99}(\.\d{1,99}([eE][-+]?\d{1,3})?|[eE][-+]\d{1,3})|-?inf": _fractions,
    r"True|False": lambda text: [text == "True"],
    r"\d{4}-\d\d-\d\d": lambda text: [date.fromisoformat(text)],
    r"\d{4}-\d\d-\d\d[ T]\d\d:.*": lambda text: [
        datetime.fromisoformat(text.replace("Z", "+00:00"))
    ],
    r"(-?\d+ days?, )?\d\d?:\d\d:\d\d(\.\d+)?": lambda text: [_duration(text)],
    r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}": lambda text: [UUID(text)],
    r"[\da-fA-F]*[.:][\da-fA-F.:]+": lambda text: [ipaddress.ip_address(text)],
    r"[\da-fA-F]*[.:][\da-fA-F.:]+/\d+": lambda text: [ipaddress.ip_network(text)],
}
ANY_FORM = re.compile("|".join(READERS).encode())


def typed_readings(text: bytes) -> list[Any]:
    if ANY_FORM.fullmatch(text) and text.isascii():
        for form, read in READERS.items():
            if re.fullmatch(form, text.decode()):
                with suppress(ValueError, OverflowError):
                    return read(text.decode())
    return []
