"""Total reward until termination: the best of the proper policies, which end for certain."""

import contextlib
from typing import Any

import numpy as np

from fastrl.kernels.rows import Rows
from fastrl.model.task import Names
from fastrl.planning import chains
from fastrl.planning.iteration import Budget, Result, greedy, improved, norm, stationary_Q
from fastrl.planning.sweeps import backup_rounding

_REMEDY = "give a discount below 1 or a horizon or, if nothing terminates, use criterion='average'"
_MOST_SWEEPS = 2000
_SETTLED = 1e-14  # relative to the largest value


def solve(
    rows: Rows, names: Names, method: str | None, tol: float, budget: Budget, threads: int | None
) -> Result:
    rows = _ending_where_rewards_end(rows)
    policy = _proper_policy(rows)
    if policy.min() < 0:
        cause = "under this policy, " * (rows.n_actions < names.n_actions)
        raise ValueError(
            f"{cause}episodes never end from {names.state(int(policy.argmin()))} and rewards go "
            f"on, so the total is unbounded or undefined; {_REMEDY}"
        )
    V, error = _evaluate(rows, policy)
    if method != "policy" and rows.n_actions > 1:
        policy, V, error = _head_start(rows, policy, V, error, budget, threads)
    seen = set()
    while True:
        seen.add(policy.tobytes())
        Q = stationary_Q(rows, V)
        better = improved(Q, policy, min(1e-10 * (1 + norm(V)), max(tol * 1e-3, 2 * error)))
        if (better != policy).any() and _trapped(rows, better).any():
            # A tie that rounding broke can close a loop too; only a clear gain proves one pays.
            better = improved(Q, policy, max(1e-10 * norm(V), 4 * error))
            if (trapped := _trapped(rows, better)).any():
                raise ValueError(
                    f"from {names.state(int(trapped.argmax()))} a policy can collect reward for "
                    f"ever, so the total is unbounded; {_REMEDY}"
                )
        if better.tobytes() in seen:
            return Result(V, policy, _error_bound(rows, policy, V, Q, error), True)
        if not budget.take():
            return Result(V, policy, np.inf, False)
        policy = better
        V, error = _evaluate(rows, policy)


def _head_start(
    rows: Rows,
    policy: np.ndarray,
    V: np.ndarray,
    error: float,
    budget: Budget,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Value iteration, whose proper greedy policy usually leaves policy iteration little to do."""
    latest, change = V, np.inf
    while change > _SETTLED * norm(latest) and budget.used < _MOST_SWEEPS and not budget.spent:
        count, before = budget.take(8 + budget.used // 2), latest
        latest = greedy(rows, before, count, threads)[0]
        change = norm(latest - before) / count
    Q = stationary_Q(rows, latest)
    shortfall = (Q.max(axis=1, keepdims=True) - Q).ravel()
    for margin in (_SETTLED, 1e-8):  # the best actions alone may never end
        candidate = _proper_policy(rows, shortfall <= margin * norm(latest))
        if candidate.min() >= 0:
            with contextlib.suppress(ValueError):
                values, doubt = _evaluate(rows, candidate)
                # Where dawdling is free, the greedy policy can be too slow to evaluate well.
                if doubt <= max(1e-9, 100 * error):
                    return candidate, values, doubt
    return policy, V, error


def _evaluate(rows: Rows, policy: np.ndarray) -> tuple[np.ndarray, float]:
    """A proper policy's values, and a bound on their error: the residual times expected steps."""
    chain = chains.following(rows, policy)
    try:
        V, steps = chains.chain_values(chain, chain.reward, np.ones(rows.n_states))
    except np.linalg.LinAlgError:
        V = steps = np.array([np.nan])
    if not (steps[:-1].min(initial=np.inf) > 0.5 and steps.max() < 1e14):
        raise ValueError(f"episodes last too long for their total to be computed; {_REMEDY}")
    residual = norm(stationary_Q(chain, V)[:, 0] - V[:-1])
    rounding = backup_rounding(chain.longest_row()) * norm(V)
    return V, (residual + rounding) * float(steps.max())


def _error_bound(
    rows: Rows, policy: np.ndarray, V: np.ndarray, Q: np.ndarray, error: float
) -> float:
    """Adds what gains too small to switch for could come to, over this policy's episodes."""
    gains = Q.max(axis=1) - Q[np.arange(len(Q)), policy]
    if not gains.any():
        return error
    chain = chains.following(rows, policy)
    return error + float(gains.max() * chains.chain_values(chain, np.ones(len(Q)))[0].max())


def _search_back(rows: Rows, costs: Any, usable: np.ndarray, targets: Any) -> np.ndarray:
    """Each state's first action on a cheapest path to ``targets``, or -1 if there is none.

    Nodes 0..S-1 are the states, S is termination, and the rest are rows.
    """
    import scipy.sparse as sp
    from scipy.sparse.csgraph import dijkstra

    S, A, n_rows = rows.n_states, rows.n_actions, len(rows.reward)
    into = rows.matrix().tocsc()
    into.sum_duplicates()
    picked = np.flatnonzero(usable)
    indptr = np.concatenate([into.indptr, into.nnz + usable.cumsum()])
    heads = np.concatenate([into.indices + (S + 1), picked // A])
    weights = np.concatenate([costs(into.data), np.ones(len(picked))])
    graph = sp.csr_array(
        (weights, heads.astype(np.int32), indptr.astype(np.int32)), shape=(S + 1 + n_rows,) * 2
    )
    before = dijkstra(graph, indices=targets, min_only=True, return_predecessors=True)[1][:S]
    return np.where(before >= 0, (before - (S + 1)) % A, -1).astype(np.int32)


def _proper_policy(rows: Rows, usable: np.ndarray | None = None) -> np.ndarray:
    # Likely steps are preferred, or the policy might end only after astronomical time.
    usable = rows.reward > -np.inf if usable is None else usable
    return _search_back(rows, lambda p: 1 / np.maximum(p, 1e-100), usable, rows.n_states)


def _trapped(rows: Rows, policy: np.ndarray) -> np.ndarray:
    return _proper_policy(chains.following(rows, policy)) < 0


def _ending_where_rewards_end(rows: Rows) -> Rows:
    """Turn entry to a state from which no reward can ever follow into termination."""
    available = rows.reward > -np.inf
    paying = np.flatnonzero(available & (rows.reward != 0))
    finished = np.ones(rows.n_states + 1, bool)
    if paying.size:
        finished[:-1] = _search_back(rows, np.ones_like, available, paying + rows.n_states + 1) < 0
    successor = np.where(finished[rows.successor], np.uint32(rows.n_states), rows.successor)
    return rows._replace(successor=successor, terminates=True, ordered=False)
