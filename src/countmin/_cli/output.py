"""Results for a pipe, for JSON readers, or handed on to the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from countmin import HotKey
from countmin._cli.text import harmless, key_json, key_text


def say(message: str) -> None:
    print(f"countmin: {harmless(message)}", file=sys.stderr)


def write_lines(lines: Iterable[str]) -> None:
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def write_estimates(keys: Sequence[Any], estimates: Iterable[int], as_json: bool) -> None:
    pairs = zip(keys, estimates, strict=True)
    if as_json:
        write_lines(json.dumps({**key_json(key), "estimate": count}) for key, count in pairs)
    else:
        write_lines(f"{count}\t{key_text(key)}" for key, count in pairs)


def write_json(facts: dict[str, Any], hot_keys: Sequence[HotKey]) -> None:
    keys = [{**hot._asdict(), **key_json(hot.key)} for hot in hot_keys]
    write_lines([json.dumps({**facts, "keys": keys})])


def write_parameters(parameters: dict[str, Any]) -> None:
    gap = max(map(len, parameters)) + 2 if sys.stdout.isatty() else 0
    for name, value in parameters.items():
        text = harmless(value if isinstance(value, str) else json.dumps(value))
        write_lines([f"{name:{gap}}{text}" if gap else f"{name}\t{text}"])


def write_ranking(hot_keys: Sequence[HotKey], total: int, cutoff: int) -> None:
    doubts = unsure_ranks(hot_keys)
    if sys.stdout.isatty():
        from countmin._cli.terminal import print_ranking  # rich is slow to import

        print_ranking(hot_keys, doubts, total, cutoff)
        return
    write_estimates([hot.key for hot in hot_keys], [hot.estimate for hot in hot_keys], False)
    excess = max((hot.estimate - hot.lower for hot in hot_keys), default=0)
    if excess or any(doubts):
        ranks = f", and {sum(doubts)} of the ranks may be wrong" if any(doubts) else ""
        say(f"counts are at most {excess:,} too high{ranks}: --json gives each key's bounds")


def unsure_ranks(hot_keys: Sequence[HotKey]) -> list[bool]:
    """A rank is proved if the key is certain and its bounds clear all the others'."""
    doubts = []
    lowest_above = float("inf")
    for rank, hot in enumerate(hot_keys, 1):
        highest_below = hot_keys[rank].estimate if rank < len(hot_keys) else 0
        doubts.append(not hot.certain or hot.lower < highest_below or hot.estimate > lowest_above)
        lowest_above = min(lowest_above, hot.lower)
    return doubts
