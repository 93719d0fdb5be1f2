"""How hard a model is to learn, apart from its size."""

import math
from typing import NamedTuple

import numpy as np

from fastrl.learning.world import reachable_states
from fastrl.model import MDP
from fastrl.planning import solve
from fastrl.planning.solution import action_values

_VALUES_AT_ONCE = 2**20


class Hardness(NamedTuple):
    optimal_value: float
    smallest_gap: float | None  # the least V* - Q* above rounding, if there is one
    value_span: float  # the widest range of V* within a stage


def episodic_hardness(mdp: MDP) -> Hardness:
    """Over the stages and states that some policy can come to."""
    solution, (H, S) = solve(mdp), (mdp.require_horizon("hardness"), mdp.n_states)
    bits = reachable_states(mdp).view(np.uint8).reshape(H, -1)
    step = H if mdp.stages else max(1, _VALUES_AT_ONCE // (S * mdp.n_actions))
    gap, span = math.inf, 0.0
    for first in range(0, H, step):
        reached = np.unpackbits(bits[first : first + step], 1, S, "little").view(bool)
        values = np.pad(solution.V[first : first + step + 1], ((0, 0), (0, 1)))
        V, Q = values[:-1, :-1], action_values(mdp.rows, values[1:])
        gap = min(gap, _least((V[..., None] - Q)[reached], solution.error_bound))
        highest = V.max(axis=1, where=reached, initial=-math.inf)
        span = max(span, (highest - V.min(axis=1, where=reached, initial=math.inf)).max())
    return Hardness(solution.value, gap if gap < math.inf else None, float(span))


def average_hardness(mdp: MDP) -> Hardness:
    """The gain, and the gaps and span of the bias."""
    solution = solve(mdp, criterion="average")
    gap = _least(solution.Q.max(axis=1, keepdims=True) - solution.Q, solution.error_bound)
    return Hardness(solution.value, gap if gap < math.inf else None, float(np.ptp(solution.V)))


def _least(gaps: np.ndarray, rounding: float) -> float:
    return float(gaps.min(where=gaps > 2 * rounding, initial=math.inf))
