"""UCB-VI (Azar, Osband and Munos, 2017): plan in the empirical model, with a bonus on each row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.jit import inline
from fastrl.kernels.lanes import LaneArray, Lanes, Span, fma, log, maximum, minimum, sqrt, where
from fastrl.kernels.machine import index
from fastrl.learning import replanning, user_bonus
from fastrl.learning.agent import ModelBased, Setup
from fastrl.learning.loop import Rule
from fastrl.learning.parts import anytime_radius, estimate, moments, optimistic_q, put
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Tables

BONUSES = ("hoeffding", "classic", "heuristic", "bernstein")
_HOEFFDING, _CLASSIC, _HEURISTIC = range(3)


@dataclass(frozen=True)
class UCBVI(ModelBased):
    """Acts greedily on Q = min(v_max, r + discount * P @ V + scale * bonus).

    ``bonus`` is "hoeffding", "bernstein", "classic", "heuristic", or a function of one context.
    The first three keep Q above Q* with probability 1 - ``delta`` if ``scale`` is at least 1.
    ``replan`` is "episode", "doubling" (when some count has doubled) or "greedy" (one backup
    at each visited state).
    """

    kind = "ucbvi"
    bonus: str | Callable[[Any], float] = "hoeffding"
    scale: float = 1.0
    delta: float = 0.05
    replan: str = "episode"

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.bonus):
            user_bonus.require_function(self.bonus)
        else:
            checks.one_of("bonus", self.bonus, BONUSES)
        checks.one_of("replan", self.replan, replanning.SCHEDULES)
        self._settle(
            scale=checks.real_number("scale", self.scale, 0, 1e30),
            delta=checks.real_number("delta", self.delta, 0, 1, strict=True),
        )

    @property
    def guaranteed(self) -> bool:
        return self.bonus in ("hoeffding", "classic", "bernstein") and self.scale >= 1

    @property
    def identity(self) -> str:
        code = f" #{user_bonus.fingerprint(self.bonus)}" if callable(self.bonus) else ""
        return self.name + code

    @property
    def reads_state_numbers(self) -> bool:
        return callable(self.bonus)

    @property
    def tiles(self) -> bool:
        return not callable(self.bonus) or user_bonus.compiled(self.bonus).steady

    @property
    def widest(self) -> int:
        # A block of doubling runs plans as often as its most demanding one.
        return 4 if self.replan == "doubling" else super().widest

    @property
    def effort(self) -> float:
        return 10.0 if not self.tiles else 2.5 if self.bonus not in BONUSES[:3] else 1.0

    def rule(self) -> Rule:
        if callable(self.bonus):
            q, refresh = user_bonus.compiled(self.bonus)[:2]
        elif self.bonus == "bernstein":
            q, refresh = _bernstein_q, _refresh_bernstein
        else:
            q, refresh = optimistic_q, _refresh_radius
        return Rule(q, refresh, *replanning.SCHEDULES[self.replan])

    def extra_floats(self, problem: Problem, slots: int) -> int:
        by_row = 3 * (self.bonus == "bernstein") + 2 * (self.replan == "doubling")
        return by_row * problem.n_rows + callable(self.bonus) * problem.n_estimates

    def setup(self, problem: Problem, lanes: int) -> Setup:
        schedule = replanning.new_schedule(self.replan, problem, lanes)
        confidence, width = (
            math.log(problem.n_estimates / self.delta),
            self.scale * problem.widths(),
        )
        own: Any
        if callable(self.bonus):
            own = user_bonus.new_state(self.bonus, self.scale, self.delta, problem, lanes, schedule)
            width = problem.widths()
        elif self.bonus == "bernstein":
            by_row = (LaneArray(problem.n_rows, lanes) for _ in range(3))
            own = _Bernstein(schedule, confidence + math.log(2), self.scale, *by_row)
        else:
            kind = BONUSES.index(self.bonus)
            own = _Radius(schedule, kind, confidence, self.scale * problem.reward_span)
        if self.bonus == "classic":
            if problem.episodes is None:
                raise ValueError("the classic bonus needs the number of episodes; use hoeffding")
            root = math.sqrt(confidence + math.log(2 * problem.episodes))
            width = np.array(2 * self.scale * problem.widths(known_rewards=False).max() * root)
        return Setup(problem.v_max, problem.v_max, width=width, own=own)


class _Radius(NamedTuple):
    schedule: Any
    kind: int
    confidence: float
    reward_span: float  # scaled


@inline
def _refresh_radius(t: Tables, row: int, lanes: Lanes) -> None:
    """The bonuses that are a function of the count times a function of the stage."""
    n, reward = t.tally.visits[row], t.tally.mean[row]
    share = 1.0 / maximum(n, 1.0)
    estimate(t.tally, t.model, row, lanes, share)
    if t.own.kind == _HOEFFDING:
        radius = anytime_radius(n, share, t.own.confidence)
    elif t.own.kind == _CLASSIC:
        radius = sqrt(share)
    else:
        radius, reward = share, fma(sqrt(share), t.own.reward_span, reward)
    put(t.model.radius, row, lanes, radius)
    put(t.model.reward, row, lanes, where(n > 0.0, reward, np.inf))


class _Bernstein(NamedTuple):
    """The bonus is min(width * radius, slope * (sigma of V + noise) + width * floor)."""

    schedule: Any
    confidence: float
    scale: float
    slope: LaneArray
    noise: LaneArray
    floor: LaneArray


@inline
def _refresh_bernstein(t: Tables, row: int, lanes: Lanes) -> None:
    n, own = t.tally.visits[row], t.own
    tried = maximum(n, 1.0)
    share = 1.0 / tried
    estimate(t.tally, t.model, row, lanes, share)
    x = fma(log(tried), 2.0, own.confidence + math.log(2)) / maximum(n - 1.0, 1.0)
    put(t.model.radius, row, lanes, anytime_radius(n, share, own.confidence))
    put(t.model.reward, row, lanes, where(n > 0.0, t.tally.mean[row], np.inf))
    put(own.slope, row, lanes, sqrt(x * 2.0) * own.scale)
    put(own.noise, row, lanes, sqrt(t.tally.squares[row] * share))
    put(own.floor, row, lanes, where(n > 1.0, x * (17 / 6), 1e100))


@inline
def _bernstein_q(t: Tables, h: int, rows: Span) -> Lanes:
    mean, deviation = moments(t, h, rows)
    width, own = t.model.width[index(h)], t.own
    adaptive = fma(deviation + own.noise[rows], own.slope[rows], own.floor[rows] * width)
    return mean + t.model.reward[rows] + minimum(t.model.radius[rows] * width, adaptive)
