"""What only a terminal gets. Keys go in as Text, which rich never reads as markup."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from countmin._cli.listing import Listing
from countmin._cli.text import duration_text, part_text, parts_of, rate_text

if TYPE_CHECKING:
    from countmin._cli.diff import Change

LONGEST_KEY = 400  # characters shown of each part; a pipe gets them all
NARROW = 70  # columns, below which the keys need the room that bars would take


def print_listing(listing: Listing) -> None:
    console = Console(highlight=False)
    console.print(_view(console, listing, is_live=False))


@contextmanager
def live_view(listing: Callable[[], Listing]) -> Iterator[Callable[[], None]]:
    """Gives a function that draws the listing over the one before."""
    console = Console(highlight=False)
    with Live(
        console=console, auto_refresh=False, transient=True, vertical_overflow="crop"
    ) as live:
        yield lambda: live.update(_view(console, listing(), is_live=True), refresh=True)


def _view(console: Console, listing: Listing, is_live: bool) -> Group:
    total, span = listing.total, listing.span
    notes = [f"{total:,} counted"]
    if span:
        notes[0] += f" in {duration_text(span)}, {rate_text(total / span)} a second"
    if listing.excess:
        notes.append(f"~ may be too high, by at most {listing.excess:,}")
    if any(listing.doubts):
        notes.append(
            f"? the rank is not certain (an untracked key may have up to {listing.cutoff:,})"
        )
    footer = Text("\n".join(notes + listing.notes), "dim")

    hot_keys = listing.hot_keys
    if is_live:  # so that all of it stays on the screen, to be drawn over
        hot_keys = hot_keys[: max(1, console.height - 2 - len(footer.wrap(console, console.width)))]
    most = max((hot.estimate for hot in hot_keys), default=0) or 1
    bar_width = min(20, console.width // 8) if console.width >= NARROW else 0
    rows = [
        {
            "#": Text(f"{'?' * doubt}{rank}", "yellow" if doubt else ""),
            "count": Text(f"{'~' * (hot.lower < hot.estimate)}{hot.estimate:,}"),
            **({"rate/s": Text(rate_text(hot.estimate / span))} if span else {}),
            "share": Text(f"{hot.estimate / (total or 1):.2%}"),
            **({"": _bar(console, hot.estimate / most, bar_width)} if bar_width else {}),
        }
        for rank, (hot, doubt) in enumerate(zip(hot_keys, listing.doubts, strict=False), 1)
    ]
    return Group(*_table(console, rows, [hot.key for hot in hot_keys], is_live), footer)


def print_changes(changes: Sequence[Change], notes: Sequence[str]) -> None:
    console = Console(highlight=False)

    def side(count: int, lower: int, share: float) -> Text:
        shown = Text(f"{'~' * (lower < count)}{count:,}")
        return shown.append(f" {share:7.2%}", "dim") if console.width >= NARROW else shown

    rows = [
        {
            "change": Text(
                f"{'?' * (not change.certain)}{change.change:+.2%}",
                "yellow" if not change.certain else "red" if change.change > 0 else "blue",
            ),
            "old": side(change.old, change.old_lower, change.old_share),
            "new": side(change.new, change.new_lower, change.new_share),
        }
        for change in changes
    ]
    table = _table(console, rows, [change.key for change in changes], False)
    console.print(Group(*table, Text("\n".join(notes), "dim")))


def _table(
    console: Console, rows: Sequence[dict[str, Text]], keys: Sequence[Any], one_line: bool
) -> list[Table]:
    """The figures, and then a column for each part of the keys. Nothing if there are none."""
    if not rows:
        return []
    figures = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    room = console.width - sum(figures.values()) - 2 * len(figures)
    parts = [[_shown(console, part) for part in parts_of(key)] for key in keys]
    # Where there is no room for a column to each part, the last takes all the rest.
    count = min(max(map(len, parts)), max(room // (10 if one_line else 16), 1))
    cells = [[*row[: count - 1], Text("  ").join(row[count - 1 :])] for row in parts]
    needs = [
        max(3, *(row[place].cell_len for row in cells if place < len(row)))
        for place in range(count)
    ]
    table = Table(box=None, header_style="bold", pad_edge=False)
    for name, width in figures.items():
        table.add_column(name, justify="right", no_wrap=True, width=width)
    for place, width in enumerate(_shared_out(room - 2 * (count - 1), needs)):
        cut: Any = "crop" if console.options.ascii_only else "ellipsis"
        title = "" if place else "key"
        table.add_column(title, no_wrap=one_line, overflow=cut if one_line else "fold", width=width)
    for row, key_cells in zip(rows, cells, strict=True):
        table.add_row(*row.values(), *key_cells)
    return [table]


def _shared_out(room: int, needs: Sequence[int]) -> list[int]:
    """Short parts are shown whole, and the long ones share what is left."""
    widths = [0] * len(needs)
    for done, place in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        widths[place] = max(3, min(needs[place], room // (len(needs) - done)))
        room -= widths[place]
    return widths


def _shown(console: Console, part: Any) -> Text:
    text = part_text(part)
    text = text if len(text) <= LONGEST_KEY else f"{text[:LONGEST_KEY]}..."
    return Text(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _bar(console: Console, share: float, width: int) -> Text:
    whole, eighths = divmod(max(1, round(share * width * 8)), 8)
    bar = "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
    return Text(("#" * len(bar) if console.options.ascii_only else bar), "cyan", justify="left")


def progress_bar(total: int | None) -> progress.Progress:
    """Of bytes read. A pipe has no total, and may have no end."""
    columns: list[Any] = [progress.DownloadColumn(), progress.TimeRemainingColumn()]
    if total is None:
        advice = progress.TextColumn("Ctrl-C lists the counts so far", style="dim")
        columns = [progress.FileSizeColumn(), progress.TimeElapsedColumn(), advice]
    bar = progress.Progress(
        "counting",
        progress.BarColumn(20),
        *columns,
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
    )
    bar.add_task("", total=total)
    return bar
