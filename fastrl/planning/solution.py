"""What planning returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels import backup
from fastrl.kernels.rows import Rows
from fastrl.kernels.threads import over_range


def action_values(rows: Rows, later: np.ndarray) -> np.ndarray:
    """``r + discount * P @ later[h]`` for each h: (stages, S + 1) to (stages, S, A)."""
    shape = len(later), rows.n_states, rows.n_actions
    checks.require_memory(8 * np.prod(shape, dtype=float), "Q", "use V and the policy instead")
    Q = np.empty(shape)
    work = len(later) * len(rows.successor) // rows.stages
    over_range(backup.action_values, (rows, later, Q.ravel()), Q.size, work)
    return Q


@dataclass(eq=False)
class Solution:
    """A policy with its values.

    ``value`` is taken from the start distribution. With a horizon, ``V`` is (H + 1, S) and ``Q``
    is (H, S, A); with none they are (S,) and (S, A). Under the average criterion ``value`` is the
    gain and ``V`` the bias. ``error_bound`` limits the error in ``value`` and, but for a bias,
    in ``V``, rounding included; it also limits what the policy loses. At discount 1 with no
    horizon, the optimum is among the policies that end.
    """

    value: float
    policy: np.ndarray = field(repr=False)
    error_bound: float
    iterations: int
    converged: bool
    _rows: Rows = field(repr=False)
    _values: np.ndarray = field(repr=False)  # V, with a last column of zeros for termination
    _bonus: backup.Bonus | None = field(default=None, repr=False)
    _idle: Any = field(default=None, repr=False)  # the states that no bonus applies to

    @property
    def V(self) -> np.ndarray:
        return self._values[..., :-1]

    @cached_property
    def Q(self) -> np.ndarray:
        """Computed when first asked for; -inf where an action is unavailable."""
        if self._values.ndim == 1:
            return action_values(self._rows, self._values[None])[0]
        Q = action_values(self._rows, self._values[1:])
        if self._bonus is not None:
            table, weight, low, high = self._bonus
            raised = Q + weight[:, None, None] * table.reshape(-1, *Q.shape[1:])
            played = (-np.inf < Q) & ~self._idle[..., None]
            np.clip(raised, low[:-1, None, None], high[:-1, None, None], out=Q, where=played)
        return Q
