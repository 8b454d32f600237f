"""Times rivals side by side, and prints their ratio."""

import gc
import platform
import re
import time
from pathlib import Path

from countmin.cmsketch_core import active_kernels


def each(function, items):
    def job():
        for item in items:
            function(item)

    return job


def best_times(jobs, rounds):
    """Each job's best seconds. They take turns, so that a noisy moment hurts all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    gc.disable()
    try:
        for _ in range(rounds):
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                best[name] = min(best[name], time.perf_counter() - start)
    finally:
        gc.enable()
    return best


class Report:
    """A Markdown table with one row for each comparison."""

    def __init__(self, rounds, only=""):
        self.rounds = rounds
        self.only = only
        self.costs = {}  # of the first comparison of each path
        print(machine())

    def section(self, title, unit="ns/key"):
        self.scale = {"ns/key": 1e9, "us": 1e6, "s": 1}[unit]
        self.heading = f"\n{title}\n\n| path | {unit} | fastest rival | ratio | target | |"

    def wants(self, path):
        return re.search(self.only, path)

    def compare(self, path, target, items, ours, **rivals):
        """`target` is the least ratio wanted, or None if the row is only for information."""
        if not self.wants(path):
            return
        if self.heading:
            print(self.heading, "|---|--:|---|--:|--:|---|", sep="\n")
            self.heading = None
        times = best_times({None: ours, **rivals}, self.rounds)
        self.costs.setdefault(path, {name: t / items * self.scale for name, t in times.items()})
        own = times.pop(None)
        rival = min(times, key=times.get)
        ratio = times[rival] / own
        own, theirs = (figure(seconds / items * self.scale) for seconds in (own, times[rival]))
        verdict = "" if target is None else "met" if ratio >= target else "missed"
        goal = "" if target is None else f"{target:g}x"
        row = [path, own, f"{rival.replace('_', ' ')} {theirs}", f"{ratio:.2f}x", goal, verdict]
        print("|", " | ".join(row), "|", flush=True)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine():
    description = Path("/proc/cpuinfo")
    names = (
        re.findall("model name.*: (.*)", description.read_text()) if description.exists() else []
    )
    processor = names[0] if names else platform.processor()
    return f"{processor}, {active_kernels()} kernels, CPython {platform.python_version()}"
