"""Times the C API and Numba beside the same work from Python."""

import tempfile
from functools import partial

import inputs
import numba
import pyximport
from timing import Report, best_times, each

import countmin.numba


@numba.njit(nogil=True)
def add_each(sketch, keys):
    for key in keys:
        sketch.add(key)


@numba.njit(nogil=True)
def add_each_locked(sketch, keys):
    locked = sketch.lock()
    for key in keys:
        locked.add(key)
    locked.unlock()


def main(build_folder):
    pyximport.install(build_dir=build_folder, setup_args={"include_dirs": [countmin.get_include()]})
    from c_calls import add_all

    sketch, keys = countmin.CountMinSketch(), inputs.integers(3_000_000)
    report = Report(rounds=15)
    report.section("Integers into a table of 2719 x 7")
    batch = partial(add_all, sketch, keys, batched=True)
    report.compare("a batch from C", 0.95, len(keys), batch, NumPy=partial(sketch.update, keys))

    numbers = keys.tolist()
    times = best_times(
        {
            "Python `add`": each(sketch.add, numbers),
            "Python, calling a builtin that does nothing": each(callable, numbers),
            "C": partial(add_all, sketch, keys),
            "C, locked once": partial(add_all, sketch, keys, lock_once=True),
            "Numba": partial(add_each, sketch, keys),
            "Numba, locked once": partial(add_each_locked, sketch, keys),
        },
        report.rounds,
    )
    print("\n| single adds from | ns/key |\n|---|--:|")
    for caller, seconds in times.items():
        print(f"| {caller} | {seconds / len(keys) * 1e9:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
