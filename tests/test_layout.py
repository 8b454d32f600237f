"""Each folder of the package imports only from those below it."""

import re

import pytest
from helpers import ROOT

PACKAGE = ROOT / "src/countmin"
SOURCES = (".py", ".pyi", ".pyx", ".pxd", ".pxi")
pytestmark = pytest.mark.skipif(not PACKAGE.exists(), reason="reads the source")


def layers():
    """From the lowest up, as the architecture page lists them."""
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    return re.findall(
        r"^\| `(\w+)/?` \|", page.partition("## Folders")[2].partition("\n## ")[0], re.M
    )


def test_imports_go_only_downwards():
    order, checked = layers(), 0
    for path in [*PACKAGE.glob("*/**/*"), *ROOT.glob("cmsketch_core.*")]:
        if path.suffix in SOURCES:
            own = path.stem if path.parent == ROOT else path.relative_to(PACKAGE).parts[0]
            text = path.read_text("utf-8")
            used = set(re.findall(r"^\s*(?:from|c?import) countmin\.(\w+)", text, re.M))
            assert used <= set(order[: order.index(own) + 1]), path
            # The package itself imports every sketch. To cimport it is only to use the header.
            if re.search(r"^\s*(from countmin import|import countmin$)", text, re.M):
                assert order.index(own) > order.index("_sketches"), path
            checked += 1
    assert checked > 100


def test_each_folder_says_what_it_holds():
    folders = {path.parent for path in PACKAGE.glob("*/*") if path.suffix in SOURCES}
    assert {folder.name for folder in folders} == set(layers()) - {"cmsketch_core"}
    for folder in folders:
        assert (folder / "__init__.py").read_text("utf-8").startswith('"""')


def test_few_files_lie_directly_in_the_package():
    assert sum(path.is_file() and path.suffix != ".so" for path in PACKAGE.iterdir()) <= 20
