"""Runs a command, and turns how it ends into an exit status."""

import os
import sys
from importlib import import_module

from countmin._cli import output
from countmin._cli.arguments import parse
from countmin._cli.errors import InputError, UsageError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def run(arguments: list[str]) -> int:
    try:
        options = parse(arguments)
        # Each is a function in a module of the same name, and a short run is mostly imports.
        getattr(import_module(f"countmin._cli.{options.command}"), options.command)(options)
        return 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 0
    except KeyboardInterrupt as interruption:
        output.say(str(interruption) or "interrupted")
        return INTERRUPTED
    except (InputError, UsageError, OSError, MemoryError) as error:
        output.say(str(error) or "out of memory")
        return MISUSED if isinstance(error, UsageError) else FAILED
