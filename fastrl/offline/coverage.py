"""Where a policy goes that its log says little about."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastrl.offline.empirical import Empirical
from fastrl.offline.problem import Problem

THIN = 30
_LISTED = 5
_MOST_STEPS = 2000


class ThinPair(NamedTuple):
    state: Hashable
    action: Hashable
    rows: int  # in the whole log
    share: float  # of the policy's steps


@dataclass(frozen=True, eq=False)
class Coverage:
    """Shares and chances are discounted, and are those of the model behind the estimate."""

    visits: np.ndarray = field(repr=False)  # (S, A), over the whole log
    dead_ends: int
    unsupported: float  # the chance of reaching a state where the policy has no action
    thin_share: float  # of the policy's steps, on pairs logged fewer than THIN times
    thinnest: tuple[ThinPair, ...]  # those of them that it uses most

    def __str__(self) -> str:
        lines = [
            f"coverage: {self.thin_share:.1%} of the policy's steps use a pair logged fewer than "
            f"{THIN} times; {self.unsupported:.1%} of episodes reach a state with no logged action"
        ]
        lines += [
            f"  state {state!r}, action {action!r}: logged {rows}, {share:.2%} of steps"
            for state, action, rows, share in self.thinnest
        ]
        return "\n".join(lines)


def flow(
    problem: Problem, model: Empirical, policy: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """At each step from the start: every state's action, mean reward and discounted chance."""
    task, mass = problem.task, problem.task.start
    for h in range(task.horizon or _MOST_STEPS):
        actions = policy[h % len(policy)]
        if h == 0 or (actions != policy[(h - 1) % len(policy)]).any():
            chain = model.following(actions)
            onward = chain.P.T
        yield actions, chain.reward, mass
        mass = task.discount * (onward @ mass)[:-1]
        if mass.sum() < 1e-6:
            break


def contradicts_bounds(problem: Problem, model: Empirical, policy: np.ndarray) -> bool:
    """Whether the policy's logged steps add up to a return that the bounds rule out."""
    limits, total = np.column_stack([problem.v_min, problem.v_max]), np.zeros(2)
    for h, (actions, reward, mass) in enumerate(flow(problem, model, policy)):
        acts, rest = actions >= 0, limits[h % len(policy)]
        total += mass[~acts & ~problem.ends].sum() * rest
        possible = total + mass[acts].sum() * rest  # whatever happens from here on
        total += mass[acts] @ reward[acts]
    least, most = total if h + 1 == problem.task.horizon else possible
    low, high = problem.task.start[~problem.ends].sum() * limits[0]
    slack = 1e-6 * abs(limits).max()
    return bool(least > high + slack or most < low - slack)


def measure_coverage(
    problem: Problem, model: Empirical, policy: np.ndarray, visits: np.ndarray
) -> Coverage:
    task, (S, A) = problem.task, visits.shape
    use, unsupported = np.zeros((S, A)), 0.0
    for actions, _, mass in flow(problem, model, policy):
        unsupported += mass[(actions < 0) & ~problem.ends].sum()
        use[np.arange(S), actions] += mass * (actions >= 0)
    thin = (use * (visits < THIN) / (use.sum() or 1)).ravel()
    states, labels = task.names.state_labels or range(S), task.names.action_labels or range(A)
    used = np.flatnonzero(thin)
    thinnest = tuple(
        ThinPair(states[row // A], labels[row % A], int(visits.flat[row]), float(thin[row]))
        for row in used[np.argsort(-thin[used], kind="stable")[:_LISTED]].tolist()
    )
    dead_ends = int(problem.dead_ends.sum())
    return Coverage(visits, dead_ends, float(unsupported), float(thin.sum()), thinnest)
