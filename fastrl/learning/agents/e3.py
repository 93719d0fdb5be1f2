"""E3 (Kearns and Singh, 2002): head for unknown pairs within reach, or else exploit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import (
    LaneArray,
    Lanes,
    Span,
    absolute,
    fma,
    in_any_lane,
    minimum,
    splat,
    where,
)
from fastrl.kernels.machine import index
from fastrl.kernels.rows import Rows
from fastrl.learning.agent import Setup
from fastrl.learning.known_set import KnownSet, absorb_known
from fastrl.learning.loop import Rule
from fastrl.learning.parts import back_up, expected, forget, plain_q, sweep, wake
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Plan, Tables, new_plan
from fastrl.learning.world import Evaluation, evaluate_policy


@dataclass(frozen=True)
class E3(KnownSet):
    """Explores for a whole episode if its chance of trying an unknown pair reaches ``threshold``.

    Otherwise it follows the best plan among known pairs, with unknown ones at v_min.
    """

    kind = "e3"
    threshold: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(threshold=checks.real_number("threshold", self.threshold, 0, 1))

    def rule(self) -> Rule:
        return Rule(_q, _on_known, _prepare, absorb_known, _begin, _value, _report)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        explore, exploring = new_plan(problem, lanes, 1.0), LaneArray(1, lanes, 1.0)
        own = _Plans(float(self.m), self.threshold, problem.v_min.copy(), explore, exploring)
        return Setup(np.inf, problem.v_min, own=own)

    def extra_floats(self, problem: Problem, slots: int) -> int:
        return (problem.horizon + 1) * (problem.n_states + 1)

    def other_plans(self, t: Tables) -> list[tuple[Plan, Any]]:
        return [(t.own.explore, 1.0)]


class _Plans(NamedTuple):
    """The tables' own plan exploits; it is brought up to date only when some lane needs it."""

    m: float
    threshold: float
    v_min: np.ndarray
    explore: Plan
    exploring: LaneArray  # 1 in the lanes that follow `explore` this episode


@inline
def _explore_q(t: Tables, h: int, rows: Span) -> Lanes:
    reward = t.model.reward[rows]
    chance = expected(t.model, rows, t.own.explore.V, (h + 1) * (t.sizes.n_states + 1))
    return where(absolute(reward) < np.inf, chance, minimum(reward, 1.0))


@inline
def _exploit_q(t: Tables, h: int, rows: Span) -> Lanes:
    value = plain_q(t, h, rows)
    return where(value < np.inf, value, t.own.v_min[index(h)])


@inline
def _q(t: Tables, h: int, rows: Span) -> Lanes:
    exploring, value = t.own.exploring[0], t.model.reward[rows]
    if in_any_lane(exploring == 0.0):
        value = _exploit_q(t, h, rows)
    if in_any_lane(exploring > 0.0):
        value = where(exploring > 0.0, _explore_q(t, h, rows), value)
    return value


@inline
def _on_known(t: Tables, h: int, state: int) -> None:
    wake(t, t.plan, h, state, True)
    wake(t, t.own.explore, h, state, False)


@inline
def _prepare(q: Compiled, t: Tables) -> bool:
    return sweep(_explore_q, t, t.own.explore)


@inline
def _switch(t: Tables, exploits: bool) -> None:
    """Get ready to act after a change to ``exploring``, which outdates the memo."""
    if exploits:
        sweep(_exploit_q, t, t.plan)
    forget(t)


@inline
def _begin(t: Tables, lane: int, state: int) -> None:
    back_up(_explore_q, t, 0, state, 0, 1.0)
    explores = t.memo.Q[t.sizes.n_actions, lane] >= t.own.threshold
    t.own.exploring[0, lane] = explores
    _switch(t, not explores)


@inline
def _value(q: Compiled, t: Tables, rows: Rows, evaluation: Evaluation) -> Lanes:
    """Each plan's value, over the first states from which it is followed."""
    total = splat(evaluation.V, 0.0)
    for mode in (0.0, 1.0):
        t.own.exploring[0] = mode
        _switch(t, mode == 0)
        evaluate_policy(q, t, rows, evaluation)
        for state in range(t.sizes.n_states):
            if evaluation.start[state] > 0:
                explores = back_up(_explore_q, t, 0, state, 0, 1.0) >= t.own.threshold
                share = where(explores, mode, 1 - mode) * evaluation.start[state]
                total = fma(evaluation.V[state], share, total)
    return total


@inline
def _report(q: Compiled, t: Tables) -> None:
    t.own.exploring[0] = 0.0
    _switch(t, True)
