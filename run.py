"""Sets up .venv, builds countmin into it, and runs a task. Needs only Python and a C compiler."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TASKS = ("demo", "test", "lint", "bench", "platforms", "safety")
SOURCES = (".py", ".pyi", ".pyx", ".pxd", ".pxi", ".h", ".toml")


def call(program, *arguments):
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    command = [PROGRAMS / program, *arguments]
    if status := subprocess.call(command, cwd=ROOT, env={**os.environ, "PATH": path}):
        sys.exit(status)


def files(*suffixes):
    folders = ("src", "benchmarks", "examples")
    paths = [*ROOT.iterdir(), *(path for name in folders for path in (ROOT / name).rglob("*"))]
    return sorted(path.relative_to(ROOT) for path in paths if path.suffix in suffixes)


def install(name, inputs, *arguments):
    """Runs pip, unless it has already run for these input files."""
    digest = hashlib.sha256(b"".join((ROOT / path).read_bytes() for path in inputs)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{name}"
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"Installing {name} into .venv", file=sys.stderr, flush=True)
        call("python", "-m", "pip", "install", "--quiet", *arguments)
        stamp.write_text(digest)


def set_up(*groups):
    if not (ENVIRONMENT / "installed-pip").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    install("pip", [], "pip>=25.1")
    for group in groups:
        install(f"{group}-dependencies", ["pyproject.toml"], "--group", group)
    package = [path for path in files(*SOURCES) if path.parts[0] not in ("benchmarks", "examples")]
    install("countmin", package, ".")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task", nargs="?", default="demo", choices=TASKS)
    parser.add_argument("--spark", action="store_true", help="also install Spark, which needs Java")
    options, rest = parser.parse_known_args()
    spark = ["spark"] if options.spark else []
    if options.task in ("platforms", "safety"):
        set_up("platforms")
        call("python", f"scripts/check_{options.task}.py", *rest)
    elif options.task == "demo":
        set_up()
        call("python", "examples/stdlib_tokens.py")
    elif options.task == "test":
        set_up("test", *spark)
        call("python", "-m", "pytest", *rest)
    elif options.task == "lint":
        set_up("test", "lint")
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("cython-lint", *files(".pyx", ".pxd", ".pxi"))
        call("mypy")
    else:
        name = rest.pop(0) if rest and not rest[0].startswith("-") else "speed"
        set_up("bench", *spark)
        call("python", f"benchmarks/{name}.py", *rest)


if __name__ == "__main__":
    main()
