"""A second implementation, in plain Python, of the keys that docs/format.md specifies."""

import struct


def encode_key(key):
    if isinstance(key, str):
        return 0, key.encode("utf-8", "surrogatepass")
    if isinstance(key, bytes | bytearray | memoryview):
        return 0, bytes(key)
    if isinstance(key, tuple):
        items = map(encode_key, key)
        return 3, b"".join(struct.pack("<BI", kind, len(data)) + data for kind, data in items)
    if isinstance(key, float) and not key.is_integer():
        return 2, struct.pack("<d", key)
    size = 8
    while not -(256**size) <= 2 * int(key) < 256**size:
        size += 1
    return 1, int(key).to_bytes(size, "little", signed=True)
