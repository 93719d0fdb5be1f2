"""Choosing a policy among logged actions, and estimating its value.

Policies are (H, S) and values (H + 1, S + 1); with no horizon, both have one stage.
"""

from collections.abc import Callable

import numpy as np

from fastrl import planning
from fastrl.model import MDP
from fastrl.offline.empirical import Empirical
from fastrl.offline.problem import Problem


def radius(visits: np.ndarray, level: float) -> np.ndarray:
    """Hoeffding's radius for unit width, which fails at any count with chance exp(-level)."""
    n = visits.clip(1)
    return np.sqrt((1 + 1 / n) * (level + np.log(n + 1) / 2) / (2 * n))


def choose(problem: Problem, model: Empirical, pessimism: float, level: float) -> np.ndarray:
    """Pessimistic value iteration; the action is -1 where the model offers none."""
    task, S = problem.task, len(problem.ends)
    reward = np.where(problem.allowed.ravel(), model.reward, -np.inf)
    doubt = pessimism * radius(model.visits, level)
    widths = problem.widths() if pessimism else np.zeros(task.horizon or 1)
    if task.horizon is None:
        policy = _fixed_point(problem, model._replace(reward=reward - widths[0] * doubt))[1][None]
    else:
        policy, V = np.empty((task.horizon, S), np.int32), np.zeros(S + 1)
        for h in reversed(range(task.horizon)):
            Q = (reward - widths[h] * doubt + task.discount * (model.P @ V)).reshape(S, -1)
            policy[h] = Q.argmax(axis=1)
            V = problem.settle(Q[np.arange(S), policy[h]], h)
    policy[:, np.isneginf(reward).reshape(S, -1).all(axis=1)] = -1
    return policy


def estimate(problem: Problem, model: Empirical, policy: np.ndarray) -> np.ndarray:
    """The policy's values in ``model``, with the lowest return where it has no action."""
    if problem.task.horizon is None:
        return problem.settle(_fixed_point(problem, model.following(policy[0]))[0], 0)[None]

    def backup(chain: Empirical, later: np.ndarray, stage: int) -> np.ndarray:
        return chain.reward + problem.task.discount * (chain.P @ later)

    return backward(problem, model, policy, backup)


def backward(
    problem: Problem,
    model: Empirical,
    policy: np.ndarray,
    backup: Callable[[Empirical, np.ndarray, int], np.ndarray],
) -> np.ndarray:
    """The values that ``backup`` gives a policy over the horizon."""
    V = np.zeros((len(policy) + 1, policy.shape[1] + 1))
    chain = model.following(policy[-1])
    for h in reversed(range(len(policy))):
        V[h] = problem.settle(backup(chain, V[h + 1], h), h)
        if h and (policy[h - 1] != policy[h]).any():
            chain = model.following(policy[h - 1])
    return V


def _fixed_point(problem: Problem, model: Empirical) -> tuple[np.ndarray, np.ndarray]:
    """Optimal values and actions with no horizon.

    One more action, which ends the episode with the lowest return, does the clipping from below.
    """
    names, S, floor = problem.task.names, len(problem.ends), problem.v_min[0]
    A = len(model.reward) // S
    outcomes = model.P.tocoo()
    kept = model.reward[outcomes.row] > -np.inf
    row, successor, probability = outcomes.row[kept], outcomes.col[kept], outcomes.data[kept]
    stops, payments = np.arange(S), np.where(problem.ends, 0.0, floor)
    if floor == -np.inf:
        stops = np.flatnonzero(np.isneginf(model.reward).reshape(S, A).all(axis=1))
        payments = np.zeros(len(stops))
        reached = np.isin(stops, successor) | (problem.task.start[stops] > 0)
        if (stuck := stops[reached & ~problem.ends[stops]]).size:
            raise ValueError(
                f"{names.state(stuck[0])} has no logged action to choose, and its worst total is "
                "unbounded; give a horizon, a discount below 1 or return_bounds or, if episodes "
                "end there, dead_ends='end'"
            )
    successor = np.append(successor, np.full(len(stops), S))
    mdp = MDP.from_transitions(
        np.append(row // A, stops),
        np.append(row % A, np.full(len(stops), A)),
        successor % S,
        np.append(probability, np.ones(len(stops))),
        np.append(model.reward[row], payments),
        terminated=successor == S,
        discount=problem.task.discount,
        state_labels=names.state_labels or range(S),
        action_labels=range(A + 1),
    )
    try:
        solution = planning.solve(mdp, tol=1e-10)
    except ValueError as error:
        cause = str(error).partition("; give")[0]
        raise ValueError(f"in the log, {cause}; give a discount below 1 or a horizon") from None
    best_logged = solution.Q[:, :A].argmax(axis=1)
    return solution.V, np.where(solution.policy < A, solution.policy, best_logged).astype(np.int32)
