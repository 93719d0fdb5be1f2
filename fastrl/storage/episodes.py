"""Working out, from flags and row order, where episodes begin and how they end."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastrl.offline.log import in_second_half
from fastrl.storage.cells import BLANK
from fastrl.storage.columns import ignoring, naming
from fastrl.storage.steps import Steps
from fastrl.storage.table import Table


class DoneIsTermination(Exception):
    """A row is truncated but not done, so ``done`` does not mean "terminated or truncated"."""


class SequenceError(ValueError):
    """A row does not fit with the one after it."""


class Episodes:
    """One pass over a log. Its tallies are complete once ``transitions`` is exhausted."""

    def __init__(
        self, table: Table, roles: dict[str, int], time_limit: int | None, last_rows_end: bool
    ) -> None:
        self._table, self._roles = table, roles
        self._time_limit, self._last_rows_end = time_limit, last_rows_end
        self._lone_done = "done" in roles and not {"terminated", "truncated"} & set(roles)
        self._done_at: Counter[int] = Counter()  # episodes by the length at which they were done
        self._longest = self._rows = self._episodes = self._length = 0

    def transitions(self, batches: Iterator[Steps]) -> Iterator[Steps]:
        """Rows with "terminated", "opens", a "next_state" that is blank if unknown, and
        "second": the half of the episode or, with no episode column, of the row."""
        held: Steps = {}  # a row's successor and its episode's end show only in the next row
        for steps in batches:
            steps["ending"] = self._any(steps, "terminated", "truncated", "done")
            if "opens" not in steps:
                after_ending = held["ending"] if held else True
                steps["opens"] = np.append(after_ending, steps["ending"][:-1])
                if "step" in steps:
                    strides = np.diff(steps["step"], prepend=held["step"] if held else 0)
                    steps["stride"] = np.where(steps["opens"], 1, strides)
            if held:
                yield self._complete(held, steps["opens"][:1], steps["state"][:1])
            held = {role: column[-1:] for role, column in steps.items()}
            if len(steps["row"]) > 1:
                rest = {role: column[:-1] for role, column in steps.items()}
                yield self._complete(rest, steps["opens"][1:], steps["state"][1:])
        if not held:
            raise ValueError(f"{self._table.name} has no rows; give one row for each step")
        yield self._complete(held, np.ones(1, bool), held["state"])
        self._require_clear_done()

    @staticmethod
    def _any(steps: Steps, *flags: str) -> np.ndarray:
        found = np.zeros(len(steps["row"]), bool)
        for flag in flags:
            if flag in steps:
                found |= steps[flag]
        return found

    def _complete(self, steps: Steps, last: np.ndarray, following: np.ndarray) -> Steps:
        size, opens = len(last), steps["opens"]
        self._require_sequence(steps, last)
        terminated, truncated = self._any(steps, "terminated"), self._any(steps, "truncated")
        if "done" in steps and "terminated" in steps:
            truncated |= steps["done"]
        elif "done" in steps:
            if (truncated & ~steps["done"]).any():
                raise DoneIsTermination
            if self._lone_done:
                truncated = self._timed_out(steps, last)
            terminated = steps["done"] & ~truncated
        if self._last_rows_end:
            terminated |= last & ~truncated

        next_state = steps.get("next_state")
        if next_state is None:
            next_state = np.where(last, BLANK, following)
        if (blank := next_state == BLANK).any():
            self._refuse(steps, blank & ~last, "next_state", "the cell is empty; fill it in")
            next_state = np.where(blank & terminated, steps["state"], next_state)
        if "episode" in self._roles:
            lengths = np.diff(np.flatnonzero(opens), prepend=0, append=size)
            second = in_second_half(np.arange(len(lengths)) + (self._episodes - 1)).repeat(lengths)
        else:
            second = in_second_half(np.arange(self._rows, self._rows + size))
        self._rows += size
        self._episodes += int(np.count_nonzero(opens))
        return steps | {"terminated": terminated, "next_state": next_state, "second": second}

    def _require_sequence(self, steps: Steps, last: np.ndarray) -> None:
        if "episode" not in self._roles:
            if "stride" in steps:
                problem = (
                    "the step does not rise, though the row before it ends no episode; name the "
                    f"episode column with {naming('episode')}, add a next_state column, or go by "
                    f"row order with {ignoring('step')}"
                )
                self._refuse(steps, steps["stride"] <= 0, "step", problem)
            return
        self._refuse(
            steps,
            steps["ending"] & ~last,
            "episode",
            "this row ends its episode, but later rows have the same id; remove them, give each "
            f"episode its own id, or ignore the column with {ignoring('episode')}",
        )
        if "stride" in steps:
            instead = f"or go by row order with {ignoring('step')}"
            problem = f"its episode has this step twice; give each episode its own id, {instead}"
            self._refuse(steps, steps["stride"] == 0, "step", problem)
            if "next_state" not in steps:
                problem = f"the step before this one is missing; add a next_state column, {instead}"
                self._refuse(steps, steps["stride"] != 1, "step", problem)

    def _refuse(self, steps: Steps, wrong: np.ndarray, role: str, problem: str) -> None:
        if wrong.any():
            row = steps["row"][wrong.argmax()]
            raise SequenceError(*self._table.fault(row, self._roles[role], problem).args)

    def _timed_out(self, steps: Steps, last: np.ndarray) -> np.ndarray:
        """Which rows are at the time limit. It also tallies the lengths of episodes."""
        ends = np.flatnonzero(last)
        lengths = np.diff(ends, prepend=-1 - self._length)
        self._length = len(last) - 1 - int(ends[-1]) if ends.size else self._length + len(last)
        self._longest = max(self._longest, int(lengths.max(initial=0)))
        done_at, counts = np.unique(lengths[steps["done"][ends]], return_counts=True)
        self._done_at.update(dict(zip(done_at.tolist(), counts.tolist(), strict=True)))
        timed_out = np.zeros(len(last), bool)
        timed_out[ends[lengths == self._time_limit]] = True
        return timed_out

    def _require_clear_done(self) -> None:
        if not self._lone_done:
            return
        name, longest = self._table.header[self._roles["done"]], self._longest
        if self._time_limit is not None and longest > self._time_limit:
            raise ValueError(
                f"time_limit is {self._time_limit}, but {self._table.name} has an episode of "
                f"{longest} steps; pass the limit that it was logged with"
            )
        # A few episodes may share the greatest length by chance; a time limit piles them up.
        piled = self._done_at[longest]
        if self._time_limit is None and piled >= max(2, min(5, self._done_at.total() / 20)):
            raise ValueError(
                f"in {self._table.name}, {name!r} is set at step {longest} in {piled:,} episodes "
                "and none is longer, so it may mark a time limit, where episodes are truncated "
                f"and not terminated. If so, pass time_limit={longest} (--time-limit {longest}); "
                f"if it always means termination, pass {naming('terminated', name)}; if it never "
                f"does, {naming('truncated', name)}"
            )
