"""The `countmin` command."""

import gc
import sys
from importlib.util import find_spec


def main() -> None:
    if not all(map(find_spec, ("duckdb", "rich", "xopen"))):
        sys.exit('countmin: the command needs its extra: pip install "countmin[cli]"')
    from countmin._cli.commands import run

    gc.freeze()  # spares the exit a pass over everything imported
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
