"""What a worker does: build a model, size it up, and run blocks of seeds on it."""

import contextlib
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.threads import thread_count
from fastrl.learning.agent import Agent
from fastrl.learning.job import Job
from fastrl.learning.runner import lay_out, new_job, unit
from fastrl.model import MDP
from fastrl.studies.families import Family
from fastrl.studies.hardness import Hardness, average_hardness, episodic_hardness
from fastrl.studies.records import Cell, Key, Request, Runs

Tick = Callable[[float], Any]

_KEPT_BYTES = 2**28  # models beyond this are built again when their turn comes
_SMALL_BYTES = 2**27
_PROBE_SECONDS = 0.25


class Sizing(NamedTuple):
    """How a cell is to be run."""

    cell: Cell
    lanes: int
    alone_on: int | None  # its threads, if memory is too short to run it beside other cells
    shared_bytes: int
    block_bytes: int
    work: float  # a rough cost of one episode, in outcomes visited


class Survey(NamedTuple):
    digest: str
    sizings: list[Sizing]


class Workshop:
    """All that a worker needs. ``threads`` is None if it runs one of an executor's tasks."""

    def __init__(
        self, family: Family, agents: dict[str, Agent], episodes: int, threads: int | None
    ) -> None:
        self.family, self.agents, self.episodes, self.threads = family, agents, episodes, threads
        # Taken here, where a resumed study takes them: on a worker, a function has fewer globals.
        self._identities = {name: agent.identity for name, agent in agents.items()}
        self._models: dict[Request, MDP] = {}
        self._room = _KEPT_BYTES if threads else 0

    def digest(self, request: Request, tick: Tick) -> str:
        return _digest(self.family.build(request))

    def survey(self, request: Request, seeds: int, models: int, tick: Tick) -> Survey:
        """Every refusal that a model or an agent can bring is raised here."""
        mdp, sizings = self.family.build(request), []
        jobs = {name: new_job(mdp, agent, self.episodes) for name, agent in self.agents.items()}
        layouts = {name: self._lay_out(job, seeds, models) for name, job in jobs.items()}
        digest = _digest(mdp)
        hardness: dict[bool, Hardness] = {}
        for name, job in jobs.items():
            agent, shared = job.agent, mdp.nbytes + job.shared_bytes()
            if agent.episodic not in hardness:
                measure = episodic_hardness if agent.episodic else average_hardness
                hardness[agent.episodic] = measure(mdp)
            key = Key(name, mdp.n_states, mdp.n_actions, mdp.horizon, request.seed)
            facts = digest, self._identities[name], unit(agent), int(shared + job.bytes_per_run)
            cell = Cell(key, request, *facts, *hardness[agent.episodic])
            lanes, alone_on = layouts[name]
            block_bytes = lanes * job.bytes_per_run
            sizings.append(Sizing(cell, lanes, alone_on, shared, block_bytes, _work(job)))
        if 3 * mdp.nbytes < self._room:  # sampling adds its tables
            self._models[request], self._room = mdp, self._room - 3 * mdp.nbytes
        return Survey(digest, sizings)

    def _lay_out(self, job: Job, seeds: int, models: int) -> tuple[int, int | None]:
        # Other models keep threads busy too, which leaves more seeds for each one's lanes.
        lanes = lay_out(job, seeds, -(-(self.threads or 1) // models)).lanes

        def crowded() -> bool:
            each = job.mdp.nbytes + job.shared_bytes() + lanes * job.bytes_per_run
            total = each * thread_count(self.threads)
            return total > _SMALL_BYTES and total > 0.7 * checks.available_memory()

        if self.threads and crowded():
            return lay_out(job, seeds, self.threads)[:2]
        while lanes > 1 and crowded():
            lanes //= 2
        return lanes, None

    def start(self, cell: Cell) -> Job:
        if (mdp := self._models.get(cell.request)) is None:
            mdp = self.family.build(cell.request)
            if _digest(mdp) != cell.digest:
                raise ValueError(
                    f"the family {self.family.name} built two different models for {cell.request}; "
                    "draw its random numbers from its seed, and give every worker the same code"
                )
        job = new_job(mdp, self.agents[cell.key.agent], self.episodes)
        job.start(self.threads or 1)
        return job

    def run(self, sizing: Sizing, blocks: list[list[int]], tick: Tick) -> list[Runs]:
        job = self.start(sizing.cell)
        checks.require_memory(sizing.block_bytes, "a worker's runs", "use fewer workers a machine")
        return [run_block(job, seeds, sizing.lanes, tick) for seeds in blocks]

    def time_block(self, sizing: Sizing, seeds: list[int], tick: Tick) -> float:
        """The seconds that a block would take, going by its first moments."""
        block, marks = self.start(sizing.cell).block(seeds, sizing.lanes), [(0.0, 0.0)]

        def mark(episodes: float) -> None:
            tick(0)
            marks.append((marks[-1][0] + episodes / len(seeds), block.seconds))
            if block.seconds > _PROBE_SECONDS:
                raise TimeoutError

        with contextlib.suppress(TimeoutError):
            block.run(mark)
        done, spent = marks[-1]
        before, spent_before = next(m for m in reversed(marks) if m[1] <= spent / 2)
        return spent + (self.episodes - done) * (spent - spent_before) / max(done - before, 1)


def run_block(job: Job, seeds: list[int], lanes: int, tick: Tick) -> Runs:
    block, n = job.block(seeds, lanes).run(tick), len(seeds)
    regret = np.array([block.curves(lane)[0] for lane in range(n)])
    return Runs(block.seeds, np.full(n, seeds[0]), np.full(n, block.seconds / n), regret)


def _work(job: Job) -> float:
    """The job's own figure is for a full plan, which these agents seldom or never make."""
    lazy = job.agent.kind in ("q-learning", "rmax", "e3")
    if lazy or getattr(job.agent, "replan", "episode") != "episode":
        return min(job.work_per_episode, 300 * job.steps_per_episode)
    return job.work_per_episode


def _digest(mdp: MDP) -> str:
    """Of all that a run depends on; labels are not part of it."""
    rows, storage = mdp.rows, mdp.storage
    task = mdp.n_states, mdp.n_actions, mdp.stages, mdp.horizon, float(mdp.discount)
    digest = hashlib.sha256(repr(task).encode())
    outcomes = rows.indptr, rows.successor, rows.probability, rows.reward, storage.outcome_reward
    for array in (*outcomes, storage.next_state, storage.idle, mdp.start):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]
