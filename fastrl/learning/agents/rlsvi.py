"""Randomised value iteration (Osband, Van Roy and Wen, 2016): noise in place of a bonus."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import LaneArray, Lanes, fma, sqrt
from fastrl.kernels.machine import ONE, index, lowest_bit
from fastrl.kernels.random import normal, random_bits
from fastrl.learning.agent import ModelBased, Setup
from fastrl.learning.loop import AGENT_DRAW, Rule
from fastrl.learning.parts import estimate, replan, tabled_q
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Tables


@dataclass(frozen=True)
class RLSVI(ModelBased):
    """Q = (n * B + middle) / (n + 1) + scale * W * z / sqrt(n + 1), with fresh normal z.

    B is the empirical backup, and ``middle`` the midpoint of the return bounds.
    """

    kind = "rlsvi"
    effort = 8.0
    scale: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(scale=checks.real_number("scale", self.scale, 0, 1e30))

    def rule(self) -> Rule:
        return Rule(tabled_q, _refresh, _prepare)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        own = _Noise((problem.v_min + problem.v_max) / 2, LaneArray(problem.n_estimates, lanes))
        width = self.scale * problem.widths(known_rewards=False)
        return Setup(np.inf, None, untried=0.0, width=width, own=own)

    def extra_floats(self, problem: Problem, slots: int) -> int:
        return problem.n_estimates


class _Noise(NamedTuple):
    middle: np.ndarray
    bonus: LaneArray  # the prior's part and the noise, for every stage and pair


@inline
def _refresh(t: Tables, row: int, lanes: Lanes) -> None:
    n = t.tally.visits[row]
    share = 1.0 / (n + 1.0)
    estimate(t.tally, t.model, row, lanes, share)
    t.model.reward[row] = t.tally.mean[row] * (n * share)
    t.model.radius[row] = sqrt(share) - 1.0  # so that the table starts as zeros


@inline
def _prepare(q: Compiled, t: Tables) -> bool:
    S, A, H, stage_rows, _ = t.sizes
    bonus, words = t.own.bonus, (S + 63) >> 6
    for h in range(H):
        for word in range(words):
            bits = t.plan.awake[word] & t.reachable[h * words + word]
            while bits:
                first = (64 * word + lowest_bit(bits)) * A
                bits &= bits - ONE
                # Noise is keyed by its place, so skipping a state leaves the others' unchanged.
                for lane in range(t.keys.size):
                    key = random_bits(t.keys[index(lane)], AGENT_DRAW)
                    for at in range(h * S * A + first, h * S * A + first + A):
                        bonus[at, lane] = normal(random_bits(key, at))
                for pair in range(first, first + A):
                    at, radius = h * S * A + pair, t.model.radius[h * stage_rows + pair] + 1.0
                    bonus[at] = fma(bonus[at], t.model.width[h], radius * t.own.middle[h]) * radius
    t.plan.stale[0] = True
    return replan(q, t)
