"""All that a learner is told before its first episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model import MDP
from fastrl.model.returns import derived_bounds, target_widths


@dataclass(frozen=True, eq=False)
class Problem:
    n_states: int
    n_actions: int
    horizon: int
    discount: float
    staged: bool  # whether each stage is counted apart
    terminates: bool
    reward_bounds: tuple[float, float]
    v_min: np.ndarray  # (H + 1,)
    v_max: np.ndarray
    available: np.ndarray | None  # (S, A) or (H, S, A)
    episodes: int | None = None
    rewards: np.ndarray | None = None  # each row's mean, if rewards are known

    @property
    def stages(self) -> int:
        return self.horizon if self.staged else 1

    @property
    def n_rows(self) -> int:
        return self.stages * self.n_states * self.n_actions

    @property
    def n_estimates(self) -> int:
        """K = S * A * H, over which confidence bounds take a union."""
        return self.horizon * self.n_states * self.n_actions

    @property
    def reward_span(self) -> float:
        return self.reward_bounds[1] - self.reward_bounds[0]

    def widths(self, *, known_rewards: bool | None = None) -> np.ndarray:
        """W_h, (H,): the range of the target whose mean a backup estimates."""
        known = self.rewards is not None if known_rewards is None else known_rewards
        return target_widths(self.v_min, self.v_max, self.discount, self.terminates, known)


def read_bounds(mdp: MDP, return_bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    """``v_min, v_max`` for "model", "rewards" or a declared pair, which must hold."""
    if isinstance(return_bounds, str):
        if checks.one_of("return_bounds", return_bounds, ("model", "rewards")) == "model":
            return mdp.return_bounds
        return_bounds = None
    horizon, (least, most) = mdp.require_horizon("learning"), mdp.reward_bounds
    low, high = derived_bounds(
        horizon, mdp.discount, (least, most), mdp.rows.terminates, return_bounds
    )
    if return_bounds is not None:
        true_low, true_high = mdp.return_bounds
        slack = 1e-9 * max(-least, most)
        for h in np.flatnonzero((low > true_low + slack) | (high < true_high - slack))[:1]:
            raise ValueError(
                f"return_bounds do not hold: from stage {h} a return can be anything from "
                f"{true_low[h]:.10g} to {true_high[h]:.10g}; widen them, or pass 'model'"
            )
    return low, high
