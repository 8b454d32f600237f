"""The README's chart, drawn from a run of speed.py."""

from pathlib import Path

import matplotlib.pyplot as plt
from timing import figure, machine

CHART = Path(__file__).parent.parent / "docs/speed.png"
PANELS = {
    "add(str) in a Python loop": ["`add(str)`", "`add(str)`, beside `counter[key] += 1`"],
    "s[str] in a Python loop": ["`s[str]`"],
    "update(list of str)": ["`update(list)`", "`update(list)`, beside `Counter(list)`"],
    "update(int64 array)": ["`update(int64 array)`"],
}


def draw(costs):
    """`costs` has each path's ns/key by library, with ours under None."""
    chart, panels = plt.subplots(2, 2, figsize=(9, 4.2), layout="constrained")
    for panel, (title, paths) in zip(panels.flat, PANELS.items(), strict=True):
        bars = {
            name or "countmin": cost for path in paths[::-1] for name, cost in costs[path].items()
        }
        names = sorted(bars, key=bars.get, reverse=True)
        colours = ["C0" if name == "countmin" else "0.75" for name in names]
        drawn = panel.barh(names, [bars[name] for name in names], color=colours)
        panel.bar_label(drawn, [figure(bars[name]) for name in names], padding=3)
        panel.set(title=title, xticks=[], xlim=(0, 1.12 * max(bars.values())))
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    chart.supxlabel(f"ns per key, table of 2719 x 7; shorter is faster. {machine()}", size=9)
    chart.savefig(CHART, dpi=100, metadata={"Software": None})
