"""The keywords that every constructor shares: what is asked of a model, and its labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl import checks

KEYWORDS = (
    "horizon",
    "discount",
    "start",
    "terminal",
    "available",
    "state_labels",
    "action_labels",
)
SUM_TOLERANCE = 1e-5  # covers float32, and probabilities printed to six decimals
MAX_HORIZON = 10**8

Labels = tuple[Hashable, ...] | None


@dataclass(frozen=True)
class Names:
    """The sizes and labels of a model: what messages call its states and actions."""

    n_states: int
    n_actions: int
    stages: int = 1
    state_labels: Labels = None
    action_labels: Labels = None

    def state(self, state: int) -> str:
        return f"state {state if self.state_labels is None else repr(self.state_labels[state])}"

    def action(self, action: int) -> str:
        labels = self.action_labels
        return f"action {action if labels is None else repr(labels[action])}"

    def cell(self, cell: int, staged: bool = False) -> str:
        stage, state = divmod(int(cell), self.n_states)
        return f"stage {stage}, " * (staged or self.stages > 1) + self.state(state)

    def row(self, row: int, staged: bool = False) -> str:
        cell, action = divmod(int(row), self.n_actions)
        return f"{self.cell(cell, staged)}, {self.action(action)}"


@dataclass(frozen=True)
class Task:
    names: Names
    horizon: int | None
    discount: float
    start: np.ndarray
    terminal: np.ndarray  # (S,) booleans
    available: np.ndarray | None


def overriding(task: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """``task`` with ``changes``. Horizon and discount go together: naming one clears the other."""
    replaces_both = "horizon" in changes or "discount" in changes
    return {**task, **({"horizon": None, "discount": None} if replaces_both else {}), **changes}


def read_task(task: Mapping[str, Any], n_states: int, n_actions: int, stages: int | None) -> Task:
    """Check the keywords against a model's sizes; ``stages`` is None if it is stationary."""
    for keyword in task:
        if keyword not in KEYWORDS:
            raise TypeError(f"unknown keyword {keyword!r}; a task takes {', '.join(KEYWORDS)}")
    names = Names(
        n_states,
        n_actions,
        stages or 1,
        read_labels("state_labels", task.get("state_labels"), n_states),
        read_labels("action_labels", task.get("action_labels"), n_actions),
    )
    horizon, discount = read_duration(task.get("horizon"), task.get("discount"), stages)
    available = task.get("available")
    if available is not None:
        available = checks.boolean_array("available", available).copy()
        if available.shape not in ((n_states, n_actions), (stages, n_states, n_actions)):
            raise ValueError(
                f"available has shape {available.shape}; pass booleans of shape "
                f"{(n_states, n_actions)}, one for each state and action"
            )
    start, terminal = (
        read_start(task.get("start"), names),
        read_terminal(task.get("terminal"), names),
    )
    return Task(names, horizon, discount, start, terminal, available)


def read_duration(horizon: Any, discount: Any, stages: int | None) -> tuple[int | None, float]:
    horizon = stages if horizon is None else checks.whole_number("horizon", horizon, 1, MAX_HORIZON)
    if stages is not None and horizon != stages:
        raise ValueError(f"horizon is {horizon}, but the model has {stages} stages; leave it out")
    if horizon is None and discount is None:
        raise ValueError(
            "the task has no horizon and no discount; give one or both "
            "(a discount of 1 alone means total reward until termination)"
        )
    return horizon, 1.0 if discount is None else checks.real_number("discount", discount, 0, 1)


def read_labels(name: str, labels: Any, size: int) -> Labels:
    if labels is None:
        return None
    labels = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
    if len(labels) != size:
        raise ValueError(f"{name} has {len(labels)} entries; pass {size}")
    if len(set(labels)) < size:
        last = {label: position for position, label in enumerate(labels)}
        repeated = next(label for position, label in enumerate(labels) if last[label] != position)
        raise ValueError(f"{name} holds {repeated!r} twice; labels must be distinct")
    return labels


def find_states(name: str, states: Sequence[Any], names: Names) -> list[int]:
    """Indices of states given by label or, unless the labels are integers too, by index."""
    labels = names.state_labels or ()
    positions = {label: position for position, label in enumerate(labels)}
    by_index = not any(isinstance(label, int) for label in labels)

    def find(state: Any) -> int:
        if state in positions:
            return positions[state]
        if str(state) in positions:  # in a table of mixed labels, numbers are text
            return positions[str(state)]
        if by_index and isinstance(state, int | np.integer) and 0 <= state < names.n_states:
            return int(state)
        known = f"labels such as {labels[0]!r}" if labels else f"0 to {names.n_states - 1}"
        raise ValueError(f"{name} names state {state!r}, but the states are {known}")

    return [find(state) for state in states]


def read_start(start: Any, names: Names) -> np.ndarray:
    distribution = np.zeros(names.n_states)
    if start is None:
        distribution[0] = 1
    elif np.isscalar(start) or (isinstance(start, tuple) and start in (names.state_labels or ())):
        distribution[find_states("start", [start], names)] = 1
    else:
        given = checks.real_array("start", start)
        if given.shape != distribution.shape:
            raise ValueError(
                f"start has shape {given.shape}; pass a state or {names.n_states} probabilities"
            )
        if not given.min() >= 0:
            state = int(np.argmin(given >= 0))
            raise ValueError(
                f"start gives {names.state(state)} probability {given[state]}; "
                "probabilities lie between 0 and 1"
            )
        total = given.sum()
        if not abs(total - 1) <= SUM_TOLERANCE:
            raise ValueError(f"start sums to {total:.10g}; make its probabilities sum to 1")
        distribution = given / total if abs(total - 1) > 1e-14 else given.copy()
    distribution.flags.writeable = False
    return distribution


def read_terminal(terminal: Any, names: Names) -> np.ndarray:
    mask = np.zeros(names.n_states, bool)
    if terminal is None:
        return mask
    states = terminal.tolist() if isinstance(terminal, np.ndarray | np.generic) else terminal
    states = [states] if np.isscalar(states) else list(states)
    if states and all(isinstance(state, bool | np.bool_) for state in states):
        if len(states) != names.n_states:
            raise ValueError(f"terminal has {len(states)} booleans; pass {names.n_states}")
        return np.array(states)
    found = find_states("terminal", states, names)
    if len(found) == names.n_states > 1 and set(found) <= {0, 1}:
        raise ValueError(
            "terminal is a 0 or 1 for each state, which could be a mask or a list of states; "
            "pass booleans, or list each terminal state once"
        )
    mask[found] = True
    return mask
