"""Checking outcomes once, and settling them into the arrays that kernels trust."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastrl.kernels.rows import MAX_REWARD, Rows, copy_rows, mean_rewards
from fastrl.kernels.threads import over_range
from fastrl.model.outcomes import Outcomes
from fastrl.model.task import SUM_TOLERANCE, Names, Task


@dataclass(frozen=True)
class Storage:
    rows: Rows
    outcome_reward: np.ndarray  # empty if every outcome pays its row's mean
    next_state: np.ndarray  # `rows.successor` itself if nothing terminates
    idle: np.ndarray  # (stages, S): terminal or never entered, so each action ends and pays 0
    reward_bounds: tuple[float, float]
    longest_row: int

    def reward_of(self, row: Any, slot: Any) -> Any:
        """What outcome ``slot`` of ``row`` pays, for one of them or for arrays."""
        return self.outcome_reward[slot] if self.outcome_reward.size else self.rows.reward[row]


def settle(outcomes: Outcomes, task: Task) -> Storage:
    """Validate ``outcomes``, apply the task's masks, and copy them out of the caller's reach."""
    A = outcomes.n_actions
    outcomes, ordered = _checked(_without_ignored_rows(outcomes, task), task.names)
    if task.terminal.any():
        ends = task.terminal[outcomes.next_state]
        ends = ends if outcomes.terminated is None else ends | outcomes.terminated
        outcomes = replace(outcomes, terminated=ends)
    idle = _idle_cells(outcomes, task)
    reward_bounds = _reward_bounds(outcomes, task.names)
    if idle[0, task.start > 0].any():
        reward_bounds = min(reward_bounds[0], 0.0), max(reward_bounds[1], 0.0)

    idle_rows = (np.flatnonzero(idle)[:, None] * A + np.arange(A)).ravel()
    outcomes.row_reward[idle_rows] = 0
    outcomes = outcomes.with_stays(idle_rows, 1.0, terminated=True)
    mean_reward, outcome_reward = _mean_rewards(outcomes)
    rows = replace(outcomes, row_reward=mean_reward).as_rows(task.discount)
    rows = rows._replace(ordered=ordered and not rows.terminates)
    longest = rows.longest_row()
    return Storage(rows, outcome_reward, outcomes.next_state, idle, reward_bounds, longest)


def _without_ignored_rows(outcomes: Outcomes, task: Task) -> Outcomes:
    """Empty the rows that are unavailable or terminal, whatever they hold."""
    row_reward = outcomes.row_reward.copy()
    grid = row_reward.reshape(-1, outcomes.n_states, outcomes.n_actions)
    grid[:, task.terminal] = -np.inf
    if task.available is not None:
        np.copyto(grid, -np.inf, where=~task.available)
    if outcomes.reward is not None and not outcomes.reward.min(initial=0) > -np.inf:
        barred = (outcomes.reward == -np.inf) & (outcomes.probability != 0)
        row_reward[outcomes.row_of(np.flatnonzero(barred))] = -np.inf
    outcomes, ignored = replace(outcomes, row_reward=row_reward), row_reward == -np.inf
    if ignored.any() and outcomes.lengths[ignored].any():
        return outcomes.keeping(np.repeat(~ignored, outcomes.lengths))
    return outcomes


def _checked(outcomes: Outcomes, names: Names) -> tuple[Outcomes, bool]:
    """A normalised copy without impossible outcomes, and whether its full rows are in order."""
    size, indptr = len(outcomes.probability), outcomes.indptr.astype(np.uint32)
    successor, probability = np.empty(size, np.uint32), np.empty(size)
    given = map(np.ascontiguousarray, (outcomes.next_state, outcomes.probability))
    args = indptr, *given, names.n_states, SUM_TOLERANCE, successor, probability
    faults, zeros, ordered = zip(*over_range(copy_rows, args, len(indptr) - 1, size), strict=True)
    empty = np.flatnonzero((indptr[1:] == indptr[:-1]) & (outcomes.row_reward != -np.inf))
    if faulty := [row for row in (*faults, *empty[:1]) if row >= 0]:
        raise ValueError(_describe_fault(outcomes, int(min(faulty)), names))
    outcomes = replace(outcomes, indptr=indptr, next_state=successor, probability=probability)
    if any(zeros):
        outcomes = outcomes.keeping(probability > 0)
    return outcomes, all(ordered) and not any(zeros)


def _reward_bounds(outcomes: Outcomes, names: Names) -> tuple[float, float]:
    """The least and greatest reward that can be paid, having checked them all."""
    per_row = outcomes.reward is None
    rewards = outcomes.row_reward if outcomes.reward is None else outcomes.reward
    least, most = rewards.min(initial=np.inf), rewards.max(initial=-np.inf)
    if least == -np.inf:
        least = rewards.min(where=rewards > -np.inf, initial=np.inf)
    if not (least >= -MAX_REWARD and most <= MAX_REWARD):
        at = int(np.argmin((abs(rewards) <= MAX_REWARD) | (rewards == -np.inf)))
        raise ValueError(
            f"{names.row(at if per_row else outcomes.row_of(at))} has reward {rewards[at]}; "
            f"pass a number of size at most {MAX_REWARD:g}, or -inf if the action is unavailable"
        )
    return float(least), float(most)


def _describe_fault(outcomes: Outcomes, row: int, names: Names) -> str:
    slots = slice(outcomes.indptr[row], outcomes.indptr[row + 1])
    probability, where = outcomes.probability[slots], names.row(row)
    for state, p in zip(outcomes.next_state[slots].tolist(), probability.tolist(), strict=True):
        if not 0 <= state < names.n_states:
            return f"{where} leads to state {state}, out of range; use 0 to {names.n_states - 1}"
        if not 0 <= p < np.inf:
            return (
                f"{where} leads to {names.state(state)} with probability {p:.10g}; "
                "probabilities lie between 0 and 1"
            )
    total = probability.sum()
    hint = ", mark the action unavailable, or declare the state terminal" * bool(total == 0)
    hint += " (for a matrix, missing='end' reads a shortfall as termination)" * bool(total < 1)
    return f"the probabilities of {where} sum to {total:.10g}; make them sum to 1{hint}"


def _idle_cells(outcomes: Outcomes, task: Task) -> np.ndarray:
    """The (stage, state) cells with no action, having checked that none needs one."""
    S, A = outcomes.n_states, outcomes.n_actions
    idle = (outcomes.indptr[A::A] == outcomes.indptr[:-1:A]).reshape(-1, S)
    needy = idle & ~task.terminal
    if not needy.any():
        return idle
    entered = outcomes.entered(task.start)
    if outcomes.stages is None:
        # Only a state that is plainly where episodes end may go without actions.
        entered[0] |= np.bincount(outcomes.next_state, minlength=S) == 0
    stuck = np.flatnonzero(needy & entered)
    if stuck.size:
        raise ValueError(
            f"{task.names.cell(stuck[0])} has no available action; give it one, or list it in "
            "terminal if episodes end there"
        )
    return idle


def _mean_rewards(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean, and each outcome's reward unless no row's rewards vary."""
    if outcomes.reward is None:
        return outcomes.row_reward, np.empty(0)
    mean = np.empty(len(outcomes.row_reward))
    args = outcomes.indptr.astype(np.uint32, copy=False), outcomes.probability, outcomes.reward
    varies = any(over_range(mean_rewards, (*args, mean), len(mean), len(outcomes.reward)))
    return mean, outcomes.reward.copy() if varies else np.empty(0)
