"""The documentation's examples run, and its links lead somewhere."""

import gzip
import re
import shlex

import pytest
from helpers import ROOT
from running import needs, run, write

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


def test_shell_examples(tmp_path, monkeypatch):
    needs("isal", "pyarrow")
    monkeypatch.chdir(tmp_path)
    line = b'::1 - - [date zone] "GET %s HTTP/1.1" %d 5 "-" "An Agent"\n'
    log = line % (b"/cart", 503) * 2 + line % (b"/", 200)
    write("access.log", log)
    write("access.log.1.gz", gzip.compress(line % (b"/", 200)))
    write("visits.csv", b"country,cents\nNZ,250\n")
    shown = blocks(ROOT / "README.md", "console")[0].splitlines()[0].removeprefix("$ ")
    first_lines = []
    for command in [shown, *blocks(ROOT / "docs/cli.md", "sh")[0].splitlines()]:
        if arguments := shlex.split(command.removeprefix("tail -f access.log | "), comments=True):
            output, _ = run(*arguments[1:], stdin=log if command.startswith("tail") else None)
            first_lines.append(re.sub(r"\t\d\.\d+\t", " RATE ", output.partition("\n")[0]))
    assert first_lines == [
        *(
            "2\t/cart",
            "2\t/cart",
            "15\t::1",
            "2\t::1\t503",
            "3\tAn Agent",
            "2\t/cart",
            "3 RATE ::1",
        ),
        *("250\tNZ", "1\t/", "2\t/cart", "+66.667%\t0\t2\tsure\t/cart", "", "2\t/cart"),
        "class\tTopK",
    ]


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


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for name, _ in public_names():
        assert re.search(rf"`[^`\n]*\b{name.rpartition('.')[2]}\b[^`\n]*`", manual), name
