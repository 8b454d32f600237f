"""Results for a pipe, for JSON readers, or handed on to the terminal."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from countmin._cli.listing import Listing
from countmin._cli.text import harmless, key_json, key_text, rate_text

BOUNDS_IN_JSON = "--json gives each key's bounds"


def say(message: str) -> None:
    print(f"countmin: {harmless(message)}", file=sys.stderr, flush=True)


def write_lines(lines: Iterable[str]) -> None:
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def write_json(value: dict[str, Any]) -> None:
    write_lines([json.dumps(value)])


def write_parameters(parameters: dict[str, Any]) -> None:
    gap = max(map(len, parameters)) + 2 if sys.stdout.isatty() else 0
    for name, value in parameters.items():
        text = harmless(value if isinstance(value, str) else json.dumps(value))
        write_lines([f"{name:{gap}}{text}" if gap else f"{name}\t{text}"])


def write_listing(listing: Listing, as_json: bool) -> None:
    """For a program to read."""
    span = listing.span
    if as_json:
        keys = [
            {
                **hot._asdict(),
                **key_json(hot.key),
                **({"rate": hot.estimate / span} if span else {}),
            }
            for hot in listing.hot_keys
        ]
        sums = {"total": listing.total, "cutoff": listing.cutoff, "left_out": listing.left_out}
        write_json({**listing.facts, **sums, **({"span": span} if span else {}), "keys": keys})
        return
    write_lines(
        f"{hot.estimate}\t{rate_text(hot.estimate / span, '')}\t{key_text(hot.key)}"
        if span and listing.facts.get("live")
        else f"{hot.estimate}\t{key_text(hot.key)}"
        for hot in listing.hot_keys
    )


def write_last_listing(listing: Listing, as_json: bool) -> None:
    """For whoever is reading, with its doubts."""
    if sys.stdout.isatty() and not as_json:
        from countmin._cli.terminal import print_listing  # rich is slow to import

        print_listing(listing)
        return
    write_listing(listing, as_json)
    unsure = sum(listing.doubts)
    if (listing.excess or unsure) and not as_json:
        ranks = f", and {unsure} of the ranks may be wrong" if unsure else ""
        say(f"counts are at most {listing.excess:,} too high{ranks}: {BOUNDS_IN_JSON}")
    for note in listing.notes:
        say(note)
