"""Counted transitions, and the empirical model that they define."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels import counting
from fastrl.kernels.counting import LEAST, MEAN, MOST, SQUARES, VISITS
from fastrl.kernels.rows import MAX_REWARD
from fastrl.kernels.threads import over_range, parallel_map
from fastrl.model.dead_ends import empirical_mdp
from fastrl.model.mdp import MDP
from fastrl.model.outcomes import Outcomes, require_size
from fastrl.model.task import Labels, Names, overriding, read_labels
from fastrl.model.transitions import Transitions

_BATCH = 2**24  # transitions sorted in one call, which Ctrl-C cannot interrupt
_ARRAY_WEIGHT = 32  # an array object takes as much memory as this many keys


class Counts:
    """How often each outcome was seen, with each pair's reward moments and the first states.

    With ``stages``, each stage is counted apart. Memory follows the pairs and distinct outcomes.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        *,
        stages: int | None = None,
        state_labels: Any = None,
        action_labels: Any = None,
    ) -> None:
        S = self.n_states = checks.whole_number("n_states", n_states)
        A = self.n_actions = checks.whole_number("n_actions", n_actions)
        self.stages = None if stages is None else checks.whole_number("stages", stages)
        require_size(S, A, self.stages, 0)
        self.state_labels = read_labels("state_labels", state_labels, S)
        self.action_labels = read_labels("action_labels", action_labels, A)
        self.first_states = np.zeros(S, np.int64)
        self.moments = np.zeros(((self.stages or 1) * S * A, 5))
        self.task: dict[str, Any] = {}  # what to_mdp assumes unless told otherwise
        self.seed: int | None = None
        self._shift = (2 * S - 1).bit_length()
        self._key_type = np.uint32 if len(self.moments) << self._shift <= 2**32 else np.uint64
        self._keys, self._counts = np.empty(0, self._key_type), np.empty(0, np.int64)
        # Keys wait here until they outnumber the sorted ones, so small updates stay cheap.
        self._waiting: list[np.ndarray] = []
        self._n_waiting = 0

    def __repr__(self) -> str:
        stages = f", stages={self.stages}" * (self.stages is not None)
        sizes = f"states={self.n_states}, actions={self.n_actions}{stages}"
        return f"Counts({sizes}, transitions={self.total})"

    @property
    def names(self) -> Names:
        labels = self.state_labels, self.action_labels
        return Names(self.n_states, self.n_actions, self.stages or 1, *labels)

    @property
    def total(self) -> int:
        """The number of transitions counted."""
        return int(self.moments[:, VISITS].sum())

    @property
    def visits(self) -> np.ndarray:
        """(S, A), summed over stages."""
        return self._by_stage(VISITS).astype(np.int64).sum(axis=0)

    @property
    def reward_mean(self) -> np.ndarray:
        """(S, A), or (H, S, A) if staged; NaN where untried."""
        return self._where_tried(self.moments[:, MEAN])

    @property
    def reward_variance(self) -> np.ndarray:
        """Like ``reward_mean``; it divides by the number of visits."""
        return self._where_tried(self.moments[:, SQUARES] / self.moments[:, VISITS].clip(1))

    @property
    def reward_bounds(self) -> tuple[float, float]:
        """The least and greatest reward seen."""
        tried = self.moments[:, VISITS] > 0
        if not tried.any():
            raise ValueError("nothing has been counted yet; call update first")
        least = self.moments[:, LEAST].min(where=tried, initial=np.inf)
        return float(least), float(self.moments[:, MOST].max(where=tried, initial=-np.inf))

    def _by_stage(self, column: int) -> np.ndarray:
        return self.moments[:, column].reshape(-1, self.n_states, self.n_actions)

    def _where_tried(self, values: np.ndarray) -> np.ndarray:
        visits = self._by_stage(VISITS)
        table = np.where(visits > 0, values.reshape(visits.shape), np.nan)
        return table if self.stages else table[0]

    def update(
        self,
        state: Any,
        action: Any = None,
        reward: Any = None,
        next_state: Any = None,
        terminated: Any = None,
        stage: Any = None,
    ) -> "Counts":
        """Count a ``Transitions``, or columns of steps. Steps at stage 0 give the first states.

        If any step is invalid, none is counted.
        """
        if isinstance(state, Transitions):
            t = state
            for kind in ("state_labels", "action_labels"):
                if len({getattr(self, kind), getattr(t.names, kind, None)} - {None}) > 1:
                    raise ValueError(
                        f"the transitions' {kind} differ from these counts'; count them in Counts "
                        "with their own labels, and add the two"
                    )
            return self.update(t.state, t.action, t.reward, t.next_state, t.terminated, t.stage)
        if action is None or reward is None or next_state is None:
            raise TypeError("pass a Transitions, or state, action, reward and next_state")
        if self.stages is not None and stage is None:
            raise ValueError(f"these counts have {self.stages} stages; pass each step's stage")
        ends = None if terminated is None else checks.boolean_array("terminated", terminated)
        state, action, reward, next_state, ends, stage = checks.columns(
            state=checks.integer_array("state", state),
            action=checks.integer_array("action", action),
            reward=checks.real_array("reward", reward),
            next_state=checks.integer_array("next_state", next_state),
            terminated=ends,
            stage=None if stage is None else checks.integer_array("stage", stage),
        )
        size, keys = len(state), np.empty(len(state), self._key_type)
        shape = self.stages or 1, self.n_states, self.n_actions
        steps = state, action, reward, next_state, ends, stage if self.stages else None
        valid = over_range(counting.encode, (*steps, shape, self._shift, keys), size, size)
        if not all(valid) or (stage is not None and size and stage.min() < 0):
            raise ValueError(self._describe_fault(state, action, reward, next_state, stage))
        for first in range(0, size, _BATCH):
            self._count(keys[first : first + _BATCH], reward[first : first + _BATCH])
        if stage is not None:
            np.add.at(self.first_states, state[stage == 0], 1)
        return self

    def _describe_fault(
        self, state: Any, action: Any, reward: Any, next_state: Any, stage: Any
    ) -> str:
        S, A = self.n_states, self.n_actions
        ranges = [("state", state, S), ("action", action, A), ("next_state", next_state, S)]
        ranges += [("stage", stage, self.stages or 2**62)] * (stage is not None)
        faults = [
            (name, column, (column < 0) | (column >= size), f"use 0 to {size - 1}")
            for name, column, size in ranges
        ]
        faults.append(("reward", reward, ~(abs(reward) <= MAX_REWARD), "pass a finite number"))
        name, column, wrong, remedy = next(fault for fault in faults if fault[2].any())
        i = wrong.argmax()
        return f"step {i} (state {state[i]}, action {action[i]}) has {name} {column[i]}; {remedy}"

    def _count(self, keys: np.ndarray, reward: np.ndarray) -> None:
        def add_rewards() -> None:
            counting.add_rewards(keys, self._shift, reward, self.moments, 0, len(keys))

        self._waiting.append(keys)
        self._n_waiting += len(keys) + _ARRAY_WEIGHT
        if self._n_waiting > max(len(self._keys), 2**20):
            parallel_map(lambda job: job(), [self._sort_waiting, add_rewards])
        else:
            add_rewards()

    def _sort_waiting(self) -> None:
        if self._waiting:
            keys = np.concatenate(self._waiting)
            keys.sort()
            counts = np.empty(len(keys), np.int64)
            size = counting.run_lengths(keys, keys, counts)
            keys.resize(size, refcheck=False)
            counts.resize(size, refcheck=False)
            self._merge(keys, counts)
            self._waiting, self._n_waiting = [], 0

    def _merge(self, keys: np.ndarray, counts: np.ndarray) -> None:
        """Add sorted, distinct keys."""
        if not len(self._keys):
            self._keys, self._counts = keys, counts
            return
        at = np.searchsorted(self._keys, keys)
        known = self._keys.take(at, mode="clip") == keys
        self._counts[at[known]] += counts[known]
        self._keys = np.insert(self._keys, at[~known], keys[~known])
        self._counts = np.insert(self._counts, at[~known], counts[~known])

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """``row, next_state, terminated, count`` of each outcome seen, sorted.

        The row is ``(stage * S + state) * A + action``.
        """
        self._sort_waiting()
        keys = self._keys.astype(np.int64)
        next_state = (keys & ((1 << self._shift) - 1)) >> 1
        return keys >> self._shift, next_state, (keys & 1).astype(bool), self._counts.copy()

    def add_table(self, row: Any, next_state: Any, terminated: Any, count: Any) -> None:
        """Add outcomes in the form of ``table``, which the caller has checked and pairs with
        ``add_moments``. They may repeat and come in any order."""
        keys = row.astype(self._key_type) << self._shift
        keys |= next_state.astype(self._key_type) << 1 | terminated
        count = count.astype(np.int64)
        if not (keys[1:] > keys[:-1]).all():
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
            keys, count = keys[firsts], np.add.reduceat(count[order], firsts)
        self._merge(keys, count)

    def add_moments(self, row: Any, count: Any, mean: Any, *rest: Any) -> None:
        """Pool groups of ``count`` > 0 rewards into their rows.

        ``rest`` is their squared deviations, least and most; without it, each group is constant.
        """
        count, mean, *others = (np.require(x, float, ["C", "W"]) for x in (count, mean, *rest))
        counting.pool_rewards(
            row.astype(np.int64, copy=False), count, mean, tuple(others) or None, self.moments
        )

    def add_slots(
        self, mdp: MDP, slots: np.ndarray, row: np.ndarray, count: np.ndarray
    ) -> "Counts":
        """Count outcomes ``slots`` of ``mdp`` into ``row``, and adopt the model's task."""
        storage, rows = mdp.storage, mdp.rows
        terminated = rows.successor[slots] == self.n_states
        self.add_table(row, storage.next_state[slots], terminated, count)
        own_row = row if len(self.moments) == len(rows.reward) else row % len(rows.reward)
        self.add_moments(row, count, storage.reward_of(own_row, slots))
        self.task = mdp.keywords()
        self.state_labels = self.task.pop("state_labels")
        self.action_labels = self.task.pop("action_labels")
        return self

    def __add__(self, other: "Counts") -> "Counts":
        """Both counts together; labelled states and actions are matched by label."""
        if not isinstance(other, Counts):
            return NotImplemented
        if self.stages != other.stages:
            raise ValueError(
                f"cannot add counts with stages={self.stages} and stages={other.stages}"
            )
        states = _union(
            "states", self.n_states, self.state_labels, other.n_states, other.state_labels
        )
        actions = _union(
            "actions", self.n_actions, self.action_labels, other.n_actions, other.action_labels
        )
        both = Counts(
            states[0],
            actions[0],
            stages=self.stages,
            state_labels=states[1],
            action_labels=actions[1],
        )
        both.absorb(self, np.arange(self.n_states), np.arange(self.n_actions))
        both.absorb(other, states[2], actions[2])
        if self.names == other.names:
            mine, theirs = self.task or other.task, other.task or self.task
            both.task = {k: v for k, v in mine.items() if np.array_equal(v, theirs.get(k, np.nan))}
        return both

    def absorb(self, other: "Counts", states: np.ndarray, actions: np.ndarray) -> None:
        """Add ``other``, whose state i and action j are ``states[i]`` and ``actions[j]`` here."""

        def moved(row: np.ndarray) -> np.ndarray:
            cell, action = np.divmod(row, other.n_actions)
            stage, state = np.divmod(cell, other.n_states)
            return (stage * self.n_states + states[state]) * self.n_actions + actions[action]

        row, next_state, terminated, count = other.table()
        self.add_table(moved(row), states[next_state], terminated, count)
        tried = np.flatnonzero(other.moments[:, VISITS])
        self.add_moments(moved(tried), *other.moments[tried].T)
        self.first_states[states] += other.first_states

    def outcomes(self) -> Outcomes:
        """The empirical outcomes. Untried pairs have none, and are unavailable."""
        self._sort_waiting()
        size, n_rows = len(self._keys), len(self.moments)
        indptr, reward = np.zeros(n_rows + 1, np.uint32), np.empty(n_rows)
        decoded = np.empty(size, np.uint32), np.empty(size), np.empty(size, bool)
        args = self._keys, self._counts, self.moments, self._shift, indptr, reward, *decoded
        over_range(counting.empirical_rows, args, n_rows, 2 * size + n_rows)
        return Outcomes(self.n_states, self.n_actions, self.stages, indptr, *decoded, reward)

    def to_mdp(self, *, dead_ends: str = "worst", **task: Any) -> MDP:
        """The empirical MDP, which starts as the first states did unless ``start`` is given.

        A dead end is a state reached but never acted in. ``"worst"`` gives it the lowest return
        that the rewards seen allow, and ``"end"`` makes it terminal.
        """
        return empirical_mdp(
            self.outcomes(), self.reward_bounds[0], dead_ends, self.complete_task(task)
        )

    def complete_task(self, task: dict[str, Any]) -> dict[str, Any]:
        """``task``, filled in with what these counts know."""
        known = {"state_labels": self.state_labels, "action_labels": self.action_labels}
        task = overriding({**known, **self.task}, task)
        if task.get("start") is None:
            if not self.first_states.any():
                raise ValueError("no first state is known (no step at stage 0); pass start")
            task["start"] = self.first_states / self.first_states.sum()
        return task


def _union(what: str, size: int, labels: Labels, other_size: int, other: Labels) -> tuple:
    """The joint size and labels, and where the second's entries fall among them."""
    if labels is None and other is None and size == other_size:
        return size, None, np.arange(size)
    if labels is None or other is None:
        raise ValueError(
            f"cannot match {size} {what} with {other_size}: give both counts labels, "
            "or neither labels and the same size"
        )
    positions = {label: i for i, label in enumerate(dict.fromkeys(labels + other))}
    return len(positions), tuple(positions), np.array([positions[label] for label in other])
