"""The Markov chain that a policy induces, and linear systems on it."""

from typing import Any

import numpy as np

from fastrl.kernels.backup import Policy
from fastrl.kernels.rows import EPSILON, Rows, pick_rows

_DENSE_STATES = 150
_MOST_KRYLOV_STEPS = 2000


def induced(rows: Rows, policy: Policy) -> Rows:
    """The model with one action, which is to follow a stationary policy."""
    S, A = rows.n_states, rows.n_actions
    if policy.actions.size:
        picked, shares = np.arange(0, S * A, A) + policy.actions[0], np.ones(S)
    else:
        picked = np.flatnonzero(policy.probabilities[0])
        shares = policy.probabilities[0, picked]
    indptr, reward = np.zeros(len(picked) + 1, np.uint32), rows.reward[picked] * shares
    np.cumsum(rows.indptr[1:][picked] - rows.indptr[picked], out=indptr[1:])
    successor, probability = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1])
    pick_rows(rows, picked, shares, successor, probability)
    if mixed := len(picked) > S:
        firsts = np.searchsorted(picked, np.arange(S + 1) * A)
        indptr, reward = indptr[firsts], np.add.reduceat(reward, firsts[:-1])
    traits = rows.discount, rows.terminates, rows.ordered and not mixed
    return Rows(S, 1, 1, *traits, indptr, successor, probability, reward)


def following(rows: Rows, actions: np.ndarray) -> Rows:
    return induced(rows, Policy(actions[None], np.empty((0, 0))))


def chain_values(chain: Rows, *rewards: np.ndarray) -> list[np.ndarray]:
    """For each reward, the V (S + 1,) with ``V = reward + discount * P @ V``."""
    S = chain.n_states
    if S <= _DENSE_STATES:  # spares small jobs the import of SciPy
        cell = np.repeat(np.arange(S) * (S + 1), np.diff(chain.indptr)) + chain.successor
        P = np.bincount(cell, chain.probability, S * (S + 1)).reshape(S, -1)[:, :S]
        solved = list(np.linalg.solve(np.eye(S) - chain.discount * P, np.column_stack(rewards)).T)
    else:
        import scipy.sparse as sp

        solved = solve_linear(sp.eye_array(S) - chain.discount * chain.matrix()[:, :S], *rewards)
    return [np.append(V, 0.0) for V in solved]


def solve_linear(system: Any, *targets: np.ndarray) -> list[np.ndarray]:
    """Solve a sparse system to rounding, for each right-hand side.

    A chain with narrow cuts factorises cheaply, and one without mixes fast enough for BiCGSTAB.
    Factorising a graph of bandwidth w takes about w^3, so that is what iteration may spend first.
    """
    from scipy.sparse.linalg import splu

    system = system.tocsr()
    budget = min(_MOST_KRYLOV_STEPS, _bandwidth(system) ** 3 // (40 * system.nnz + 200_000))
    solved = []
    for target in targets if budget > 20 else ():
        if (x := _iterate(system, target, budget)) is None:
            break
        solved.append(x)
    if len(solved) == len(targets):
        return solved
    try:
        factors = splu(system.tocsc())
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None
    return [(x := factors.solve(b)) + factors.solve(b - system @ x) for b in targets]


def _bandwidth(system: Any) -> int:
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    # A hub, such as a reset state, widens the band but costs a factorisation little.
    size = system.shape[0]
    degree = np.bincount(system.indices, minlength=size) + np.diff(system.indptr)
    ordinary = degree <= 10 * degree.mean()
    graph = system[ordinary][:, ordinary]
    position = np.argsort(reverse_cuthill_mckee(graph))
    edges = graph.tocoo()
    return int(np.abs(position[edges.row] - position[edges.col]).max(initial=0))


def _iterate(system: Any, target: np.ndarray, budget: int) -> np.ndarray | None:
    from scipy.sparse.linalg import bicgstab

    x = np.zeros(len(target))
    for _ in range(4):
        residual = target - system @ x
        size = np.abs(residual).max()
        if size <= 8 * EPSILON * (np.abs(x).max() + np.abs(target).max()):
            return x
        # Started from zero, a sparse residual soon turns orthogonal to its shadow and breaks down.
        nudge = np.random.default_rng(0).uniform(-1e-3, 1e-3, len(x))
        with np.errstate(all="ignore"):
            step, status = bicgstab(system, residual / size, nudge, rtol=1e-9, maxiter=budget)
        if status > 0 or not np.isfinite(step).all():
            return None
        x += size * step
    return x if np.abs(target - system @ x).max() <= 1e-12 * np.abs(x).max() else None
