"""The documentation's examples run, and its links lead somewhere."""

import re
import shlex

import pytest
from helpers import ROOT, python

import countmin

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


def public_names():
    for name in countmin.__all__:
        value = getattr(countmin, name)
        yield name, value
        if isinstance(value, type) and not issubclass(value, Exception):
            own = [member for member in dir(value) if not hasattr(tuple, member)]
            yield from ((f"{name}.{m}", getattr(value, m)) for m in own if m[0] != "_")


def test_every_public_name_says_which_way_it_can_be_wrong():
    gives_no_answer = {"get_include", *(name for name in countmin.__all__ if "Error" in name)}
    for name, value in public_names():
        wanted = "." if name in gives_no_answer else r"too (high|low)|[Ee]xact|ever |may |<="
        assert re.search(wanted, " ".join((value.__doc__ or "").split())), name


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for name, _ in public_names():
        assert re.search(rf"`[^`\n]*\b{name.rpartition('.')[2]}\b[^`\n]*`", manual), name
