"""Counts the tokens of Python's own standard library, and checks the sketch against a Counter."""

import re
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

from countmin import CountMinSketch
from countmin.cmsketch_core import active_kernels


def token_lists():
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted(library.rglob("*.py")):
        if "site-packages" not in path.relative_to(library).parts:
            yield re.findall(r"\w+", path.read_text("utf-8", "replace"))


def timed(update, tokens):
    start = time.perf_counter()
    update(tokens)
    return time.perf_counter() - start


def main():
    sketch, exact = CountMinSketch(), Counter()
    sketch_seconds = exact_seconds = 0
    for tokens in token_lists():
        sketch_seconds += timed(sketch.update, tokens)
        exact_seconds += timed(exact.update, tokens)

    total = sketch.total()
    print(f"{total:,} tokens, {len(exact):,} distinct, {active_kernels()} kernels\n")
    print(f"{'rank':>6}  {'token':<20}{'exact':>10}{'estimate':>10}{'at least':>10}")
    ranked = exact.most_common()
    for rank in (1, 2, 3, 4, 5, 10, 30, 100, 300, 1000):
        token, count = ranked[rank - 1]
        lower, upper = sketch.bounds(token)
        print(f"{rank:>6}  {token!a:<20}{count:>10,}{upper:>10,}{lower:>10,}")

    errors = sketch.estimate_many(list(exact)).astype(int) - list(exact.values())
    bound = sketch.error_bound()
    print(f"\nUndercounted: {(errors < 0).sum()} tokens. Mean overestimate: {errors.mean():.0f}.")
    print(f"Over the error bound of {bound:,}: {(errors > bound).mean():.2%} of tokens.\n")
    exact_bytes = sys.getsizeof(exact) + sum(map(sys.getsizeof, exact))
    for name, seconds, size in [
        ("sketch", sketch_seconds, sketch.nbytes),
        ("Counter", exact_seconds, exact_bytes),
    ]:
        print(f"{name:<8}{total / seconds / 1e6:>6.1f} million tokens/s {size / 1024:>9,.0f} KiB")


if __name__ == "__main__":
    main()
