"""The classes are generic in their key, at run time and for type checkers."""

import pickle
import re
import sys

import pytest
from helpers import python

import countmin
from countmin import CountMinSketch, HotKey, TopK, WindowedSketch

PROGRAM = """
from collections.abc import Hashable, Iterator
from datetime import date
from ipaddress import IPv4Address
from typing import Any

from typing_extensions import assert_type

import countmin
from countmin import CountMinSketch, HotKey, TopK, WindowedSketch, ngrams

class Frame:
    def __iter__(self) -> Iterator[Hashable]:
        return iter(["a column's name"])

top: TopK[str] = TopK.load("words.cms")
assert_type(top.most_common(), list[tuple[str, int]])
assert_type(top.ranking()[0], HotKey[str])
assert_type((top + top.copy()).heavy_hitters(0.1)[0].key, str)
top.add(1)  # wrong
top[date.today()]  # wrong
window: WindowedSketch[IPv4Address] = WindowedSketch(top=3)
window.add(IPv4Address(1), at=5.0)
window.add("10.0.0.1")  # wrong
assert_type(window.most_common()[0][0], IPv4Address)
assert_type(CountMinSketch[date].load("days.cms"), CountMinSketch[date])
rows: TopK[tuple[str, int | None]] = TopK(3, Frame(), counts="n")
rows.add(("a", None))
TopK(3, Frame()).add(("a", 1))
anything = TopK(3)
anything.add(1)
anything.add("a")
assert_type(anything.most_common(), list[tuple[Any, int]])
lists: TopK[list[int]]  # wrong
assert_type(countmin.load("any.cms").estimate("a"), int)
"""
# mypy gives Any for these.
INFERRED = """
assert_type(TopK(3, ["a"]), TopK[str])
assert_type(TopK(3, ngrams([1, 2], 2)), TopK[tuple[int, ...]])
assert_type(CountMinSketch(ngrams(b"GATTACA", 3)), CountMinSketch[bytes])
"""


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]],
    ids=lambda c: c[0],
)
def test_checkers_find_just_the_wrong_lines(checker, tmp_path):
    pytest.importorskip(checker[0])
    (tmp_path / "program.py").write_text(PROGRAM + INFERRED * (checker[0] == "pyright"))
    output = python("-m", *checker, "program.py", cwd=tmp_path, check=False).stdout
    found = set(map(int, re.findall(r"program\.py:(\d+)[:\d -]*error", output)))
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, output


def test_subscripts_work_at_run_time(tmp_path):
    class Words(TopK[str]):
        pass

    assert HotKey[str]("a", 1, 1, True).key == "a"
    assert Words(1, ["a"]).most_common() == [("a", 1)]
    for alias, arguments in (
        (CountMinSketch[str], ()),
        (TopK[str], (1,)),
        (WindowedSketch[str], ()),
    ):
        sketch = alias(*arguments)
        sketch.add("a")
        sketch.save(tmp_path / "saved.cms")
        for twin in (alias.load(tmp_path / "saved.cms"), pickle.loads(pickle.dumps(sketch))):
            assert type(twin) is type(countmin.load(tmp_path / "saved.cms")) is alias.__origin__
            assert twin["a"] == 1
