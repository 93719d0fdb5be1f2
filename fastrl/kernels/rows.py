"""How a model is stored, and the pass that checks it on the way in."""

from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.jit import kernel
from fastrl.kernels.machine import ONE, index, opaque

EPSILON = float(np.finfo(np.float64).eps)
MAX_REWARD = 1e100  # so that sums and squares of returns stay finite


class Rows(NamedTuple):
    """Row ``(stage * S + state) * A + action`` owns outcomes ``indptr[row] : indptr[row + 1]``.

    An outcome that terminates has successor S, so tables of values have a column S of zeros.
    """

    n_states: int
    n_actions: int
    stages: int  # 1 if stationary
    discount: float
    terminates: bool
    ordered: bool  # a row of S outcomes lists states 0..S-1, so it needs no indices
    indptr: np.ndarray  # uint32
    successor: np.ndarray  # uint32
    probability: np.ndarray
    reward: np.ndarray  # each row's mean; -inf if the action is unavailable

    def longest_row(self) -> int:
        return int(np.diff(self.indptr).max())

    def matrix(self) -> Any:
        """A sparse (rows, S + 1) matrix that shares ``probability``; column S is termination."""
        import scipy.sparse as sp

        kind = np.int32 if max(len(self.successor), len(self.reward)) < 2**31 else np.int64
        entries = self.probability, self.successor.astype(kind), self.indptr.astype(kind)
        return sp.csr_array(entries, shape=(len(self.reward), self.n_states + 1))


@kernel
def copy_rows(
    indptr: np.ndarray,
    next_state: np.ndarray,
    given: np.ndarray,
    n_states: int,
    tolerance: float,
    successor: np.ndarray,
    probability: np.ndarray,
    first: int,
    last: int,
) -> tuple[int, bool, bool]:
    """Copy and normalise rows ``first..last``, leaving empty ones to the caller.

    Returns the first faulty row or -1, whether any probability is zero, and ``Rows.ordered``.
    """
    has_zero, ordered = False, True
    for row in range(first, last):
        begin, end = index(indptr[row]), index(indptr[row + 1])
        total, least, highest = 0.0, 1.0, index(0)
        slot = begin
        while slot < end:
            p, state = given[slot], index(np.int64(next_state[slot]))
            probability[slot], successor[slot] = p, state
            total += p
            least = p if p < least else least
            highest = state if state > highest else highest
            slot = opaque(slot + ONE)
        if begin == end:
            continue
        if not abs(total - 1) <= tolerance or least < 0 or highest >= index(n_states):
            return row, has_zero, ordered
        has_zero |= least == 0
        # Rows already as good as division would make them stay, so that a copy has the same bits.
        if abs(total - 1) > EPSILON * (2 + (end - begin) / 4):
            for slot in range(begin, end):
                probability[slot] /= total
        if end - begin == index(n_states):
            for slot in range(begin, end):
                ordered &= successor[slot] == slot - begin
    return -1, has_zero, ordered


@kernel
def mean_rewards(
    indptr: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    mean: np.ndarray,
    first: int,
    last: int,
) -> bool:
    """Fill ``mean`` for rows ``first..last``, and say whether the rewards vary within any.

    A row with one reward gets it exactly, and an empty row gets -inf.
    """
    varies = False
    for row in range(index(first), index(last)):
        slot, end = index(indptr[row]), index(indptr[row + ONE])
        base, excess = reward[slot] if slot < end else -np.inf, 0.0
        while slot < end:
            excess += probability[slot] * (reward[slot] - base)
            varies |= reward[slot] != base
            slot = opaque(slot + ONE)
        mean[row] = base + excess
    return varies


@kernel
def first_unavailable(rows: Rows, actions: np.ndarray, first: int, last: int) -> int:
    """The first flat position in ``actions[:, first:last]`` that the model rules out, or -1."""
    S, A = rows.n_states, rows.n_actions
    for h in range(len(actions)):
        first_cell = h % rows.stages * S
        for s in range(first, last):
            action = actions[h, index(s)]
            if not 0 <= action < A or rows.reward[index((first_cell + s) * A + action)] == -np.inf:
                return h * S + s
    return -1


@kernel
def pick_rows(
    rows: Rows, picked: np.ndarray, shares: np.ndarray, successor: np.ndarray, weight: np.ndarray
) -> None:
    """Copy the outcomes of the ``picked`` rows end to end, scaling each row by its share."""
    at = index(0)
    for i in range(len(picked)):
        slot, end = index(rows.indptr[picked[i]]), index(rows.indptr[picked[i] + 1])
        while slot < end:
            successor[at], weight[at] = rows.successor[slot], rows.probability[slot] * shares[i]
            slot, at = opaque(slot + ONE), at + ONE
