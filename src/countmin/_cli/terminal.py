"""What only a terminal gets. Keys go in as Text, which rich never reads as markup."""

import sys
from collections.abc import Sequence

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from countmin import HotKey
from countmin._cli.text import key_text

LONGEST_KEY = 400  # characters shown; a pipe gets them all


def print_ranking(
    hot_keys: Sequence[HotKey], doubts: Sequence[bool], total: int, cutoff: int
) -> None:
    console = Console(highlight=False)
    plain = console.options.ascii_only
    bar_width = min(20, console.width // 8)
    table = Table(box=None, header_style="bold", pad_edge=False)
    for name in ("#", "count", "share"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column(style="cyan", no_wrap=True)
    table.add_column("key", overflow="fold")
    for rank, (hot, doubt) in enumerate(zip(hot_keys, doubts, strict=True), 1):
        key = key_text(hot.key)
        key = key if len(key) <= LONGEST_KEY else f"{key[:LONGEST_KEY]}..."
        table.add_row(
            Text(f"{'?' * doubt}{rank}", "yellow" if doubt else ""),
            Text(f"{'~' * (hot.lower < hot.estimate)}{hot.estimate:,}"),
            f"{hot.estimate / total:.2%}",
            _bar(hot.estimate / hot_keys[0].estimate * bar_width, plain),
            Text(key.encode(console.encoding, "backslashreplace").decode(console.encoding)),
        )
    if hot_keys:
        console.print(table)
    notes = [f"{total:,} counted"]
    excess = max((hot.estimate - hot.lower for hot in hot_keys), default=0)
    if excess:
        notes.append(f"~ may be too high, by at most {excess:,}")
    if any(doubts):
        notes.append(f"? the rank is not certain (an untracked key may have up to {cutoff:,})")
    console.print(Text("\n".join(notes), "dim"))


def _bar(length: float, plain: bool) -> str:
    if plain:
        return "#" * max(1, round(length))
    whole, eighths = divmod(max(1, round(length * 8)), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def progress_bar(in_bytes: bool) -> progress.Progress:
    amount = (
        [progress.DownloadColumn(), progress.TransferSpeedColumn()]
        if in_bytes
        else [progress.TextColumn("{task.completed:,} rows")]
    )
    return progress.Progress(
        progress.BarColumn(),
        *amount,
        progress.TimeRemainingColumn(),
        console=Console(file=sys.stderr),
        transient=True,
    )
