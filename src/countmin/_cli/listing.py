"""A sketch's hot keys at one moment, with what is in doubt about them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from countmin import HotKey, TopK, WindowedSketch
from countmin._cli.text import is_utf8, plural, size_text

NOT_UTF8 = "some keys are not UTF-8: if they are text, count with --encoding NAME, such as cp1252"


class Listing(NamedTuple):
    hot_keys: list[HotKey]
    doubts: list[bool]  # whether each one's rank may be wrong
    left_out: int
    total: int
    cutoff: int
    span: float | None  # the seconds that a window's counts cover
    notes: list[str]
    facts: dict[str, Any]  # more, for JSON

    @property
    def excess(self) -> int:
        return max((hot.estimate - hot.lower for hot in self.hot_keys), default=0)


def listing_of(sketch: TopK | WindowedSketch, n: int, facts: dict[str, Any]) -> Listing:
    """A TopK must not change meanwhile."""
    span = sketch.span if isinstance(sketch, WindowedSketch) else None
    counts = sketch.snapshot() if isinstance(sketch, WindowedSketch) else sketch
    assert isinstance(counts, TopK)
    ranking = counts.ranking(n)
    trusted = {key for key, _ in counts.most_common(n)}
    listed = [
        pair for pair in zip(ranking, unsure_ranks(ranking), strict=True) if pair[0].key in trusted
    ]
    hot_keys, doubts = [hot for hot, _ in listed], [doubt for _, doubt in listed]
    left_out, notes = len(ranking) - len(listed), []
    if left_out:
        most = max(counts.cutoff, *(hot.estimate for hot in ranking if hot.key not in trusted))
        notes.append(
            f"{plural(left_out, 'key')} left out, as most of the count (up to {most:,}) may be "
            f"noise: to see more, count with {_remedy(sketch, counts)}"
        )
    if not all(is_utf8(hot.key) for hot in hot_keys):
        notes.append(NOT_UTF8)
    return Listing(hot_keys, doubts, left_out, counts.total(), counts.cutoff, span, notes, facts)


def _remedy(sketch: TopK | WindowedSketch, counts: TopK) -> str:
    """Keys are turned away at the cutoff, which more room lowers only as far as the noise."""
    if counts.cutoff > 4 * (counts.error_bound() + 1):
        return f"--capacity {8 * counts.capacity}"
    can_pack = isinstance(sketch, TopK) and not sketch.packed
    return f"--memory {size_text(1 << (8 * sketch.nbytes).bit_length())}{' --packed' * can_pack}"


def unsure_ranks(hot_keys: Sequence[HotKey]) -> list[bool]:
    """A rank is proved if the key is certain and its bounds clear all the others'."""
    doubts = []
    lowest_above = float("inf")
    for rank, hot in enumerate(hot_keys, 1):
        highest_below = hot_keys[rank].estimate if rank < len(hot_keys) else 0
        doubts.append(not hot.certain or hot.lower < highest_below or hot.estimate > lowest_above)
        lowest_above = min(lowest_above, hot.lower)
    return doubts
