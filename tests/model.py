"""A second implementation, in plain Python, of what docs/format.md specifies."""

import json
import math
import struct
import zlib

import mmh3
from key_model import encode_key

MASK = 2**64 - 1
FULL = 2**63 - 1
SATURATED, OVERLAPPING, UNSUMMED = 1, 2, 4


def draws(state):
    while True:
        state = state + 0x9E3779B97F4A7C15 & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield z ^ z >> 31


class Model:
    """A table of plain cells."""

    slots = 1

    def __init__(self, width, depth, seed=0, conservative=False, dtype="uint64"):
        self.width, self.depth, self.seed = width, depth, seed
        self.conservative, self.cell_type = conservative, int(dtype[4:]) // 8
        self.most = 256**self.cell_type - 1
        self.rows = [[0] * width * self.slots for _ in range(depth)]
        self.total = self.slack = self.decays = self.cap_drop = self.flags = 0
        generator = draws(seed)
        self.first_draw = next(generator)
        self.row_draws = [next(generator) for _ in range(depth)]

    @property
    def saturated(self):
        return bool(self.flags & SATURATED)

    def hash(self, key):
        kind, data = encode_key(key)
        seed = 0x80000000 | kind << 29 | self.first_draw >> 35
        return mmh3.hash128(data, seed, x64arch=True, signed=False) & MASK

    def places(self, key):
        high, low = divmod(self.hash(key), 2**32)
        for row, draw in zip(self.rows, self.row_draws, strict=True):
            b, a = divmod(draw, 2**32)
            yield row, ((a | 1) * low + (b | 1) * high) % 2**32 * self.width * self.slots >> 32

    def least(self, key):
        return min(row[slot] for row, slot in self.places(key))

    def estimate(self, key):
        return self.least(key)

    def add(self, key, count=1):
        self.total += count
        target = self.least(key) + count
        for row, slot in self.places(key):
            self.put(row, slot, max(row[slot], target) if self.conservative else row[slot] + count)

    def put(self, row, slot, value):
        self.flags |= SATURATED * (value > self.most)
        row[slot] = min(value, self.most)

    def decay(self, ratio):
        if ratio < 1:
            scale = scaling(ratio, self.decays)
            self.rows = [[scale(self.count_of(value)) for value in row] for row in self.rows]
            self.slack = scaling(ratio, 0)(self.slack) + (2 if self.slack else 1)
            self.after_decay(scale)
            self.total = scale(self.total)
            self.slack = min(self.slack, MASK) if self.total else 0
            self.decays += 1

    def count_of(self, value):
        return value

    def after_decay(self, scale):
        if self.saturated:
            self.cap_drop = self.most - scale(self.most - self.cap_drop)

    def cells(self):
        return self.rows

    def read_cells(self, rows):
        self.rows = rows

    def to_bytes(self, metadata=None):
        cells = [cell for row in self.cells() for cell in row]
        size = next(size for size in (1, 2, 4, 8) if max(cells) < 256**size)
        notes = json.dumps(metadata, separators=(",", ":")).encode() if metadata else b""
        shape = self.width, self.depth, self.seed, self.cell_type, self.conservative
        body = struct.pack("<BIBQBB30x", 1, *shape)
        state = self.total, self.slack, self.decays, self.cap_drop, self.flags
        body += struct.pack("<QQQQBB", *state, size)
        body += b"".join(cell.to_bytes(size, "little") for cell in cells) + notes
        return sealed(b"COUNTMIN" + struct.pack("<IIQ", 2, len(notes), len(body) + 28) + body)


def scaling(ratio, decays):
    """What a decay does to each count, after so many others."""
    factor = min(math.ceil(ratio * 2**128), 2**128 - 1)
    offset = decays * 0x9E3779B97F4A7C15 & MASK
    return lambda count: count * factor + (offset << 64) >> 128


def level_of(value):
    return next((level for level in range(4) if value < 2 ** (3 * 2**level)), 4)


def group(slot, level):
    first = slot - slot % 2**level
    return range(first, first + 2**level)


class PackedModel(Model):
    """A row is a list of slots, each with the value of the counter that it belongs to."""

    slots = 16

    def __init__(self, width, depth, seed=0, conservative=True):
        super().__init__(width, depth, seed, conservative)
        self.cell_type = 16

    def count_of(self, value):
        return self.total if value == FULL else value

    def estimate(self, key):
        return self.count_of(self.least(key))

    def put(self, row, slot, value):
        level = level_of(row[slot])
        while level < level_of(value):
            joined, level = group(slot, level), level + 1
            if not (self.conservative or self.flags & OVERLAPPING):
                others = (other for other in group(slot, level) if other not in joined)
                value += sum(row[i] for i in others if i == group(i, level_of(row[i]))[0])
        for member in group(slot, level):
            row[member] = min(value, FULL)

    def after_decay(self, scale):
        self.rows = [[min(value, FULL) for value in row] for row in self.rows]
        self.slack += scale(max(self.total - FULL, 0))
        self.flags |= OVERLAPPING | UNSUMMED

    def cells(self):
        return [[word_of(row[i : i + 16]) for i in range(0, len(row), 16)] for row in self.rows]

    def read_cells(self, rows):
        self.rows = [[value for word in row for value in values_of(word)] for row in rows]


def join_bit(slot, level):
    return {1: 48, 2: 56, 3: 60, 4: 62}[level] + slot // 2**level


def word_of(values):
    if values[0] >= 2**48:
        return 2**63 + values[0]
    word = 0
    for slot, value in enumerate(values):
        word |= value << 3 * group(slot, level_of(value))[0]
        for level in range(1, level_of(value) + 1):
            word |= 1 << join_bit(slot, level)
    return word


def values_of(word):
    if word >= 2**63:
        return [word - 2**63] * 16
    levels = [sum(word >> join_bit(slot, up) & 1 for up in (1, 2, 3, 4)) for slot in range(16)]
    return [
        (word >> 3 * group(slot, level)[0]) % 2 ** (3 * 2**level)
        for slot, level in enumerate(levels)
    ]


def sealed(data):
    return data + struct.pack("<I", zlib.crc32(data))


def read_estimator(data):
    """The estimate function of a stored sketch of any class and format."""
    offset = 24

    def take(layout):
        nonlocal offset
        offset += struct.calcsize(f"<{layout}")
        return struct.unpack_from(f"<{layout}", data, offset - struct.calcsize(f"<{layout}"))

    if data[8] == 1:
        kind, cell_type, _, depth, width, seed = take("BBBBIQ")
        k = take("II")[0] if kind > 1 else 0
        buckets = take("qqqqQIBBH")[5] if kind == 3 else 0
    else:
        kind, width, depth, seed, cell_type, _, k, _, _, buckets, *_ = take("BIBQBBIIqIqBB")
        take("qqQ" if kind == 3 else "")
    parts = []
    for _ in range(buckets + 2 if kind == 3 else 1):
        model = (PackedModel if cell_type == 16 else Model)(width, depth, seed)
        model.total, *_, size = take("QQB7x" if data[8] == 1 else "QQQQBB")
        code = {1: "B", 2: "H", 4: "I", 8: "Q"}[size]
        model.read_cells([list(take(f"{width}{code}")) for _ in range(depth)])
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
        return parts[0][0].count_of(min(map(sum, zip(*cells, strict=True))))

    return estimate
