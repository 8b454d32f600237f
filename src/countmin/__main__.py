"""The `countmin` command."""

import gc
import sys
from importlib.util import find_spec

from countmin._cli.errors import NEEDS_EXTRA


def main() -> None:
    if not find_spec("rich"):  # the others are imported by the files that need them
        sys.exit(f"countmin: {NEEDS_EXTRA}")
    from countmin._cli.commands import run

    gc.freeze()  # spares the exit a pass over everything imported
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
