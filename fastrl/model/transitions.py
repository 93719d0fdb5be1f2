"""Recorded steps."""

from dataclasses import dataclass

import numpy as np

from fastrl.model.task import Names

STEP_BYTES = 29


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """One entry a step, in episode order, and one discounted return an episode."""

    episode: np.ndarray
    stage: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    returns: np.ndarray
    seed: int | None = None
    names: Names | None = None  # the model's sizes and labels

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"Transitions(steps={len(self)}, episodes={len(self.returns)}, seed={self.seed})"
