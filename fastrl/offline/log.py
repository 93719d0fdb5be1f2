"""Logged transitions, counted in two halves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastrl import checks
from fastrl.model import Counts, Transitions
from fastrl.model.task import Names


def in_second_half(number: np.ndarray) -> np.ndarray:
    """A fixed pseudo-random halving: a hash sends one of each pair (2k, 2k + 1) to each half."""
    bits = number.astype(np.uint64)
    mixed = (bits >> np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return ((mixed >> np.uint64(63) ^ bits) & np.uint64(1)).astype(bool)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Two ``Counts``, of the same states and actions, from different episodes."""

    halves: tuple[Counts, Counts]
    marks_termination: bool = True  # False if the source could not say where episodes end
    rows_without_successor: int = 0  # last rows of episodes, which are not transitions

    def __post_init__(self) -> None:
        if len(self.halves) != 2 or not all(isinstance(half, Counts) for half in self.halves):
            raise TypeError("a Log holds a pair of Counts; build one with read_log")
        first, second = self.halves
        if first.names != second.names or first.stages or second.stages:
            raise ValueError("the halves of a Log need the same sizes and labels, and no stages")

    def __repr__(self) -> str:
        return (
            f"Log(states={self.names.n_states}, actions={self.names.n_actions}, "
            f"transitions={sum(half.total for half in self.halves)}, "
            f"rows_without_successor={self.rows_without_successor})"
        )

    @property
    def names(self) -> Names:
        return self.halves[0].names

    @cached_property
    def counts(self) -> Counts:
        """Both halves together."""
        return self.halves[0] + self.halves[1]

    @classmethod
    def from_transitions(cls, steps: Transitions) -> "Log":
        if not len(steps):
            raise ValueError("there are no transitions; roll out at least one episode")
        names = steps.names or Names(
            int(max(np.max(steps.state), np.max(steps.next_state))) + 1,
            int(np.max(steps.action)) + 1,
        )
        if names.stages > 1:
            raise ValueError(
                "these transitions come from a stage-dependent model, and a log pools its "
                "stages; make the stage part of the state"
            )
        labels = {"state_labels": names.state_labels, "action_labels": names.action_labels}
        second = in_second_half(checks.integer_array("episode", steps.episode))
        columns = steps.state, steps.action, steps.reward, steps.next_state, steps.terminated

        def count(rows: np.ndarray) -> Counts:
            half = Counts(names.n_states, names.n_actions, stages=None, **labels)
            return half.update(*(np.asarray(column)[rows] for column in (*columns, steps.stage)))

        return cls((count(~second), count(second)))
