"""UCRL2 (Jaksch, Ortner and Auer, 2010): average reward, learned along one endless trajectory."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.jit import inline, kernel
from fastrl.kernels.lanes import LaneArray
from fastrl.kernels.random import UCRL2_STREAM, random_bits
from fastrl.kernels.sampling import Arrays, draw, reward_of
from fastrl.learning.agent import ModelBased
from fastrl.learning.job import Block, Job
from fastrl.learning.loop import REGRET, RETURNS, Score, note_checkpoint
from fastrl.learning.parts import choose, count
from fastrl.learning.recommend import recommend_stationary
from fastrl.learning.tables import STEP, Pattern, Tally, new_tally
from fastrl.model import MDP, Counts
from fastrl.planning import evaluate, solve

_STATE, _EPOCH_OPEN = range(2)


@dataclass(frozen=True)
class UCRL2(ModelBased):
    """Follows the policy of the most hopeful plausible model until some pair's count doubles.

    It ignores the horizon and the discount, and its regret is steps * gain - rewards.
    """

    kind = "ucrl2"
    episodic = False
    widest = 1  # runs start their epochs at different steps
    delta: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(delta=checks.real_number("delta", self.delta, 0, 1, strict=True))
        if self.pooled is False:
            raise ValueError("ucrl2 has no stages to count apart; leave out pooled")

    @property
    def guaranteed(self) -> bool:
        return True

    def job(self, mdp: MDP, steps: int, **options: Any) -> Job:
        return _Job(mdp, self, steps, **options)


class _Job(Job):
    def prepare(self) -> None:
        if self.mdp.rows.terminates or self.mdp.stages:
            found = "stage-dependent models" if self.mdp.stages else "termination"
            raise ValueError(f"ucrl2 does not support {found}; use an episodic agent such as ucbvi")
        if self.regret != "gaps" or not isinstance(self.return_bounds, str):
            raise ValueError(
                "ucrl2 has its own regret and no return bounds; leave out both options"
            )
        rows = self.mdp.rows
        self.steps_per_episode, self.work_per_episode = 1, 20 + 4 * rows.n_actions
        self.bytes_per_run = 12 * len(rows.successor) + 64 * len(rows.reward)

    def start(self, threads: int | None) -> None:
        try:
            self.optimal_value = solve(self.mdp, criterion="average", threads=threads).value
        except ValueError as error:
            reason = str(error).partition(";")[0]
            raise ValueError(
                f"ucrl2 does not support a model in which {reason}; use an episodic agent"
            ) from None

    def block(self, seeds: list[int], lanes: int) -> Block:
        return _Block(self, seeds, lanes)

    def recommend(self, counts: Counts) -> np.ndarray:
        return recommend_stationary(self.mdp, counts, self.agent.knows_rewards)

    def policy_value(self, policy: np.ndarray) -> float:
        return evaluate(self.mdp, policy, criterion="average").value


class _Memory(NamedTuple):
    tally: Tally
    Q: LaneArray  # each state's actions and then their best, with rewards scaled to [0, 1]
    allowance: np.ndarray  # how many more visits each pair may have in this epoch
    order: np.ndarray  # each row's slots, kept sorted by value
    values: np.ndarray
    status: np.ndarray
    tied: np.ndarray


class _Block(Block):
    def __init__(self, job: Any, seeds: list[int], lanes: int) -> None:
        rows, S, A = job.mdp.rows, job.mdp.n_states, job.mdp.n_actions
        pattern = Pattern(rows.indptr[:-1], rows.indptr[1:], rows.successor)
        super().__init__(job, seeds, new_tally(S * A, pattern, 1))
        order = np.arange(len(rows.successor), dtype=np.uint32)
        scratch = np.zeros(S), np.zeros(2, np.int64), np.zeros(A + 1, np.int64)
        self.memory = _Memory(
            self.tally, LaneArray(S * (A + 1), 1), np.zeros(S * A), order, *scratch
        )

    def play(self, record: np.ndarray | None, first: int, last: int) -> int:
        job, agent = self.job, self.job.agent
        settings = *job.mdp.reward_bounds, agent.delta, agent.known_rewards  # type: ignore[attr-defined]
        steps = np.empty(0, STEP) if record is None else record
        fixed = job.mdp.arrays, self.memory, settings, job.optimal_value, self.seeds[0], self.score
        done = first
        while True:  # long planning returns here, which lets Ctrl-C through
            done = _play(*fixed, steps[done - first :], done, last)
            if done == last:
                return last - first

    def Q(self, lane: int) -> np.ndarray:
        return self.memory.Q.values.reshape(self.job.mdp.n_states, -1)[:, :-1].copy()


@inline
def _hopeful_value(m: _Memory, row: int, movable: float, highest: float) -> float:
    """The mean value once ``movable`` mass goes from the worst successors to the best state."""
    if movable >= 1:
        return highest
    begin, end = np.int64(m.tally.pattern.begin[row]), np.int64(m.tally.pattern.end[row])
    successor, order = m.tally.pattern.successor, m.order
    for i in range(begin + 1, end):
        slot, j = order[i], i
        while j > begin and m.values[successor[order[j - 1]]] > m.values[successor[slot]]:
            order[j], j = order[j - 1], j - 1
        order[j] = slot
    total, share = movable * highest, 1 / m.tally.visits[row, 0]
    for i in range(begin, end):
        mass = m.tally.counts[order[i], 0] * share
        moved = min(mass, movable)
        total, movable = total + (mass - moved) * m.values[successor[order[i]]], movable - moved
    return total


@inline
def _plan(arrays: Arrays, m: _Memory, settings: tuple, t: int) -> None:
    """Extended value iteration at step ``t``, from zero."""
    rows, (low, high, delta, known_rewards) = arrays.rows, settings
    S, A, span = rows.n_states, rows.n_actions, high - low if high > low else 1.0
    reward_radius = math.sqrt(3.5 * math.log(2.0 * S * A * t / delta))
    row_radius = math.sqrt(14 * S * math.log(2.0 * A * t / delta))
    for state in range(S):
        m.values[state] = 0.0
    highest = 0.0
    while True:
        least, most = math.inf, -math.inf
        for state in range(S):
            best = -math.inf
            for action in range(A):
                row, value = state * A + action, -math.inf
                m.allowance[row] = max(1.0, m.tally.visits[row, 0])
                if rows.reward[row] > -math.inf:
                    root = 1 / math.sqrt(m.allowance[row])
                    reward = min(1.0, (m.tally.mean[row, 0] - low) / span + reward_radius * root)
                    reward = 1.0 if m.tally.visits[row, 0] == 0 else reward
                    reward = (rows.reward[row] - low) / span if known_rewards else reward
                    value = reward + _hopeful_value(m, row, row_radius * root / 2, highest)
                m.Q[state * (A + 1) + action, 0], best = value, max(best, value)
            m.Q[state * (A + 1) + A, 0] = best
            least, most = min(least, best - m.values[state]), max(most, best - m.values[state])
        if most - least < 1 / math.sqrt(t):
            return
        highest = -math.inf
        for state in range(S):
            m.values[state] = m.Q[state * (A + 1) + A, 0]
            highest = max(highest, m.values[state])


@kernel
def _play(
    arrays: Arrays,
    m: _Memory,
    settings: tuple,
    gain: float,
    seed: int,
    score: Score,
    record: np.ndarray,
    first: int,
    last: int,
) -> int:
    """Play from step ``first`` until ``last`` or until much has been planned; return the step."""
    rows, A, key = arrays.rows, arrays.rows.n_actions, random_bits(seed, UCRL2_STREAM)
    if first == 0:
        starts = arrays.start_alias
        m.status[_STATE] = draw(starts, 0, starts.size >> 2, random_bits(key, -1))[1]
    planned = 0
    for step in range(first, last):
        state, bits = m.status[_STATE], random_bits(key, 2 * step)
        row = state * A
        if m.status[_EPOCH_OPEN]:
            row += choose(m.Q, state * (A + 1), A, (0,), 0, 0.0, bits, m.tied)
        if not m.status[_EPOCH_OPEN] or m.allowance[row] == 0:
            if planned > 10**6:
                return step
            _plan(arrays, m, settings, step + 1)
            m.status[_EPOCH_OPEN], planned = 1, planned + rows.successor.size
            row = state * A + choose(
                m.Q, state * (A + 1), A, (0,), 0, 0.0, random_bits(bits, 0), m.tied
            )
        begin, end = np.int64(rows.indptr[row]), np.int64(rows.indptr[row + 1])
        slot, m.status[_STATE] = draw(
            arrays.alias, begin, end - begin, random_bits(key, 2 * step + 1)
        )
        reward = reward_of(arrays, row, slot)
        count(m.tally, row, slot, 0, reward)
        m.allowance[row] -= 1
        score.totals[RETURNS, 0] += reward
        score.totals[REGRET, 0] = (step + 1) * gain - score.totals[RETURNS, 0]
        if record.size:
            entry = record[step - first]
            entry.lane, entry.stage, entry.row, entry.slot = 0, step, row, slot
        note_checkpoint(score, 0, step + 1)
    return last
