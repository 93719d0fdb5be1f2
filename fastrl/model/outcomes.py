"""Outcomes grouped by row: the form that every source of a model is brought into."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.rows import Rows

MAX_INDEX = 2**32 - 2
MAX_STATES = 2**30


@dataclass(frozen=True)
class Outcomes:
    """Row ``(stage * S + state) * A + action`` owns ``indptr[row] : indptr[row + 1]``."""

    n_states: int
    n_actions: int
    stages: int | None  # None if stationary
    indptr: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    terminated: np.ndarray | None
    row_reward: np.ndarray  # -inf marks a row unavailable; otherwise unused if `reward` is given
    reward: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr).astype(np.int64, copy=False)

    def row_of(self, slots: Any) -> Any:
        return np.searchsorted(self.indptr, slots, side="right") - 1

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        sums, filled = np.zeros(len(self.row_reward)), self.indptr[1:] > self.indptr[:-1]
        sums[filled] = np.add.reduceat(values, self.indptr[:-1][filled])
        return sums

    def entered(self, start: np.ndarray) -> np.ndarray:
        """(stages, S): whether an episode can start or continue into each state."""
        stages, S = self.stages or 1, self.n_states
        going = slice(None) if self.terminated is None else ~self.terminated
        entered = np.zeros((stages + 1, S), bool)
        entered[0] = start > 0
        if self.stages is None:
            entered[0, self.next_state[going]] = True
        else:
            stage = np.repeat(np.arange(stages), np.diff(self.indptr[:: S * self.n_actions]))
            entered[stage[going] + 1, self.next_state[going]] = True
        return entered[:-1]

    def as_rows(self, discount: float) -> Rows:
        """The form that kernels read. The caller vouches for the outcomes; rewards are by row."""
        successor = self.next_state.astype(np.uint32, copy=False)
        terminates = self.terminated is not None and bool(self.terminated.any())
        if terminates:
            successor = np.where(self.terminated, np.uint32(self.n_states), successor)  # type: ignore[arg-type]
        arrays = (
            self.indptr.astype(np.uint32, copy=False),
            successor,
            self.probability,
            self.row_reward,
        )
        return Rows(
            self.n_states, self.n_actions, self.stages or 1, discount, terminates, False, *arrays
        )

    def keeping(self, kept: np.ndarray) -> "Outcomes":
        """Only the outcomes marked in ``kept``."""
        dropped_before = np.searchsorted(np.flatnonzero(~kept), self.indptr)
        return replace(
            self,
            indptr=self.indptr - dropped_before,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            terminated=None if self.terminated is None else self.terminated[kept],
            reward=None if self.reward is None else self.reward[kept],
        )

    def with_stays(self, rows: np.ndarray, probability: Any, terminated: bool) -> "Outcomes":
        """Give each of the sorted ``rows`` one more outcome, which stays and pays its reward."""
        if not rows.size:
            return self
        at = self.indptr[rows + 1].astype(np.int64)
        added = np.zeros(len(self.indptr), np.int64)
        added[rows + 1] = 1
        ends = np.zeros(len(self.next_state), bool) if self.terminated is None else self.terminated
        reward = None if self.reward is None else np.insert(self.reward, at, self.row_reward[rows])
        return replace(
            self,
            indptr=self.indptr + added.cumsum(),
            next_state=np.insert(self.next_state, at, rows // self.n_actions % self.n_states),
            probability=np.insert(self.probability, at, probability),
            terminated=np.insert(ends, at, terminated),
            reward=reward,
        )


def require_size(n_states: int, n_actions: int, stages: int | None, outcomes: int) -> None:
    """Refuse a model that is empty, or too large for memory or for 32-bit indices."""
    rows = n_states * n_actions * (stages or 1)
    model = f"a model of {n_states:,} states, {n_actions:,} actions and {outcomes:,} outcomes"
    model += f" over {stages:,} stages" if stages else ""
    if not rows or stages == 0:
        raise ValueError(f"{model} is empty; give it at least one state and one action")
    remedy = "number states and actions from 0 without gaps, or use a smaller model"
    checks.require_memory(32 * rows + 16 * outcomes, model, remedy)
    if n_states > MAX_STATES or max(rows, outcomes) > MAX_INDEX:
        raise checks.TooLargeError(f"{model} is past the limit of 2^30 states or 2^32 outcomes")


def offsets(lengths: np.ndarray) -> np.ndarray:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr
