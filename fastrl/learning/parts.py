"""The compiled parts from which agents' rules are made. ``t`` is always the learner's ``Tables``.

A rule's ``q(t, h, rows)`` gives a tile of rows' values in every lane. Its
``refresh(t, row, lanes)`` brings one row of the model up to date in the lanes that a mask picks.
"""

from typing import Any

import numpy as np

from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import (
    LaneArray,
    Lanes,
    Span,
    absolute,
    first_of,
    fma,
    gather,
    greatest,
    in_any_lane,
    log,
    maximum,
    minimum,
    span,
    splat,
    sqrt,
    where,
)
from fastrl.kernels.machine import (
    ONE,
    index,
    lowest_bit,
    multiply_add,
    multiply_high,
    opaque,
    select,
)
from fastrl.learning.tables import ROUND, STEPS, VERSION, Model, Plan, Tables, Tally

# Values this close, relative to the best, are tied: only rounding parts them.
TIE = 1e-12
# Multiplying by this gives bits that are as good as independent (Steele and Vigna, 2022).
SCRAMBLE = np.uint64(0xD1342543DE82EF95)


@inline
def expected(model: Model, rows: Span, V: LaneArray, later: int) -> Lanes:
    """The rows' weights times ``V``, whose stage begins at ``later``."""
    begin, end, successor, tile = model.pattern
    slot, stop = index(begin[first_of(rows)]), index(end[first_of(rows)])
    total = splat(model.reward[rows], 0.0)
    while slot < stop:
        slots = span(tile, slot)
        total = fma(model.weight[slots], gather(V, later, successor, slots), total)
        slot = opaque(slot + index(len(tile)))
    return total


@inline
def moments(t: Tables, h: int, rows: Span) -> tuple[Lanes, Lanes]:
    """The mean and standard deviation of ``discount * V[h + 1]`` under the rows' weights."""
    model, V, later = t.model, t.plan.V, (h + 1) * (t.sizes.n_states + 1)
    begin, end, successor, tile = model.pattern
    slot, stop = index(begin[first_of(rows)]), index(end[first_of(rows)])
    mean = expected(model, rows, V, later)
    variance = splat(mean, 0.0)
    while slot < stop:
        slots = span(tile, slot)
        deviation = gather(V, later, successor, slots) - mean
        variance = fma(model.weight[slots] * deviation, deviation, variance)
        slot = opaque(slot + index(len(tile)))
    return mean * t.sizes.discount, sqrt(variance) * t.sizes.discount


@inline
def plain_q(t: Tables, h: int, rows: Span) -> Lanes:
    later = expected(t.model, rows, t.plan.V, (h + 1) * (t.sizes.n_states + 1))
    return fma(later, t.sizes.discount, t.model.reward[rows])


@inline
def optimistic_q(t: Tables, h: int, rows: Span) -> Lanes:
    later = expected(t.model, rows, t.plan.V, (h + 1) * (t.sizes.n_states + 1))
    now = fma(t.model.radius[rows], t.model.width[index(h)], t.model.reward[rows])
    return fma(later, t.sizes.discount, now)


@inline
def tabled_q(t: Tables, h: int, rows: Span) -> Lanes:
    """Adds ``own.bonus``, a table with an entry for every stage and pair."""
    S, A, _, stage_rows, _ = t.sizes
    at = np.int64(first_of(rows)) + h * (S * A - stage_rows)
    return plain_q(t, h, rows) + t.own.bonus[span(t.model.pattern.tile, at)]


@inline
def forget(t: Tables) -> None:
    """Outdate all that the memo holds."""
    t.clock[VERSION] += t.sizes.horizon * t.sizes.n_states


@inline
def back_up(q: Compiled, t: Tables, h: int, state: int, at: int, ceiling: float) -> Lanes:
    """Write a state's action values, and then its own, to the memo from ``at``."""
    _, A, _, stage_rows, _ = t.sizes
    Q, tile = t.memo.Q, t.model.pattern.tile
    row, last, best = h * stage_rows + state * A, at + A, splat(Q, -np.inf)
    while True:
        values = q(t, h, span(tile, row))
        Q[span(tile, at)], best = values, maximum(greatest(values, Q), best)
        row, at = row + len(tile), opaque(at + len(tile))
        if at == last:
            break
    best = Q[at] = minimum(best, ceiling)
    return best


@inline
def recall(q: Compiled, t: Tables, h: int, state: int) -> int:
    """Where the memo holds a state's action values, having computed them if it did not."""
    cell, tags = h * t.sizes.n_states + state, t.memo.tags
    entry = cell & (tags.size - 1)
    at, tag = entry * (t.sizes.n_actions + 1), t.clock[VERSION] + cell
    if tags[index(entry)] != tag:
        tags[index(entry)] = tag
        back_up(q, t, h, state, at, t.plan.ceiling[index(h)])
    return at


@inline
def sweep(q: Compiled, t: Tables, plan: Plan) -> bool:
    """Backward induction, if ``plan`` is stale. Stage 0 waits until it is asked for."""
    if not plan.stale[0]:
        return False
    plan.stale[0] = False
    forget(t)
    S, A, H, stage_rows, _ = t.sizes
    tags, words = t.memo.tags, (S + 63) >> 6
    memo_stride, awake_stride = A + 1 if tags.size > 1 else 0, words if stage_rows else 0
    for h in range(H - 1, 0, -1):
        ceiling = plan.ceiling[index(h)]
        for word in range(words):
            bits = plan.awake[index(h * awake_stride + word)] & t.reachable[index(h * words + word)]
            if memo_stride:
                cell, version = h * S + 64 * word, t.clock[VERSION]
                for i in range(min(64, S - 64 * word)):
                    tags[index(cell + i)] = version + cell + i if bits >> index(i) & ONE else -1
            while bits:
                state = 64 * word + lowest_bit(bits)
                at = (h * S + state) * memo_stride
                plan.V[h * (S + 1) + state] = back_up(q, t, h, state, at, ceiling)
                bits &= bits - ONE
    return True


@inline
def replan(q: Compiled, t: Tables) -> bool:
    return sweep(q, t, t.plan)


@inline
def keep_values(q: Compiled, t: Tables) -> bool:
    """For agents that change V as they go, and never plan."""
    forget(t)
    return True


@inline
def choose(
    Q: LaneArray, at: int, A: int, tile: tuple, lane: int, epsilon: float, bits: Any, tied: Any
) -> int:
    """Uniformly among the best actions or, with probability ``epsilon``, among the available."""
    best = Q[at + A, lane]
    least = multiply_add(abs(best), -TIE, best)
    if epsilon > 0:
        least = select(np.int64(bits * SCRAMBLE >> index(11)) < epsilon * 2.0**53, -1e308, least)
    count, first, last = index(0), 0, 0
    while True:
        for i in range(len(tile)):
            among = Q[at + first + i, lane] >= least
            tied[count], last = first + i, select(among, first + i, last)
            count += index(among)
        first = opaque(first + len(tile))
        if first == A:
            return last if count == 1 else tied[multiply_high(bits, count)]


@inline
def ties(value: Lanes, best: Lanes) -> Lanes:
    """The lanes in which ``choose`` counts ``value`` among the best."""
    return value >= fma(absolute(best), -TIE, best)


@inline
def count(tally: Tally, row: int, slot: int, lane: int, reward: float) -> float:
    """Count one step, and return its row's visits."""
    n, mean = tally.visits[row, lane] + 1, tally.mean[row, lane]
    updated = mean + (reward - mean) / n
    tally.counts[slot, lane] += 1
    tally.visits[row, lane], tally.mean[row, lane] = n, updated
    tally.squares[row, lane] += (reward - mean) * (reward - updated)
    return n


@inline
def put(table: LaneArray, at: int, lanes: Lanes, value: Any) -> None:
    table[at] = where(lanes, value, table[at])


@inline
def estimate(tally: Tally, model: Model, row: int, lanes: Lanes, share: Lanes) -> None:
    """Set the row's weights to its counts times ``share``."""
    slot, stop = index(tally.pattern.begin[index(row)]), index(tally.pattern.end[index(row)])
    at = index(model.pattern.begin[index(row)])
    while slot < stop:
        model.weight[at] = where(lanes, tally.counts[slot] * share, model.weight[at])
        slot, at = opaque(slot + ONE), at + index(len(model.pattern.tile))


@inline
def anytime_radius(n: Lanes, share: Lanes, confidence: float) -> Lanes:
    """Hoeffding's radius for unit width, for all n at once. ``share`` is 1 / n."""
    return sqrt((share + 1.0) * fma(log(n + 1.0), 0.5, confidence) * (share * 0.5))


@inline
def wake(t: Tables, plan: Plan, h: int, state: int, always: bool) -> None:
    """Note that a row of the state has changed. An untried action keeps it at the ceiling."""
    S, A, _, stage_rows, _ = t.sizes
    word = index((h * ((S + 63) >> 6) if stage_rows else 0) + (state >> 6))
    bit = ONE << index(state & 63)
    plan.stale[0] = True
    if not plan.awake[word] & bit:
        best = splat(plan.V, -np.inf)
        for row in range(h * stage_rows + state * A, h * stage_rows + state * A + A):
            best = maximum(t.model.reward[row], best)
        if always or in_any_lane(best < np.inf):
            plan.awake[word] |= bit


@inline
def absorb(refresh: Compiled, t: Tables) -> None:
    """Count the episode's steps, then refresh each row that they touched, once for all lanes."""
    touched, now, changed = t.tally.touched, t.clock[ROUND], index(0)
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        row = index(step.row)
        count(t.tally, row, step.slot, step.lane, step.reward)
        t.scratch[changed] = i
        changed += index(touched[row] != now)
        touched[row] = now
    for j in range(changed):
        step = t.trail[index(t.scratch[j])]
        refresh(t, step.row, splat(t.plan.V, 0.0) == 0.0)
        wake(t, t.plan, step.stage, step.state, False)
