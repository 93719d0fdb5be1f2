"""Sorting a table of outcomes into a model's rows, by counting. Ties keep their order."""

import numpy as np

from fastrl.kernels.jit import kernel
from fastrl.kernels.machine import ONE, index


@kernel
def rank_outcomes(
    cell: np.ndarray,
    action: np.ndarray,
    n_actions: int,
    indptr: np.ndarray,
    rank: np.ndarray,
) -> bool:
    """Fill ``indptr`` from zeros, and each outcome's rank in its row. True if already sorted."""
    in_order, previous = True, index(0)
    for i in range(index(cell.size)):
        row = index(cell[i] * n_actions + action[i])
        in_order, previous = in_order & (row >= previous), row
        rank[i] = indptr[row + ONE]
        indptr[row + ONE] += ONE
    for row in range(ONE, index(indptr.size)):
        indptr[row] += indptr[row - ONE]
    return in_order


@kernel
def ranks_to_slots(
    cell: np.ndarray,
    action: np.ndarray,
    n_actions: int,
    indptr: np.ndarray,
    rank: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Turn each ``rank`` into its outcome's slot in the model, in place."""
    for i in range(index(first), index(last)):
        rank[i] += indptr[index(cell[i] * n_actions + action[i])]


@kernel
def scatter(slots: np.ndarray, column: np.ndarray, placed: np.ndarray) -> None:
    for i in range(index(slots.size)):
        placed[slots[i]] = column[i]
