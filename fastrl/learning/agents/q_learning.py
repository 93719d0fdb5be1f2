"""Optimistic Q-learning (Jin, Allen-Zhu, Bubeck and Jordan, 2018), which keeps no model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastrl import checks
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import LaneArray, Lanes, Span
from fastrl.learning.agent import Agent, Setup
from fastrl.learning.loop import Rule
from fastrl.learning.parts import count, keep_values
from fastrl.learning.problem import Problem
from fastrl.learning.tables import STEPS, Tables


@dataclass(frozen=True)
class QLearning(Agent):
    """Averages targets with step (H + 1) / (H + n), and adds a Hoeffding bonus times ``scale``."""

    kind = "q-learning"
    scale: float = 1.0
    delta: float = 0.05

    def __post_init__(self) -> None:
        self._settle(
            scale=checks.real_number("scale", self.scale, 0, 1e30),
            delta=checks.real_number("delta", self.delta, 0, 1, strict=True),
        )

    @property
    def guaranteed(self) -> bool:
        return self.scale >= 1

    def rule(self) -> Rule:
        return Rule(_q, _update, keep_values, _absorb)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        own = _Averages(problem.n_estimates / self.delta, LaneArray(problem.n_rows, lanes))
        return Setup(problem.v_max, problem.v_max, width=self.scale * problem.widths(), own=own)

    def extra_floats(self, problem: Problem, slots: int) -> int:
        return problem.n_rows - slots  # the model's weights are never touched


class _Averages(NamedTuple):
    odds: float  # K / delta
    target: LaneArray


@inline
def _q(t: Tables, h: int, rows: Span) -> Lanes:
    """The table of rewards holds Q itself."""
    return t.model.reward[rows]


@inline
def _update(t: Tables, i: int) -> None:
    S, A, H, _, discount = t.sizes
    step, Q, V = t.trail[i], t.model.reward, t.plan.V
    h, row, lane = step.stage, step.row, step.lane
    n = t.tally.visits[row, lane]
    rate = (H + 1) / (H + n)
    later = V[(h + 1) * (S + 1) + t.tally.pattern.successor[step.slot], lane]
    target = (1 - rate) * t.own.target[row, lane] + rate * (step.reward + discount * later)
    bonus = t.model.width[h] * math.sqrt(rate * math.log(t.own.odds * n * (n + 1)) / 2)
    t.own.target[row, lane], Q[row, lane] = target, target + bonus
    best, first_row = -math.inf, (h * S + step.state) * A
    for other in range(first_row, first_row + A):
        best = max(best, Q[other, lane])
    V[h * (S + 1) + step.state, lane] = min(best, t.plan.ceiling[h])


@inline
def _absorb(update: Compiled, t: Tables) -> None:
    # Counting first, in a short loop, lets the cache misses of many steps overlap.
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        count(t.tally, step.row, step.slot, step.lane, step.reward)
    for i in range(t.clock[STEPS]):
        update(t, i)
