"""Starts the `countmin` program. It is outside the package, to run before NumPy is imported."""

import gc
import os


def main() -> None:
    # The command does no linear algebra, and OpenBLAS's idle threads would spin on its cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()  # imports make many objects and no garbage
    from countmin.__main__ import main as run_command

    gc.freeze()
    gc.enable()
    run_command()
