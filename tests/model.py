"""A second implementation, in plain Python, of what docs/format.md specifies."""

import json
import struct
import zlib

import mmh3
from key_model import encode_key

MASK = 2**64 - 1


def draws(state):
    while True:
        state = state + 0x9E3779B97F4A7C15 & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield z ^ z >> 31


class Model:
    def __init__(self, width, depth, seed=0, conservative=False, dtype="uint64"):
        self.width, self.depth, self.seed = width, depth, seed
        self.conservative, self.cell_size = conservative, int(dtype[4:]) // 8
        self.rows = [[0] * width for _ in range(depth)]
        self.total, self.rounding, self.saturated = 0, 0, False
        generator = draws(seed)
        self.first_draw = next(generator)
        self.row_draws = [next(generator) for _ in range(depth)]

    def hash(self, key):
        kind, data = encode_key(key)
        seed = 0x80000000 | kind << 29 | self.first_draw >> 35
        return mmh3.hash128(data, seed, x64arch=True, signed=False) & MASK

    def places(self, key):
        high, low = divmod(self.hash(key), 2**32)
        for row, draw in zip(self.rows, self.row_draws, strict=True):
            b, a = divmod(draw, 2**32)
            yield row, ((a | 1) * low + (b | 1) * high) % 2**32 * self.width >> 32

    def estimate(self, key):
        return min(row[column] for row, column in self.places(key))

    def add(self, key, count=1):
        most = 256**self.cell_size - 1
        target = self.estimate(key) + count if self.conservative else None
        for row, column in self.places(key):
            value = max(row[column], target) if self.conservative else row[column] + count
            self.saturated |= value > most
            row[column] = min(value, most)
        self.total += count

    def decay(self, ratio):
        self.rows = [[int(cell * ratio) for cell in row] for row in self.rows]
        self.total = int(self.total * ratio)
        if ratio < 1:
            self.rounding = int(self.rounding * ratio) + 2 if self.rounding else 1
            self.rounding *= self.total > 0

    def to_bytes(self, metadata=None):
        size = next(size for size in (1, 2, 4, 8) if max(map(max, self.rows)) < 256**size)
        notes = json.dumps(metadata, separators=(",", ":")).encode() if metadata else b""
        shape = self.cell_size, self.conservative, self.depth, self.width, self.seed
        body = struct.pack("<BBBBIQ", 1, *shape)
        body += struct.pack("<QQBB6x", self.total, self.rounding, size, self.saturated)
        body += b"".join(cell.to_bytes(size, "little") for row in self.rows for cell in row)
        body += notes
        return sealed(b"COUNTMIN" + struct.pack("<IIQ", 1, len(notes), len(body) + 28) + body)


def sealed(data):
    return data + struct.pack("<I", zlib.crc32(data))


def read_estimator(data):
    """The estimate function of a stored sketch of any class."""
    offset = 24

    def take(layout):
        nonlocal offset
        offset += struct.calcsize(f"<{layout}")
        return struct.unpack_from(f"<{layout}", data, offset - struct.calcsize(f"<{layout}"))

    kind, _, _, depth, width, seed = take("BBBBIQ")
    k = take("II")[0] if kind > 1 else 0
    table_count = take("qqqqQIBBH")[5] + 2 if kind == 3 else 1
    parts = []
    for _ in range(table_count):
        model = Model(width, depth, seed)
        code = {1: "B", 2: "H", 4: "I", 8: "Q"}[take("QQBB6x")[2]]
        model.rows = [list(take(f"{width}{code}")) for _ in range(depth)]
        cutoff, count = take("QI") if k else (None, 0)
        candidates = {}
        for _ in range(count):
            estimate, _, key_kind, size, types = take("QQBQI")
            candidates[key_kind, take(f"{size}s{types}x")[0]] = estimate
        parts.append((model, cutoff, candidates))
    assert offset + struct.unpack_from("<I", data, 12)[0] + 4 == len(data)

    def estimate(key):
        if k:
            return sum(
                candidates.get(encode_key(key), min(cutoff, model.estimate(key)))
                for model, cutoff, candidates in parts
            )
        cells = [[row[column] for row, column in model.places(key)] for model, _, _ in parts]
        return min(map(sum, zip(*cells, strict=True)))

    return estimate
