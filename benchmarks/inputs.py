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


TEXTS = {
    "words": lambda length: words()[:length],
    "pairs": lambda length: pairs()[:length],
    "urls": urls,
    "unique": unique_strings,
    "repeated": lambda length: ["the same key"] * length,
    "non-ascii": non_ascii,
}
