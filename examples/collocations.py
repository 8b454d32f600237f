"""Finds the pairs of words that belong together, and checks them against exact counts.

    python collocations.py [TEXT_FILE]

A pair's pointwise mutual information (PMI) is highest when its words are rare, so rare counts must
be nearly exact. That takes a packed sketch of about 8 bytes for each distinct pair. The default
sketch, which is for hot keys, gives only noise here. With no file, this reads Python's own library.
"""

import re
import sys
import sysconfig
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from countmin import CountMinSketch, ngrams

LEAST_COUNT, LISTED = 10, 100


def best_pairs(words, word_counts, pair_counts):
    """From the count at each place in the text, the pairs with the highest PMI."""
    places = np.flatnonzero(pair_counts >= LEAST_COUNT)
    expected = word_counts[places] * word_counts[places + 1] / len(words)
    scores = np.log2(pair_counts[places] / expected)
    best = {}
    for i in np.argsort(-scores, kind="stable"):
        best.setdefault((words[places[i]], words[places[i] + 1]), scores[i])
        if len(best) == LISTED:
            break
    return best


def by_sketch(words, **sizing):
    sketch = CountMinSketch(words, **sizing)  # words and pairs are different keys, so one will do
    sketch.update(ngrams(words, 2))
    return best_pairs(words, sketch.estimate_many(words), sketch.estimate_many(ngrams(words, 2)))


def main(*paths):
    paths = paths or sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = " ".join(Path(path).read_text("utf-8", "replace") for path in paths)
    words = re.findall(r"[^\W\d_]+", text.lower())

    singles, pairs = Counter(words), Counter(pairwise(words))
    exact_counts = [singles[word] for word in words], [pairs[pair] for pair in pairwise(words)]
    exact = best_pairs(words, *map(np.array, exact_counts))

    memory = 8 * (len(singles) + len(pairs))
    packed = by_sketch(words, packed=True, memory=memory)
    print(f"{len(words):,} words, {len(pairs):,} distinct pairs\n")
    for pair, score in list(packed.items())[:8]:
        print(f"{score:6.2f}  {' '.join(pair)!a}")
    print(f"\nOf the true top {len(exact)}:")
    print(f"packed, {memory / 2**20:.1f} MiB, finds {len(exact.keys() & packed.keys())}")
    print(f"default, 0.1 MiB, finds {len(exact.keys() & by_sketch(words).keys())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
