"""Keys as text that can do nothing to a terminal or to a line of output."""

import re
from typing import Any

# Controls, line and paragraph separators, marks that reorder text, and surrogates.
UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
SHORT_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # the latter stand for bytes that are not UTF-8
        return SHORT_ESCAPES.get(match[0], f"\\x{code & 0xFF:02x}")
    return f"\\u{code:04x}"


def harmless(text: str) -> str:
    return UNSAFE.sub(_escape, text)


def key_text(key: Any) -> str:
    if isinstance(key, bytes):
        key = key.decode("utf-8", "surrogateescape")
    return harmless(key.replace("\\", "\\\\") if isinstance(key, str) else repr(key))


def key_json(key: Any) -> dict[str, Any]:
    """JSON escapes controls itself, but cannot hold bytes that are not UTF-8."""
    if isinstance(key, bytes):
        try:
            key = key.decode()
        except UnicodeDecodeError:
            return {"key": key_text(key), "key_hex": key.hex()}
    return {"key": key if isinstance(key, str | int) else key_text(key)}
