"""Replays the fuzzers' seeds, and whatever they have found."""

import pytest
from fuzzing import TARGETS
from helpers import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fuzzed").glob("*/*")), ids=lambda path: path.name
)
def test_input(path):
    if path.parent.name == "lines":
        pytest.importorskip("xopen")
    TARGETS[path.parent.name](path.read_bytes())
