"""What a study is made of: cells, each one agent on one model, and their runs."""

from typing import NamedTuple

import numpy as np


class Request(NamedTuple):
    """What a family is asked for. None leaves the choice to the family."""

    states: int
    actions: int | None
    horizon: int | None
    seed: int

    def __str__(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in self._asdict().items() if v is not None)


class Key(NamedTuple):
    """What tells cells apart. The sizes are the model's actual ones."""

    agent: str
    states: int
    actions: int
    horizon: int | None
    model: int

    def order(self) -> tuple:
        return self.agent, self.actions, self.states, self.horizon or 0, self.model


class Cell(NamedTuple):
    key: Key
    request: Request
    digest: str  # of the model's contents
    identity: str  # of the agent
    unit: str  # "episodes" or "steps"
    memory: int  # bytes for the model and one run
    optimal_value: float
    smallest_gap: float | None  # None if every action is optimal
    value_span: float


class Runs(NamedTuple):
    """Finished runs of one cell."""

    seeds: np.ndarray
    blocks: np.ndarray  # the first seed of those that ran side by side, and so share one timing
    seconds: np.ndarray  # each run's share of its block's time
    regret: np.ndarray  # cumulative, (runs, checkpoints)
