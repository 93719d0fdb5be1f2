"""The policy that a learner would recommend: the best in its empirical model, with no bonus."""

from dataclasses import replace

import numpy as np

from fastrl.kernels.backup import Bonus
from fastrl.learning.problem import Problem
from fastrl.model import MDP, Counts
from fastrl.planning import discounted
from fastrl.planning.finite import backward_induction
from fastrl.planning.iteration import Budget


def recommend(problem: Problem, counts: Counts) -> np.ndarray:
    """(H, S). Untried pairs are worth v_min."""
    S, A, H = problem.n_states, problem.n_actions, problem.horizon
    rows = counts.outcomes().as_rows(problem.discount)
    reward, untried = rows.reward.reshape(-1, S, A), rows.reward.reshape(-1, S, A) == -np.inf
    if problem.rewards is not None:
        reward[...] = problem.rewards.reshape(-1, S, A)
    reward[untried] = 0
    if problem.available is not None:
        np.copyto(reward, -np.inf, where=~problem.available)
    unbounded = np.full(H, np.inf)
    floor = Bonus(untried.reshape(-1, S * A) * 1.0, problem.v_min.copy(), -unbounded, unbounded)
    return backward_induction(rows, H, floor)[1]


def recommend_stationary(mdp: MDP, counts: Counts, known_rewards: bool) -> np.ndarray:
    """(S,), for average reward. An untried pair stays where it is, at the lowest reward."""
    outcomes, true_reward = counts.outcomes(), mdp.rows.reward
    untried = np.flatnonzero((outcomes.row_reward == -np.inf) & (true_reward > -np.inf))
    reward = (true_reward if known_rewards else outcomes.row_reward).copy()
    reward[untried] = mdp.reward_bounds[0]
    # The empirical gain may differ between states; a patient discount is defined regardless.
    rows = replace(outcomes, row_reward=reward).with_stays(untried, 1.0, False).as_rows(1 - 1e-6)
    return discounted.solve(rows, None, 0.0, Budget()).policy
