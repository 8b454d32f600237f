"""Keys and figures as text that can do nothing to a terminal or to a line of output."""

import re
from datetime import datetime, timezone
from typing import Any

# Controls, line and paragraph separators, marks that reorder text, and surrogates.
UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
SHORT_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
ESCAPE = re.compile(rb"\\(?:([tnr\\])|x([0-9a-f]{2})|u([0-9a-f]{4}))")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # the latter stand for bytes that are not UTF-8
        return SHORT_ESCAPES.get(match[0], f"\\x{code & 0xFF:02x}")
    return f"\\u{code:04x}"


def harmless(text: str) -> str:
    return UNSAFE.sub(_escape, text)


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) and key else (key,)


def part_text(part: Any) -> str:
    if isinstance(part, bytes):
        part = part.decode("utf-8", "surrogateescape")
    return harmless(part.replace("\\", "\\\\") if isinstance(part, str) else str(part))


def key_text(key: Any) -> str:
    """With a tab between its parts, and so none inside one."""
    return "\t".join(map(part_text, parts_of(key)))


def unescaped(text: bytes) -> bytes:
    """The inverse of part_text, for text."""

    def meaning(escape: re.Match[bytes]) -> bytes:
        if escape[3]:
            return chr(int(escape[3], 16)).encode("utf-8", "surrogatepass")
        if escape[2]:
            return bytes([int(escape[2], 16)])
        return {b"t": b"\t", b"n": b"\n", b"r": b"\r"}.get(escape[1], escape[1])

    return ESCAPE.sub(meaning, text)


def is_utf8(key: Any) -> bool:
    return all(
        not isinstance(part, bytes) or part.decode(errors="ignore").encode() == part
        for part in parts_of(key)
    )


def key_json(key: Any) -> dict[str, Any]:
    """JSON escapes controls itself, but cannot hold bytes that are not UTF-8."""
    if isinstance(key, tuple):
        parts = [key_json(part) for part in key]
        exact = {"key_hex": [part.get("key_hex") for part in parts]}
        return {"key": [part["key"] for part in parts], **({} if is_utf8(key) else exact)}
    if not is_utf8(key):
        return {"key": part_text(key), "key_hex": key.hex()}
    if isinstance(key, bytes):
        key = key.decode()
    return {"key": key if key is None or isinstance(key, str | int) else part_text(key)}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rate_text(rate: float, separator: str = ",") -> str:
    return (
        f"{rate:{separator}.{0 if rate >= 100 else 1 if rate >= 10 else 2 if rate >= 0.1 else 4}f}"
    )


def size_text(size: int) -> str:
    """A power of two, as --memory takes it."""
    power = min((size.bit_length() - 1) // 10, 3)
    return f"{size >> 10 * power}{' KMG'[power]}".strip()


def duration_text(seconds: float) -> str:
    for unit, length in [("day", 86_400), ("hour", 3600), ("minute", 60)]:
        if seconds >= 2 * length:
            return plural(round(seconds / length), unit)
    return plural(round(seconds), "second")


def time_text(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
