"""Solving and evaluating known models."""

import warnings
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.rows import Rows
from fastrl.kernels.threads import thread_count
from fastrl.model import MDP, require_mdp
from fastrl.model.policy import read_action_values, read_policy
from fastrl.planning import average, chains, discounted, finite, total
from fastrl.planning.finite import occupancy
from fastrl.planning.iteration import Budget, Result
from fastrl.planning.solution import Solution, action_values

__all__ = ["Solution", "bellman", "evaluate", "model_error", "occupancy", "solve"]

METHODS = (None, "value", "policy", "modified")


def solve(
    mdp: MDP,
    *,
    bonus: Any = None,
    method: str | None = None,
    tol: float = 1e-8,
    max_iterations: int | None = None,
    criterion: str = "total",
    threads: int | None = None,
) -> Solution:
    """An optimal policy and its values.

    With a horizon this is backward induction; ``bonus``, (S, A) or (H, S, A), is added to each
    backup, which is then clipped to the return bounds. With none, ``method`` is "value", "policy"
    or "modified", by default whichever is fastest, and runs until ``error_bound`` is at most
    ``tol`` or rounding allows no better. ``criterion="average"`` ignores horizon and discount.
    """
    horizon = _horizon(mdp, criterion, threads)
    if horizon is not None:
        if method is not None or max_iterations is not None:
            raise ValueError(
                "method and max_iterations apply only where there is no horizon; leave them out, "
                "or give a discount alone, as in mdp.replace(discount=0.99) or --discount 0.99"
            )
        return finite.solve(mdp, horizon, bonus, threads)
    if bonus is not None:
        raise ValueError(
            "a bonus needs a horizon and the total criterion; use mdp.replace(horizon=...)"
        )
    checks.one_of("method", method, METHODS)
    tol = checks.real_number("tol", tol, 0)
    if max_iterations is not None:
        max_iterations = checks.whole_number("max_iterations", max_iterations)
    budget, rows = Budget(max_iterations), _rows(mdp, criterion)
    if rows.discount < 1:
        result = discounted.solve(rows, method, tol, budget, threads)
    else:
        solver = average if criterion == "average" else total
        result = solver.solve(rows, mdp.task.names, method, tol, budget, threads)
    if not result.converged:
        warnings.warn(
            f"solve stopped at max_iterations={max_iterations} with an error bound of "
            f"{result.error_bound:.3g}; raise the limit or leave it out",
            RuntimeWarning,
            stacklevel=2,
        )
    return _solution(mdp, rows, result, budget)


def evaluate(
    mdp: MDP, policy: Any, *, criterion: str = "total", threads: int | None = None
) -> Solution:
    """The values of ``policy``, exact but for rounding.

    A policy is integer actions, (S,) or (H, S), or float probabilities, (S, A) or (H, S, A).
    """
    horizon = _horizon(mdp, criterion, threads)
    if horizon is not None:
        return finite.evaluate(mdp, horizon, policy, threads)
    budget, rows = Budget(), _rows(mdp, criterion)
    chain = chains.induced(
        rows, read_policy(mdp.replace(discount=1) if mdp.horizon else mdp, policy)
    )
    if criterion == "average":
        result = average.evaluate(chain, mdp.start)
    elif rows.discount < 1:
        result = discounted.solve(chain, None, 0.0, budget, threads)
    else:
        result = total.solve(chain, mdp.task.names, None, 0.0, budget, threads)
    return _solution(mdp, rows, result._replace(policy=np.asarray(policy)), budget)


def _horizon(mdp: MDP, criterion: str, threads: int | None) -> int | None:
    require_mdp(mdp)
    if threads is not None:
        thread_count(threads)
    if criterion == "total":
        return mdp.horizon
    checks.one_of("criterion", criterion, ("total", "average"))
    if mdp.rows.terminates or mdp.stages is not None:
        found = "is stage-dependent" if mdp.stages else "can terminate"
        raise ValueError(
            f"average reward needs a stationary model without termination, and this one {found}; "
            "use the total reward instead"
        )
    return None


def _rows(mdp: MDP, criterion: str) -> Rows:
    return mdp.rows._replace(discount=1.0) if criterion == "average" else mdp.rows


def _solution(mdp: MDP, rows: Rows, result: Result, budget: Budget) -> Solution:
    V, policy, error, converged, gain = result
    if gain is not None:  # so that V is the greatest of Q
        rows = rows._replace(reward=rows.reward - gain)
    value = mdp.from_start(V) if gain is None else gain
    return Solution(value, policy, float(error), budget.used, converged, rows, V)


def bellman(mdp: MDP, Q: Any) -> np.ndarray:
    """``r + discount * P @ max(Q)``, for ``Q`` of shape (H, S, A), or (S, A) with no horizon.

    Stage h reads stage h + 1 of ``Q``, and the last stage reads zeros.
    """
    require_mdp(mdp)
    Q = read_action_values(mdp, Q)
    following = Q[None] if mdp.horizon is None else Q[1:]
    later = np.zeros((mdp.horizon or 1, mdp.n_states + 1))
    row_maxima(following, later[: len(following), :-1])
    return action_values(mdp.rows, later).reshape(Q.shape)


def row_maxima(Q: np.ndarray, out: np.ndarray) -> None:
    if Q.shape[-1] > 16:
        Q.max(axis=-1, out=out)
        return
    out[...] = Q[..., 0]  # NumPy reduces a short last axis slowly
    for action in range(1, Q.shape[-1]):
        np.maximum(out, Q[..., action], out=out)


def model_error(mdp: MDP, other: MDP) -> tuple[float, float]:
    """The largest error in a mean reward, and the largest L1 distance between two rows.

    Termination counts as one more outcome. Both models must offer the same actions.
    """
    require_mdp(mdp, other)
    mdp.require_same_pairs(other)
    import scipy.sparse as sp

    stages, shape = max(mdp.rows.stages, other.rows.stages), (-1, mdp.n_states, mdp.n_actions)
    P, other_P = (
        m.rows.matrix() if m.rows.stages == stages else sp.vstack([m.rows.matrix()] * stages)
        for m in (mdp, other)
    )
    distances = (abs(P - other_P) @ np.ones(P.shape[1])).reshape(shape)
    r, other_r = (m.rows.reward.reshape(shape) for m in (mdp, other))
    both = (r > -np.inf) & (other_r > -np.inf)
    errors = np.abs(np.subtract(r, other_r, out=np.zeros(both.shape), where=both))
    return float(errors.max()), float(distances.max(where=both, initial=0))
