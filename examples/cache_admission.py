"""Cache admission in 4 KiB: a new key evicts an old one only if it has been asked for more often.

One-off keys then no longer flush the cache. Halving the counts now and then lets it follow a
change in what is popular.
"""

from collections import OrderedDict

import numpy as np

from countmin import CountMinSketch

CAPACITY = 200


def hit_rate(requests, admits):
    cache, hits = OrderedDict(), 0
    for key in requests:
        victim = next(iter(cache)) if len(cache) == CAPACITY else None
        admitted = admits(key, victim)
        if key in cache:
            hits += 1
            cache.move_to_end(key)
        elif admitted:
            cache.pop(victim, None)
            cache[key] = "the value"
    return hits / len(requests)


def by_frequency(sketch):
    def admits(key, victim):
        frequency = sketch.add_and_estimate(key)
        if sketch.total() >= 20 * CAPACITY:
            sketch.decay(0.5)
        return victim is None or frequency > sketch[victim]

    return admits


def main():
    # Skewed requests for 50,000 keys, whose popularity changes completely halfway.
    weights = 1 / np.arange(1, 50_001) ** 0.9
    requests = np.random.default_rng(0).choice(50_000, 200_000, p=weights / weights.sum())
    requests[100_000:] += 50_000
    sketch = CountMinSketch(memory=4096, depth=3, dtype="uint8", conservative=True)
    print(f"plain LRU:        {hit_rate(requests.tolist(), lambda key, victim: True):.1%} hits")
    rate = hit_rate(requests.tolist(), by_frequency(sketch))
    print(f"with the sketch:  {rate:.1%} hits, for {sketch.nbytes:,} bytes")


if __name__ == "__main__":
    main()
