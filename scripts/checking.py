"""Clean environments outside the checkout, and running checks in them."""

import os
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(tempfile.gettempdir(), "countmin-platforms")  # downloads, kept between runs
SUITE = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-rfE", ROOT / "tests"]
SUITE += shlex.split(os.environ.get("COUNTMIN_PYTEST_ARGUMENTS", ""))
TEST_CORE = ["--group", f"{ROOT}/pyproject.toml:test-core"]
FREE_THREADED = ["python=3.14=*_cp314t"]


def run(*command, cwd=None, capture=False, **environment):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd or scratch(),
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        input="",
        stdout=subprocess.PIPE if capture else None,
        stderr=subprocess.STDOUT if capture else None,
        text=True,
        check=True,
        timeout=3600,
    )
    return done.stdout


@cache
def scratch_folder():
    return tempfile.TemporaryDirectory(prefix="countmin-")


def scratch(*names):
    """A path outside the checkout, so that nothing is imported from there by accident."""
    return Path(scratch_folder().name, *names)


def conda(name, *packages, **environment):
    prefix = TOOLS / name
    if not (prefix / "conda-meta").exists():
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix]
        run(*create, *packages, **environment)
    return prefix


def new_environment(name, *requirements, python=sys.executable, **environment):
    run(python, "-m", "venv", "--without-pip", scratch(name))
    inside = scratch(name, "bin", "python")
    run(sys.executable, "-m", "pip", "--python", inside, "install", "-q", "--no-cache-dir",
        *requirements, **environment)  # fmt: skip
    return inside


@cache
def sdist():
    run(sys.executable, "-m", "build", "--sdist", "-o", scratch("dist"), ROOT, capture=True)
    return next(scratch("dist").glob("*.tar.gz"))


def failures(checks):
    """Runs every check, and names those that fail."""
    failed = []
    for name, check in checks.items():
        print(f"== {name}", flush=True)
        try:
            check()
        except subprocess.SubprocessError as error:
            print(getattr(error, "stdout", None) or "", error, flush=True)
            failed.append(name)
    return failed


def run_checks(checks, names):
    if not set(names) <= set(checks):
        sys.exit(f"the checks are: {', '.join(checks)}")
    failed = failures({name: checks[name] for name in names or checks})
    print("passed:", *(name for name in names or checks if name not in failed))
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)
