"""The command's grammar."""

import argparse
import os
import re
from typing import NoReturn

from countmin import __version__
from countmin._cli.errors import UsageError
from countmin._cli.readers.request import Request
from countmin._support.arguments import byte_size

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet")
SIZING = ("epsilon", "delta", "width", "depth", "memory", "capacity", "seed")
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10_000_000:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 10000000, not {text!r}")
    return int(text)


def line_count(text: str) -> int:
    return 0 if text == "0" else positive(text)


def numbers(text: str) -> list[int]:
    return [positive(number.strip()) for number in text.split(",")]


def size(text: str) -> int:
    try:
        return byte_size("it", text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def duration(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)?", text)
    if not parts or not 0.01 <= float(parts[1]) * SECONDS[parts[2] or "s"] <= 3660 * SECONDS["d"]:
        raise argparse.ArgumentTypeError(f"expected a time such as 60s, 5m or 1h, not {text!r}")
    return float(parts[1]) * SECONDS[parts[2] or "s"]


def delimiter(text: str) -> bytes:
    character = "\t" if text in (r"\t", "tab") else text
    if len(character) != 1 or not character.isascii() or character in '\r\n"':
        raise argparse.ArgumentTypeError(
            f"expected one ASCII character but a quote mark, or \\t for a tab, not {text!r}"
        )
    return character.encode()


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(os.fsencode(text).decode("utf-8", "surrogateescape"))
    except (re.error, OverflowError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"this is not a regular expression: {error}") from None


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(
            f"expected an encoding such as cp1252, utf-16-le or shift_jis, not {name!r}"
        ) from None
    return name


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="countmin", description="The hot keys of huge files, in fixed memory.")
    parser.add_argument("--version", action="version", version=f"countmin {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        for name, summary in {
            "top": "count lines, fields or columns, and list the hottest",
            "show": "print a saved or shared sketch's parameters and hot keys",
            "query": "estimate keys from a saved or shared sketch",
            "diff": "list the keys whose share of the total changed most",
            "merge": "add saved sketches together",
        }.items()
    }
    top, show, query, diff, merge = commands.values()

    _add_top_options(top)
    for command in (show, query):
        command.add_argument("sketch", metavar="SKETCH")
    query.add_argument("keys", nargs="*", metavar="KEY", help="by default, the lines of stdin")
    diff.add_argument("old", metavar="OLD")
    diff.add_argument("new", metavar="NEW")
    merge.add_argument("-o", "--output", required=True, metavar="OUT")
    merge.add_argument("sketches", nargs="+", metavar="SKETCH")
    for command in (top, show):
        command.add_argument("--live", action="store_true", help="list again and again, until ^C")
        command.add_argument("--interval", type=duration, metavar="TIME", help="(default: 1s)")
    for command in (top, show, diff):
        command.add_argument("-n", type=positive, default=10, help="how many keys (default: 10)")
    for command in (top, show, query, diff):
        command.add_argument("--json", action="store_true", help="print JSON")

    if not arguments or arguments[0] not in commands:
        return parser.parse_args(arguments)
    # Options may come between file names, which argparse allows only without subcommands.
    command, rest = commands[arguments[0]], arguments[1:]
    read = command.parse_args if "--" in rest else command.parse_intermixed_args
    return read(rest, argparse.Namespace(command=arguments[0]))


def _add_top_options(top: argparse.ArgumentParser) -> None:
    top.add_argument("files", nargs="*", metavar="FILE", help="plain or compressed; - is stdin")
    top.add_argument("--save", metavar="OUT", help="also write the sketch to this file")
    top.add_argument("--window", type=duration, metavar="TIME", help="live, for the last so long")

    what = top.add_argument_group("what to count (by default, whole lines)")
    add = what.add_mutually_exclusive_group().add_argument
    add("--field", type=numbers, action="extend", metavar="N[,N]", help="fields, as awk's $N")
    add("--column", action="append", metavar="NAME[,NAME]", help="columns; a.b is a nested one")
    add("--regex", type=pattern, metavar="PATTERN", help="its groups, or else its whole match")
    what.add_argument("--weight", metavar="N|NAME", help="add up this field or column, not lines")

    add = top.add_argument_group("how to read").add_argument
    add("-d", "--delimiter", type=delimiter, metavar="CHAR", help="split at this, as cut does")
    add("--quoted", action="store_true", help='"..." and [...] are one field each')
    add("--format", choices=FORMATS, help="a table's format, if its content does not say")
    add("--skip", type=line_count, metavar="N", help="ignore each file's first N lines")
    add("--encoding", type=encoding, metavar="NAME", help="if it is not UTF-8, such as cp1252")

    add = top.add_argument_group("sizing (the defaults suit -n)").add_argument
    add("--memory", type=size, metavar="SIZE", help="the table's bytes, such as 4M")
    add("--packed", action="store_true", help="less error in the same memory, a little slower")
    add("--capacity", type=int, help="how many keys to track")
    add("--epsilon", type=float, help="the table's error, as a share of the total")
    add("--delta", type=float, help="the chance of a larger error")
    add("--width", type=int, help="cells in a row, in place of --epsilon")
    add("--depth", type=int, help="rows, in place of --delta")
    add("--seed", type=int, default=0, help="chooses the hash functions")


def request_of(options: argparse.Namespace) -> Request:
    """What `top` is to read. This refuses options that would otherwise do nothing."""
    weight = options.weight
    is_group = options.regex is not None and weight in options.regex.groupindex
    if weight is not None and not options.column and not is_group:
        try:
            weight = positive(weight)
        except argparse.ArgumentTypeError:
            raise UsageError(
                f"--weight {weight}: expected a field's number, or a name that goes with "
                "--column or is a group of --regex"
            ) from None
    if options.column:
        if options.quoted:
            raise UsageError("--quoted is for --field: a table's quote marks are always read")
        if options.format == "parquet" and (options.skip or options.delimiter or options.encoding):
            raise UsageError("--skip, --delimiter and --encoding are for text, not for Parquet")
        if options.format in ("json", "jsonl") and options.delimiter:
            raise UsageError("--delimiter is not for JSON")
    elif options.format:
        raise UsageError("--format is for a table: add --column NAME")
    elif (options.delimiter or options.quoted) and not (options.field or isinstance(weight, int)):
        raise UsageError("--delimiter and --quoted say how to split a line: add --field N")
    return Request(
        options.field or (0,),
        options.column or (),
        options.regex,
        weight,
        options.delimiter,
        options.quoted,
        options.format,
        options.skip,
        options.encoding,
        eager=is_live(options),
    )


def is_live(options: argparse.Namespace) -> bool:
    return bool(options.live or options.interval or getattr(options, "window", None))
