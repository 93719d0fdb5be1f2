"""The decompositions that regret proofs rest on, computed exactly.

Each returns H terms, one for each stage. E[...] is a sum over a policy's occupancy at that stage,
weighted by discount^h. The greedy policy of Q takes the first of its best actions.
"""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model import MDP, require_mdp
from fastrl.model.policy import read_action_values
from fastrl.planning import bellman, evaluate, occupancy, solve
from fastrl.planning.solution import action_values

__all__ = [
    "bellman_residual_decomposition",
    "is_optimistic",
    "optimistic_decomposition",
    "performance_difference",
    "q_residual_decomposition",
]


def _expected_excess(mdp: MDP, policy: Any, V: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """E[V_h(s) - Q_h(s, a)] along ``policy`` in ``mdp``."""
    visits = occupancy(mdp, policy)
    excess = np.where(visits > 0, V[: len(Q), :, None] - Q, 0)
    return mdp.discount ** np.arange(len(Q)) * np.einsum("hsa,hsa->h", visits, excess)


def _require_horizon(mdp: MDP) -> None:
    require_mdp(mdp)
    mdp.require_horizon("a decomposition")


def performance_difference(mdp: MDP, policy: Any, other: Any) -> np.ndarray:
    """E[V - Q of ``other``] along ``policy``. The terms sum to J(other) - J(policy)."""
    _require_horizon(mdp)
    theirs = evaluate(mdp, other)
    return _expected_excess(mdp, policy, theirs.V, theirs.Q)


def bellman_residual_decomposition(mdp: MDP, other_mdp: MDP, policy: Any) -> np.ndarray:
    """The Bellman residual, in ``other_mdp`` and along its paths, of the values from ``mdp``.

    The terms sum to the policy's value in ``mdp`` less its value in ``other_mdp``.
    """
    _require_horizon(mdp)
    require_mdp(other_mdp)
    for name in ("n_states", "n_actions", "horizon", "discount", "start"):
        mine, theirs = getattr(mdp, name), getattr(other_mdp, name)
        if theirs is None or not np.allclose(mine, theirs, rtol=0, atol=1e-12):
            raise ValueError(f"the models differ in {name}; the identity needs them to share it")
    V = evaluate(mdp, policy).V
    backups = action_values(other_mdp.rows, np.pad(V[1:], ((0, 0), (0, 1))))
    return _expected_excess(other_mdp, policy, V, backups)


def q_residual_decomposition(mdp: MDP, Q: Any) -> np.ndarray:
    """E[Q - bellman(Q)] along Q's greedy policy. The terms sum to Q's promise less its value."""
    _require_horizon(mdp)
    Q = read_action_values(mdp, Q)
    return _expected_excess(mdp, Q.argmax(axis=2), Q.max(axis=2), bellman(mdp, Q))


def optimistic_decomposition(mdp: MDP, Q: Any) -> np.ndarray:
    """The same terms for an optimistic Q, whose sum is then at least its greedy policy's regret."""
    _require_horizon(mdp)
    shortfall = _shortfall(mdp, Q)
    if shortfall.max() > 1e-9 * max(1, *np.abs(mdp.reward_bounds)):
        where = mdp.task.names.row(int(shortfall.argmax()), staged=True)
        raise ValueError(
            f"Q is {shortfall.max():.6g} below Q* at {where}, "
            "so it is not optimistic; q_residual_decomposition takes any Q"
        )
    return q_residual_decomposition(mdp, Q)


def is_optimistic(mdp: MDP, Q: Any, *, tol: float = 1e-9) -> bool:
    """Whether Q >= Q* - ``tol`` at every available action."""
    require_mdp(mdp)
    return bool(_shortfall(mdp, Q).max() <= checks.real_number("tol", tol, 0))


def _shortfall(mdp: MDP, Q: Any) -> np.ndarray:
    Q, played = read_action_values(mdp, Q), mdp.available & ~mdp.storage.idle[..., None]
    played = played if mdp.horizon else played[0]
    return np.subtract(solve(mdp).Q, Q, out=np.zeros_like(Q), where=played)
