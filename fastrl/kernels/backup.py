"""Bellman backups on a known model.

The kernels back up the stages and states that their ``team`` gives them. They index tables by the
stage modulo the table's length: a table of H + 1 stages serves backward induction, and a ring of a
few serves value iteration.
"""

from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import inline, kernel
from fastrl.kernels.machine import (
    ONE,
    dense_dot,
    four_at,
    index,
    multiply_add,
    opaque,
    prefetch,
    select,
    signed,
)
from fastrl.kernels.rows import Rows
from fastrl.kernels.team import Team, hand_in, take

_TWO, _THREE, _FOUR = index(2), index(3), index(4)
_LONG_ROW = index(16)
_CACHED_OUTCOMES, _AHEAD = 1_500_000, 24
LOWEST, HIGHEST, DRIFT = range(3)


class Bonus(NamedTuple):
    """Adds ``weight[h] * table[h, pair]`` to each backup, and clips values to ``low..high``."""

    table: np.ndarray  # (1 or H, S * A)
    weight: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Policy(NamedTuple):
    """One of the two is empty."""

    actions: np.ndarray  # int32 (1 or H, S)
    probabilities: np.ndarray  # (1 or H, S * A)


@inline
def action_value(rows: Rows, row: int, later: np.ndarray) -> float:
    """``r + discount * P @ later`` for one row."""
    slot, end = index(rows.indptr[index(row)]), index(rows.indptr[index(row) + ONE])
    p, successor, total = rows.probability, rows.successor, 0.0
    if end - slot >= _FOUR:
        if end - slot >= _LONG_ROW and end - slot == index(rows.n_states) and rows.ordered:
            total, slot = dense_dot(p, slot, later, rows.n_states), end
        while slot + _FOUR <= end:
            a, b, c, d = four_at(successor, slot)
            some = multiply_add(p[slot], later[a], p[slot + ONE] * later[b])
            some = multiply_add(p[slot + _TWO], later[c], some)
            total += multiply_add(p[slot + _THREE], later[d], some)
            slot = opaque(slot + _FOUR)
    while slot < end:
        total = multiply_add(p[slot], later[successor[slot]], total)
        slot = opaque(slot + ONE)
    return multiply_add(rows.discount, total, rows.reward[index(row)])


@kernel
def improve(
    rows: Rows,
    bonus: Bonus | None,
    V: np.ndarray,
    policy: np.ndarray,
    lead: np.ndarray,
    changes: np.ndarray,
    team: Team,
) -> None:
    """Fill ``V`` with greedy backups and ``policy`` with their actions.

    Actions are eliminated exactly. When V moves by a span of d, no action gains more than
    discount * d on another. ``changes[h % 2, piece]`` holds the least and greatest move of stage
    h and the drift, which is the sum of those gains. ``lead[s]`` is the drift at which the
    runner-up could have caught up; until then, only the leader is backed up.
    """
    S, A, uncached = rows.n_states, rows.n_actions, rows.successor.size > _CACHED_OUTCOMES
    for _ in range(team.quota):
        h, piece, first, last = take(team)
        if piece < 0:
            return
        later, now = V[(h + 1) % len(V)], V[h % len(V)]
        leader, chosen = policy[(h + 1) % len(policy)], policy[h % len(policy)]
        before, after = changes[(h + 1) % 2], changes[h % 2, piece]
        low, high = (0.0, 0.0) if rows.terminates else (np.inf, -np.inf)
        for other in range(len(before)):
            low = select(before[other, LOWEST] < low, before[other, LOWEST], low)
            high = select(before[other, HIGHEST] > high, before[other, HIGHEST], high)
        drift = before[0, DRIFT] + rows.discount * (high - low)
        limit = drift if bonus is None and rows.stages == 1 else np.inf
        low, high, first_row = np.inf, -np.inf, h % rows.stages * S * A
        for s in range(index(first), index(last)):
            pair = signed(s) * A
            if lead[s] > limit:
                action = signed(leader[s])
                if uncached and signed(s) + _AHEAD < last:
                    # The leaders' rows lie too irregularly for the CPU to see them coming.
                    ahead = signed(
                        rows.indptr[index(pair + _AHEAD * A + leader[s + index(_AHEAD)])]
                    )
                    prefetch(rows.probability, ahead)
                    prefetch(rows.probability, ahead + 8)
                    prefetch(rows.successor, ahead)
                best = action_value(rows, pair + action, later)
            else:
                best, second, action = -np.inf, -np.inf, 0
                for a in range(A):
                    q = action_value(rows, first_row + pair + a, later)
                    if bonus is not None:
                        q += bonus.weight[h] * bonus.table[h % len(bonus.table), index(pair + a)]
                    loser = q if q < best else best
                    second = loser if loser > second else second
                    action = select(q > best, a, action)
                    best = q if q > best else best
                lead[s] = drift + (best - second)
                if bonus is not None:
                    best = min(max(best, bonus.low[h]), bonus.high[h])
            now[s], chosen[s] = best, action
            move = best - later[s]
            low, high = (move if move < low else low), (move if move > high else high)
        after[LOWEST], after[HIGHEST], after[DRIFT] = low, high, drift
        hand_in(team)


@kernel
def follow(
    rows: Rows,
    actions: np.ndarray | None,
    probabilities: np.ndarray | None,
    V: np.ndarray,
    team: Team,
) -> None:
    """Fill ``V`` with backups under a policy: ``actions``, ``probabilities`` or, if there is
    one action, neither."""
    S, A = rows.n_states, rows.n_actions
    for _ in range(team.quota):
        h, piece, first, last = take(team)
        if piece < 0:
            return
        later, now = V[(h + 1) % len(V)], V[h % len(V)]
        first_row = h % rows.stages * S * A
        if actions is not None:
            chosen = actions[h % len(actions)]
            for s in range(index(first), index(last)):
                now[s] = action_value(rows, first_row + signed(s) * A + chosen[s], later)
        elif probabilities is not None:
            shares = probabilities[h % len(probabilities)]
            for s in range(first, last):
                total = 0.0
                for pair in range(index(s * A), index(s * A + A)):
                    if shares[pair] > 0:
                        total += shares[pair] * action_value(rows, index(first_row) + pair, later)
                now[s] = total
        else:
            for s in range(index(first), index(last)):
                now[s] = action_value(rows, index(first_row) + s, later)
        hand_in(team)


@kernel
def action_values(rows: Rows, later: np.ndarray, Q: np.ndarray, first: int, last: int) -> None:
    """Fill entries ``first..last`` of a flat (stages, S, A) ``Q``; stage h reads ``later[h]``."""
    pairs = rows.n_states * rows.n_actions
    for h in range(first // pairs, (last - 1) // pairs + 1):
        values, shift = later[h], (h % rows.stages - h) * pairs
        for entry in range(max(first, h * pairs), min(last, (h + 1) * pairs)):
            Q[index(entry)] = action_value(rows, entry + shift, values)


@kernel
def spread(
    rows: Rows,
    policy: Policy,
    mass: np.ndarray,
    occupancy: np.ndarray,
    team: Team,
) -> None:
    """Carry the state distribution ``mass[h % 2]`` forward, filling ``occupancy`` (H, S * A)."""
    S, A = rows.n_states, rows.n_actions
    actions, probabilities = policy
    for _ in range(team.quota):
        h, piece, first, last = take(team)
        if piece < 0:
            return
        now, later, visits = mass[h % 2], mass[(h + 1) % 2], occupancy[h]
        first_row, stage = h % rows.stages * S * A, h % (len(actions) + len(probabilities))
        for s in range(first, last):
            here, now[s] = now[s], 0.0
            if here == 0:
                continue
            low = s * A + actions[stage, s] if actions.size else s * A
            for pair in range(index(low), index(low + 1 if actions.size else low + A)):
                share = here if actions.size else here * probabilities[stage, pair]
                visits[pair], row = share, index(first_row) + pair
                slot, end = index(rows.indptr[row]), index(rows.indptr[row + ONE])
                while slot < end:
                    later[rows.successor[slot]] += share * rows.probability[slot]
                    slot = opaque(slot + ONE)
        hand_in(team)


@kernel
def extremes(
    rows: Rows,
    outcome_reward: np.ndarray,
    idle: np.ndarray,
    returns: np.ndarray,
    bounds: np.ndarray,
    team: Team,
) -> None:
    """Back up each state's least and greatest possible return, held in pairs in ``returns``.

    ``bounds[h, piece]`` gets their extremes over the states that are not ``idle``.
    """
    S, A = rows.n_states, rows.n_actions
    for _ in range(team.quota):
        h, piece, first, last = take(team)
        if piece < 0:
            return
        later, now = returns[(h + 1) % 2], returns[h % 2]
        first_cell, lowest, highest = h % rows.stages * S, np.inf, -np.inf
        for s in range(first, last):
            low, high = np.inf, -np.inf
            for row in range(index((first_cell + s) * A), index((first_cell + s + 1) * A)):
                slot, end = index(rows.indptr[row]), index(rows.indptr[row + ONE])
                while slot < end:
                    reward = outcome_reward[slot] if outcome_reward.size else rows.reward[row]
                    at = _TWO * rows.successor[slot]
                    least = reward + rows.discount * later[at]
                    most = reward + rows.discount * later[at + ONE]
                    low, high = (least if least < low else low), (most if most > high else high)
                    slot = opaque(slot + ONE)
            now[2 * s], now[2 * s + 1] = low, high
            if not idle[first_cell + s]:
                lowest = low if low < lowest else lowest
                highest = high if high > highest else highest
        bounds[h, piece, LOWEST], bounds[h, piece, HIGHEST] = lowest, highest
        hand_in(team)
