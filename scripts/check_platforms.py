"""Checks from Linux x86-64 as much of every platform as can be checked there.

    python run.py platforms [CHECK...]

`wheel` and `installs` need nothing more. The rest need micromamba and these Debian packages:
clang default-jre-headless gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mingw-w64-x86-64
qemu-user wine wine64

COUNTMIN_PYTEST_ARGUMENTS is passed on to pytest, as in "-k test_shared".
"""

import os
import re
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from subprocess import SubprocessError
from xml.etree import ElementTree

from checking import (
    FREE_THREADED,
    ROOT,
    SUITE,
    TEST_CORE,
    TOOLS,
    conda,
    failures,
    new_environment,
    run,
    run_checks,
    scratch,
    sdist,
)
from Cython.Build import cythonize

SETUP = runpy.run_path(str(ROOT / "setup.py"))
CROSS_PYTHON = "3.12"
# For each extra: which tests cover it, and what they need besides.
EXTRA_TESTS = {
    "cli": ("test_cli or test_lines or test_shell_examples", []),
    "dask": ("dask", ["dask[distributed]"]),
    "numba": ("test_numba", []),
    "spark": ("spark", []),
}


@cache
def repaired_wheel():
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-cache-dir", "--no-deps", sdist())
    run("auditwheel", "repair", "-w", scratch("repaired"), *scratch().glob("*.whl"))
    return next(scratch("repaired").glob("*manylinux*.whl"))


def main_job(python):
    output = run(python, ROOT / "examples/stdlib_tokens.py", capture=True)
    print(output)
    if "Undercounted: 0 tokens" not in output:
        sys.exit("the main job undercounted")


def wheel():
    """A wheel built from the sdist passes auditwheel, runs the main job and builds extensions."""
    python = new_environment("wheel", f"{repaired_wheel()}[cli]", *TEST_CORE)
    main_job(python)
    run(python.with_name("countmin"), "top", "-n", "1", ROOT / "setup.py")
    run(python, *SUITE, "-k", "golden or test_embedding")


def installs():
    main_job(new_environment("sdist", sdist()))
    main_job(new_environment("git", f"git+{ROOT.as_uri()}"))


def native(name, packages, *requirements):
    python = conda(name, *packages) / "bin/python"
    run(new_environment(name, sdist(), *TEST_CORE, *requirements, python=python), *SUITE)


@cache
def project():
    import tomllib  # only the checks that read the file need Python 3.11

    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def at_minimum(requirement):
    pinned, found = re.subn(r"^([^;]*?)>=", r"\1==", requirement)
    if not found:
        sys.exit(f"pyproject.toml declares no minimum for {requirement}")
    return pinned


@cache
def oldest_python_and_wheel():
    oldest = project()["project"]["requires-python"].removeprefix(">=")
    python = conda(oldest, f"python={oldest}") / "bin/python"
    run("uv", "build", "-q", "--wheel", "--python", python, "-o", scratch("oldest"), sdist())
    return python, next(scratch("oldest").glob("*.whl"))


def minimum(extra):
    """The tests of one extra, with it, NumPy and Python each as old as pyproject.toml allows."""
    declared, (tests, also) = project()["project"], EXTRA_TESTS[extra]
    needed = [*declared["dependencies"], *declared["optional-dependencies"][extra]]
    pins = [at_minimum(requirement) for requirement in needed]
    print(*pins, flush=True)
    oldest, built = oldest_python_and_wheel()
    python, report = scratch(f"minimum-{extra}", "bin/python"), scratch(f"{extra}.xml")
    run("uv", "venv", "-q", "--python", oldest, scratch(f"minimum-{extra}"))
    run("uv", "pip", "install", "-q", "--python", python, built, *pins, *also, *TEST_CORE)
    run(python, *SUITE, "-k", tests, f"--junitxml={report}")
    cases = ElementTree.parse(report).iter("testcase")
    if all(case.find("skipped") is not None for case in cases):
        sys.exit(f"every test of the {extra} extra was skipped")


def minimums():
    extras = project()["project"]["optional-dependencies"]
    failed = failures({extra: partial(minimum, extra) for extra in extras})
    if failed:
        raise SubprocessError(f"these extras fail at their minimums: {' '.join(failed)}")


def clang():
    run(new_environment("clang", sdist(), *TEST_CORE, CC="clang"), *SUITE)


def without_avx():
    """The wheel on a processor of 2008."""
    python = new_environment("old", repaired_wheel(), *TEST_CORE)
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", python]
    report = "from countmin._support.processor import *; assert available_kernels() == ['baseline']"
    run(*emulated, "-c", report)
    run(*emulated, *SUITE, "-k", "golden or test_model or test_topk or test_arrays")


# Cross-compiling


@cache
def c_sources():
    """Each module's name and generated C, which is the same for every platform."""
    shutil.unpack_archive(sdist(), scratch("source"))
    os.chdir(next(scratch("source").iterdir()))
    options = {"compiler_directives": SETUP["DIRECTIVES"], "include_path": ["src"], "quiet": True}
    modules = cythonize(SETUP["extensions"](), **options)
    modules += cythonize("examples/embedding/kmers.pyx", include_path=["src"], quiet=True)
    sources = {module.name: Path(module.sources[0]).resolve() for module in modules}
    return sources | {"packets": Path("examples/embedding/packets.c").resolve()}


def cross_compile(site, compiler, suffix, x86, libraries=()):
    """Builds the package and the embedding examples into `site`."""
    shutil.copytree(ROOT / "src/countmin", site / "countmin",
                    ignore=shutil.ignore_patterns("*.so", "__pycache__"))  # fmt: skip
    shutil.copy(ROOT / "src/_countmin_program.py", site)
    headers = [site / "countmin/_support", site / "countmin/include", site / "numpy/_core/include"]
    flags = [
        "-shared",
        "-fPIC",
        "-fwrapv",
        "-DNDEBUG",
        "-Wall",
        "-Wno-unused",
        *SETUP["FLAGS"]["gnu"],
    ]
    flags += [f"-I{path}" for path in headers] + [f"-D{k}={v}" for k, v in SETUP["MACROS"]]

    def build(name, source):
        kernel_flags = SETUP["X86_KERNEL_FLAGS"].get(name, {}).get("gnu", [])
        if x86 or not kernel_flags:
            output = site / f"{name.replace('.', '/')}{suffix}"
            run(*compiler, *flags, *kernel_flags, source, *libraries, "-o", output)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, c_sources(), c_sources().values()))


def foreign_packages(platform):
    site = scratch(platform)
    target = ["--python-platform", platform, "--python-version", CROSS_PYTHON, "--target", site]
    packages = ["numpy", "pytest", "hypothesis", "mmh3"]
    run("uv", "pip", "install", "-q", *target, "--only-binary", ":all:", *packages)
    return site


def windows():
    """Built by MinGW with the shims that MSVC takes, and run under Wine."""
    prefix = conda("windows", "--platform", "win-64", f"python={CROSS_PYTHON}")
    site = foreign_packages("x86_64-pc-windows-msvc")
    compiler = ["x86_64-w64-mingw32-gcc", "-DMS_WIN64=", "-DCOUNTMIN_MSVC_SHIMS", "-mxsave"]
    # GCC cannot align the stack for AVX on Windows.
    compiler += ["-Wa,-muse-unaligned-vector-move", f"-I{prefix}/include"]
    library = prefix / f"python{CROSS_PYTHON.replace('.', '')}.dll"
    cross_compile(site, compiler, ".pyd", x86=True, libraries=[library])
    output = run(
        "wine", prefix / "python.exe", *SUITE,
        capture=True,  # Python under Wine needs pipes for its standard streams
        WINEPREFIX=TOOLS / "wine", WINEDEBUG="-all",
        WINEDLLOVERRIDES="ucrtbase=n,b;wbemprox=",  # Wine aborts in the platform module's WMI query
        PYTHONPATH=f"Z:{site}", COUNTMIN_BUILT_EXAMPLES=f"Z:{site}",
    )  # fmt: skip
    print(output)


def aarch64():
    prefix = conda(
        "aarch64",
        "--platform",
        "linux-aarch64",
        f"python={CROSS_PYTHON}",
        CONDA_OVERRIDE_GLIBC="2.36",
    )
    site = foreign_packages("aarch64-manylinux_2_28")
    compiler = ["aarch64-linux-gnu-gcc", f"-I{prefix}/include/python{CROSS_PYTHON}"]
    cross_compile(site, compiler, ".so", x86=False)
    # This becomes sys.executable, so that the tests' subprocesses are emulated too.
    python = prefix / "bin/emulated-python"
    emulator = 'qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0"'
    python.write_text(f'#!/bin/sh\nexec {emulator} {prefix}/bin/python "$@"\n')
    python.chmod(0o755)
    run(python, *SUITE, PYTHONPATH=site, COUNTMIN_BUILT_EXAMPLES=site)


def macos():
    """Compiled and linked only."""
    zig = [new_environment("zig", "ziglang"), "-m", "ziglang", "cc"]
    for processor, platform in {"aarch64": "osx-arm64", "x86_64": "osx-64"}.items():
        prefix = conda(
            platform, "--platform", platform, f"python={CROSS_PYTHON}", CONDA_OVERRIDE_OSX="14.0"
        )
        compiler = [*zig, "-target", f"{processor}-macos", "-undefined", "dynamic_lookup"]
        compiler.append(f"-I{prefix}/include/python{CROSS_PYTHON}")
        site = foreign_packages(f"{processor}-apple-darwin")
        cross_compile(site, compiler, ".so", x86=processor == "x86_64")


def workflows():
    files = sorted((ROOT / ".github/workflows").iterdir())
    run(conda("actionlint", "actionlint") / "bin/actionlint", *files, cwd=ROOT)
    run("zizmor", "--offline", *files)
    installed = f"cibuildwheel=={version('cibuildwheel')}"
    if installed not in (ROOT / ".github/workflows/wheels.yml").read_text("utf-8"):
        sys.exit(f"wheels.yml does not use {installed}, which lists the wheels here")
    for platform, processors, wheels in [
        ("linux", "x86_64 aarch64", 32),
        ("macos", "x86_64 arm64", 16),
        ("windows", "AMD64 ARM64", 15),
    ]:
        options = ["--print-build-identifiers", "--platform", platform, "--archs", processors]
        names = run("cibuildwheel", *options, cwd=ROOT, capture=True).split()
        if len(names) != wheels:
            sys.exit(f"expected {wheels} wheels for {platform}, not {names}")


CHECKS = {
    "wheel": wheel,
    "installs": installs,
    "3.10": partial(native, "3.10", ["python=3.10"], "numpy==2.0.*"),
    "minimums": minimums,
    "3.13": partial(native, "3.13", ["python=3.13=*_cp313"]),
    "3.14": partial(native, "3.14", ["python=3.14=*_cp314"]),
    "3.14t": partial(native, "3.14t", FREE_THREADED),
    "3.15": partial(native, "3.15", ["python=3.15=*_cp315"]),
    "3.15t": partial(native, "3.15t", ["python=3.15=*_cp315t"]),
    "clang": clang,
    "without-avx": without_avx,
    "windows": windows,
    "aarch64": aarch64,
    "macos": macos,
    "workflows": workflows,
}


if __name__ == "__main__":
    run_checks(CHECKS, sys.argv[1:])
