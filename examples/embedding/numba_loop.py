"""Thins a stream of tokens, so that a few common ones do not crowd out the rest.

Training data is often sampled like this. A token is kept until it has been seen `plenty` times,
and after that with a chance that falls as its count grows. The stream is read once, in fixed
memory. An estimate that is too high only makes its token a little less likely to be kept.
"""

import numba
import numpy as np

import countmin.numba


@numba.njit(nogil=True)
def thin(sketch, tokens, plenty, chances):
    """`chances` holds a random number from 0 to 1 for each token."""
    kept = np.empty(len(tokens), np.bool_)
    for i, token in enumerate(tokens):
        kept[i] = chances[i] * sketch.add_and_estimate(token) < plenty
    return tokens[kept]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    tokens = random.zipf(1.5, 100_000)
    sample = thin(countmin.CountMinSketch(), tokens, 100, random.random(len(tokens)))
    for name, stream in {"before": tokens, "after": sample}.items():
        counts = np.unique(stream, return_counts=True)[1]
        print(f"{name}: {len(counts)} distinct tokens, the commonest {counts.max()} times")
