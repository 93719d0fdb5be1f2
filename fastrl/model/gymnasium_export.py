"""A model played as a Gymnasium environment."""

import warnings
from bisect import bisect_right
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from fastrl.model.task import Task
from fastrl.model.validation import Storage


class TabularEnv(gym.Env):
    """Observations and actions are indices; ``info["action_mask"]`` marks the available actions."""

    def __init__(self, task: Task, storage: Storage, stages: int | None) -> None:
        self._task, self._storage, self._stages = task, storage, stages
        self.observation_space = gym.spaces.Discrete(task.names.n_states)
        self.action_space = gym.spaces.Discrete(task.names.n_actions)
        self.initial_state_distrib = task.start
        self.spec = EnvSpec(
            "TabularEnv",
            f"{__name__}:TabularEnv",
            max_episode_steps=task.horizon,
            kwargs={"task": task, "storage": storage, "stages": stages},
        )
        self._starts = task.start.cumsum()
        self._masks = (storage.rows.reward > -np.inf).reshape(-1, task.names.n_actions)
        self._state: int | None = None
        self._stage = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._stage = self._draw(self._starts), 0
        return self._state, self._info(self._state)

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gym.error.ResetNeeded("no episode is under way; call reset")
        names, rows, cell = self._task.names, self._storage.rows, self._cell(self._state)
        if not self.action_space.contains(action):
            raise ValueError(f"action {action!r} is out of range; use 0 to {names.n_actions - 1}")
        if not self._masks[cell, action]:
            # Gymnasium requires every action of the space to work. This changes no optimal value.
            message = "an action outside info['action_mask'] plays the first available one"
            warnings.warn(message, stacklevel=2)
            action = self._masks[cell].argmax()
        row = cell * names.n_actions + int(action)
        begin, end = rows.indptr[row : row + 2].tolist()
        slot = begin + self._draw(rows.probability[begin:end].cumsum())
        _, state, reward, terminated = self._outcome(row, slot)
        self._stage += 1
        truncated = self._stage == self._task.horizon and not terminated
        self._state = None if terminated or truncated else state
        return state, reward, terminated, truncated, self._info(state)

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The transition table, in the form of Gymnasium's toy-text environments."""
        if self._stages is not None:
            raise AttributeError("a stage-dependent model has no table P")
        indptr = self._storage.rows.indptr.tolist()
        table: dict[int, Any] = {state: {} for state in range(self._task.names.n_states)}
        for row in range(len(indptr) - 1):
            state, action = divmod(row, self._task.names.n_actions)
            table[state][action] = [self._outcome(row, j) for j in range(*indptr[row : row + 2])]
        return table

    def _outcome(self, row: int, slot: int) -> tuple[float, int, float, bool]:
        storage, rows = self._storage, self._storage.rows
        reward = storage.reward_of(row, slot)
        # Gymnasium forbids truncating the first step, so a one-step episode terminates.
        ends = bool(rows.successor[slot] == rows.n_states) or self._task.horizon == 1
        return float(rows.probability[slot]), int(storage.next_state[slot]), float(reward), ends

    def _cell(self, state: int) -> int:
        return self._stage % (self._stages or 1) * self._task.names.n_states + state

    def _draw(self, cumulative: Any) -> int:
        return bisect_right(cumulative, self.np_random.random() * cumulative[-1])

    def _info(self, state: int) -> dict[str, Any]:
        return {"action_mask": self._masks[self._cell(state)].astype(np.int8)}
