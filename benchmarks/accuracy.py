"""Measures error against exact counts, beside the peers, and draws docs/error-by-memory.png."""

import math
from collections import Counter
from functools import cache
from pathlib import Path

import bounter
import datasketches
import inputs
import matplotlib.pyplot as plt
import numpy as np
from timing import figure

from countmin import CountMinSketch, TopK

PLOT = Path(__file__).parent.parent / "docs" / "error-by-memory.png"
KIB, DEPTH = 1024, 4
SIZES = [32 * KIB << power for power in range(12)]
MODES = {
    "packed": {"packed": True},
    "packed, not conservative": {"packed": True, "conservative": False},
    "conservative uint32": {"conservative": True, "dtype": "uint32"},
    "default cells": {},
}


class Stream:
    def __init__(self, name, keys):
        self.name, self.keys, self.exact = name, keys, Counter(keys)
        self.distinct, self.counts = list(self.exact), np.array(list(self.exact.values()))
        self.error = cache(self.error)

    def errors(self, sketch):
        errors = sketch.estimate_many(self.distinct) - self.counts
        if errors.min() < 0:
            raise SystemExit(f"{sketch} undercounts {self.name}")
        return errors

    def error(self, mode, memory):
        """The mean overestimate of the distinct keys."""
        if mode != "bounter":
            sketch = CountMinSketch(self.keys, memory=memory, depth=DEPTH, **MODES[mode])
            return self.errors(sketch).mean()
        sketch = bounter.CountMinSketch(width=memory // 4 // DEPTH, depth=DEPTH)
        sketch.update(self.keys)
        return np.mean(np.fromiter(map(sketch.__getitem__, self.distinct), int) - self.counts)

    def memory_for_bounter(self, error):
        """Interpolated between the two powers of two that it can be given."""
        small = next(size for size in SIZES if self.error("bounter", 2 * size) <= error)
        high, low = self.error("bounter", small), self.error("bounter", 2 * small)
        return small * 2 ** (math.log(high / error) / math.log(high / low))


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def size_name(size):
    return f"{size // KIB} KiB" if size < KIB**2 else f"{size // KIB**2} MiB"


def error_rows(stream):
    for memory in (128 * KIB, KIB**2):
        errors = [figure(stream.error(mode, memory)) for mode in [*MODES, "bounter"]]
        packed = stream.error("packed", memory)
        ratio = stream.error("bounter", memory) / packed
        needed = stream.memory_for_bounter(packed) / memory
        yield f"{stream.name}, {size_name(memory)}", *errors, f"{ratio:.1f}x", f"{needed:.1f}x"


def exactness_row(stream):
    sizes = (per_key * len(stream.distinct) for per_key in (2, 4, 8, 16))
    sketches = (CountMinSketch(stream.keys, packed=True, memory=size) for size in sizes)
    return stream.name, *(f"{np.mean(stream.errors(sketch) == 0):.1%}" for sketch in sketches)


def bounds_row(stream):
    sketch = CountMinSketch(stream.keys)
    bound, promise = sketch.error_bound(0.999), sketch.epsilon * sketch.total()
    missed = np.mean(stream.errors(sketch) > bound)
    return stream.name, f"{promise:,.0f}", f"{bound:,}", f"{missed:.2%}"


def depth_row(stream, mode):
    sketches = (
        CountMinSketch(stream.keys, memory=128 * KIB, depth=depth, **MODES[mode])
        for depth in (1, 2, 3, 4, 7)
    )
    figures = (
        f"{e.mean():.3g} / {np.quantile(e, 0.999):,.0f}" for e in map(stream.errors, sketches)
    )
    return mode, *figures


def recall(stream, k, found):
    """How many of the true top k, where any key that ties with the k-th will do."""
    least = stream.exact.most_common(k)[-1][1]
    return sum(stream.exact[key] >= least for key in found)


def recall_rows(stream):
    size = len(stream.keys) // 16 + 1
    splits = [stream.keys], [stream.keys[i : i + size] for i in range(0, len(stream.keys), size)]
    for k, sizing in [
        (100, {}),
        (100, {"packed": True, "memory": "14K", "capacity": 160}),
        (1000, {"memory": "110K", "capacity": 1300}),
        (1000, {"packed": True, "memory": "74K", "capacity": 1700}),
    ]:
        tops = [sum(TopK(k, shard, **sizing) for shard in shards) for shards in splits]
        arguments = ", ".join([str(k), *(f"{name}={value!r}" for name, value in sizing.items())])
        found = (
            f"{recall(stream, k, [hot.key for hot in top.ranking()])} "
            f"({recall(stream, k, dict(top.most_common()))})"
            for top in tops
        )
        yield f"`TopK({arguments})`".replace("'", '"'), f"{tops[0].nbytes / KIB:.0f} KiB", k, *found
    for k, slot_bits in [(100, 10), (1000, 13)]:
        found = (recall(stream, k, frequent_items(shards, slot_bits)[:k]) for shards in splits)
        # A slot is at least a 32-byte std::string, a count and a 2-byte state.
        yield "DataSketches' frequent items", f"{42 * 2**slot_bits // KIB} KiB", k, *found


def frequent_items(shards, slot_bits):
    merged = datasketches.frequent_strings_sketch(slot_bits)
    for shard in shards:
        sketch = datasketches.frequent_strings_sketch(slot_bits)
        for key in shard:
            sketch.update(key)
        merged.merge(sketch)
    rows = merged.get_frequent_items(datasketches.frequent_items_error_type.NO_FALSE_NEGATIVES, 1)
    return [row[0] for row in sorted(rows, key=lambda row: -row[1])]


def plot(streams):
    chart, panels = plt.subplots(
        2, 2, figsize=(9, 6.4), sharex=True, sharey=True, layout="constrained"
    )
    styles = {
        "default cells": "C0-",
        "bounter": "C1o-",
        "packed, not conservative": "C2:",
        "packed": "C2-",
    }
    for panel, stream in zip(panels.flat, streams, strict=True):
        for mode, style in styles.items():
            label = mode if mode == "bounter" else f"countmin, {mode}"
            errors = [stream.error(mode, size) or np.nan for size in SIZES]
            panel.loglog(SIZES, errors, style, label=label, markersize=4, linewidth=2)
        panel.set_xticks(SIZES[1::2], map(size_name, SIZES[1::2]))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.set(title=f"{stream.name}: {len(stream.distinct):,} distinct", ylim=(1e-4, 1e4))
    chart.supylabel(f"mean overestimate at depth {DEPTH}")
    chart.legend(
        *panels[0, 0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    chart.savefig(PLOT, dpi=100, metadata={"Software": None})


def main():
    makers = {
        "words": inputs.words,
        "pairs": inputs.pairs,
        "k-mers": inputs.kmers,
        "flat": inputs.flat,
    }
    streams = [Stream(name, make()) for name, make in makers.items()]
    words, pairs, *_ = streams
    table(
        "How many of the true top pairs `ranking` finds, and in brackets `most_common`",
        ["sketch", "memory", "of", "in one pass", "merged from 16 shards"],
        recall_rows(pairs),
    )
    table(
        "Mean overestimate at depth 4",
        [
            "keys, memory",
            *MODES,
            "bounter",
            "bounter's error over packed",
            "its memory for the same error",
        ],
        (row for stream in streams for row in error_rows(stream)),
    )
    table(
        "Keys that a packed sketch counts exactly, by its bytes for each distinct key",
        ["keys", 2, 4, 8, 16],
        map(exactness_row, streams),
    )
    table(
        "Error bounds of the default sketch at a confidence of 0.999",
        ["keys", "`epsilon * total()`", "`error_bound`", "keys over it"],
        map(bounds_row, streams),
    )
    table(
        "Mean overestimate / 99.9th percentile of words in 128 KiB, by depth",
        ["mode", 1, 2, 3, 4, 7],
        (depth_row(words, mode) for mode in ("default cells", "packed")),
    )
    plot(streams)


if __name__ == "__main__":
    main()
