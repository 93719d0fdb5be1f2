"""Planning over a horizon: backward induction, policy evaluation and occupancy."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels import backup
from fastrl.kernels.rows import Rows
from fastrl.kernels.team import over_stages
from fastrl.model import MDP, require_mdp
from fastrl.model.policy import read_policy
from fastrl.planning.solution import Solution
from fastrl.planning.sweeps import Sweeps, backup_rounding


def _require_room(rows: Rows, horizon: int, bytes_per_cell: int) -> None:
    job = f"planning {horizon:,} stages of {rows.n_states:,} states"
    size = bytes_per_cell * (horizon + 1) * (rows.n_states + 1)
    checks.require_memory(size, job, "shorten the horizon, or use a discount alone")


def backward_induction(
    rows: Rows, horizon: int, bonus: backup.Bonus | None = None, threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Optimal values (H + 1, S + 1) and a greedy policy (H, S)."""
    _require_room(rows, horizon, 12)
    sweeps = Sweeps(rows, horizon + 1, horizon, threads)
    policy = np.empty((horizon, rows.n_states), np.int32)
    sweeps.improve(horizon, policy, bonus)
    return sweeps.V, policy


def solve(mdp: MDP, horizon: int, bonus: Any, threads: int | None) -> Solution:
    bonus = None if bonus is None else _read_bonus(mdp, horizon, bonus)
    V, policy = backward_induction(mdp.rows, horizon, bonus, threads)
    if bonus is not None:
        np.copyto(V[:-1, :-1], 0, where=mdp.storage.idle)
    return _solution(mdp, V, policy, bonus)


def evaluate(mdp: MDP, horizon: int, policy: Any, threads: int | None) -> Solution:
    _require_room(mdp.rows, horizon, 8)
    sweeps = Sweeps(mdp.rows, horizon + 1, horizon, threads)
    sweeps.follow(horizon, read_policy(mdp, policy))
    return _solution(mdp, sweeps.V, np.asarray(policy), None)


def _solution(mdp: MDP, V: np.ndarray, policy: np.ndarray, bonus: Any) -> Solution:
    horizon, (low, high) = len(V) - 1, mdp.reward_bounds
    steps = horizon if mdp.discount == 1 else min(horizon, 1 / (1 - mdp.discount))
    error = backup_rounding(mdp.storage.longest_row) * max(-low, high) * steps * steps
    return Solution(
        mdp.from_start(V[0]), policy, error, horizon, True, mdp.rows, V, bonus, mdp.storage.idle
    )


def _read_bonus(mdp: MDP, horizon: int, bonus: Any) -> backup.Bonus:
    table, S, A = checks.real_array("bonus", bonus), mdp.n_states, mdp.n_actions
    if table.shape not in ((S, A), (horizon, S, A)):
        raise ValueError(f"bonus has shape {table.shape}; pass {(S, A)} or {(horizon, S, A)}")
    if (missing := np.isnan(table) & mdp.available).any():
        where = mdp.task.names.row(int(missing.argmax()), staged=missing.ndim == 3)
        raise ValueError(f"the bonus is nan at {where}; pass a number, or inf for the ceiling")
    # An infinite bonus is made finite, so that an unavailable action's -inf survives it.
    table = np.nan_to_num(table, posinf=1e300, neginf=-1e300).reshape(-1, S * A)
    low, high = mdp.return_bounds
    return backup.Bonus(np.ascontiguousarray(table), np.ones(horizon), low.copy(), high.copy())


def occupancy(mdp: MDP, policy: Any) -> np.ndarray:
    """The probability (H, S, A) of each state and action at each stage, not discounted.

    Episodes that have ended drop out, so a stage may sum to less than 1.
    """
    require_mdp(mdp)
    horizon, S, rows = mdp.require_horizon("occupancy"), mdp.n_states, mdp.rows
    _require_room(rows, horizon, 8 * mdp.n_actions)
    mass, visits = np.zeros((2, S + 1)), np.zeros((horizon, S * mdp.n_actions))
    mass[0, :S] = mdp.start
    args = rows, read_policy(mdp, policy), mass, visits
    over_stages(backup.spread, args, range(horizon), S, 1, len(rows.successor) // rows.stages)
    return visits.reshape(horizon, S, -1)
