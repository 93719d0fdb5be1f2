"""What learning returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastrl.learning.job import Block, Job
from fastrl.model import Counts, Transitions
from fastrl.text import format_table, mean_and_margin


class Ending(Protocol):
    """What one seed knew when it stopped."""

    def counts(self) -> Counts: ...
    def policy(self) -> np.ndarray: ...
    def policy_value(self) -> float: ...
    def Q(self) -> np.ndarray: ...


class BlockEnding:
    """Reads a lane of a finished block or, to save memory, keeps only the lane's counts."""

    def __init__(self, block: Block, lane: int, keep_block: bool) -> None:
        self._job: Job = block.job
        self._seed, self._lane = int(block.seeds[lane]), lane
        self._block: Any = block if keep_block else None
        self._seen = None if keep_block else block.seen(lane)

    def counts(self) -> Counts:
        return self._job.counts(*(self._seen or self._block.seen(self._lane)))

    def policy(self) -> np.ndarray:
        return self._job.recommend(self.counts())

    def policy_value(self) -> float:
        return self._job.policy_value(self.policy())

    def Q(self) -> np.ndarray:
        if self._block is None:  # a run depends on its seed alone, so it can be played again
            return self._job.block([self._seed], 1).run().Q(0)
        return self._block.Q(self._lane)


@dataclass(eq=False, repr=False)
class Run:
    """One agent's runs, one for each seed; ``i`` below is a position in ``seeds``.

    ``regret`` and ``returns`` are cumulative, (seeds, checkpoints), at the episode numbers in
    ``episodes``. For UCRL2 those are steps. ``seconds`` is wall time.
    """

    name: str
    seeds: list[int]
    episodes: np.ndarray
    regret: np.ndarray
    returns: np.ndarray
    seconds: float
    optimal_value: float
    guaranteed: bool
    unit: str  # "episodes" or "steps"
    transitions: list[Transitions] | None  # if recorded
    _endings: Sequence[Ending] = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"Run({self.name!r}, seeds={len(self.seeds)}, {self.unit}={self.episodes[-1]}, "
            f"regret={self.regret[:, -1].mean():.6g})"
        )

    @property
    def episodes_per_second(self) -> float:
        """Summed over seeds."""
        return len(self.seeds) * int(self.episodes[-1]) / self.seconds

    @cached_property
    def policy_values(self) -> np.ndarray:
        """The true value of each seed's recommended policy."""
        return np.array([ending.policy_value() for ending in self._endings])

    def policy(self, i: int = 0) -> np.ndarray:
        """What run i would now recommend, (H, S): no bonus, and untried pairs at v_min."""
        return self._ending(i).policy()

    def Q(self, i: int = 0) -> np.ndarray:
        """The table (H, S, A) that run i would act on next; -inf where unavailable."""
        return self._ending(i).Q()

    def counts(self, i: int = 0) -> Counts:
        return self._ending(i).counts()

    def _ending(self, i: int) -> Ending:
        if not -len(self.seeds) <= i < len(self.seeds):
            raise IndexError(
                f"there is no run {i}; pass a position in seeds, 0 to {len(self.seeds) - 1}"
            )
        return self._endings[i]


class Comparison(dict[str, Run]):
    """Runs by name. It prints as a table."""

    def __repr__(self) -> str:
        rows: list[list[Any]] = []
        for name, run in self.items():
            regret, margin = mean_and_margin(run.regret[:, -1])
            rows.append(
                [
                    name,
                    f"{regret:,.1f}" + f" ± {margin:,.1f}" * (len(run.seeds) > 1),
                    f"{run.policy_values.mean():.6g}",
                    f"{run.optimal_value:.6g}",
                    f"{run.episodes_per_second:,.0f}",
                    "" if run.guaranteed else "no guarantee",
                ]
            )
        speed = " or ".join(sorted({run.unit for run in self.values()})) + "/s"
        return format_table(["agent", "regret", "policy value", "optimum", speed, ""], rows)
