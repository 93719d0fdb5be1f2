"""Checking a user's policy, or table of action values, against a model."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.backup import Policy
from fastrl.kernels.rows import first_unavailable
from fastrl.kernels.threads import over_range
from fastrl.model.mdp import MDP
from fastrl.model.task import SUM_TOLERANCE


def read_policy(mdp: MDP, policy: Any) -> Policy:
    """Integers (S,) or (H, S), or probabilities (S, A) or (H, S, A); idle states are ignored."""
    given, S, A, H = np.asarray(policy), mdp.n_states, mdp.n_actions, mdp.horizon
    if given.dtype.kind in "iu" and given.shape in ((S,), (H, S)):
        return Policy(_actions(mdp, given.reshape(-1, S)), np.empty((0, 0)))
    if given.dtype.kind == "f" and given.shape in ((S, A), (H, S, A)):
        return Policy(np.empty((0, 0), np.int32), _probabilities(mdp, given.reshape(-1, S, A)))
    staged = (f" or {(H, S)}", f" or {(H, S, A)}") if H else ("", "")
    raise ValueError(
        f"the policy is {given.dtype} of shape {given.shape}; pass integer actions of shape "
        f"{(S,)}{staged[0]}, or float probabilities of shape {(S, A)}{staged[1]}"
    )


def _idle_to_zero(mdp: MDP, table: np.ndarray) -> np.ndarray:
    """``table`` (stages, S, ...), with zeros at idle states and as many stages as the model."""
    idle = mdp.storage.idle
    if idle.any():
        return np.where(idle.reshape(idle.shape + (1,) * (table.ndim - 2)), 0, table)
    return (
        np.broadcast_to(table, (len(idle), *table.shape[1:])) if len(idle) > len(table) else table
    )


def _actions(mdp: MDP, given: np.ndarray) -> np.ndarray:
    given = _idle_to_zero(mdp, given)
    # Clipping keeps a huge action from wrapping round to a valid one.
    small = given.dtype.itemsize < 8
    actions = np.require(
        given if small else given.astype(np.int64).clip(-1, 2**31 - 1), "i4", ["C", "W"]
    )
    faults = over_range(first_unavailable, (mdp.rows, actions), mdp.n_states, actions.size)
    if cells := [cell for cell in faults if cell >= 0]:
        names, action = mdp.task.names, int(given.flat[min(cells)])
        where = names.cell(min(cells), staged=len(actions) > 1)
        if 0 <= action < mdp.n_actions:
            raise ValueError(
                f"in {where} the policy picks {names.action(action)}, which is unavailable there; "
                "choose from mdp.available"
            )
        raise ValueError(
            f"in {where} the policy picks action {action}, out of range; "
            f"use 0 to {mdp.n_actions - 1}"
        )
    return actions


def _probabilities(mdp: MDP, given: np.ndarray) -> np.ndarray:
    shares, names = _idle_to_zero(mdp, given.astype(np.float64, copy=False)), mdp.task.names
    staged = len(shares) > 1
    barred = ~mdp.available
    for wrong, advice in (
        (not shares.min() >= 0 and ~(shares >= 0), "; probabilities lie between 0 and 1"),
        (barred.any() and barred & (shares > 0), ", but it is unavailable; see mdp.available"),
    ):
        if np.any(wrong):
            row = int(np.argmax(wrong))
            found = f"{names.row(row, staged)} probability {shares.flat[row]:.10g}"
            raise ValueError(f"the policy gives {found}{advice}")
    if mdp.storage.idle.any():
        shares[..., 0] += mdp.storage.idle
    totals = shares @ np.ones(mdp.n_actions)
    errors = np.abs(totals - 1)
    if not errors.max() <= SUM_TOLERANCE:
        cell = int(np.argmin(errors <= SUM_TOLERANCE))
        raise ValueError(
            f"the policy's probabilities in {names.cell(cell, staged)} sum to "
            f"{totals.flat[cell]:.10g}; make them sum to 1"
        )
    shares = shares / totals[..., None] if errors.max() > 1e-15 else shares
    return np.require(shares, requirements=["C", "W"]).reshape(len(shares), -1)


def read_action_values(mdp: MDP, Q: Any) -> np.ndarray:
    """``Q`` as (H, S, A), or (S, A) with no horizon, with -inf at unavailable actions."""
    Q, H = checks.real_array("Q", Q), mdp.horizon
    shape = (*([H] if H else []), mdp.n_states, mdp.n_actions)
    if Q.shape != shape:
        raise ValueError(f"Q has shape {Q.shape}; pass {shape}")
    barred = ~mdp.available
    if not (sound := np.isfinite(Q) | barred).all():
        row = int(np.argmin(sound))
        where = mdp.task.names.row(row, staged=H is not None)
        raise ValueError(f"Q is {Q.flat[row]} at {where}; pass finite values")
    return np.where(barred, -np.inf, Q) if barred.any() else Q
