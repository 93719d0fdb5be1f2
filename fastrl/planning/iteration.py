"""What the solvers with no horizon share: a count of iterations, and policy improvement."""

from typing import NamedTuple

import numpy as np

from fastrl.kernels.rows import Rows
from fastrl.planning.solution import action_values
from fastrl.planning.sweeps import Sweeps

ENDLESS = 2**60  # a stage from which sweeps can count down for ever


class Result(NamedTuple):
    V: np.ndarray  # (S + 1,)
    policy: np.ndarray
    error_bound: float
    converged: bool
    gain: float | None = None


class Budget:
    """Counts greedy sweeps and policy improvements against the user's limit, if there is one."""

    def __init__(self, limit: int | None = None) -> None:
        self.used, self.limit = 0, ENDLESS if limit is None else limit

    @property
    def spent(self) -> bool:
        return self.used >= self.limit

    def take(self, wanted: int = 1) -> int:
        granted = min(wanted, self.limit - self.used)
        self.used += granted
        return granted


def greedy(
    rows: Rows, V: np.ndarray, count: int = 1, threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The values after ``count`` greedy sweeps from ``V``, and the last sweep's policy."""
    sweeps, policy = Sweeps(rows, 2, ENDLESS, threads), np.empty((1, rows.n_states), np.int32)
    sweeps.values()[:] = V
    sweeps.improve(count, policy)
    return sweeps.values(), policy[0]


def improved(Q: np.ndarray, policy: np.ndarray, margin: float) -> np.ndarray:
    """``policy``, switched to the best action wherever that gains more than ``margin``."""
    states, best = np.arange(len(Q)), Q.argmax(axis=1)
    return np.where(Q[states, best] > Q[states, policy] + margin, best, policy).astype(np.int32)


def stationary_Q(rows: Rows, V: np.ndarray) -> np.ndarray:
    return action_values(rows, V[None])[0]


def norm(V: np.ndarray) -> float:
    return float(max(V.max(), -V.min()))
