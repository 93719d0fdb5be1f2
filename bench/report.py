"""The benchmark's one table and one figure."""

import datetime
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fastrl.kernels.threads import thread_count
from fastrl.text import format_table

ROOT = Path(__file__).parents[1]
MARK = "<!-- written by make bench-peers -->"
HEADER = "case", "fastrl", "rival", "its rate", "ratio", "target", "of memory bandwidth"
PACKAGES = "numba", "numpy", "scipy", "duckdb", "quantecon", "mdpsolver", "jax"


class Result(NamedTuple):
    group: str
    case: str
    unit: str
    rate: float
    rival: str
    rival_rate: float
    target: float | None
    bytes_per_second: float | None

    @property
    def ratio(self):
        return self.rate / self.rival_rate

    @property
    def misses(self):
        return self.target is not None and self.ratio < self.target


def memory_bandwidth():
    """Bytes a second that all cores can read from arrays far larger than the caches."""
    arrays, best = [np.ones(2**25, np.int64) for _ in range(thread_count(None))], np.inf
    with ThreadPoolExecutor(len(arrays)) as pool:
        for _ in range(7):
            began = time.perf_counter()
            list(pool.map(np.max, arrays))
            best = min(best, time.perf_counter() - began)
    return sum(array.nbytes for array in arrays) / best


def cells(result, bandwidth):
    def rate(value):
        return EngFormatter(sep="")(float(f"{value:.3g}"))

    return [
        result.case,
        f"{rate(result.rate)} {result.unit}/s",
        result.rival,
        rate(result.rival_rate),
        f"{result.ratio:,.2f}" if result.ratio < 100 else f"{result.ratio:,.0f}",
        "" if result.target is None else f"{result.target:.2g}" + " MISSED" * result.misses,
        f"{result.bytes_per_second / bandwidth:.0%}" if result.bytes_per_second else "",
    ]


def machine(bandwidth):
    from llvmlite.binding import get_host_cpu_name

    installed = {d.name.lower(): d.version for d in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return (
        f"Measured on {datetime.date.today()}: {thread_count(None)} cores ({get_host_cpu_name()}), "
        f"memory read at {bandwidth / 1e9:.0f} GB/s; "
        f"Python {platform.python_version()}, {versions}."
    )


def draw(groups, path):
    """Two columns of bars, on a log scale from 1."""
    lines = [line for group, results in groups.items() for line in (group, *results)]
    breaks = [i for i, line in enumerate(lines) if isinstance(line, str)]
    middle = min(breaks, key=lambda i: abs(2 * i - len(lines))) or len(lines)
    height = max(middle, len(lines) - middle)
    figure = Figure(figsize=(14, 1 + 0.19 * height), layout="constrained")
    for ax, column in zip(figure.subplots(1, 2), (lines[:middle], lines[middle:]), strict=True):
        for y, r in enumerate(column):
            if isinstance(r, Result):
                ax.barh(y, r.ratio - 1, left=1, color="tab:red" if r.misses else "tab:blue")
                ax.plot([r.target or np.nan], [y], "k|")
                label = f"  {float(f'{r.ratio:.2g}'):,g} x {r.rival}"
                x, side = (1, "right") if r.ratio > 60 else (max(r.ratio, r.target or 1, 1), "left")
                ax.text(x, y, label + "  ", va="center", ha=side, size=7)
        ax.set_yticks(range(len(column)), [getattr(r, "case", r) for r in column], size=8)
        for label, r in zip(ax.get_yticklabels(), column, strict=True):
            label.set_fontweight("bold" if isinstance(r, str) else "normal")
        ax.set(
            xscale="log",
            xlim=(0.02, 600),
            ylim=(height, -1),
            xlabel="fastrl's speed over the rival's (| marks the target)",
        )
        ax.tick_params(axis="y", length=0)
        ax.axvline(1, color="gray", linewidth=0.8)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)


def publish(results, to_docs):
    order = list(dict.fromkeys(result.group for result in results))
    ordered = sorted(results, key=lambda result: order.index(result.group))
    groups = {group: list(found) for group, found in groupby(ordered, lambda result: result.group)}
    bandwidth, figure = (
        memory_bandwidth(),
        ROOT / ("docs/figures" if to_docs else "bench/out") / "benchmarks.png",
    )
    draw(groups, figure)
    rows, markdown = (
        [],
        [machine(bandwidth), "", "| " + " | ".join(HEADER) + " |", "|-" + "|-:" * 6 + "|"],
    )
    for group, found in groups.items():
        block = [cells(result, bandwidth) for result in found]
        rows += [[f"-- {group}", *[""] * 6], *block]
        markdown += [f"| **{group}** |", *("| " + " | ".join(row) + " |" for row in block)]
    if to_docs:
        page = ROOT / "docs/benchmarks.md"
        before, _, after = page.read_text().split(MARK)
        page.write_text(MARK.join([before, "\n" + "\n".join(markdown) + "\n", after]))
    return f"{format_table(HEADER, rows)}\n{machine(bandwidth)}\nFigure: {figure.relative_to(ROOT)}"
