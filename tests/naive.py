"""Slow, obvious, dense twins of fastrl's algorithms. Nothing here imports fastrl."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Model:
    """Outcomes as a table, and densely by stage; column S of P is termination."""

    table: dict
    task: dict
    P: np.ndarray
    R: np.ndarray
    outcomes: dict
    staged: bool

    def __post_init__(self):
        self.H, self.S, self.A = self.R.shape
        self.discount, self.start = self.task["discount"], self.task["start"]
        self.available = -np.inf < self.R
        self.terminates = bool(self.P[..., -1].any())
        self.rewards = min(self.table["reward"]), max(self.table["reward"])


def random_model(
    seed, S=5, A=3, H=4, *, staged=False, ends=0.15, masks=0.2, discount=1.0, branching=None
):
    """Uneven rows, repeated successors, random rewards of either sign, termination and masks."""
    rng, rows, outcomes = np.random.default_rng(seed), [], {}
    P, R = np.zeros((H, S, A, S + 1)), np.full((H, S, A), -np.inf)
    for stage in range(H if staged else 1):
        for s in range(S):
            surely = rng.integers(A)
            for a in range(A):
                if a != surely and rng.random() < masks:
                    continue
                weights = rng.dirichlet(np.ones(branching or rng.integers(1, 7)))
                row = [
                    (p, rng.integers(S), rng.uniform(-1, 2), rng.random() < ends) for p in weights
                ]
                rows += [(s, a, n, p, r, end, stage) for p, n, r, end in row]
                for h in [stage] if staged else range(H):
                    outcomes[h, s, a], R[h, s, a] = row, sum(p * r for p, _, r, _ in row)
                    for p, n, _, end in row:
                        P[h, s, a, S if end else n] += p
    names = "state", "action", "next_state", "probability", "reward", "terminated", "stage"
    shuffled = [rows[i] for i in rng.permutation(len(rows))]
    table = dict(zip(names[: 6 + staged], map(list, zip(*shuffled, strict=True)), strict=False))
    task = {"horizon": H, "discount": discount, "start": rng.dirichlet(np.ones(S))}
    return Model(table, task, P, R, outcomes, staged)


def random_policy(model, seed):
    weights = np.random.default_rng(seed).random(model.R.shape) * model.available
    return weights / weights.sum(axis=2, keepdims=True)


def optimal(model, bonus=None):
    V, Q = np.zeros((model.H + 1, model.S)), np.zeros(model.R.shape)
    low, high = return_bounds(model)
    for h in reversed(range(model.H)):
        Q[h] = model.R[h] + model.discount * model.P[h, ..., :-1] @ V[h + 1]
        if bonus is not None:
            Q[h] = np.where(model.available[h], (Q[h] + bonus[h]).clip(low[h], high[h]), -np.inf)
        V[h] = Q[h].max(axis=1)
    return V, Q


def values(model, policy):
    V, R = np.zeros((model.H + 1, model.S)), np.where(model.available, model.R, 0)
    for h in reversed(range(model.H)):
        V[h] = (policy[h] * (R[h] + model.discount * model.P[h, ..., :-1] @ V[h + 1])).sum(axis=1)
    return V


def occupancy(model, policy):
    mass, visits = model.start, np.zeros(model.R.shape)
    for h in range(model.H):
        visits[h] = mass[:, None] * policy[h]
        mass = np.einsum("sa,san->n", visits[h], model.P[h, ..., :-1])
    return visits


def return_bounds(model):
    bounds = []
    for extreme in (min, max):
        best = np.zeros((model.H + 1, model.S))
        for h in reversed(range(model.H)):
            for s in range(model.S):
                best[h, s] = extreme(
                    r + (0 if end else model.discount * best[h + 1, n])
                    for a in range(model.A)
                    for _, n, r, end in model.outcomes.get((h, s, a), [])
                )
        bounds.append(np.array([extreme(stage) for stage in best]))
    return bounds


def stationary_values(model, actions, discount):
    """By a linear solve in extended precision."""
    states = np.arange(model.S)
    P, r = model.P[0, states, actions].astype(np.longdouble), model.R[0, states, actions]
    system = np.eye(model.S) - discount * (P / P.sum(axis=1, keepdims=True))[:, :-1]
    V = np.zeros(model.S, np.longdouble)
    for _ in range(4):
        V += np.linalg.solve(system.astype(float), (r - system @ V).astype(float))
    return V


def all_policies(model):
    choices = [np.flatnonzero(row) for row in model.available[0]]
    return np.stack(np.meshgrid(*choices), axis=-1).reshape(-1, model.S)


def gains(model, actions):
    states = np.arange(model.S)
    limit = (model.P[0, states, actions, :-1] + np.eye(model.S)) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ model.R[0, states, actions]
