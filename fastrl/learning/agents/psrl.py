"""Posterior sampling (Osband, Russo and Van Roy, 2013): plan in one model drawn each episode."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.machine import index, multiply_high, select
from fastrl.kernels.random import gamma, normal, random_bits, uniform
from fastrl.learning.agent import ModelBased, Setup
from fastrl.learning.loop import AGENT_DRAW, Rule
from fastrl.learning.parts import count, plain_q, replan
from fastrl.learning.problem import Problem
from fastrl.learning.tables import STEPS, Pattern, Tables

_NEGLIGIBLE = 1e-6  # the share of the prior's mass that is left undrawn
_DRAWS_PER_ROW = 18  # the mean is 14.8; the slack below covers 15 standard deviations


@dataclass(frozen=True)
class PSRL(ModelBased):
    """Rows are Dirichlet(counts + 1 / outcomes) and mean rewards are normal.

    The prior's unit of mass is broken over about 15 random outcomes, so a draw costs what was
    seen and not S^2.
    """

    kind = "psrl"
    widest = 1  # each run draws its own successors
    imagines = True
    effort = 10.0

    def rule(self) -> Rule:
        return Rule(plain_q, _draw_row, _prepare, _absorb)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        outcomes = problem.n_states + problem.terminates
        known = np.empty(0) if problem.rewards is None else problem.rewards
        middle, deviation = sum(problem.reward_bounds) / 2, problem.reward_span / 2
        own = _Prior(middle, deviation, known, np.zeros(outcomes, np.int64))
        return Setup(np.inf, None, untried=0.0, own=own)

    def model_pattern(self, problem: Problem, seen: Pattern, tile: int = 1) -> Pattern:
        bounds = np.zeros(problem.n_rows + 1, np.uint32)
        room = _room(problem, len(seen.successor))
        return Pattern(bounds[:-1], bounds[1:], np.zeros(room, np.uint32))

    def extra_floats(self, problem: Problem, slots: int) -> int:
        return 2 * _room(problem, slots)


def _room(problem: Problem, slots: int) -> int:
    dense = problem.n_rows * (problem.n_states + 1) + 1
    return min(dense, slots + _DRAWS_PER_ROW * problem.n_rows + 256)


class _Prior(NamedTuple):
    middle: float
    deviation: float
    known: np.ndarray  # each row's mean reward, or empty
    position: np.ndarray  # where each outcome was last written


@inline
def _add(t: Tables, begin: int, end: int, outcome: int, mass: float) -> int:
    """Give an outcome more mass in the row ``begin..end`` being drawn; return the row's new end."""
    weight, earlier = t.model.weight, t.own.position[index(outcome)]
    weight[end, 0] = 0.0
    slot = select(earlier >= begin, earlier, end)
    weight[slot, 0] += mass
    t.model.pattern.successor[index(slot)], t.own.position[index(outcome)] = outcome, slot
    return end + (slot == end)


@inline
def _draw_row(t: Tables, row: int, key: np.uint64) -> None:
    tally, model, prior = t.tally, t.model, t.own
    begin = end = np.int64(model.pattern.begin[row])
    if model.reward[row, 0] > -np.inf:
        total, draws = 0.0, 2
        for slot in range(tally.pattern.begin[row], tally.pattern.end[row]):
            if tally.counts[slot, 0] > 0:
                mass = gamma(random_bits(key, draws), tally.counts[slot, 0])
                end = _add(t, begin, end, tally.pattern.successor[slot], mass)
                total, draws = total + mass, draws + 1
        left = unit = gamma(random_bits(key, 0), 1.0)
        while left >= _NEGLIGIBLE * unit and end < model.weight.size - 1:
            mass = left * uniform(key, draws)
            outcome = multiply_high(random_bits(key, draws + 1), prior.position.size)
            end = _add(t, begin, end, outcome, mass)
            total, left, draws = total + mass, left - mass, draws + 2
        for slot in range(begin, end):
            model.weight[slot, 0] *= 1 / total
        if prior.known.size:
            model.reward[row, 0] = prior.known[row % prior.known.size]
        else:
            n = tally.visits[row, 0]
            noise = prior.deviation * normal(random_bits(key, 1)) / math.sqrt(n + 1)
            model.reward[row, 0] = (prior.middle + n * tally.mean[row, 0]) / (n + 1) + noise
    model.pattern.end[row] = end


@inline
def _prepare(q: Compiled, t: Tables) -> bool:
    key = random_bits(t.keys[0], AGENT_DRAW)
    for outcome in range(t.own.position.size):
        t.own.position[outcome] = -1
    for row in range(t.model.reward.size):
        _draw_row(t, row, random_bits(key, row))
    t.plan.stale[0] = True
    return replan(q, t)


@inline
def _absorb(refresh: Compiled, t: Tables) -> None:
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        count(t.tally, step.row, step.slot, step.lane, step.reward)
