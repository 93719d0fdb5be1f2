"""Jobs and blocks for the agents that share the episode loop."""

from dataclasses import replace

import numpy as np

from fastrl import checks
from fastrl.kernels.lanes import LaneArray
from fastrl.learning import tables, user_bonus
from fastrl.learning.agent import new_tables, open_states
from fastrl.learning.job import Block, Job
from fastrl.learning.loop import entries
from fastrl.learning.problem import Problem, read_bounds
from fastrl.learning.recommend import recommend
from fastrl.learning.tables import Pattern
from fastrl.learning.world import Evaluation, new_world, reachable_states
from fastrl.model import Counts
from fastrl.model.outcomes import MAX_INDEX
from fastrl.planning import evaluate


class EpisodicJob(Job):
    def prepare(self) -> None:
        mdp, agent, rows = self.mdp, self.agent, self.mdp.rows
        H = self.steps_per_episode = mdp.require_horizon(agent.name)
        staged, available = agent.staged(mdp.stages is None), mdp.available
        self.problem = Problem(
            mdp.n_states,
            mdp.n_actions,
            H,
            mdp.discount,
            staged,
            rows.terminates,
            mdp.reward_bounds,
            np.empty(0),  # the return bounds wait until the job is known to fit
            np.empty(0),
            None if available.all() else available,
            self.episodes,
            rows.reward if agent.knows_rewards else None,
        )
        self.repeats = self.problem.stages // rows.stages
        self.slots = self.repeats * len(rows.successor)
        self.tile, padded = tables.tile_length(
            np.diff(rows.indptr), mdp.n_actions if agent.tiles else 1
        )
        floats = tables.floats_per_run(self.problem, self.slots + self.repeats * padded)
        self.extra_floats = agent.extra_floats(self.problem, self.slots)
        self.bytes_per_run = 8 * (floats + self.extra_floats + 2 * len(self.checkpoints))
        self.work_per_episode = H * (
            50 + (len(rows.successor) + 4 * len(rows.reward)) / rows.stages
        )

    def shared_bytes(self) -> int:
        cells = (self.problem.horizon + 1) * (self.mdp.n_states + 1)
        return super().shared_bytes() + 12 * cells + 16 * self.slots

    def start(self, threads: int | None) -> None:
        mdp, rows = self.mdp, self.mdp.rows
        if 2 * self.slots + self.extra_floats * self.agent.imagines > MAX_INDEX:
            raise checks.TooLargeError(f"{self.agent.name} would hold more than 2^31 outcomes")
        v_min, v_max = read_bounds(mdp, self.return_bounds)
        self.problem = replace(self.problem, v_min=v_min, v_max=v_max)
        self.agent.rule()  # a user's bonus that cannot be compiled is refused here
        self.world, self.reachable = new_world(mdp, threads), reachable_states(mdp)
        self.optimal_value = mdp.from_start(self.world.optimal[0])
        indptr, successor = rows.indptr, rows.successor
        if self.repeats > 1:
            starts = np.arange(self.repeats, dtype=np.uint32)[:, None] * np.uint32(len(successor))
            indptr = np.append(starts + indptr[:-1], np.uint32(self.slots))
            successor = np.tile(successor, self.repeats)
        self.seen = Pattern(indptr[:-1], indptr[1:], successor)
        self.planned = self.agent.model_pattern(self.problem, self.seen, self.tile)

    def block(self, seeds: list[int], lanes: int) -> Block:
        return _EpisodicBlock(self, seeds, lanes)

    def recommend(self, counts: Counts) -> np.ndarray:
        return recommend(self.problem, counts)

    def policy_value(self, policy: np.ndarray) -> float:
        return evaluate(self.mdp, policy).value


class _EpisodicBlock(Block):
    job: EpisodicJob

    def __init__(self, job: EpisodicJob, seeds: list[int], lanes: int) -> None:
        agent, problem, S = job.agent, job.problem, job.problem.n_states
        planned, reachable = job.planned, job.reachable
        if agent.imagines:
            planned, reachable = agent.model_pattern(problem, job.seen), tables.everywhere(problem)
        self.tables, setup = new_tables(agent, problem, job.seen, planned, reachable, lanes)
        open_states(agent, self.tables, setup, 0, S, problem.available)
        super().__init__(job, seeds, self.tables.tally)
        self.stages = problem.horizon if problem.staged else None
        self.evaluation = None
        if job.regret == "exact":
            values = LaneArray(2 * (S + 1), lanes)
            self.evaluation = Evaluation(
                job.optimal_value, job.mdp.start.copy(), job.reachable, values
            )
        self._entries = entries(agent.rule())

    def __getstate__(self) -> dict:
        return {**vars(self), "_entries": None}

    def play(self, record: np.ndarray | None, first: int, last: int) -> int:
        job, t = self.job, self.tables
        fixed = job.world, self.evaluation, t, self.seeds, job.agent.knows_rewards, self.score
        try:
            recorded = self._entries.play(*fixed, record, first, last)
        except IndexError as error:  # only a user's own code checks its indices
            raise ValueError(
                f"the bonus of {job.agent.name} failed: {error}; check its indexing"
            ) from error
        user_bonus.raise_any_fault(t)
        return recorded

    def Q(self, lane: int) -> np.ndarray:
        problem = self.job.problem
        checks.require_memory(8 * problem.n_estimates, "Q", "use policy(i) instead")
        Q = np.empty((problem.horizon, problem.n_states, problem.n_actions))
        t = self.tables._replace(reachable=tables.everywhere(problem))
        read_q = (self._entries or entries(self.job.agent.rule())).read_q
        read_q(t, self.seeds, self.job.episodes, lane, Q)
        return Q
