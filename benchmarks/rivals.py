"""The other libraries, and the loops that users would write around any of them."""

from functools import cached_property

import bounter
import datasketches
import hazy
import madoka
import sketches
import zpds
from timing import best_times, each

DEFAULT_SHAPE = 2719, 7


def adds(sketch, keys):
    def job():
        for key in keys:
            sketch.add(key)

    return job


def weighted_adds(sketch, keys, counts):
    def job():
        for key, count in zip(keys, counts, strict=False):
            sketch.add(key, count)

    return job


def subscripts(table, keys):
    def job():
        for key in keys:
            table[key]

    return job


def increments(table, keys):
    def job():
        for key in keys:
            table[key] += 1

    return job


def weighted_increments(table, keys, counts):
    def job():
        for key, count in zip(keys, counts, strict=False):
            table[key] += count

    return job


class Peers:
    """One sketch of each library, all of one shape. Each method gives their jobs by name."""

    def __init__(self, width=DEFAULT_SHAPE[0], depth=DEFAULT_SHAPE[1]):
        self.width, self.depth = width, depth

    @cached_property
    def datasketches(self):
        return datasketches.count_min_sketch(self.depth, self.width)

    @cached_property
    def hazy(self):
        return hazy.CountMinSketch(width=self.width, depth=self.depth)

    @cached_property
    def bounter(self):
        # It needs a power of two. The next one down favours it.
        return bounter.CountMinSketch(width=1 << self.width.bit_length() - 1, depth=self.depth)

    @cached_property
    def zpds(self):
        return zpds.CountMinSketch.from_shape(self.width, self.depth)

    @cached_property
    def madoka(self):
        return madoka.CroquisUint64(self.width, self.depth, k=0)

    @cached_property
    def rusty(self):
        return sketches.CountMinSketch(self.width, self.depth)

    def adds(self, keys):
        return {
            "rusty-sketches": each(self.rusty.increment, keys),
            "DataSketches": each(self.datasketches.update, keys),
            "hazy": each(self.hazy.add, keys),
            "bounter": each(self.bounter.increment, keys),
            "zpds": each(self.zpds.add, keys),
            "madoka": each(self.madoka.inc, keys),
        }

    def queries(self, keys):
        return {
            "rusty-sketches": each(self.rusty.estimate, keys),
            "DataSketches": each(self.datasketches.get_estimate, keys),
            "hazy": each(self.hazy.query, keys),
            "bounter": subscripts(self.bounter, keys),
            "zpds": each(self.zpds.estimate, keys),
            "madoka": each(self.madoka.get, keys),
        }

    def batch_adds(self, batches):
        jobs = {
            "hazy": each(self.hazy.update_many, batches),
            "bounter": each(self.bounter.update, batches),
            "zpds": each(self.zpds.add_many, batches),
        }
        if isinstance(batches[0], list):  # it has no batch call
            keys = [key for batch in batches for key in batch]
            jobs["DataSketches"] = each(self.datasketches.update, keys)
        return jobs

    def batch_queries(self, batches):
        return {
            "hazy": each(self.hazy.query_many, batches),
            "zpds": each(self.zpds.estimate_many, batches),
        }


def fastest(jobs, within=1.5):
    """The jobs that take this input at all, and that one trial shows to be near the fastest."""
    times = {}
    for name, job in jobs.items():
        try:
            times |= best_times({name: job}, 1)
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            continue
    return {
        name: jobs[name] for name, time in times.items() if time <= within * min(times.values())
    }
