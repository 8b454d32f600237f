"""countmin query."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

from countmin import TopK
from countmin._cli import output
from countmin._cli.errors import blaming
from countmin._cli.listing import NOT_UTF8
from countmin._cli.readers.files import lines_as_they_come
from countmin._cli.sketch_files import SketchFile, bounds_of, open_sketch
from countmin._cli.text import is_utf8, key_json, key_text, unescaped
from countmin._cli.typed_keys import typed_readings

MOST_READINGS = 64


class Answer(NamedTuple):
    key: Any
    estimate: int
    lower: int


def query(options: Namespace) -> None:
    file = open_sketch(options.sketch)
    asker = Asker(file)
    excess = 0
    with blaming("-"):
        batches = [list(map(os.fsencode, options.keys))] if options.keys else asker.input_lines()
        for texts in batches:
            answers = asker.answers(texts)
            excess = max([excess, *(answer.estimate - answer.lower for answer in answers)])
            _write(answers, options.json)
    if excess and not options.json:
        marked = "~ may be too high, by at most" if sys.stdout.isatty() else "counts are at most"
        too_high = " too high" * (not sys.stdout.isatty())
        output.say(f"{marked} {excess:,}{too_high}: {output.BOUNDS_IN_JSON}")
    for note in asker.notes:
        output.say(note)
    file.report_age()


def _write(answers: list[Answer], as_json: bool) -> None:
    if as_json:
        output.write_lines(
            json.dumps({**key_json(key), "estimate": estimate, "lower": lower})
            for key, estimate, lower in answers
        )
    else:
        mark = "~" * sys.stdout.isatty()
        output.write_lines(
            f"{mark * (lower < estimate)}{estimate}\t{key_text(key)}"
            for key, estimate, lower in answers
        )


class Asker:
    """Finds which key a text means, since 404 may be text or a number, and \\t a tab or not."""

    def __init__(self, file: SketchFile) -> None:
        self.counts = file.counts
        self.all_text = bool(file.counted)
        self.notes: dict[str, None] = {}
        self.listed: dict[bytes, list[Any]] = {}  # the keys that `show` can list, as it does
        if isinstance(self.counts, TopK):
            for hot in self.counts.ranking(self.counts.capacity):
                self.listed.setdefault(key_text(hot.key).encode(), []).append(hot.key)
        self.has_other_encoding = not all(is_utf8(keys[0]) for keys in self.listed.values())

    def input_lines(self) -> Iterator[list[bytes]]:
        for lines in lines_as_they_come("-"):
            yield [line for line in lines if line.strip(b" \t") or line in self.listed]

    def answers(self, texts: list[bytes]) -> list[Answer]:
        readings = [self.listed.get(text) or self._readings(text) for text in texts]
        keys = [key for some in readings for key in some]
        lowers, uppers = bounds_of(self.counts, keys)
        found = map(Answer, keys, uppers, lowers)
        answers = []
        for text, some in zip(texts, readings, strict=True):
            if len(some) == 1:
                answers.append(next(found))
            else:
                answers += self._choose(text, list(islice(found, len(some))))
            if self.has_other_encoding and not text.isascii() and text not in self.listed:
                self.notes[NOT_UTF8] = None
        return answers

    def _choose(self, text: bytes, answers: list[Answer]) -> list[Answer]:
        """Those that surely occurred. Failing any, the highest, which is too low for none."""
        seen = [answer for answer in answers if answer.lower or text in self.listed]
        if len(seen) > 1 and len(self.notes) < 10:
            keys = " and ".join(repr(answer.key)[:60] for answer in seen)
            self.notes[f"one line each was printed for the keys {keys}, in that order"] = None
        return seen or [answers[0]._replace(estimate=max(answer.estimate for answer in answers))]

    def _readings(self, text: bytes) -> list[Any]:
        if b"\t" not in text:
            return self._part_readings(text)
        parts = [self._part_readings(part, in_tuple=True) for part in text.split(b"\t")]
        return [*islice(product(*parts), MOST_READINGS), text]

    def _part_readings(self, text: bytes, in_tuple: bool = False) -> list[Any]:
        readings: list[Any] = [text]
        if b"\\" in text and (plain := unescaped(text)) != text:
            readings.insert(0, plain)
        if not self.all_text:
            readings += typed_readings(text)
            readings += [None] * (in_tuple and text == b"None")
        return readings
