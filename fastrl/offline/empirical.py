"""Counts as a sparse model, with what penalties need to know of each pair."""

from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.counting import LEAST, MEAN, SQUARES, VISITS
from fastrl.model import Counts


class Empirical(NamedTuple):
    """One entry a row. An untried row has no outcomes and reward -inf."""

    P: Any  # a CSR matrix whose last column, S, is termination
    reward: np.ndarray
    visits: np.ndarray
    reward_deviation: np.ndarray
    least_reward: np.ndarray

    @classmethod
    def of(cls, counts: Counts) -> "Empirical":
        """Row ``state * A + action`` is that pair."""
        moments, visits = counts.moments, counts.moments[:, VISITS]
        return cls(
            counts.outcomes().as_rows(1.0).matrix(),
            np.where(visits > 0, moments[:, MEAN], -np.inf),
            visits,
            np.sqrt(moments[:, SQUARES] / visits.clip(1)),
            moments[:, LEAST],
        )

    def take(self, rows: np.ndarray) -> "Empirical":
        return Empirical(*(part[rows] for part in self))

    def filled_from(self, other: "Empirical") -> "Empirical":
        """With each untried row taken from ``other``."""
        import scipy.sparse as sp

        P = sp.vstack([self.P, other.P], format="csr")
        both = Empirical(P, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))
        size = len(self.visits)
        return both.take(np.arange(size) + size * (self.visits == 0))

    def following(self, actions: np.ndarray) -> "Empirical":
        """One row a state, that of its action; a state with action -1 has an untried one."""
        A, acts = len(self.visits) // len(actions), actions >= 0
        chain = self.take(np.arange(len(actions)) * A + actions.clip(0))
        chain.P.data[np.repeat(~acts, np.diff(chain.P.indptr))] = 0
        chain.P.eliminate_zeros()
        reward = np.where(acts, chain.reward, -np.inf)
        return chain._replace(reward=reward, visits=chain.visits * acts)
