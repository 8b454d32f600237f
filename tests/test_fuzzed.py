"""Replays the fuzzers' seeds, and whatever they have found."""

import fuzzing
import fuzzing_text
import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fuzzed").glob("*/*")), ids=lambda path: path.name
)
def test_input(path):
    for library in fuzzing_text.LIBRARIES.get(path.parent.name, []):
        pytest.importorskip(library)
    accepted = (fuzzing.TARGETS | fuzzing_text.TARGETS)[path.parent.name](path.read_bytes())
    if path.parent.name == "stored" and path.name.startswith("seed"):
        assert accepted  # a seed that is refused leads the fuzzer nowhere
