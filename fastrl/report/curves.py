"""Regret curves, as a figure and as a table."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastrl.files import replacing, write_csv
from fastrl.learning import Run
from fastrl.text import mean_and_margin


def literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics, or hiding it for its underscore."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def draw_regret(runs: Mapping[str, Run], ax: Any) -> Any:
    from matplotlib.ticker import EngFormatter

    modelled = not any(math.isnan(run.optimal_value) for run in runs.values())
    for name, run in runs.items():
        mean, margin = mean_and_margin(run.regret if modelled else run.returns)
        (line,) = ax.plot(run.episodes, mean, label=literal(name))
        band = mean - margin, mean + margin
        ax.fill_between(run.episodes, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set_xlabel(" or ".join(sorted({run.unit for run in runs.values()})))
    banded = any(len(run.seeds) > 1 for run in runs.values())
    ax.set_ylabel(
        f"cumulative {'regret' if modelled else 'return'}" + " (mean and 95% band)" * banded
    )
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    return ax


def write_runs(runs: Mapping[str, Run], folder: Path, title: str) -> None:
    """Write ``curves.csv`` and ``regret.png``."""
    from matplotlib.figure import Figure

    rows = (
        (name, seed, *point)
        for name, run in runs.items()
        for seed, regret, returns in zip(run.seeds, run.regret, run.returns, strict=True)
        for point in zip(run.episodes.tolist(), regret.tolist(), returns.tolist(), strict=True)
    )
    write_csv(folder / "curves.csv", ("agent", "seed", "episode", "regret", "returns"), rows)
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    draw_regret(runs, figure.subplots()).set_title(literal(title))
    with replacing(folder / "regret.png") as file:
        figure.savefig(file, format="png", dpi=150)
