"""Learning from a live environment, one step at a time, by the same rules as ``learn``."""

import operator
from typing import Any

import numba
import numpy as np

from fastrl import checks
from fastrl.kernels.lanes import LaneArray
from fastrl.learning import tables, user_bonus
from fastrl.learning.agent import Agent, new_tables, open_states, require_agent
from fastrl.learning.loop import entries
from fastrl.learning.problem import Problem
from fastrl.learning.recommend import recommend
from fastrl.learning.tables import STEPS, Pattern
from fastrl.model import Counts
from fastrl.model.outcomes import require_size
from fastrl.model.returns import derived_bounds
from fastrl.model.task import read_task


class Learner:
    """An agent for an environment with no model: ``act``, ``observe``, then ``end_episode``.

    Pass Gymnasium's ``terminated`` to ``observe``, never ``truncated``: an episode that is cut
    short just ends with ``end_episode``. Memory follows the states and outcomes seen.
    """

    def __init__(
        self,
        agent: Agent,
        n_states: int,
        n_actions: int,
        *,
        horizon: int,
        reward_bounds: tuple[float, float],
        return_bounds: Any = None,
        discount: float = 1.0,
        available: Any = None,
        seed: int | None = None,
    ) -> None:
        require_agent(agent)
        if not agent.episodic or agent.knows_rewards:
            needs = "the true rewards" if agent.knows_rewards else "one endless trajectory"
            raise ValueError(f"{agent.name} needs {needs}, which a Learner lacks; use fastrl.learn")
        S = self.n_states = checks.whole_number("n_states", n_states)
        A = self.n_actions = checks.whole_number("n_actions", n_actions)
        H = self.horizon = checks.whole_number("horizon", horizon)
        staged = agent.staged(stationary=True)
        require_size(S, A, H if staged else None, 0)
        task = read_task({"horizon": H, "discount": discount, "available": available}, S, A, None)
        self.agent, self.seed, self.episodes = agent, checks.seed_or_entropy(seed), 0
        self.reward_bounds = checks.interval("reward_bounds", reward_bounds)
        for bound in self.reward_bounds:
            checks.real_number("a reward bound", bound, -1e100, 1e100)
        self._available = task.available
        if task.available is not None and not task.available.any(axis=1).all():
            state = task.available.any(axis=1).argmin()
            raise ValueError(
                f"state {state} has no available action; allow one, even if episodes end there"
            )
        bounds = derived_bounds(H, task.discount, self.reward_bounds, True, return_bounds)
        problem = Problem(
            S, A, H, task.discount, staged, True, self.reward_bounds, *bounds, task.available
        )
        floats = tables.floats_per_run(problem, 0) + agent.extra_floats(problem, 0)
        checks.require_memory(8 * floats, f"a Learner on {S:,} states", "shorten the horizon")

        # States are numbered as they are met, so that only the start of each table is touched.
        self._numbers: dict[int, int] = {}
        self._places: dict[tuple[int, int], int] = {}  # each outcome's place in its row
        self._slots_used, self._problem = 0, problem
        begin, end = np.zeros((2, problem.n_rows), np.uint32)
        pattern = Pattern(begin, end, np.zeros(64, np.uint32))
        planned, reachable = agent.model_pattern(problem, pattern), tables.everywhere(problem)
        self._tables, self._setup = new_tables(agent, problem, pattern, planned, reachable, 1)
        if agent.reads_state_numbers:
            self._numbers = {state: state for state in range(S)}
            open_states(agent, self._tables, self._setup, 0, S, task.available)
        self._seeds, self._entries = np.array([self.seed]), entries(agent.rule())
        self._steps: list[tuple[int, int, int, float, int, bool]] = []
        self._next_stage, self._acted = 0, False
        # The compiled functions are called directly: working out argument types would take longer.
        t, whole = numba.typeof(self._tables), numba.int64
        self._act = self._entries.act.compile((t, whole, whole, numba.boolean))
        self._finish = self._entries.finish.compile((t, numba.typeof(self._seeds), whole))
        self._finish(self._tables, self._seeds, 0)

    def act(self, state: int, stage: int) -> int:
        """The action to take in ``state``, ``stage`` steps into the episode."""
        number = self._numbers.get(state) if type(state) is int else None
        if number is None:
            number = self._number(self._index("state", state, self.n_states))
        if type(stage) is not int or not 0 <= stage < self.horizon:
            stage = self._index("stage", stage, self.horizon)
        opens, self._acted = not self._acted, True
        return self._act(self._tables, stage, number, opens)

    def observe(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, stage: int
    ) -> None:
        """Note one step. The agent learns from it when the episode ends."""
        index, (low, high) = self._index, self.reward_bounds
        state, action = (
            index("state", state, self.n_states),
            index("action", action, self.n_actions),
        )
        next_state, stage = (
            index("next_state", next_state, self.n_states),
            index("stage", stage, self.horizon),
        )
        if not low <= reward <= high:
            raise ValueError(
                f"state {state}, action {action} paid reward {reward}, outside reward_bounds "
                f"({low:g}, {high:g}); widen the bounds"
            )
        if self._available is not None and not self._available[state, action]:
            raise ValueError(
                f"action {action} is not available in state {state}; correct available"
            )
        if stage < self._next_stage:
            raise ValueError(
                f"stage {stage} comes after this episode's last step; call end_episode first"
            )
        self._next_stage = self.horizon if terminated else stage + 1
        self._steps.append((stage, state, action, float(reward), next_state, bool(terminated)))

    def end_episode(self) -> None:
        """Learn from the steps observed, and plan the next episode."""
        S, A, _, stage_rows, _ = self._tables.sizes
        steps = []
        for stage, state, action, reward, next_state, terminated in self._steps:
            number, successor = self._number(state), S if terminated else self._number(next_state)
            row = stage * stage_rows + number * A + action
            steps.append((0, stage, number, row, self._place(row, successor), reward, 0.0))
        t = self._tables
        trail = t.trail[: len(steps)]
        trail[:] = steps
        trail["slot"] += t.tally.pattern.begin[
            trail["row"]
        ]  # only now have the rows stopped moving
        t.clock[STEPS], self.episodes = len(steps), self.episodes + 1
        self._steps, self._next_stage, self._acted = [], 0, False
        self._finish(t, self._seeds, self.episodes)
        user_bonus.raise_any_fault(t)

    def policy(self) -> np.ndarray:
        """What it would now recommend, (H, S): no bonus, and untried pairs at v_min."""
        return recommend(self._problem, self._counts())

    def _counts(self) -> Counts:
        S, A, tally = self.n_states, self.n_actions, self._tables.tally
        counts = Counts(S, A, stages=self.horizon if self._problem.staged else None)
        if self._places:
            row, successor = np.array(list(self._places)).T
            count = tally.counts[
                tally.pattern.begin[row] + np.array(list(self._places.values())), 0
            ]
            states, ends = np.array(list(self._numbers)), successor == S
            given = (row // (S * A) * S + states[row // A % S]) * A + row % A
            counts.add_table(given, states[np.where(ends, 0, successor)], ends, count)
            counts.add_moments(given, count, tally.mean[row, 0])
        return counts

    @staticmethod
    def _index(name: str, value: Any, size: int) -> int:
        try:
            if 0 <= (whole := operator.index(value)) < size:
                return whole
        except TypeError:
            raise TypeError(f"{name} is {value!r}; pass an integer from 0 to {size - 1}") from None
        raise ValueError(f"{name} is {value}, which is out of range; use 0 to {size - 1}")

    def _number(self, state: int) -> int:
        if state not in self._numbers:
            number = self._numbers[state] = len(self._numbers)
            available = None if self._available is None else self._available[state : state + 1]
            open_states(self.agent, self._tables, self._setup, number, number + 1, available)
        return self._numbers[state]

    def _place(self, row: int, successor: int) -> int:
        """Where an outcome stands in its row. A full row moves to a place twice its size."""
        if (row, successor) not in self._places:
            begin, end, _, _ = self._tables.tally.pattern
            length = self._places[row, successor] = int(end[row] - begin[row])
            if length & (length - 1) == 0:
                self._move(row, length, max(1, 2 * length))
            self._tables.tally.pattern.successor[end[row]] = successor
            end[row] += 1
        return self._places[row, successor]

    def _move(self, row: int, length: int, room: int) -> None:
        if self._slots_used + room > self._tables.tally.counts.size:
            self._grow(2 * (self._slots_used + room))
        tally, model = self._tables.tally, self._tables.model
        begin, end, successor, _ = tally.pattern
        old, new = slice(begin[row], end[row]), slice(self._slots_used, self._slots_used + length)
        successor[new], tally.counts[new] = successor[old], tally.counts[old]
        if model.pattern is tally.pattern:
            model.weight[new] = model.weight[old]
        begin[row], end[row] = new.start, new.stop
        self._slots_used += room

    def _grow(self, slots: int) -> None:
        t = self._tables
        seen = t.tally.pattern._replace(successor=np.resize(t.tally.pattern.successor, slots))
        planned = self.agent.model_pattern(self._problem, seen)
        count, weight = LaneArray(slots, 1), LaneArray(len(planned.successor), 1)
        count[: t.tally.counts.size], weight[: t.model.weight.size] = (
            t.tally.counts[:],
            t.model.weight[:],
        )
        tally, model = (
            t.tally._replace(pattern=seen, counts=count),
            t.model._replace(pattern=planned, weight=weight),
        )
        self._tables = t._replace(tally=tally, model=model)
