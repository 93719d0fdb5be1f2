"""Building blocks for users' own ``@njit`` code. Unlike the rest, they check their arguments."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fastrl.kernels.backup import action_value
from fastrl.kernels.machine import signed
from fastrl.kernels.rows import Rows
from fastrl.kernels.sampling import Arrays, draw, reward_of


class Step(NamedTuple):
    next_state: int
    reward: float
    terminated: bool
    row: int  # these two are for `update_counts` alone
    slot: int


class Tally(NamedTuple):
    """An opaque handle on counts, and on the empirical model that they define."""

    rows: Rows
    counts: np.ndarray
    visits: np.ndarray


@njit
def _bits(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.random() * 2.0**53) << np.uint64(11)


@njit
def _first_row(rows: Rows, stage: int) -> int:
    if stage < 0 or stage >= rows.stages > 1:
        raise ValueError("the stage is out of range; use 0 to horizon - 1")
    return stage % rows.stages * rows.n_states * rows.n_actions


@njit
def sizes(arrays: Arrays) -> tuple[int, int]:
    """The numbers of states and of actions."""
    return arrays.rows.n_states, arrays.rows.n_actions


@njit
def draw_start(arrays: Arrays, rng: np.random.Generator) -> int:
    """A first state."""
    return draw(arrays.start_alias, 0, arrays.start_alias.size // 4, _bits(rng))[1]


@njit
def draw_step(
    arrays: Arrays, stage: int, state: int, action: int, rng: np.random.Generator
) -> Step:
    """One step, with ``next_state``, ``reward`` and ``terminated``, in constant time."""
    rows = arrays.rows
    if not (0 <= state < rows.n_states and 0 <= action < rows.n_actions):
        raise ValueError("the state or the action is out of range; see kernels.sizes")
    row = _first_row(rows, stage) + state * rows.n_actions + action
    begin, end = signed(rows.indptr[row]), signed(rows.indptr[row + 1])
    if begin == end:
        raise ValueError("the action is unavailable in this state; see mdp.available")
    slot, successor = draw(arrays.alias, begin, end - begin, _bits(rng))
    ended = successor == rows.n_states
    landed = signed(arrays.next_state[slot]) if ended else successor
    return Step(landed, reward_of(arrays, row, slot), ended, row, slot)


@njit
def new_tally(arrays: Arrays) -> Tally:
    """Empty counts, pooled over stages if the model is stationary."""
    true, slots = arrays.rows, len(arrays.rows.successor)
    probability, reward = np.zeros(slots), true.reward.copy()
    for row in range(len(reward)):
        reward[row] = 0.0 if reward[row] > -np.inf else -np.inf
    rows = Rows(*true[:6], true.indptr, true.successor, probability, reward)
    return Tally(rows, np.zeros(slots), np.zeros(len(reward)))


@njit
def update_counts(tally: Tally, step: Step) -> None:
    """Count a step from ``draw_step``, and bring its row of the empirical model up to date."""
    rows, row = tally.rows, step.row
    if not (0 <= row < len(tally.visits) and rows.indptr[row] <= step.slot < rows.indptr[row + 1]):
        raise ValueError("the step is from another model; make the tally from the same arrays")
    tally.counts[step.slot] += 1
    tally.visits[row] += 1
    share = 1 / tally.visits[row]
    rows.reward[row] += (step.reward - rows.reward[row]) * share
    for slot in range(rows.indptr[row], rows.indptr[row + 1]):
        rows.probability[slot] = tally.counts[slot] * share


@njit
def visits(tally: Tally, stage: int) -> np.ndarray:
    """(S, A): how often each pair was tried. It is a view, which follows later updates."""
    S, A, first = tally.rows.n_states, tally.rows.n_actions, _first_row(tally.rows, stage)
    return tally.visits[first : first + S * A].reshape(S, A)


@njit
def back_up(model: Any, stage: int, later: np.ndarray, Q: np.ndarray) -> None:
    """Fill ``Q`` (S, A) with ``r + discount * P @ later``, for ``mdp.arrays`` or a tally.

    An unavailable pair gets -inf, and an untried one 0.
    """
    rows = model.rows
    S, A, first = rows.n_states, rows.n_actions, _first_row(rows, stage)
    if later.shape != (S,) or Q.shape != (S, A):
        raise ValueError("the shapes are wrong; pass later of shape (S,) and Q of shape (S, A)")
    Q[0, 0] = 0.5
    if Q[0, 0] != 0.5:
        raise ValueError("Q holds integers; pass an array of floats")
    padded = np.zeros(S + 1)
    for state in range(S):
        if not np.isfinite(later[state]):
            raise ValueError("later holds a value that is not finite; clip it to the return bounds")
        padded[state] = later[state]
    for state in range(S):
        for action in range(A):
            Q[state, action] = action_value(rows, first + state * A + action, padded)


@njit
def greedy_action(values: np.ndarray, rng: np.random.Generator) -> int:
    """The position of the greatest of ``values``, with ties broken uniformly."""
    best, chosen, tied = -np.inf, -1, 0
    for action in range(len(values)):
        if values[action] > best:
            best, chosen, tied = values[action], action, 1
        elif values[action] == best and tied:
            tied += 1
            chosen = action if rng.random() * tied < 1 else chosen
    if chosen < 0:
        raise ValueError("no action has a value above -inf; check for NaN")
    return chosen
