"""Drawing outcomes in constant time by Walker's alias method, and rolling out policies."""

from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import inline, kernel
from fastrl.kernels.machine import ONE, index, multiply_high, prefetch, select, signed
from fastrl.kernels.random import ROLLOUT_STREAM, random_bits
from fastrl.kernels.rows import Rows
from fastrl.kernels.threads import over_range

# An alias entry holds both candidates' values, so that a draw touches one cache line.
_THRESHOLD, _OTHER_SLOT, _OWN_VALUE, _OTHER_VALUE = range(4)
ALIAS_BYTES = 16
_WALKERS = 32


class Arrays(NamedTuple):
    """A model with all that sampling needs."""

    rows: Rows
    alias: np.ndarray
    start_alias: np.ndarray
    outcome_reward: np.ndarray  # empty if every outcome pays its row's mean
    next_state: np.ndarray  # the successor, or where a terminating outcome lands


class Steps(NamedTuple):
    """The columns that a rollout writes."""

    episode: np.ndarray
    stage: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray


def alias_table(indptr: np.ndarray, values: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """A table from which ``draw`` picks among each row's ``values``, to a resolution of 2^-32."""
    table = np.empty(4 * len(values), np.uint32)
    longest = int(np.diff(indptr).max())

    def fill(first: int, last: int) -> None:
        scratch = np.empty(longest), np.empty(longest, np.int64)
        _fill_alias(indptr, values, probability, table, *scratch, first, last)

    over_range(fill, (), len(indptr) - 1, 10 * len(values))
    return table


@kernel
def _fill_alias(
    indptr: np.ndarray,
    values: np.ndarray,
    probability: np.ndarray,
    table: np.ndarray,
    mass: np.ndarray,
    queue: np.ndarray,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        begin = signed(indptr[row])
        length = indptr[row + 1] - begin
        light, heavy = 0, length  # light slots fill the queue from the left, heavy from the right
        for i in range(length):
            entry = 4 * (begin + i)
            table[entry + _THRESHOLD], table[entry + _OTHER_SLOT] = 0, begin + i
            table[entry + _OWN_VALUE] = table[entry + _OTHER_VALUE] = values[begin + i]
            mass[i] = probability[begin + i] * length
            queue[light] = queue[heavy - 1] = i
            light += mass[i] < 1
            heavy -= mass[i] >= 1
        for position in range(length):
            if position >= heavy or heavy == length:
                break
            taker, giver = queue[position], queue[heavy]
            entry = 4 * (begin + taker)
            table[entry + _THRESHOLD] = signed(mass[taker] * 2.0**32)
            table[entry + _OTHER_SLOT] = begin + giver
            table[entry + _OTHER_VALUE] = values[begin + giver]
            mass[giver] -= 1 - mass[taker]
            heavy += mass[giver] < 1


@inline
def draw(table: np.ndarray, begin: int, length: int, bits: np.uint64) -> tuple[int, int]:
    """The slot and the value that ``bits`` pick among ``length`` slots from ``begin``."""
    slot = index(begin) + multiply_high(bits, length)
    entry = index(4) * slot
    own = (bits * index(length)) >> index(32) < table[entry + index(_THRESHOLD)]
    value = table[entry + index(_OTHER_VALUE) - index(own)]
    return select(own, signed(slot), table[entry + index(_OTHER_SLOT)]), signed(value)


@inline
def reward_of(arrays: Arrays, row: int, slot: int) -> float:
    if arrays.outcome_reward.size:
        return arrays.outcome_reward[index(slot)]
    return arrays.rows.reward[index(row)]


@kernel
def walk(
    arrays: Arrays,
    actions: np.ndarray,
    action_alias: np.ndarray,
    policy_stride: int,
    seed: int,
    max_steps: int,
    offsets: np.ndarray,
    steps: Steps,
    returns: np.ndarray,
    walkers: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Play episodes ``first..last`` by ``actions`` or, if that is empty, by ``action_alias``.

    Episode e is written from ``offsets[e]`` on. If ``steps`` is empty, its length goes to
    ``offsets[e + 1]`` instead. Many episodes advance in turn, so that their cache misses overlap.
    """
    rows, writing = arrays.rows, steps.state.size > 0
    S, A = rows.n_states, rows.n_actions
    episode, key, state, row, bits = walkers[0], walkers[1], walkers[2], walkers[3], walkers[4]
    for batch in range(first, last, _WALKERS):
        live = min(_WALKERS, last - batch)
        for w in range(live):
            episode[w], key[w] = (
                batch + w,
                random_bits(random_bits(seed, ROLLOUT_STREAM), batch + w),
            )
            starts = arrays.start_alias.size // 4
            state[w] = draw(arrays.start_alias, 0, starts, random_bits(key[w], -1))[1]
        weight, stage = 1.0, 0
        while live and stage < max_steps:
            first_row = stage * S * A if rows.stages > 1 else 0
            for w in range(live):
                cell = stage * policy_stride + state[w]
                if actions.size:
                    action = signed(actions[index(cell)])
                else:
                    action = draw(action_alias, cell * A, A, random_bits(key[w], 2 * stage + 1))[1]
                row[w] = first_row + state[w] * A + action
                prefetch(rows.indptr, row[w])
                prefetch(rows.reward, row[w])
            for w in range(live):
                begin, end = rows.indptr[index(row[w])], rows.indptr[index(row[w]) + ONE]
                bits[w] = random_bits(key[w], 2 * stage)
                prefetch(arrays.alias, 4 * signed(begin + multiply_high(bits[w], end - begin)))
            kept = 0
            for w in range(live):
                begin, end = rows.indptr[index(row[w])], rows.indptr[index(row[w]) + ONE]
                slot, successor = draw(arrays.alias, begin, end - begin, index(bits[w]))
                e, ended = index(episode[w]), successor == S
                if writing:
                    at, reward = index(offsets[e] + stage), reward_of(arrays, row[w], slot)
                    steps.action[at], steps.reward[at] = row[w] - first_row - state[w] * A, reward
                    steps.state[at] = state[w]
                    returns[e] += weight * reward
                    if ended or stage + 1 == max_steps:
                        steps.next_state[at] = (
                            arrays.next_state[index(slot)] if ended else successor
                        )
                        steps.terminated[at] = ended
                else:
                    offsets[e + ONE] = stage + 1
                episode[index(kept)], key[index(kept)] = episode[w], key[w]
                state[index(kept)] = successor
                kept += not ended
            live, weight, stage = kept, weight * rows.discount, stage + 1
        if writing:
            for e in range(batch, min(batch + _WALKERS, last)):
                begin, end = index(offsets[e]), index(offsets[e + 1])
                for at in range(begin, end):
                    steps.episode[at], steps.stage[at] = e, at - begin
                for at in range(begin, end - ONE):
                    steps.next_state[at] = steps.state[at + ONE]


def walker_scratch() -> np.ndarray:
    return np.empty((5, _WALKERS), np.int64)
