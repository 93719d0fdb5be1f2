"""The baseline: plan in the empirical model with no bonus, and sometimes act at random."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import Lanes, maximum
from fastrl.learning.agent import ModelBased, Setup
from fastrl.learning.loop import Rule
from fastrl.learning.parts import estimate, plain_q, replan
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Tables


@dataclass(frozen=True)
class EpsilonGreedy(ModelBased):
    """Acts uniformly with probability ``epsilon * t ** -decay`` in episode t."""

    kind = "epsilon-greedy"
    epsilon: float = 0.1
    decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            epsilon=checks.real_number("epsilon", self.epsilon, 0, 1),
            decay=checks.real_number("decay", self.decay, 0),
        )

    def rule(self) -> Rule:
        return Rule(plain_q, _refresh, _prepare)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        return Setup(np.inf, 0.0, untried=0.0, own=_Schedule(self.epsilon, self.decay))


class _Schedule(NamedTuple):
    epsilon: float
    decay: float


@inline
def _refresh(t: Tables, row: int, lanes: Lanes) -> None:
    estimate(t.tally, t.model, row, lanes, 1.0 / maximum(t.tally.visits[row], 1.0))
    t.model.reward[row] = t.tally.mean[row]


@inline
def _prepare(q: Compiled, t: Tables) -> bool:
    epsilon, decay = t.own
    t.epsilon[0] = epsilon * t.episode[0, 0] ** -decay if decay else epsilon
    return replan(q, t)
