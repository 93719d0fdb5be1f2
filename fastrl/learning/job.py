"""A job is one agent on one model; a block is some of its seeds, side by side in lanes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.lanes import LaneArray
from fastrl.learning.agent import Agent
from fastrl.learning.loop import REGRET, RETURNS, Score
from fastrl.learning.tables import STEP, Tally
from fastrl.model import MDP, Counts, Transitions
from fastrl.model.transitions import STEP_BYTES

_CHECKPOINTS = 1000
_SECONDS_PER_CALL = 0.05
_RECORDED_PER_CALL = 2**18
_RECORDING_BYTES = 3 * STEP_BYTES  # a step is held twice more while it is gathered


def checkpoints(episodes: int) -> np.ndarray:
    """Up to 1,000 episode numbers that look smooth on linear and on logarithmic axes."""
    if episodes <= _CHECKPOINTS:
        return np.arange(1, episodes + 1)
    even = np.arange(1, 501) * (episodes / 500)
    spaced = np.concatenate([np.geomspace(1, episodes, 500), even]).round().astype(np.int64)
    return np.unique(np.append(spaced[spaced < episodes], episodes))


class Job:
    """All that an agent's runs on one model share. Building one checks it and computes little."""

    optimal_value: float
    steps_per_episode: int
    work_per_episode: float  # outcomes visited, at worst
    bytes_per_run: int

    def __init__(
        self,
        mdp: MDP,
        agent: Agent,
        episodes: int,
        regret: str = "gaps",
        return_bounds: Any = "model",
        record: bool = False,
    ) -> None:
        self.mdp, self.agent, self.episodes = mdp, agent, episodes
        self.regret = checks.one_of("regret", regret, ("gaps", "exact"))
        self.return_bounds, self.record = (
            return_bounds,
            checks.one_of("record", record, (False, True)),
        )
        self.checkpoints = checkpoints(episodes)
        self.prepare()

    def prepare(self) -> None:
        """Refuse what the agent does not support, and size the job."""
        raise NotImplementedError

    def start(self, threads: int | None) -> None:
        """Solve the model and build what the blocks share."""
        raise NotImplementedError

    def block(self, seeds: list[int], lanes: int) -> "Block":
        raise NotImplementedError

    def recommend(self, counts: Counts) -> np.ndarray:
        raise NotImplementedError

    def policy_value(self, policy: np.ndarray) -> float:
        raise NotImplementedError

    def shared_bytes(self) -> int:
        return 16 * len(self.mdp.rows.successor)

    def recording_bytes(self) -> int:
        """What recording one run takes, at least."""
        steps = 1 if self.mdp.rows.terminates else self.steps_per_episode
        return self.record * _RECORDING_BYTES * steps * self.episodes

    def counts(self, slots: np.ndarray, count: np.ndarray, stages: int | None) -> Counts:
        """The counts of a run's slots, which repeat the model's for each stage counted apart."""
        rows = self.mdp.rows
        repeat, slots = np.divmod(slots, len(rows.successor))
        row = np.searchsorted(rows.indptr, slots, "right") - 1 + repeat * len(rows.reward)
        counts = Counts(self.mdp.n_states, self.mdp.n_actions, stages=stages)
        return counts.add_slots(self.mdp, slots, row, count)


class Block:
    stages: int | None = None  # how many are counted apart

    def __init__(self, job: Job, seeds: list[int], tally: Tally) -> None:
        lanes = tally.counts.width
        self.job, self.seeds, self.tally = job, np.array(seeds, np.int64), tally
        curves = LaneArray(2 * len(job.checkpoints), lanes)
        self.score = Score(LaneArray(3, lanes), job.checkpoints, curves, np.zeros(lanes, np.int64))
        self.recorded: list[list[np.ndarray]] = [[] for _ in seeds]
        self.seconds = 0.0

    def play(self, record: np.ndarray | None, first: int, last: int) -> int:
        """Play episodes ``first..last``, and return how many steps went into ``record``."""
        raise NotImplementedError

    def Q(self, lane: int) -> np.ndarray:
        raise NotImplementedError

    def run(self, tick: Callable[[int], Any] = int) -> "Block":
        """Play every episode in short calls; ``tick`` hears of each, and may raise to stop."""
        job, done, most = self.job, 0, self.job.episodes
        record, kept = None, 0
        if job.record:
            longest = job.steps_per_episode * len(self.seeds)
            most = min(most, 1 + _RECORDED_PER_CALL // longest)
            record = np.empty(most * longest, STEP)
        self.play(record, 0, 0)  # so that compiling is not timed
        # Planning can grow costly within a few episodes, so calls lengthen only by doubling.
        size = 1 + int(_SECONDS_PER_CALL * 1e9 / (job.work_per_episode * len(self.seeds)))
        while done < job.episodes:
            began, last = time.perf_counter(), min(done + min(size, most), job.episodes)
            steps = self.play(record, done, last)
            if record is not None:
                self._keep(record[:steps])
                kept += steps
                size_so_far = _RECORDING_BYTES * kept
                checks.require_memory(size_so_far, "recording", "record fewer episodes or seeds")
            took = time.perf_counter() - began
            self.seconds += took
            size = max(1, int((last - done) * min(2, _SECONDS_PER_CALL / max(took, 1e-9))))
            tick((last - done) * len(self.seeds))
            done = last
        return self

    def _keep(self, steps: np.ndarray) -> None:
        for lane, chunks in enumerate(self.recorded):
            mine = steps["lane"] == lane
            chunks.append(np.stack([steps[field][mine] for field in ("stage", "row", "slot")]))

    def curves(self, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """Cumulative regret and returns at the checkpoints."""
        return self.score.curves[REGRET::2, lane], self.score.curves[RETURNS::2, lane]

    def seen(self, lane: int) -> tuple[np.ndarray, np.ndarray, int | None]:
        """The arguments of ``Job.counts``, in memory that follows what was visited."""
        slots = np.flatnonzero(self.tally.counts[:, lane] > 0)
        return slots, self.tally.counts[slots, lane].astype(np.int64), self.stages

    def take_transitions(self, lane: int) -> Transitions:
        mdp, storage, rows = self.job.mdp, self.job.mdp.storage, self.job.mdp.rows
        stage, row, slot = np.concatenate(self.recorded[lane], axis=1)
        self.recorded[lane] = []
        row, slot = row % len(rows.reward), slot % len(rows.successor)
        reward = storage.reward_of(row, slot)
        episode, discount = (
            np.cumsum(stage == 0) - 1,
            mdp.discount if self.job.agent.episodic else 1,
        )
        indices = episode, stage, row // mdp.n_actions % mdp.n_states, row % mdp.n_actions
        return Transitions(
            *(column.astype(np.int32) for column in indices),  # type: ignore[call-arg]
            reward,
            storage.next_state[slot].astype(np.int32),
            rows.successor[slot] == mdp.n_states,
            np.bincount(episode, reward * discount**stage),
            int(self.seeds[lane]),
            mdp.task.names,
        )
