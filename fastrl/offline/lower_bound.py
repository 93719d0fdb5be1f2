"""A lower bound on a policy's true value. The held-out one is derived in docs/data.md."""

import math

import numpy as np

from fastrl.offline.empirical import Empirical
from fastrl.offline.problem import Problem
from fastrl.offline.values import backward, radius

# The stakes of the bets against each mean, as shares of the most that can be staked.
STAKES = np.concatenate([[1.0, 0.8, 0.6], 0.4 / 2.0 ** np.arange(13)])
_MOST_SWEEPS = 20_000


def lower_bound(
    problem: Problem,
    model: Empirical,
    first_states: np.ndarray,
    policy: np.ndarray,
    delta: float,
    held_out: bool,
) -> float:
    """Holds with probability 1 - delta. ``held_out``: ``model`` did not pick ``policy``."""
    task, S = problem.task, len(problem.ends)
    v_min, v_max, discount = problem.v_min, problem.v_max, task.discount
    if not np.isfinite(v_max[0] - v_min[0]):
        return float(v_min[0]) if not task.start[problem.ends].any() else min(v_min[0], 0.0)
    held_out_level = math.log(((policy >= 0).sum() + 1) * len(STAKES) / delta)
    # Values that depend on the same data need a radius that covers every function of the state.
    in_sample_level = math.log((len(model.visits) * len(policy) + 1) / delta) + S * math.log(2)
    in_sample_widths = np.ptp(problem.reward_bounds) + problem.widths(known_rewards=True)

    def backup(chain: Empirical, later: np.ndarray, stage: int) -> np.ndarray:
        later = discount * later
        if held_out:
            return _least_mean(chain, later, v_min[stage], v_max[stage], held_out_level)
        penalty = in_sample_widths[stage] * radius(chain.visits, in_sample_level)
        return chain.reward + chain.P @ later - penalty

    if task.horizon is not None:
        V = backward(problem, model, policy, backup)[0]
    else:
        chain, V = model.following(policy[0]), problem.settle(np.full(S, -np.inf), 0)
        for _ in range(_MOST_SWEEPS):  # every sweep's result is a bound, so stopping is safe
            before, V = V, np.maximum(V, problem.settle(backup(chain, V, 0), 0))
            if (V - before).max() <= 1e-10 * (v_max[0] - v_min[0]):
                break
    if problem.start_known:
        return float(task.start @ V[:-1])

    # The start distribution is itself an estimate: one more row, which pays nothing.
    low, high, n = v_min[0], v_max[0], first_states.sum()
    if problem.ends.any():
        low, high = min(low, 0), max(high, 0)
    if n == 0:
        return float(low)
    import scipy.sparse as sp

    zero = np.zeros(1)
    start = Empirical(sp.csr_array(first_states[None] / n), zero, zero + n, zero, zero)
    if held_out:
        bound = _least_mean(start, V[:-1], low, high, held_out_level)
    else:
        bound = start.P @ V[:-1] - (high - low) * radius(start.visits, in_sample_level)
    return float(max(bound[0], low))


def _least_mean(
    chain: Empirical, later: np.ndarray, low: float, high: float, level: float
) -> np.ndarray:
    """For each row, a lower confidence limit on the mean of any fixed target that lies in
    [low, high] and is at least ``reward + later[next state]``; -inf for an untried row."""
    limit, tried = np.full(len(chain.visits), -np.inf), chain.visits > 0
    if high == low or not tried.any():
        return limit
    values, firsts = later[chain.P.indices], chain.P.indptr[:-1][tried]
    expected = np.add.reduceat(chain.P.data * values, firsts)
    gaps = values - np.repeat(expected, np.diff(chain.P.indptr)[tried])
    deviation = np.sqrt(np.add.reduceat(chain.P.data * gaps**2, firsts))
    mean = chain.reward[tried] + expected
    # Counts do not say which reward went with which successor, so both assume the worst pairing.
    drop = (mean - chain.least_reward[tried] - np.minimum.reduceat(values, firsts)).clip(0)
    variance = (chain.reward_deviation[tried] + deviation) ** 2
    variance = np.minimum(variance, drop * (high - mean).clip(0))

    stake = STAKES[:, None] / (high - low)
    loss = (stake * drop).clip(1e-4)
    with np.errstate(all="ignore"):
        curvature = -(np.log1p(-loss) + loss) / loss**2
        slack = np.expm1(level / chain.visits[tried] + variance * stake**2 * curvature) / stake
    limit[tried] = mean - np.where(loss < 1, slack, np.inf).min(axis=0)
    return limit
