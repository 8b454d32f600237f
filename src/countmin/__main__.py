"""The `countmin` command."""

import os
import sys
from importlib.util import find_spec

from countmin._cli.errors import NEEDS_EXTRA


def main() -> None:
    if not find_spec("rich"):  # the others are imported by the files that need them
        sys.exit(f"countmin: {NEEDS_EXTRA}")
    from countmin._cli.commands import run

    status = run(sys.argv[1:])
    # All output is flushed and all files are closed. Taking Python apart is a tenth of a short run.
    os._exit(status)


if __name__ == "__main__":
    main()
