"""countmin diff."""

import sys
from argparse import Namespace
from fractions import Fraction
from typing import Any, NamedTuple

from countmin import TopK
from countmin._cli import output, provenance
from countmin._cli.errors import InputError
from countmin._cli.sketch_files import SketchFile, bounds_of, open_sketch
from countmin._cli.text import key_json, key_text


class Change(NamedTuple):
    key: Any
    change: float  # in the key's share of the total
    certain: bool  # whether the bounds prove which way it went
    old: int
    old_lower: int
    old_share: float
    new: int
    new_lower: int
    new_share: float


def diff(options: Namespace) -> None:
    old, new = files = open_sketch(options.old), open_sketch(options.new)
    changes = _changes(old, new)[: options.n]
    totals = {"old_total": old.counts.total(), "new_total": new.counts.total()}
    # A key that neither lists has at most this share on either side, so it changed by no more.
    unlisted = max(map(_most_unlisted, files))
    notes = []
    if unlisted > (abs(changes[-1].change) if len(changes) == options.n else 0):
        notes.append(f"a key that is not listed may have changed by up to {unlisted:.2%}")

    if options.json:
        keys = [{**change._asdict(), **key_json(change.key)} for change in changes]
        output.write_json({**totals, "unlisted": unlisted, "keys": keys})
    elif sys.stdout.isatty():
        from countmin._cli.terminal import print_changes  # rich is slow to import

        legend = ["{old_total:,} counted before, and {new_total:,} after".format(**totals)]
        if any(
            change.old_lower < change.old or change.new_lower < change.new for change in changes
        ):
            legend.append("~ may be too high")
        if not all(change.certain for change in changes):
            legend.append("? the sketches' noise could explain this change")
        print_changes(changes, legend + notes)
    else:
        output.write_lines(
            f"{change.change:+.3%}\t{change.old}\t{change.new}\t"
            f"{'sure' if change.certain else 'noise?'}\t{key_text(change.key)}"
            for change in changes
        )
        for note in notes:
            output.say(note)
    provenance.report_differences((file.path, file.counted) for file in files)
    for file in files:
        file.report_age()


def _changes(old: SketchFile, new: SketchFile) -> list[Change]:
    """Of the keys that either sketch lists, the largest first."""
    rankings = [file.counts for file in (old, new) if isinstance(file.counts, TopK)]
    if not rankings:
        raise InputError(f"{old.path} and {new.path}: neither keeps keys, so none can be listed")
    # By their text and type, since "a" and b"a" are one key to a sketch and two to a dict.
    found = {
        (key_text(key), _kinds(key)): key
        for ranking in rankings
        for key, _ in ranking.most_common(ranking.capacity)
    }
    keys = list(dict.fromkeys(found.values()))
    old_total, new_total = (file.counts.total() or 1 for file in (old, new))
    changes = []
    for key, old_lower, before, new_lower, after in zip(
        keys, *bounds_of(old.counts, keys), *bounds_of(new.counts, keys), strict=True
    ):
        change = Fraction(after, new_total) - Fraction(before, old_total)
        rose = new_lower * old_total > before * new_total
        fell = after * old_total < old_lower * new_total
        if change:
            changes.append(
                Change(
                    key, float(change), rose or fell,
                    before, old_lower, before / old_total, after, new_lower, after / new_total,
                )
            )  # fmt: skip
    return sorted(changes, key=lambda change: (-abs(change.change), -change.change))


def _kinds(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_kinds, key))
    return str if isinstance(key, bytes) else type(key)


def _most_unlisted(file: SketchFile) -> float:
    """The largest share that a key can have, and not be listed by the sketch."""
    counts = file.counts
    if not isinstance(counts, TopK):
        return 1.0 if counts else 0.0
    listed = {key for key, _ in counts.most_common(counts.capacity)}
    others = (hot.estimate for hot in counts.ranking(counts.capacity) if hot.key not in listed)
    return max([counts.cutoff, *others]) / (counts.total() or 1)
