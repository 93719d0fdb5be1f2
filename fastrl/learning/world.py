"""The true model as the episode loop uses it: to draw steps, and to score them."""

from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import LaneArray, Lanes, fma, in_any_lane, splat, where
from fastrl.kernels.machine import ONE, index, lowest_bit, opaque
from fastrl.kernels.rows import Rows
from fastrl.kernels.sampling import Arrays
from fastrl.learning.parts import recall, ties
from fastrl.learning.tables import Tables, words
from fastrl.model import MDP
from fastrl.planning.finite import backward_induction
from fastrl.planning.solution import action_values

_TABULATED_GAPS = 2**17


class World(NamedTuple):
    arrays: Arrays
    optimal: np.ndarray  # V*, (H + 1, S + 1)
    gaps: np.ndarray  # V* - Q* for every stage and pair, if there are few enough to look up


class Evaluation(NamedTuple):
    """What exact regret needs."""

    optimal_value: float
    start: np.ndarray
    reachable: np.ndarray
    V: LaneArray  # two stages of the policy's values


def new_world(mdp: MDP, threads: int | None) -> World:
    horizon = mdp.require_horizon("an episodic agent")
    V, gaps = backward_induction(mdp.rows, horizon, threads=threads)[0], np.empty(0)
    if horizon * mdp.n_states * mdp.n_actions <= _TABULATED_GAPS:
        gaps = (V[:-1, :-1, None] - action_values(mdp.rows, V[1:])).ravel()
    return World(mdp.arrays, V, gaps)


def reachable_states(mdp: MDP) -> np.ndarray:
    """A bit for each (stage, state) that some policy can come to. Others need no values."""
    rows, S, horizon = mdp.rows, mdp.n_states, mdp.require_horizon("learning")
    bits, reached = np.zeros((horizon, 8 * words(S)), np.uint8), mdp.start > 0
    bounds = rows.indptr[:: mdp.n_actions].astype(np.int64)
    for h in range(horizon):
        bits[h, : (S + 7) // 8] = np.packbits(reached, bitorder="little")
        if rows.stages == 1 and (reached.all() or (h and (bits[h] == bits[h - 1]).all())):
            bits[h:] = bits[h]
            break
        edges = bounds[h % rows.stages * S :][: S + 1]
        later = np.zeros(S + 1, bool)
        later[rows.successor[edges[0] : edges[-1]][np.repeat(reached, np.diff(edges))]] = True
        reached = later[:S]
    return bits.view("<u8").ravel()


@inline
def _true_value(rows: Rows, row: int, V: LaneArray, later: int) -> Lanes:
    slot, stop = index(rows.indptr[index(row)]), index(rows.indptr[index(row) + ONE])
    total = splat(V, 0.0)
    while slot < stop:
        total = fma(V[later + rows.successor[slot]], rows.probability[slot], total)
        slot = opaque(slot + ONE)
    return fma(total, rows.discount, rows.reward[index(row)])


@inline
def evaluate_policy(q: Compiled, t: Tables, rows: Rows, evaluation: Evaluation) -> None:
    """Leave in ``evaluation.V[:S]`` the true values of acting on ``q`` as ``choose`` does."""
    S, A, H, _, _ = t.sizes
    V, Q, epsilon, words = evaluation.V, t.memo.Q, t.epsilon[0], (S + 63) >> 6
    for state in range(S):
        V[H % 2 * (S + 1) + state] = 0.0
    for h in range(H - 1, -1, -1):
        now, later, first_cell = h % 2 * (S + 1), (h + 1) % 2 * (S + 1), h % rows.stages * S
        for word in range(words):
            bits = evaluation.reachable[index(h * words + word)]
            while bits:
                state = 64 * word + lowest_bit(bits)
                bits &= bits - ONE
                at, first_row = recall(q, t, h, state), (first_cell + state) * A
                greedy = tied = anyhow = splat(V, 0.0)
                available = 0
                for action in range(A):
                    best = ties(Q[at + action], Q[at + A])
                    if in_any_lane(best) or (epsilon > 0 and Q[at + action, 0] > -np.inf):
                        value = _true_value(rows, first_row + action, V, later)
                        greedy, tied = (
                            greedy + where(best, value, 0.0),
                            tied + where(best, 1.0, 0.0),
                        )
                        anyhow, available = anyhow + value, available + 1
                greedy = greedy / tied
                if epsilon > 0:
                    greedy = greedy * (1 - epsilon) + anyhow * (epsilon / available)
                V[now + state] = greedy


@inline
def policy_value(q: Compiled, t: Tables, rows: Rows, evaluation: Evaluation) -> Lanes:
    evaluate_policy(q, t, rows, evaluation)
    total = splat(evaluation.V, 0.0)
    for state in range(t.sizes.n_states):
        if evaluation.start[state] > 0:
            total = fma(evaluation.V[state], evaluation.start[state], total)
    return total
