"""When UCB-VI plans again: every episode, when a count has doubled, or one backup at a time."""

from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import LaneArray, in_any_lane, where
from fastrl.learning.parts import absorb, count, keep_values, put, replan, wake
from fastrl.learning.problem import Problem
from fastrl.learning.tables import STEPS, Tables


class _Doubling(NamedTuple):
    planned: LaneArray  # each row's visits at the lane's last plan
    behind: np.ndarray  # how many rows the model lags on in some lane, and then those rows


@inline
def _absorb_doubling(refresh: Compiled, t: Tables) -> None:
    """The model stays as it was planned on, so a sweep changes only the lanes that asked.

    They wait for the others to ask too, and one sweep then serves them all.
    """
    (planned, behind), tally = t.own.schedule, t.tally
    S, A = t.sizes.n_states, t.sizes.n_actions
    asked = False
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        if (
            count(tally, step.row, step.slot, step.lane, step.reward)
            >= 2 * planned[step.row, step.lane]
        ):
            t.waiting[0, step.lane], asked = 1.0, True
        if not tally.touched[step.row]:
            behind[0] += 1
            behind[behind[0]], tally.touched[step.row] = step.row, 1
    if not asked:
        return
    lanes, kept = t.waiting[0] > 0.0, 0
    for i in range(1, behind[0] + 1):
        row = behind[i]
        if in_any_lane(where(lanes, tally.visits[row], 0.0) > planned[row]):
            refresh(t, row, lanes)
            put(planned, row, lanes, tally.visits[row])
            wake(t, t.plan, row // (S * A), row // A % S, False)
        tally.touched[row] = in_any_lane(tally.visits[row] > planned[row])
        behind[kept + 1] = row
        kept += tally.touched[row]
    behind[0] = kept


@inline
def _absorb_greedy(refresh: Compiled, t: Tables) -> None:
    """Lower each visited state's value to the backup that it was acted on (Efroni et al., 2019)."""
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        at = step.stage * (t.sizes.n_states + 1) + step.state
        t.plan.V[at, step.lane] = min(t.plan.V[at, step.lane], step.best)
    absorb(refresh, t)


# Each schedule's `prepare` and `absorb`.
SCHEDULES = {
    "episode": (replan, absorb),
    "doubling": (replan, _absorb_doubling),
    "greedy": (keep_values, _absorb_greedy),
}


def new_schedule(name: str, problem: Problem, lanes: int) -> Any:
    if name != "doubling":
        return 0
    behind = np.zeros(problem.n_rows + 1, np.int64)
    return _Doubling(LaneArray(problem.n_rows, lanes), behind)
