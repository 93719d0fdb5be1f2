"""Runs summed up by size, and the power laws through them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastrl.studies.records import Cell, Runs
from fastrl.studies.statistics import Sample, fit_exponent, has_bent

_CURVE_POINTS = 200


class Series(NamedTuple):
    """A line in the figures. None stands for the family's own choice, which may vary by size."""

    agent: str
    actions: int | None
    horizon: int | None


class Size(NamedTuple):
    """One agent at one size, over its models and seeds. Intervals are 95%, or NaN if unknown."""

    agent: str
    states: int
    actions: int
    horizon: int | None
    runs: int
    regret: float
    regret_low: float
    regret_high: float
    bent: bool
    throughput: float  # episodes (or steps) a second on one thread
    throughput_low: float
    throughput_high: float
    unit: str
    memory: int  # bytes for the model and one run
    optimal_value: float  # the mean over models, as is the span
    smallest_gap: float  # the median over models; NaN if every action is optimal
    value_span: float


@dataclass(frozen=True)
class Fit:
    """``quantity`` grows as states ** ``exponent``, with a 95% interval from low to high."""

    agent: str
    actions: int | None
    horizon: int | None
    quantity: str  # "regret", "throughput" or "memory"
    exponent: float
    low: float
    high: float
    states: list[int]  # the sizes fitted
    not_bent: list[int] = field(default_factory=list)

    @property
    def misleading(self) -> bool:
        """Whether too few sizes had bent, so that this is no scaling law."""
        return bool(set(self.states) & set(self.not_bent))


class Point:
    """A size, with the samples and the mean curve behind it."""

    def __init__(self, cells: list[tuple[Cell, Runs]], episodes: np.ndarray) -> None:
        if len({cell.digest for cell, _ in cells}) == 1:  # copies of one model are one sample
            cells = [max(cells, key=lambda pair: len(pair[1].seeds))]
        models = np.concatenate([np.full(len(runs.seeds), cell.key.model) for cell, runs in cells])
        facts, runs = zip(*cells, strict=True)
        seeds, blocks, seconds, curves = map(np.concatenate, zip(*runs, strict=True))
        self.regret = Sample(curves[:, -1].copy(), models, seeds)
        self.seconds = Sample(seconds, models, blocks)  # a block is timed once
        shown = np.unique(np.linspace(0, len(episodes) - 1, _CURVE_POINTS).round().astype(int))
        self.episodes = episodes[shown]
        self.curve, self.margin = Sample(curves[:, shown], models, seeds).mean_and_margin()
        regret, margin = map(float, self.regret.mean_and_margin())
        duration, error = map(float, self.seconds.mean_and_margin())
        speed, factor = int(episodes[-1]) / duration, math.exp(error / duration)
        gaps = [cell.smallest_gap for cell in facts if cell.smallest_gap is not None]
        key = facts[0].key
        self.size = Size(
            key.agent,
            key.states,
            key.actions,
            key.horizon,
            len(seeds),
            regret,
            regret - margin,
            regret + margin,
            has_bent(episodes, curves.mean(axis=0)),
            speed,
            speed / factor,
            speed * factor,
            facts[0].unit,
            max(cell.memory for cell in facts),
            float(np.mean([cell.optimal_value for cell in facts])),
            float(np.median(gaps)) if gaps else math.nan,
            float(np.mean([cell.value_span for cell in facts])),
        )


def summarize(cells: list[tuple[Cell, Runs]], episodes: np.ndarray) -> dict[Series, list[Point]]:
    actions, horizons = (_lines([cell for cell, _ in cells], axis) for axis in Series._fields[1:])
    actual: dict[tuple[Series, int], int] = {}  # requests that round to one size are one point
    groups: dict[Series, dict[int, list[tuple[Cell, Runs]]]] = {}
    for cell, runs in cells:
        key = cell.key
        series = Series(key.agent, actions.get(key.actions), horizons.get(key.horizon))
        states = actual.setdefault((series, cell.request.states), key.states)
        groups.setdefault(series, {}).setdefault(states, []).append((cell, runs))
    return {
        series: sorted((Point(g, episodes) for g in sizes.values()), key=lambda p: p.size.states)
        for series, sizes in groups.items()
    }


def _lines(cells: list[Cell], axis: str) -> dict[int | None, int]:
    """The actions or horizons that have a line of their own: those swept and, beside them, the
    family's own choice if it is the same at every size."""
    swept = {getattr(cell.key, axis) for cell in cells if getattr(cell.request, axis)}
    own = {getattr(cell.key, axis) for cell in cells if not getattr(cell.request, axis)}
    return {value: value for value in (swept | own if swept and len(own) == 1 else swept)}


def fit(series: Series, points: list[Point]) -> Iterator[Fit]:
    """Regret is fitted where it has bent, if that is two sizes or more."""
    positive = [point for point in points if point.size.regret > 0]
    bent = [point for point in positive if point.size.bent]
    alone = np.zeros(1, int)
    for quantity, used in (
        ("regret", bent if len(bent) > 1 else positive),
        ("throughput", points),
        ("memory", points),
    ):
        states, not_bent = [point.size.states for point in used], []
        if len(set(states)) < 2:
            continue
        if quantity == "regret":
            slope, margin = fit_exponent(states, [point.regret for point in used])
            not_bent = [point.size.states for point in points if not point.size.bent]
        elif quantity == "throughput":
            slope, margin = fit_exponent(states, [point.seconds for point in used])
            slope = -slope
        else:
            exact = [Sample(np.array([point.size.memory]), alone, alone) for point in used]
            slope, margin = fit_exponent(states, exact)
        yield Fit(*series, quantity, slope, slope - margin, slope + margin, states, not_bent)
