"""The long checks of memory safety and endurance, for Linux.

    python run.py safety [CHECK...]

The fuzzers need Debian's clang and libclang-rt-dev, and `free-threaded` needs micromamba.
COUNTMIN_FUZZ_SECONDS sets how long each fuzzer runs.
"""

import os
import shutil
import sys
from functools import cache, partial

from checking import (
    FREE_THREADED,
    ROOT,
    SUITE,
    TEST_CORE,
    TOOLS,
    conda,
    new_environment,
    run,
    run_checks,
    sdist,
)

FUZZ_SECONDS = int(os.environ.get("COUNTMIN_FUZZ_SECONDS", 660))
SANITIZED = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
# Python's own allocator would hide small objects' bounds, and it frees little at exit.
SANITIZED_RUN = {
    "PYTHONMALLOC": "malloc",
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def sanitizers():
    """The suite under AddressSanitizer and UBSan."""
    libraries = ["--group", f"{ROOT}/pyproject.toml:test"]
    python = new_environment("sanitized", sdist(), *libraries, CC="gcc", CFLAGS=SANITIZED)
    core = next(python.parent.parent.rglob("cmsketch_core*.so")).read_bytes()
    if b"__asan_report" not in core or b"__ubsan_handle" not in core:
        sys.exit("the build ignored CFLAGS")
    runtimes = [
        run("gcc", f"-print-file-name={name}", capture=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # the second, for libraries that throw
    ]
    # Capturing only Python's streams lets a sanitizer's report out.
    run(python, *SUITE, "--capture=sys", LD_PRELOAD=" ".join(runtimes), **SANITIZED_RUN)


@cache
def fuzzing_python():
    # Clang objects to the NULL + 0 with which Cython passes no keywords.
    flags = f"{SANITIZED} -fno-sanitize=pointer-overflow -fsanitize=fuzzer-no-link"
    requirements = [f"{sdist()}[cli]", "atheris", *TEST_CORE]
    return new_environment(
        "fuzzing", *requirements, CC="clang", CFLAGS=flags, LDSHARED="clang -shared"
    )


def fuzz(script, target):
    python = fuzzing_python()
    runtime = next(python.parent.parent.rglob("asan_with_fuzzer.so"))
    corpus = TOOLS / f"corpus-{target}"
    shutil.copytree(ROOT / "tests/fuzzed" / target, corpus, dirs_exist_ok=True)
    limits = ["-rss_limit_mb=1024", "-malloc_limit_mb=64", "-timeout=10", "-max_len=4096"]
    run(
        python, ROOT / "tests" / script, target, corpus, *limits, "-verbosity=0",
        "-print_final_stats=1", f"-max_total_time={FUZZ_SECONDS}",
        f"-artifact_prefix={ROOT}/tests/fuzzed/{target}/",  # where the suite replays it
        LD_PRELOAD=runtime, **SANITIZED_RUN,
    )  # fmt: skip


def endurance():
    run(sys.executable, ROOT / "tests/enduring.py")


def kills():
    """Thousands of kills, many more damaged files than the suite has, and a table of 6 GiB."""
    run(sys.executable, ROOT / "tests/killing.py")
    run(
        sys.executable, *SUITE, "-s", "-k", "test_shared and (random_damage or large_table)",
        COUNTMIN_DAMAGED_FILES=2000, COUNTMIN_LARGE_TABLE=6 << 30,
    )  # fmt: skip


def free_threaded():
    python = conda("3.14t", *FREE_THREADED) / "bin/python"
    run(
        new_environment("3.14t", sdist(), *TEST_CORE, python=python),
        ROOT / "tests/enduring.py",
        "threads",
    )


CHECKS = {
    "sanitizers": sanitizers,
    "fuzz-stored": partial(fuzz, "fuzzing.py", "stored"),
    "fuzz-lines": partial(fuzz, "fuzzing_text.py", "lines"),
    "fuzz-csv": partial(fuzz, "fuzzing_text.py", "csv"),
    "fuzz-json": partial(fuzz, "fuzzing_text.py", "json"),
    "endurance": endurance,
    "kills": kills,
    "free-threaded": free_threaded,
}

if __name__ == "__main__":
    run_checks(CHECKS, sys.argv[1:])
