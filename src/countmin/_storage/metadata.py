"""The dict that is stored with a sketch, as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from countmin._support.arguments import shown

BYTES_LIMIT = 1 << 20
NESTING_LIMIT = 32


def encode_metadata(metadata: Mapping[str, Any] | None) -> bytes:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    if not metadata:
        return b""
    notes = json.dumps(_Checker().plain(metadata, 1), separators=(",", ":")).encode()
    if len(notes) > BYTES_LIMIT:
        raise _too_large()
    return notes


def decode_metadata(notes: bytes) -> dict[str, Any]:
    metadata = json.loads(notes.decode()) if notes else {}
    if not isinstance(metadata, dict):
        raise ValueError("its metadata is no object")
    _Checker().plain(metadata, 1)  # so that what is loaded can be saved
    return metadata


def _too_large() -> ValueError:
    return ValueError("metadata takes more than 1 MiB as JSON, which is the limit")


class _Checker:
    """Refuses what JSON would silently change, since a resume point must come back as it went."""

    def __init__(self) -> None:
        self.least_bytes = 0  # counted on the way, since shared parts can multiply without end

    def plain(self, value: Any, nesting: int) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        self.least_bytes += 1 + (nesting > 1) + (len(value) if isinstance(value, str) else 0)
        if self.least_bytes > BYTES_LIMIT:
            raise _too_large()
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"metadata cannot hold {value}, since JSON cannot")
        if isinstance(value, int):
            self.least_bytes += value.bit_length() // 8
        if value is None or isinstance(value, (str, int, float)):
            return value
        if nesting > NESTING_LIMIT:
            raise ValueError(f"metadata nests at most {NESTING_LIMIT} deep")
        if isinstance(value, list):
            return [self.plain(item, nesting + 1) for item in value]
        if not isinstance(value, Mapping):
            raise TypeError(
                f"metadata cannot hold a {type(value).__name__}: "
                "use dicts, lists, strings, numbers, booleans and None"
            )
        for name in value:
            if not isinstance(name, str):
                raise TypeError(f"metadata keys must be strings, not {shown(name)}")
            self.least_bytes += len(name)
        return {name: self.plain(item, nesting + 1) for name, item in value.items()}
