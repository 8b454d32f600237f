"""Measures error against exact counts, beside the peers, and draws docs/error-by-memory.png."""

from collections import Counter
from pathlib import Path

import bounter
import datasketches
import hazy
import inputs
import matplotlib.pyplot as plt
import numpy as np

from countmin import CountMinSketch, TopK

PLOT = Path(__file__).parent.parent / "docs" / "error-by-memory.png"
KIB = 1024
TIGHTEST = {"conservative": True, "dtype": "uint32"}


class Text:
    def __init__(self, name, keys):
        self.name, self.keys, self.exact = name, keys, Counter(keys)
        self.distinct, self.counts = list(self.exact), np.array(list(self.exact.values()))

    def errors(self, estimates):
        return np.fromiter(estimates, np.int64) - self.counts

    def ours(self, **options):
        sketch = CountMinSketch(self.keys, **options)
        return self.errors(sketch.estimate_many(self.distinct)).mean()

    def bounter(self, memory, depth):
        sketch = bounter.CountMinSketch(width=memory // 4 // depth, depth=depth)
        sketch.update(self.keys)
        return self.errors(map(sketch.__getitem__, self.distinct)).mean()

    def hazy(self, memory, depth):
        sketch = hazy.CountMinSketch(width=memory // 8 // depth, depth=depth)
        sketch.update_many(self.keys)
        return self.errors(sketch.query_many(self.distinct)).mean()

    def datasketches(self, memory, depth):
        sketch = datasketches.count_min_sketch(depth, memory // 8 // depth)
        for key, count in self.exact.items():
            sketch.update(key, count)
        return self.errors(map(sketch.get_estimate, self.distinct)).mean()


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def bounds_row(text):
    sketch = CountMinSketch(text.keys)
    bound, promise = sketch.error_bound(0.999), sketch.epsilon * sketch.total()
    missed = np.mean(text.errors(sketch.estimate_many(text.distinct)) > bound)
    return text.name, f"{promise:,.0f}", f"{bound:,}", f"{promise / bound:.1f}x", f"{missed:.2%}"


def equal_memory_row(text, memory=128 * KIB, depth=4):
    by_seed = [text.ours(memory=memory, depth=depth, seed=seed, **TIGHTEST) for seed in range(10)]
    peers = [peer(memory, depth) for peer in (text.bounter, text.hazy, text.datasketches)]
    ours = f"{by_seed[0]:.2f} ({min(by_seed):.2f} to {max(by_seed):.2f})"
    default = text.ours(memory=memory, depth=depth)
    return text.name, ours, *(f"{error:.2f}" for error in (peers[0], default, *peers[1:]))


def depth_rows(text, memory=128 * KIB):
    for mode, options in {"default": {}, "conservative uint32": TIGHTEST}.items():
        cells = []
        for depth in (1, 2, 3, 4, 5, 7):
            sketch = CountMinSketch(text.keys, memory=memory, depth=depth, **options)
            errors = text.errors(sketch.estimate_many(text.distinct))
            cells.append(f"{errors.mean():.0f} / {np.quantile(errors, 0.999):,.0f}")
        yield f"{text.name}, {mode}", *cells


def frequent_items(shard, slot_bits):
    sketch = datasketches.frequent_strings_sketch(slot_bits)
    for key in shard:
        sketch.update(key)
    return sketch


def recall_rows(text):
    truth = {key for key, _ in text.exact.most_common(100)}

    def ours(shards, **sizing):
        sketch = sum(TopK(100, shard, **sizing) for shard in shards)
        ranking = sketch.ranking()
        found, certain = len(truth & {hot.key for hot in ranking}), sum(h.certain for h in ranking)
        return f"{found} ({certain} certain) in {sketch.nbytes / KIB:.0f} KiB"

    def theirs(shards, slot_bits):
        sketch, *others = (frequent_items(shard, slot_bits) for shard in shards)
        for other in others:
            sketch.merge(other)
        rows = sketch.get_frequent_items(
            datasketches.frequent_items_error_type.NO_FALSE_NEGATIVES, 1
        )
        found = len(truth & {row[0] for row in sorted(rows, key=lambda row: -row[1])[:100]})
        # A slot is at least a 32-byte std::string, a count and a 2-byte state.
        return f"{found} in {42 * 2**slot_bits / KIB:.0f} KiB"

    for count in (1, 16):
        size = len(text.keys) // count + 1
        shards = [text.keys[start : start + size] for start in range(0, len(text.keys), size)]
        small = ours(shards, memory=120 * KIB, capacity=400)
        yield f"{text.name}, {count}", ours(shards), theirs(shards, 14), small, theirs(shards, 12)


def plot(texts, depth=4):
    sizes = [2**power * KIB for power in range(4, 13, 2)]
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for panel, text in zip(panels, texts, strict=True):
        curves = {
            "countmin, default": ("C0-", [text.ours(memory=size, depth=depth) for size in sizes]),
            "DataSketches": ("kx", [text.datasketches(size, depth) for size in sizes]),
            "hazy": ("C3+", [text.hazy(size, depth) for size in sizes]),
            "countmin, conservative uint32": (
                "C2-",
                [text.ours(memory=size, depth=depth, **TIGHTEST) for size in sizes],
            ),
            "bounter": ("C1o", [text.bounter(size, depth) for size in sizes]),
        }
        for label, (style, errors) in curves.items():
            panel.loglog(sizes, errors, style, label=label, markersize=8, fillstyle="none")
        panel.set_xticks(sizes, [f"{size // KIB:,}" for size in sizes])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.set(title=f"{len(text.distinct):,} distinct {text.name}", xlabel="table size, KiB")
    panels[0].set_ylabel(f"mean overestimate at depth {depth}")
    panels[1].legend(frameon=False)
    figure.savefig(PLOT, dpi=100, metadata={"Software": None})


def main():
    texts = [Text("words", inputs.words()), Text("pairs", inputs.pairs())]
    table(
        "Error bounds at 2719 x 7 and confidence 0.999",
        ["keys", "`epsilon * total()`", "`error_bound`", "tighter by", "keys over it"],
        map(bounds_row, texts),
    )
    table(
        "Mean overestimate in 128 KiB at depth 4",
        ["keys", "conservative uint32 (ten seeds)", "bounter", "default", "hazy", "DataSketches"],
        map(equal_memory_row, texts),
    )
    table(
        "Mean overestimate / 99.9th percentile in 128 KiB, by depth",
        ["keys, mode", 1, 2, 3, 4, 5, 7],
        (row for text in texts for row in depth_rows(text)),
    )
    table(
        "How many of the true top 100 are found",
        ["keys, shards", "`TopK(100)`", "DataSketches", "a small `TopK(100)`", "DataSketches"],
        (row for text in texts for row in recall_rows(text)),
    )
    plot(texts)


if __name__ == "__main__":
    main()
