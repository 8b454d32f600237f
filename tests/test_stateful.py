"""Any history of any class keeps every promise about the exact counts."""

import copy
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from helpers import Clock, check_guarantees, one_by_one
from model import scaling

from countmin import CountMinSketch, TopK, WindowedSketch

pytest.importorskip("hypothesis")
from hypothesis import HealthCheck, settings, stateful
from hypothesis import strategies as st

NAMES = [*range(12), "a", "b", "a key that is long enough to allocate", ("t", 1)]
keys = st.sampled_from(NAMES)
counts = st.sampled_from([0, 1, 1, 1, 2, 7, 60, 5000, 2**40])
batches = st.lists(st.tuples(keys, counts), max_size=70)
sides = st.sampled_from([0, 1])
widths = st.sampled_from([1, 3, 8, 100])


class Machine(stateful.RuleBasedStateMachine):
    """Two sketches that can merge. `events` has the [key, count, age] of all that each counted."""

    def start(self, new):
        self.sketches, self.events = [new(), new()], [[], []]

    def truth(self, side, oldest=float("inf")):
        totals = Counter(dict.fromkeys(NAMES, 0))
        for key, count, age in self.events[side]:
            totals[key] += count * (age <= oldest)
        return totals

    @stateful.rule(
        side=sides, batch=batches, way=st.sampled_from(["list", "iter", "single", "array"])
    )
    def count(self, side, batch, way):
        if way == "array":
            batch = [(key, count) for key, count in batch if isinstance(key, int)]
        names, weights = [key for key, _ in batch], [count for _, count in batch]
        if way == "single":
            one_by_one(self.sketches[side], names, weights)
        else:
            container = {"list": list, "iter": iter, "array": lambda items: np.array(items, "i8")}[
                way
            ]
            self.sketches[side].update(container(names), container(weights))
        self.events[side] += [[key, count, 0] for key, count in batch]

    @stateful.rule(side=sides, key=keys)
    def count_and_ask(self, side, key):
        assert self.sketches[side].add_and_estimate(key) == self.sketches[side][key]
        self.events[side].append([key, 1, 0])

    @stateful.rule(side=sides, source=sides)
    def merge(self, side, source):
        if len(self.events[source]) < 2000 and self.sketches[source].total() < 2**56:
            self.sketches[side].merge(self.sketches[source])
            self.events[side] += copy.deepcopy(self.events[source])
            self.merged(side, source)

    def merged(self, side, source):
        pass

    @stateful.rule(side=sides, way=st.sampled_from(["bytes", "pickle", "copy"]))
    def round_trip(self, side, way):
        sketch = self.sketches[side]
        clock = getattr(self, "clock", None)
        if way == "copy":
            self.sketches[side] = sketch.copy()
        elif way == "pickle" and not clock:  # which would be copied too
            self.sketches[side] = pickle.loads(pickle.dumps(sketch))
        else:
            self.sketches[side] = type(sketch).from_bytes(sketch.to_bytes(), clock)
        assert self.sketches[side] == sketch

    @stateful.rule(width=widths)
    def resize(self, width):
        self.sketches = [sketch.resized(width) for sketch in self.sketches]

    @stateful.rule(side=sides)
    def clear(self, side):
        self.sketches[side].clear()
        self.events[side] = []
        self.cleared(side)

    def cleared(self, side):
        pass

    # A rule and no invariant, since looking empties the queue of single adds.
    @stateful.rule(side=sides)
    def look(self, side):
        sketch, (least, most) = self.sketches[side], self.limits(side)
        estimates = sketch.estimate_many(NAMES).tolist()
        assert estimates == [sketch[key] for key in NAMES]
        for key, estimate, upper in zip(
            NAMES, estimates, sketch.bounds_many(NAMES)[1], strict=True
        ):
            assert least[key] <= upper <= sketch.total()
            assert estimate == upper or sketch.saturated
        if getattr(sketch, "capacity", 0):
            listed = sketch.ranking(99)
            assert all(hot.lower <= most[hot.key] for hot in listed)
            assert all(count <= 2 * most[key] for key, count in sketch.most_common())
            unlisted = least.keys() - {hot.key for hot in listed}
            assert all(least[key] <= sketch.cutoff for key in unlisted)
            if least == most:
                check_guarantees(sketch, least)

    def teardown(self):
        for side in range(len(getattr(self, "sketches", []))):
            self.look(side)


class Decaying(Machine):
    @stateful.initialize(
        width=widths,
        depth=st.sampled_from([1, 4]),
        new=st.sampled_from(
            [
                CountMinSketch,
                lambda **shape: CountMinSketch(conservative=True, **shape),
                lambda **shape: CountMinSketch(dtype="uint8", **shape),
                lambda **shape: CountMinSketch(packed=True, **shape),
                lambda **shape: CountMinSketch(packed=True, conservative=False, **shape),
                lambda **shape: TopK(2, capacity=4, **shape),
                lambda **shape: TopK(2, capacity=4, packed=True, **shape),
            ]
        ),
    )
    def begin(self, new, width, depth):
        self.start(lambda: new(width=width, depth=depth))
        self.decays, self.lost = [0, 0], [0, 0]  # `lost` is the total less the keys' counts

    @stateful.rule(side=sides, ratio=st.sampled_from([0, Fraction(1, 2), Fraction(99, 100)]))
    def decay(self, side, ratio):
        scale, before = scaling(ratio, self.decays[side]), self.truth(side)
        self.sketches[side].decay(ratio)
        self.events[side] = [[key, scale(count), 0] for key, count in before.items()]
        self.lost[side] = scale(before.total() + self.lost[side]) - self.truth(side).total()
        self.decays[side] += 1

    @stateful.rule(side=sides, key=keys, count=counts)
    def increment(self, side, key, count):
        for _ in range(2):
            self.sketches[side][key] += count
            self.events[side].append([key, count, 0])

    def merged(self, side, source):
        self.decays[side] = max(self.decays[side], self.decays[source])
        self.lost[side] += self.lost[source]

    def cleared(self, side):
        self.decays[side] = self.lost[side] = 0

    def limits(self, side):
        assert self.sketches[side].total() == self.truth(side).total() + self.lost[side]
        return self.truth(side), self.truth(side)


class Windowed(Machine):
    @stateful.initialize(
        width=widths, top=st.sampled_from([None, 2]), buckets=st.sampled_from([1, 6])
    )
    def begin(self, width, top, buckets):
        self.clock, self.bucket, self.steps = Clock(1e6), 60 / buckets, 0
        sizing = {"width": width, "depth": 2, "capacity": top and 4}
        self.start(lambda: WindowedSketch(60, buckets, top, self.clock, **sizing))

    @stateful.rule(seconds=st.sampled_from([0.5, 3, 10, 31, 59, 200]))
    def wait(self, seconds):
        self.clock.now += seconds
        for side in (0, 1):
            assert self.sketches[side].now >= self.clock.now
            for event in self.events[side]:
                event[2] += seconds

    @stateful.rule(seconds=st.sampled_from([0.5, 9, 25, 64, 3600]))
    def set_the_clock_back(self, seconds):
        self.clock.now -= seconds
        self.steps += 1

    def limits(self, side):
        """Each step back may keep an event for up to one bucket longer."""
        least, most = self.truth(side, 60), self.truth(side, 60 + (1 + self.steps) * self.bucket)
        assert least.total() <= self.sketches[side].total() <= most.total()
        return least, most


@pytest.mark.parametrize("machine", [Decaying, Windowed])
def test_any_history(machine):
    quick = {"max_examples": 80, "stateful_step_count": 30, "deadline": None}
    seeded = {"derandomize": True, "database": None, "suppress_health_check": list(HealthCheck)}
    stateful.run_state_machine_as_test(machine, settings=settings(**quick, **seeded))
