"""Completing an empirical model where the data reached a state but never acted in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model.mdp import MDP
from fastrl.model.outcomes import Outcomes
from fastrl.model.task import read_task


def empirical_mdp(outcomes: Outcomes, least: float, dead_ends: str, task: dict[str, Any]) -> MDP:
    """The MDP of ``outcomes``, in which ``least`` is the lowest reward seen."""
    checks.one_of("dead_ends", dead_ends, ("worst", "end"))
    S, A, stages = outcomes.n_states, outcomes.n_actions, outcomes.stages
    checked = read_task(task, S, A, stages)
    unacted = (outcomes.indptr[A::A] == outcomes.indptr[:-1:A]).reshape(-1, S) & ~checked.terminal
    if not unacted.any():
        return MDP.from_outcomes(outcomes, **task)
    dead = unacted & outcomes.entered(checked.start)
    if stages is None:
        dead &= dead_ends == "worst"
        task = {**task, "terminal": checked.terminal | (unacted & ~dead)[0]}
    rows = (np.flatnonzero(dead)[:, None] * A + np.arange(A)).ravel()
    # The worst is to go on paying a loss, or to end as soon as the least gain is paid.
    ends = least >= 0 and bool(np.any(outcomes.terminated) or checked.terminal.any())
    reward: Any = least
    if stages:
        steps_left = np.cumsum(checked.discount ** np.arange(stages))[::-1]
        reward = least * (1.0 if ends else steps_left[rows // (S * A)]) * (dead_ends == "worst")
        ends = True
    elif checked.horizon is None and checked.discount == 1:
        if least < 0 and rows.size:
            raise ValueError(
                f"{checked.names.cell(rows[0] // A)} is a dead end, whose worst total is "
                "unbounded; give a horizon or a discount below 1, or pass dead_ends='end'"
            )
        ends = True
    row_reward = outcomes.row_reward.copy()
    row_reward[rows] = reward
    completed = replace(outcomes, row_reward=row_reward).with_stays(rows, 1.0, ends)
    return MDP.from_outcomes(completed, **task)
