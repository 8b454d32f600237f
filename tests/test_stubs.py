import re
from pathlib import Path

import pytest
from helpers import python

import countmin

PACKAGE = Path(countmin.__file__).parent
BINARY = (".so", ".pyd")
STUBBED = sorted(path.stem for path in PACKAGE.glob("*.pyi"))


def test_the_stubs_match_the_compiled_modules(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "added-by-cython").write_text(r".*\.__(test|pyx_\w+)__")
    modules = [f"countmin.{name}" for name in STUBBED]
    python("-m", "mypy.stubtest", "--allowlist", "added-by-cython", *modules, cwd=tmp_path)


def test_every_compiled_module_that_python_imports_from_has_a_stub():
    compiled = {path.name.split(".")[0] for path in PACKAGE.iterdir() if path.suffix in BINARY}
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    imported = compiled & set(re.findall(r"from countmin\.(\w+) import", source))
    assert "_engine" in imported
    assert imported <= set(STUBBED)
