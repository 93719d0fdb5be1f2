"""A study's summaries as rows of text, for the terminal and the report alike."""

import math

from fastrl.checks import format_bytes
from fastrl.studies.summary import Fit, Series, Size

Table = tuple[list[str], list[list[str]]]

NOT_BENT = (
    "Where regret has not bent, it reflects the number of episodes, not the size: "
    "run more episodes."
)


def label(series: Series | Fit) -> str:
    sizes = ("A", series.actions), ("H", series.horizon)
    return series.agent + "".join(f", {name}={size}" for name, size in sizes if size is not None)


def number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def interval(fit: Fit) -> str:
    return "-" if math.isnan(fit.low) else f"{fit.low:.2f} to {fit.high:.2f}"


def size_table(sizes: list[Size]) -> Table:
    speed = " or ".join(sorted({size.unit for size in sizes})) + "/s"
    header = ["agent", "S", "A", "H", "min gap", "span", "regret", "±", speed, "memory", ""]
    return header, [
        [
            size.agent,
            *(f"{n:,}" if n else "-" for n in (size.states, size.actions, size.horizon)),
            *map(number, (size.smallest_gap, size.value_span, size.regret)),
            *map(number, (size.regret_high - size.regret, size.throughput)),
            format_bytes(size.memory),
            "" if size.bent else "not bent",
        ]
        for size in sizes
    ]


def fit_table(fits: list[Fit]) -> Table:
    return ["agent", "quantity", "exponent of S", "95% interval", "sizes", ""], [
        [
            label(fit),
            fit.quantity,
            f"{fit.exponent:.2f}",
            interval(fit),
            f"{fit.states[0]:,} to {fit.states[-1]:,}",
            "not bent: no scaling law" if fit.misleading else "bent only" * bool(fit.not_bent),
        ]
        for fit in fits
    ]
