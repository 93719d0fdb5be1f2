"""An offline task, checked against its log: where episodes end, and what returns can be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model.returns import derived_bounds, target_widths
from fastrl.model.task import Task, read_task
from fastrl.offline.log import Log

_BYTES_PER_CELL = 40


@dataclass(frozen=True)
class Problem:
    """``v_min`` and ``v_max`` have H + 1 entries or, with no horizon, two equal ones."""

    task: Task
    start_known: bool  # given by the user, not estimated from first states
    allowed: np.ndarray  # (S, A)
    ends: np.ndarray  # (S,): worth exactly 0
    dead_ends: np.ndarray  # (S,): reached, never acted in and not declared terminal
    reward_bounds: tuple[float, float]
    v_min: np.ndarray
    v_max: np.ndarray
    bounded: bool  # the bounds were declared, so they cover what the log does not show

    def widths(self, known_rewards: bool = False) -> np.ndarray:
        return target_widths(self.v_min, self.v_max, self.task.discount, True, known_rewards)

    def settle(self, values: np.ndarray, stage: int) -> np.ndarray:
        """Values (S,) clipped to the return bounds, and a last entry of 0 for termination."""
        clipped = values.clip(self.v_min[stage], self.v_max[stage])
        return np.append(np.where(self.ends, 0.0, clipped), 0.0)


def read_problem(
    log: Log, reward_bounds: Any, return_bounds: Any, dead_ends: Any, keywords: dict[str, Any]
) -> Problem:
    checks.one_of("dead_ends", dead_ends, (None, "worst", "end"))
    counts = log.counts
    S, A, seen = counts.n_states, counts.n_actions, counts.reward_bounds
    task = read_task(counts.complete_task(keywords), S, A, None)
    job = f"planning {task.horizon or 1:,} stages of {S:,} states"
    size = _BYTES_PER_CELL * (task.horizon or 1) * (S + 4)
    checks.require_memory(size, job, "shorten the horizon, or use a discount alone")

    allowed = np.broadcast_to(~task.terminal[:, None], (S, A))
    allowed = allowed if task.available is None else allowed & task.available
    entered = counts.outcomes().entered(np.zeros(S))[0]
    dead = entered & ~counts.visits.any(axis=1) & ~task.terminal
    if dead.any() and dead_ends is None and not log.marks_termination:
        raise ValueError(
            f"the log has no termination column, and has dead ends: {dead.sum():,} of its states, "
            f"such as {task.names.state(int(dead.argmax()))}, are reached but never acted in; "
            "pass dead_ends='end' (--dead-ends end) if episodes end there, or 'worst' if the "
            "log merely stops"
        )
    ends = task.terminal | (dead & (dead_ends == "end"))

    rewards = _reward_range(seen, reward_bounds, return_bounds, task)
    if task.horizon is None:
        v_min, v_max = _constant_bounds(task.discount, rewards, return_bounds)
    else:
        v_min, v_max = derived_bounds(task.horizon, task.discount, rewards, True, return_bounds)
    bounded = reward_bounds is not None or return_bounds is not None
    start_known = keywords.get("start") is not None
    return Problem(task, start_known, allowed, ends, dead, rewards, v_min, v_max, bounded)


def _reward_range(
    seen: tuple[float, float], reward_bounds: Any, return_bounds: Any, task: Task
) -> tuple[float, float]:
    """What the declared bounds allow a reward to be; with none, what the log shows."""
    ranges = {}
    if reward_bounds is not None:
        ranges["reward_bounds"] = checks.interval("reward_bounds", reward_bounds)
    if return_bounds is not None and task.horizon is None:
        low, high = checks.interval("return_bounds", return_bounds)
        later = task.discount * min(low, 0), task.discount * max(high, 0)
        ranges["return_bounds"] = low - later[1], high - later[0]
    elif return_bounds is not None and task.horizon is not None:
        # The return from the last stage is one reward.
        anything = -np.inf, np.inf
        with np.errstate(invalid="ignore"):
            last = derived_bounds(task.horizon, task.discount, anything, True, return_bounds)
        ranges["return_bounds"] = float(last[0][-2]), float(last[1][-2])
    for name, (low, high) in ranges.items():
        if seen[0] < low or seen[1] > high:
            # In full, since the excess may be only the rounding of a 32-bit column.
            found, allowed = (
                " to ".join(str(float(end)).removesuffix(".0") for end in pair)
                for pair in (seen, (low, high))
            )
            raise ValueError(
                f"the log has rewards from {found}, but {name} allows only {allowed}; widen {name}"
            )
    lows, highs = zip(*(ranges.values() or [seen]), strict=True)
    return max(lows), min(highs)


def _constant_bounds(
    discount: float, rewards: tuple[float, float], return_bounds: Any
) -> tuple[np.ndarray, np.ndarray]:
    steps = np.inf if discount == 1 else 1 / (1 - discount)
    low = rewards[0] * (steps if rewards[0] < 0 else 1)
    high = rewards[1] * (steps if rewards[1] > 0 else 1)
    if return_bounds is not None:
        floor, ceiling = checks.interval("return_bounds", return_bounds)
        low, high = max(low, floor), min(high, ceiling)
    if low > high:
        raise ValueError(
            f"no return fits both return_bounds and rewards from {rewards[0]:g} to "
            f"{rewards[1]:g}; return_bounds must cover the return from every step"
        )
    return np.full(2, low), np.full(2, high)
