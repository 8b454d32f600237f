import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import python

import countmin

PACKAGE = Path(countmin.__file__).parent


def modules(*patterns):
    paths = (path for pattern in patterns for path in PACKAGE.rglob(pattern))
    names = (path.with_name(path.name.split(".")[0]) for path in paths)
    return {".".join(name.relative_to(PACKAGE.parent).parts) for name in names}


def test_the_stubs_match_the_compiled_modules(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "added-by-cython").write_text(r".*\.__(test|pyx_\w+)__")
    stubs = [name for name in modules("*.pyi") if find_spec("numba") or ".numba." not in name]
    python("-m", "mypy.stubtest", "--allowlist", "added-by-cython", *stubs, cwd=tmp_path)


def test_every_compiled_module_that_python_imports_from_has_a_stub():
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    imported = modules("*.so", "*.pyd") & set(re.findall(r"from (countmin[\w.]+) import", source))
    assert "countmin._engine.engine" in imported
    assert imported <= modules("*.pyi")
