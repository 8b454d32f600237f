"""Streams of keys to measure on. Real text comes from Debian's dict-gcide package."""

import gzip
import re
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


@cache
def words():
    if not GCIDE.exists():
        sys.exit("The benchmarks count the words of a dictionary: apt-get install dict-gcide")
    return re.findall("[a-z]+", gzip.decompress(GCIDE.read_bytes()).decode("latin-1").lower())


def pairs():
    return [f"{first} {second}" for first, second in pairwise(words())]


def kmers(genome_length=1_000_000, reads=40_000, read_length=150, k=21):
    """Of reads from a random genome, in which one base in 200 is misread."""
    random = np.random.default_rng(6)
    genome = random.integers(0, 4, genome_length, np.uint8)
    starts = random.integers(0, genome_length - read_length, (reads, 1))
    bases = genome[starts + np.arange(read_length)]
    bases = (bases + (random.random(bases.shape) < 0.005)) % 4
    texts = np.frombuffer(b"ACGT", np.uint8)[bases].view(f"S{read_length}").ravel().astype(str)
    return [text[i : i + k] for text in texts.tolist() for i in range(read_length - k + 1)]


def flat(length=5_000_000, distinct=1_000_000):
    return [f"id{rank}" for rank in np.random.default_rng(7).integers(0, distinct, length).tolist()]


def zipf_ranks(length, distinct=1_000_000, seed=1):
    weights = 1 / np.arange(1, distinct + 1) ** 1.1
    return np.random.default_rng(seed).choice(distinct, length, p=weights / weights.sum())


def url(rank):
    """From 20 to 60 bytes."""
    scrambled = rank * 2654435761 % 2**32
    return f"/shop/{scrambled:08x}/item/{'abcdefghij' * 4:.{scrambled % 41}}"


def urls(length):
    return [url(rank) for rank in zipf_ranks(length).tolist()]


def unique_strings(length):
    return [f"user{number:x}" for number in integers(length).tolist()]


def non_ascii(length):
    cyrillic = {ord("a") + i: 0x430 + i for i in range(26)}
    return [word.translate(cyrillic) for word in words()[:length]]


def integers(length):
    return np.random.default_rng(2).integers(0, 2**62, length)


def records(length):
    return np.asarray(np.rec.fromarrays(divmod(zipf_ranks(length, 100_000), 300)))


TEXTS = {
    "words": lambda length: words()[:length],
    "pairs": lambda length: pairs()[:length],
    "urls": urls,
    "unique": unique_strings,
    "repeated": lambda length: ["the same key"] * length,
    "non-ascii": non_ascii,
}


def _made(spell, distinct=100_000):
    """Skewed keys, each an object of its own, as a parser gives them."""
    return lambda length: [spell(rank) for rank in zipf_ranks(length, distinct, seed=4).tolist()]


def _shared(spell, distinct=10_000):
    """Skewed keys that refer to one object for each value, which is a dict's best case."""

    def make(length):
        pool = [spell(rank) for rank in range(distinct)]
        return [pool[rank] for rank in zipf_ranks(length, distinct, seed=5).tolist()]

    return make


def _scrambled(rank, bits):
    return (rank + 1) * 0x9E3779B97F4A7C15**16 % 2**bits


def _text(rank, length, first=0x61):
    letters = np.random.default_rng(rank).integers(first, first + 26, length, np.uint32)
    return letters.tobytes().decode("utf-32")


def _copies(length, first=0x61):
    spell = cache(lambda rank: _text(rank, length - rank % (length // 2), first).encode())
    return _made(lambda rank: spell(rank).decode(), 10_000)


def _flow(rank):
    return f"10.0.{rank % 256}.1", "10.9.9.9", rank, 443, "tcp"


KEYS = {
    "2-letter codes, shared": _shared(lambda rank: _text(rank, 2), 50),
    "words": TEXTS["words"],
    "URLs": urls,
    "text of 100-200 B": _copies(200),
    "text of 100-200 B, shared": _shared(lambda rank: _text(rank, 200 - rank % 100)),
    "text of 0.5-1 kB": _copies(1000),
    "text of 0.5-1 kB, shared": _shared(lambda rank: _text(rank, 1000 - rank % 500)),
    "accented words": lambda length: [word.replace("e", "é") for word in words()[:length]],
    "Cyrillic words": non_ascii,
    "Chinese, 10-20 characters": _copies(20, 0x4E00),
    "Chinese, shared": _shared(lambda rank: _text(rank, 20 - rank % 10, 0x4E00)),
    "16 bytes": _made(lambda rank: _scrambled(rank, 128).to_bytes(16, "big")),
    "ints under 100": _made(int, 100),
    "64-bit ints": _made(lambda rank: _scrambled(rank, 64) - 2**63),
    "128-bit ints": _made(lambda rank: _scrambled(rank, 128)),
    "1000-bit ints": _made(lambda rank: _scrambled(rank, 1000)),
    "floats": _made(lambda rank: rank / 4),
    "booleans": _made(bool, 2),
    "NumPy scalars": _made(np.int64),
    "pairs of ints": _made(lambda rank: divmod(rank, 300)),
    "pairs of words": lambda length: list(pairwise(words()[: length + 1])),
    "5-tuples": _made(_flow),
    "5-tuples, shared": _shared(_flow),
}
