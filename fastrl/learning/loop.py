"""The one episode loop, compiled for each agent's rule and each lane width."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.backup import action_value
from fastrl.kernels.jit import Compiled, inline, kernel
from fastrl.kernels.lanes import LaneArray, in_any_lane, maximum, where
from fastrl.kernels.machine import ONE, index
from fastrl.kernels.random import EPISODE_STREAM, random_bits
from fastrl.kernels.sampling import draw, reward_of
from fastrl.learning import parts
from fastrl.learning.parts import SCRAMBLE, choose, recall
from fastrl.learning.tables import ROUND, STEPS, Tables
from fastrl.learning.world import Evaluation, World, policy_value

# Draw h of an episode's stream picks stage h's action and outcome.
START_DRAW, AGENT_DRAW = -1, -2


@inline
def _begin_plainly(t: Tables, lane: int, state: int) -> None:
    pass


class Rule(NamedTuple):
    """An agent's behaviour, as ``inline`` functions; ``parts`` has the usual ones."""

    q: Compiled  # (t, h, rows): a tile of rows' values in every lane
    refresh: Compiled  # (t, row, lanes): update one row of the model from the tally
    prepare: Compiled = parts.replan  # (q, t): before an episode; whether the policy may differ
    absorb: Compiled = parts.absorb  # (refresh, t): after an episode
    begin: Compiled = _begin_plainly  # (t, lane, state): on seeing the first state
    value: Compiled = policy_value  # (q, t, rows, evaluation): the policy's true value
    report: Compiled | None = None  # (q, t): in place of `prepare`, before Q is read out


class Score(NamedTuple):
    """Running totals by lane, and their copies at the checkpoints."""

    totals: LaneArray  # REGRET, RETURNS, and the exact LOSS of the policy now in force
    checkpoints: np.ndarray
    curves: LaneArray  # REGRET and RETURNS for each checkpoint
    due: np.ndarray  # each lane's next checkpoint


REGRET, RETURNS, LOSS = range(3)


class Entries(NamedTuple):
    play: Compiled  # whole episodes in a known world
    act: Any  # one step of a live episode
    finish: Any  # the end of a live episode
    read_q: Compiled


@inline
def note_checkpoint(score: Score, lane: int, done: float) -> None:
    due = score.due[lane]
    if score.checkpoints[due] == done:
        score.curves[2 * due + REGRET, lane] = score.totals[REGRET, lane]
        score.curves[2 * due + RETURNS, lane] = score.totals[RETURNS, lane]
        score.due[lane] += 1


@inline
def _open_round(t: Tables, seeds: np.ndarray, last: int) -> int:
    """Begin an episode in each lane that can, list them on the trail, and return how many.

    Lanes that wait for a plan sit out until no other can play.
    """
    if not in_any_lane(where(t.waiting[0] > 0.0, last, t.episode[0]) < last):
        t.waiting[0] = 0.0
    t.clock[ROUND] += 1
    playing = 0
    for lane in range(seeds.size):
        if t.episode[0, lane] < last and not t.waiting[0, lane]:
            t.keys[lane] = random_bits(
                random_bits(seeds[lane], EPISODE_STREAM), int(t.episode[0, lane])
            )
            t.episode[0, lane] += 1
            t.trail[playing].lane = lane
            playing += 1
    return playing


@inline
def _open_episode(t: Tables, seeds: np.ndarray, episode: int) -> None:
    t.episode[0], t.waiting[0] = episode, 0.0
    _open_round(t, seeds, episode + 1)


@inline
def _take_action(
    q: Compiled, t: Tables, step: Any, lane: int, h: int, state: int, bits: Any
) -> int:
    """Choose an action, and start the step's record."""
    A, at = t.sizes.n_actions, recall(q, t, h, state)
    tile = t.model.pattern.tile
    action = choose(t.memo.Q, at, A, tile, lane, t.epsilon[0], bits * SCRAMBLE, t.scratch)
    step.lane, step.stage, step.state, step.best = lane, h, state, t.memo.Q[at + A, lane]
    step.row = h * t.sizes.stage_rows + state * A + action
    return action


@functools.lru_cache(64)
def entries(rule: Rule) -> Entries:
    q, refresh, prepare, absorb, begin, value, report = rule
    report = report or prepare

    def play(
        world: World,
        evaluation: Evaluation | None,
        t: Tables,
        seeds: np.ndarray,
        known_rewards: bool,
        score: Score,
        record: np.ndarray | None,
        first: int,
        last: int,
    ) -> int:
        """Play episodes ``first..last``, and return how many steps went into ``record``."""
        arrays, rows, trail, totals = world.arrays, world.arrays.rows, t.trail, score.totals
        S, A, H, _, discount = t.sizes
        t.episode[0], recorded = last, 0
        for lane in range(seeds.size):
            t.episode[0, lane] = first
        while True:
            playing, changed = _open_round(t, seeds, last), False
            if playing == 0:
                return recorded
            if not in_any_lane(t.waiting[0] > 0.0):
                changed = prepare(q, t)
            if evaluation is not None:  # noqa: SIM102 - Numba prunes only a test that stands alone
                if changed:
                    worth = value(q, t, rows, evaluation)
                    totals[LOSS] = maximum(evaluation.optimal_value - worth, 0.0)

            # The trail is also the queue: a lane that goes on leaves its next step at the end.
            for i in range(playing):
                lane = trail[i].lane
                bits = random_bits(t.keys[lane], START_DRAW)
                state = draw(arrays.start_alias, 0, arrays.start_alias.size >> 2, bits)[1]
                trail[i].state = state
                begin(t, lane, state)
            taken, queued, weight = index(0), index(playing), 1.0
            for h in range(H):
                first_row = h * S * A if rows.stages > 1 else 0
                stage_end = queued
                while taken < stage_end:
                    step = trail[taken]
                    lane, state = step.lane, step.state
                    bits = random_bits(t.keys[index(lane)], h)
                    row = index(
                        first_row + state * A + _take_action(q, t, step, lane, h, state, bits)
                    )
                    low, high = np.int64(rows.indptr[row]), np.int64(rows.indptr[row + ONE])
                    slot, successor = draw(arrays.alias, low, high - low, bits)
                    reward = reward_of(arrays, row, slot)
                    step.slot = t.tally.pattern.begin[index(step.row)] + (slot - low)
                    step.reward = rows.reward[row] if known_rewards else reward
                    totals[RETURNS, lane] += weight * reward
                    if evaluation is None:
                        if world.gaps.size:
                            gap = world.gaps[index(h * S * A - first_row) + row]
                        else:
                            gap = world.optimal[h, state] - action_value(
                                rows, row, world.optimal[h + 1]
                            )
                        totals[REGRET, lane] += weight * (gap if gap > 0 else 0.0)
                    trail[queued].lane, trail[queued].state = lane, successor
                    taken, queued = taken + ONE, queued + index(successor != S)
                if taken == queued:
                    break
                weight *= discount
            t.clock[STEPS] = taken

            if record is not None:
                for i in range(taken):
                    record[recorded] = trail[i]
                    recorded += 1
            absorb(refresh, t)
            for i in range(playing):
                lane = trail[i].lane
                if evaluation is not None:
                    totals[REGRET, lane] += totals[LOSS, lane]
                note_checkpoint(score, lane, t.episode[0, lane])

    def act(t: Tables, h: int, state: int, opens: bool) -> int:
        if opens:
            begin(t, 0, state)
        return _take_action(q, t, t.trail[t.trail.size - 1], 0, h, state, random_bits(t.keys[0], h))

    def finish(t: Tables, seeds: np.ndarray, episode: int) -> None:
        """Learn from the trail, and get ready for ``episode``."""
        for i in range(t.clock[STEPS]):
            step = t.trail[i]
            step.best = t.memo.Q[recall(q, t, step.stage, step.state) + t.sizes.n_actions, 0]
        absorb(refresh, t)
        _open_episode(t, seeds, episode)
        prepare(q, t)

    def read_q(t: Tables, seeds: np.ndarray, episode: int, lane: int, Q: np.ndarray) -> None:
        _open_episode(t, seeds, episode)
        t.plan.stale[0] = True
        report(q, t)
        for h in range(Q.shape[0]):
            for state in range(Q.shape[1]):
                at = recall(q, t, h, state)
                for action in range(Q.shape[2]):
                    Q[h, state, action] = min(t.memo.Q[at + action, lane], t.plan.ceiling[h])

    names = [f"{part.__module__}.{part.__qualname__}" for part in rule if part]
    closed = any("<locals>" in name for name in names)  # a user's code cannot be cached
    variant = str(names) + str(id(rule)) * closed
    return Entries(
        *(kernel(f, variant=variant, cache=not closed) for f in (play, act, finish, read_q))
    )
