"""A log from a table of steps, counted batch by batch."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.threads import parallel_map
from fastrl.model import Counts
from fastrl.offline.log import Log
from fastrl.storage.cells import BLANK, Labels
from fastrl.storage.columns import missing, open_table
from fastrl.storage.episodes import DoneIsTermination, Episodes, SequenceError
from fastrl.storage.steps import FLAGS, OutOfOrder, Steps, by_episode, in_order, parsed
from fastrl.storage.table import Table

_REQUIRED = "state", "action", "reward"
_OPTIONAL = "next_state", *FLAGS, "episode", "step"
_PAIR_BYTES = 3 * 40  # both halves, and their sum
_COUNTED = "state", "action", "reward", "next_state", "terminated"


def read_log(
    source: Any, *, columns: Any = None, time_limit: int | None = None, last_rows: str = "cut"
) -> Log:
    """A log from a CSV, Parquet or Arrow file, or a data frame, with one step a row.

    ``columns`` maps roles to the names of columns that are not recognised. With no next state, a
    row leads to the next one of its episode. ``time_limit`` says that a lone ``done`` at that
    length is truncation. ``last_rows="end"`` terminates every episode that is not truncated.
    """
    last_rows_end = checks.one_of("last_rows", last_rows, ("cut", "end")) == "end"
    table, roles = open_table(source, columns, _REQUIRED, _OPTIONAL)
    flags = set(FLAGS) & set(roles)
    if "episode" not in roles:
        if "next_state" in roles:  # otherwise the steps test whether rows follow one another
            roles.pop("step", None)
        if not flags and "next_state" not in roles:
            raise missing(table, "next_state", ", or give an episode column and rows in order")
        if not flags and last_rows_end:
            raise missing(table, "episode", "; last_rows='end' needs it")
    if time_limit is not None:
        time_limit = checks.whole_number("time_limit", time_limit)
        if flags != {"done"}:
            raise ValueError(
                "time_limit is for a log whose only flag is done, and that of "
                f"{table.name} is not; leave it out"
            )
    sort = False
    while True:  # each of these discoveries starts the reading again, at most once
        try:
            halves, unfinished = _count(
                table, roles, Episodes(table, roles, time_limit, last_rows_end), sort
            )
        except OutOfOrder:
            sort = True
        except DoneIsTermination:
            roles["terminated"] = roles.pop("done")
        else:
            return Log(halves, bool(flags - {"truncated"}) or last_rows_end, unfinished)


def _count(
    table: Table, roles: dict[str, int], episodes: Episodes, sort: bool
) -> tuple[tuple[Counts, Counts], int]:
    states, actions = Labels(table), Labels(table)
    batches = parsed(table, roles, states, actions)
    if "episode" in roles:
        batches = by_episode(table, roles, in_order(batches) if sort else batches)
    halves, unfinished = (_Half(), _Half()), 0
    try:
        for steps in episodes.transitions(batches):
            checks.require_memory(
                _PAIR_BYTES * len(states) * len(actions),
                f"counting the {len(states):,} states and {len(actions):,} actions of {table.name}",
                "check the columns, and bin any that are continuous",
            )
            second, known = steps["second"], steps["next_state"] != BLANK
            unfinished += len(known) - int(np.count_nonzero(known))
            jobs = [
                (half, steps, np.flatnonzero(mine & known), len(states), len(actions))
                for half, mine in zip(halves, (~second, second), strict=True)
            ]
            parallel_map(lambda job: _Half.add(*job), jobs)
            for half, mine in zip(halves, (~second, second), strict=True):
                np.add.at(half.first_states, steps["state"][mine & steps["opens"]], 1)
    except SequenceError:
        for _ in () if sort else batches:  # later rows may show that these were only out of order
            pass
        raise
    labels = states.settle(), actions.settle()
    first, second_half = (half.labelled(*labels) for half in halves)
    if not first.total + second_half.total:
        raise ValueError(
            f"no row of {table.name} has a successor; add a next_state or terminated column, or "
            "pass last_rows='end' (--last-rows end)"
        )
    return (first, second_half), unfinished


class _Half:
    """Counts by the codes of spellings, with room for more."""

    def __init__(self) -> None:
        self._counts, self.first_states = Counts(1, 1), np.zeros(1, np.int64)

    def add(self, steps: Steps, rows: np.ndarray, n_states: int, n_actions: int) -> None:
        S, A = self._counts.n_states, self._counts.n_actions
        if n_states > S or n_actions > A:
            sizes = (
                max(n, old * 3 // 2) if n > old else old
                for n, old in ((n_states, S), (n_actions, A))
            )
            self._move(Counts(*sizes), np.arange(S), np.arange(A))
            self.first_states = np.pad(self.first_states, (0, self._counts.n_states - S))
        self._counts.update(*(steps[role].take(rows) for role in _COUNTED))

    def _move(self, counts: Counts, states: np.ndarray, actions: np.ndarray) -> None:
        counts.absorb(self._counts, states, actions)
        self._counts = counts

    def labelled(self, states: tuple[Any, np.ndarray], actions: tuple[Any, np.ndarray]) -> Counts:
        """The counts by label, given what ``Labels.settle`` returns."""
        (state_labels, state_of), (action_labels, action_of) = states, actions
        counts = Counts(
            len(state_labels),
            len(action_labels),
            state_labels=state_labels,
            action_labels=action_labels,
        )
        # Spare room holds no counts, so where it is sent does not matter.
        state_of = np.resize(state_of, self._counts.n_states)
        self._move(counts, state_of, action_of)
        np.add.at(counts.first_states, state_of, self.first_states)
        return counts
