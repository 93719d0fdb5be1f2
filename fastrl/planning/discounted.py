"""Discounted planning with no horizon: value, modified policy and policy iteration.

Whatever the method, the answer comes from a greedy sweep V' = T V. If its moves V' - V span
[l, u], then V* lies between V' + discount * l / (1 - discount) and the same with u (MacQueen).
"""

import numpy as np

from fastrl.kernels.backup import Policy
from fastrl.kernels.rows import Rows
from fastrl.planning import chains
from fastrl.planning.iteration import ENDLESS, Budget, Result, greedy, improved, norm, stationary_Q
from fastrl.planning.sweeps import Sweeps, backup_rounding

_FOLLOWING_SWEEPS = 20
_SMALL_MODEL = 64  # states: solving exactly costs less than a few calls


class _Iteration:
    def __init__(self, rows: Rows, tol: float, budget: Budget, threads: int | None) -> None:
        self.rows, self.tol, self.budget, self.threads = rows, tol, budget, threads
        self.sweeps = Sweeps(rows, 5, ENDLESS, threads)
        self.policy = np.zeros((1, rows.n_states), np.int32)
        self.rounding = backup_rounding(rows.longest_row()) / (1 - rows.discount)
        self.spread, self.shift, self.floor = np.inf, 0.0, 0.0

    @property
    def done(self) -> bool:
        return self.spread <= max(self.tol - self.floor, self.floor)

    @property
    def over(self) -> bool:
        return self.done or self.budget.spent

    def improve(self, count: int = 1) -> float:
        """Sweep greedily, and return the factor by which each sweep shrank the bound."""
        count, before = self.budget.take(count), self.spread
        self.sweeps.improve(count, self.policy)
        low, high = self.sweeps.last_change()
        if self.rows.terminates:
            low, high = min(low, 0), max(high, 0)
        reach = self.rows.discount / (1 - self.rows.discount)
        self.spread, self.shift = reach * (high - low), reach * (low + high) / 2
        size = norm(self.sweeps.values()) + abs(self.shift) + abs(high + low)
        self.floor = self.rounding * size
        return (self.spread / before) ** (1 / count)

    def follow(self) -> None:
        """Sweep under the current policy, and jump ahead if the moves shrink geometrically.

        Chains that fall into several classes, or alternate, keep an error that shrinks by the
        discount alone. Over two sweeps it has one ratio, so its sum is known (Aitken).
        """
        self.sweeps.follow(_FOLLOWING_SWEEPS, Policy(self.policy, np.empty((0, 0))))
        V, earlier, earliest = (self.sweeps.values(ago) for ago in (0, 2, 4))
        move, before = V - earlier, earlier - earliest
        scale = np.einsum("i,i", before, before)
        if scale > 0:
            ratio = min(np.einsum("i,i", move, before) / scale, self.rows.discount**2)
            misfit = move - ratio * before
            if np.einsum("i,i", misfit, misfit) < 0.25 * (1 - ratio) ** 2 * scale:
                V += ratio / (1 - ratio) * move

    def iterate_values(self, most: int, slowest_rate: float) -> None:
        count = 1
        while not self.over and self.budget.used < most:
            rate = self.improve(count)
            if self.done or (rate >= slowest_rate and self.budget.used > 8):
                return
            # Test again about when the bound should be met, unless the rate is still settling.
            needed = (
                np.log(max(self.tol, self.floor) / self.spread) / np.log(rate)
                if 0 < rate < 1
                else np.inf
            )
            count = int(max(1, min(needed, 2 + self.budget.used // 2)))

    def iterate_modified(self, most: int) -> None:
        while not self.over and self.budget.used < most:
            self.follow()
            self.improve()

    def iterate_policies(self, lookahead: int) -> None:
        """Evaluate exactly and improve. ``lookahead`` greedy sweeps speed up each improvement."""
        rows, policy, seen = self.rows, self.policy[0].copy(), set()
        while not self.over and policy.tobytes() not in seen:
            seen.add(policy.tobytes())
            chain = chains.following(rows, policy)
            (V,) = chains.chain_values(chain, chain.reward)
            self.sweeps.values()[:] = V
            self.sweeps.forget_leads()
            self.improve()
            if not self.over:
                V = greedy(rows, V, lookahead, self.threads)[0] if lookahead else V
                margin = (1 - rows.discount) * max(self.floor, self.tol) / 2
                policy = improved(stationary_Q(rows, V), policy, margin)

    def result(self) -> Result:
        V = self.sweeps.values().copy()
        V[:-1] += self.shift
        converged = self.done or not self.budget.spent
        return Result(V, self.policy[0], self.spread + self.floor, converged)


def solve(
    rows: Rows, method: str | None, tol: float, budget: Budget, threads: int | None = None
) -> Result:
    """By default: value iteration while it is fast, then modified, then exact policy iteration.

    A named method gives way to policy iteration only if rounding stalls it or it would take ages.
    """
    iteration = _Iteration(rows, tol, budget, threads)
    iteration.improve()
    if method == "value":
        iteration.iterate_values(10**6, slowest_rate=1)
    elif method == "modified":
        iteration.iterate_modified(10**4)
    elif method is None:
        iteration.iterate_values(400, slowest_rate=0.85)
        iteration.iterate_modified(0 if rows.n_states <= _SMALL_MODEL else budget.used + 150)
    iteration.iterate_policies(lookahead=0 if method == "policy" else 50)
    return iteration.result()
