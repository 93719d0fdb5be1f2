"""A study's figures."""

import io
import math
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from fastrl.files import replacing
from fastrl.report.curves import literal
from fastrl.studies import Study
from fastrl.studies.summary import Fit, Size
from fastrl.studies.tables import interval, label

_MARKERS = "osD^vP<>X"
_MOST_CURVE_PANELS = 12
_MOST_NAMED = 8  # ticks on an axis, or sizes in a legend


def draw_scaling(study: Study, ax: Any, quantity: str = "regret", alone: bool = True) -> Any:
    """``quantity`` against the states. If not ``alone``, its figure names the lines."""
    fits = {(f.agent, f.actions, f.horizon): f for f in study.fits if f.quantity == quantity}
    hollow = False
    for number, (series, points) in enumerate(study.series.items()):
        sizes, fit = [point.size for point in points], fits.get(series)
        states, values = _column(sizes, "states"), _column(sizes, quantity)
        values[values <= 0] = math.nan  # a log axis has no place for them
        text = [literal(label(series))] * alone + [_exponent(fit)] * (fit is not None)
        ax.plot(states, values, **_style(number), label=": ".join(text))
        if quantity != "memory":
            low, high = _column(sizes, f"{quantity}_low"), _column(sizes, f"{quantity}_high")
            low = np.maximum(low, values / 100)
            ax.fill_between(states, low, high, color=f"C{number}", alpha=0.2, linewidth=0)
        if quantity == "regret" and (early := _column(sizes, "bent") == 0).any():
            ax.plot(states[early], values[early], **_style(number), ls="", mfc="white")
            hollow = True
    if hollow:
        ax.plot([], [], "o", color="0.3", mfc="white", label="hollow: regret has not bent")
    if means := [value for size in study.sizes if (value := getattr(size, quantity)) > 0]:
        bottom, top = ax.dataLim.intervaly  # one very wide band must not flatten the lines
        ax.set_ylim(max(bottom, min(means) / 3) / 1.2, min(top, max(means) * 3) * 1.2)
    else:
        ax.set_ylim(1, 10)
        ax.text(0.5, 0.5, "no regret at any size", ha="center", transform=ax.transAxes)
    units = " or ".join(sorted({size.unit for size in study.sizes}))
    names = {
        "regret": f"regret after {study.episodes[-1]:,} {units}",
        "throughput": f"{units}/s on one thread",
        "memory": "bytes for the model and one run",
    }
    ticks = sorted({size.states for size in study.sizes})
    ax.set_xlim(ticks[0] / 1.15, ticks[-1] * 1.15)
    _log_axes(ax, "states S", names[quantity])
    ax.set_xticks(ticks := ticks[:: math.ceil(len(ticks) / _MOST_NAMED)], map(str, ticks))
    if ax.get_legend_handles_labels()[0]:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18)}
        ax.legend(frameon=False, fontsize="small", **({} if alone else below))
    return ax


def _column(sizes: list[Size], name: str) -> np.ndarray:
    return np.array([getattr(size, name) for size in sizes], float)


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)], "markersize": 5}


def _exponent(fit: Any) -> str:
    if not isinstance(fit, Fit) or fit.misleading:
        return "no exponent yet"
    return f"exponent {fit.exponent:.2f}" + f" ({interval(fit)})" * (not math.isnan(fit.low))


def _log_axes(ax: Any, x: str, y: str) -> None:
    ax.set(xscale="log", yscale="log", xlabel=x, ylabel=y)
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if high < 100 * low:  # powers of ten alone would leave too few labels
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.EngFormatter(sep="") if low > 0.5 else "{x:g}")
        axis.set_minor_locator(ticker.NullLocator())
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def _scaling_figure(study: Study) -> Figure:
    lines = len(study.series)
    figure = Figure(figsize=(11, 3.9 + 0.3 * lines), layout="constrained")
    axes = figure.subplots(1, 3)
    for ax, quantity in zip(axes, ("regret", "throughput", "memory"), strict=True):
        draw_scaling(study, ax, quantity, alone=False)
    names = [literal(label(series)) for series in study.series]
    figure.legend(
        axes[2].lines, names, loc="outside lower center", ncols=min(lines, 2), frameon=False
    )
    figure.suptitle(literal(study.title))
    return figure


def _curves_figure(study: Study) -> Figure:
    shown = list(study.series.items())[:_MOST_CURVE_PANELS]
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(6, 4.6 * columns), 3.7 * rows), layout="constrained")
    for place, (series, points) in enumerate(shown, 1):
        ax, step = figure.add_subplot(rows, columns, place), math.ceil(len(points) / _MOST_NAMED)
        colors = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(points)))
        for number, (point, color) in enumerate(zip(points, colors, strict=True)):
            curve, bent = np.where(point.curve > 0, point.curve, math.nan), point.size.bent
            name = f"S={point.size.states:,}" + ", not bent" * (not bent)
            style = {"color": color, "label": None if number % step else name}
            ax.plot(point.episodes, curve, "-" if bent else "--", **style)
            band = np.maximum(curve - point.margin, curve / 10), curve + point.margin
            ax.fill_between(point.episodes, *band, color=color, alpha=0.2, linewidth=0)
        if not any((point.curve > 0).any() for point in points):
            ax.set(xlim=(1, study.episodes[-1] + 1), ylim=(1, 10))
        _log_axes(ax, points[0].size.unit, "cumulative regret")
        ax.set_title(literal(label(series)), fontsize="medium")
        ax.legend(frameon=False, fontsize="small", loc="lower right")
    if len(shown) < len(study.series):
        figure.suptitle(f"the first {len(shown)} of {len(study.series)}; curves.csv has all")
    return figure


def write_figures(study: Study, folder: Path) -> dict[str, bytes]:
    """Write each figure as PNG and PDF, and return the PNGs by name."""
    images = {}
    # Publishers ask for TrueType, and TeX would run a user's names as commands.
    with matplotlib.rc_context({"pdf.fonttype": 42, "text.usetex": False}):
        for name, draw in (("scaling", _scaling_figure), ("curves", _curves_figure)):
            figure, image = draw(study), io.BytesIO()
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)  # or each format would draw it twice more
            figure.savefig(image, format="png", dpi=150)
            images[name] = image.getvalue()
            with replacing(folder / f"{name}.png") as file:
                file.write(images[name])
            with replacing(folder / f"{name}.pdf") as file:
                figure.savefig(file, format="pdf")
    return images
