"""What offline planning returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model.task import Names, find_states
from fastrl.offline.coverage import Coverage


@dataclass(frozen=True, eq=False, repr=False)
class OfflineSolution:
    """A policy, (H, S) or (S,), that is -1 where nothing was logged. It prints as a report.

    ``value`` estimates its worth from the start distribution, and ``V`` from each state.
    ``lower_bound`` holds with probability 1 - ``delta``, whatever is played where the policy is
    -1; it is ``vacuous`` if the declared bounds alone say as much.
    """

    policy: np.ndarray
    value: float
    V: np.ndarray
    lower_bound: float | None
    vacuous: bool
    delta: float
    held_out: bool
    coverage: Coverage
    names: Names
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        kind = "held-out estimate" if self.held_out else "in-sample estimate (too hopeful)"
        if self.lower_bound is None:
            bound = "no lower bound: it needs reward bounds or return bounds that hold"
        else:
            bound = f"lower bound {self.lower_bound:.6f} ({100 - 100 * self.delta:g}% confidence)"
            bound += ": vacuous, since no policy can do worse" * self.vacuous
        notes = (f"note: {note}" for note in self.notes)
        return "\n".join([f"{kind} {self.value:.6f}", bound, str(self.coverage), *notes])

    def policy_or(self, fallback: Any) -> np.ndarray:
        """The policy, with ``fallback`` where it has no action.

        ``fallback`` is an action's index, or a policy of indices or of probabilities.
        """
        given, S, A = np.asarray(fallback), self.names.n_states, self.names.n_actions
        shapes = sorted({(S,), self.policy.shape})
        if given.dtype.kind == "f" and given.shape in [(*shape, A) for shape in shapes]:
            chosen = self.policy[..., None]
            return np.where(chosen < 0, given, chosen == np.arange(A))
        if given.dtype.kind not in "iu" or given.shape not in [(), *shapes]:
            raise ValueError(
                f"the fallback is {given.dtype} of shape {given.shape}; pass an action's index, "
                f"indices of shape {(S,)} or probabilities of shape {(S, A)}"
            )
        filled = np.where(self.policy < 0, given, self.policy)
        if (wrong := filled[(filled < 0) | (filled >= A)]).size:
            raise ValueError(f"the fallback picks action {wrong[0]}; use 0 to {A - 1}")
        return filled

    def action(self, label: Any, stage: int = 0) -> Hashable | None:
        """The label of the action in the state with this label, or None if none was logged."""
        staged = self.policy.ndim == 2
        stage = checks.whole_number("stage", stage, 0, len(self.policy) - 1 if staged else 2**62)
        state = self._positions.get(label)
        if state is None:
            state = find_states("the label", [label], self.names)[0]
        action = int(self.policy[stage, state] if staged else self.policy[state])
        labels = self.names.action_labels or range(self.names.n_actions)
        return None if action < 0 else labels[action]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: state for state, label in enumerate(self.names.state_labels or ())}
