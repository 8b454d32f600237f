"""The command's grammar."""

import argparse
import re
from typing import NoReturn

from countmin import __version__

FORMATS = ("csv", "tsv", "jsonl", "parquet")
SIZING = ("epsilon", "delta", "width", "depth", "memory", "capacity", "seed")


class UsageError(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10_000_000:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 10000000, not {text!r}")
    return int(text)


def size(text: str) -> int:
    parts = re.fullmatch(r"(\d+)\s*(?:([kmg])i?)?b?", text.lower())
    if not parts:
        raise argparse.ArgumentTypeError(f"expected bytes, such as 65536 or 4M, not {text!r}")
    return int(parts[1]) << 10 * " kmg".index(parts[2] or " ")


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="countmin", description="The hot keys of huge files, in fixed memory.")
    parser.add_argument("--version", action="version", version=f"countmin {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        for name, summary in {
            "top": "count lines, fields or a column, and list the hottest",
            "show": "print a saved sketch's parameters and hot keys",
            "query": "estimate keys from a saved sketch",
            "merge": "add saved sketches together",
        }.items()
    }
    top, show, query, merge = commands.values()

    top.add_argument("files", nargs="*", metavar="FILE", help="plain or compressed; - is stdin")
    key = top.add_mutually_exclusive_group()
    key.add_argument("--field", type=positive, metavar="N", help="count the Nth field, as awk's $N")
    key.add_argument("--column", metavar="NAME", help="count this column of a table")
    top.add_argument("--format", choices=FORMATS, help="the table's format, if its name has none")
    top.add_argument("--save", metavar="OUT", help="also write the sketch to this file")
    sizing = top.add_argument_group("sizing (the defaults suit -n)")
    sizing.add_argument("--epsilon", type=float, help="the table's error, as a share of the total")
    sizing.add_argument("--delta", type=float, help="the chance of a larger error")
    sizing.add_argument("--width", type=int, help="cells in a row, in place of --epsilon")
    sizing.add_argument("--depth", type=int, help="rows, in place of --delta")
    sizing.add_argument("--memory", type=size, help="the table's bytes, such as 4M")
    sizing.add_argument("--capacity", type=int, help="how many keys to track")
    sizing.add_argument("--seed", type=int, default=0, help="chooses the hash functions")

    for command in (show, query):
        command.add_argument("sketch", metavar="SKETCH")
    query.add_argument("keys", nargs="*", metavar="KEY", help="by default, the lines of stdin")
    merge.add_argument("-o", "--output", required=True, metavar="OUT")
    merge.add_argument("sketches", nargs="+", metavar="SKETCH")
    for command in (top, show):
        command.add_argument("-n", type=positive, default=10, help="how many keys (default: 10)")
    for command in (top, show, query):
        command.add_argument("--json", action="store_true", help="print JSON")

    if not arguments or arguments[0] not in commands:
        return parser.parse_args(arguments)
    # Options may come between file names, which argparse allows only without subcommands.
    command, rest = commands[arguments[0]], arguments[1:]
    read = command.parse_args if "--" in rest else command.parse_intermixed_args
    return read(rest, argparse.Namespace(command=arguments[0]))
