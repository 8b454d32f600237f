"""The documentation's examples run, and its links lead somewhere."""

import re
import shlex

import pytest
from helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks(page, "python"):
        for library in re.findall(r"^import (\w+)", code, re.M):
            pytest.importorskip(library)
        exec(compile(code, str(page), "exec"), names)


def test_shell_examples(tmp_path):
    for library in ("duckdb", "rich", "xopen"):
        pytest.importorskip(library)
    (tmp_path / "access.log").write_text('::1 - - [date zone] "GET /cart HTTP/1.1" 200 5\n')
    (tmp_path / "visits.csv").write_text("page,country\n/cart,NZ\n")
    shown = blocks(ROOT / "README.md", "console")[0].splitlines()[0].removeprefix("$ ")
    outputs = [
        python("-m", *shlex.split(command, comments=True), cwd=tmp_path).stdout
        for command in [shown, *blocks(ROOT / "docs/cli.md", "sh")[0].splitlines()]
    ]
    last_lines = [output.splitlines()[-1:] for output in outputs]
    assert last_lines == [["1\t/cart"]] * 2 + [["1\tNZ"]] + [["1\t/cart"]] * 2 + [[]]


@pytest.mark.skipif(not (ROOT / "src").exists(), reason="some links lead into the source")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
