"""A learner's memory: one run in each lane of every ``LaneArray``.

Rows are numbered ``(stage * S + state) * A + action``, with stage 0 throughout if counts are
pooled. A row's outcomes are the slots ``begin[row] : end[row]``. They are either the true
model's, shared by all lanes, or grown one by one; an unseen slot has weight 0 and changes nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.lanes import LaneArray
from fastrl.learning.problem import Problem

# Q is remembered for every stage and state if that stays in the CPU's cache.
_MEMO_BYTES = 2**18
_PADDING = 1.4  # the most that tiles may inflate a model by

# The entries of ``Tables.clock``.
ROUND, STEPS, VERSION = range(3)

STEP = np.dtype(
    [(name, np.int64) for name in ("lane", "stage", "state", "row", "slot")]
    + [("reward", np.float64), ("best", np.float64)]
)


class Sizes(NamedTuple):
    n_states: int
    n_actions: int
    horizon: int
    stage_rows: int  # S * A if counts are staged, else 0
    discount: float


class Pattern(NamedTuple):
    begin: np.ndarray
    end: np.ndarray
    successor: np.ndarray  # S for termination
    tile: tuple[int, ...] = (0,)  # as long as the number of rows whose slots are interleaved


class Tally(NamedTuple):
    """What has been seen."""

    pattern: Pattern
    counts: LaneArray  # by slot; the rest are by row
    visits: LaneArray
    mean: LaneArray
    squares: LaneArray  # the sum of the rewards' squared deviations
    touched: np.ndarray  # the last round in which any lane visited


class Model(NamedTuple):
    """What planning reads. It follows the tally only when the agent refreshes a row."""

    pattern: Pattern
    weight: LaneArray  # by slot
    reward: LaneArray  # by row: -inf if unavailable, and usually inf until tried
    radius: LaneArray  # by row; the usual bonus is radius[row] * width[h]
    width: np.ndarray


class Plan(NamedTuple):
    """Values by stage. A state rests at a known value, with no backup, until it is woken."""

    V: LaneArray  # (H + 1) * (S + 1)
    ceiling: np.ndarray
    awake: np.ndarray  # a bit for each (stage of the counts, state)
    stale: np.ndarray  # one flag: the model has changed since V was filled


class Memo(NamedTuple):
    """Action values and their clipped maximum: of every stage and state, or of just one."""

    Q: LaneArray
    tags: np.ndarray


class Tables(NamedTuple):
    sizes: Sizes
    tally: Tally
    model: Model
    plan: Plan
    memo: Memo
    reachable: np.ndarray  # a bit for each (stage, state) that an episode can come to
    trail: np.ndarray  # this round's STEPs, in order of stage
    clock: np.ndarray
    episode: LaneArray  # how many episodes each lane has begun
    waiting: LaneArray  # 1 in the lanes that sit out until the next plan
    keys: np.ndarray  # each lane's stream of random numbers for this episode
    epsilon: np.ndarray  # one number: the chance of acting uniformly
    scratch: np.ndarray
    own: Any  # whatever else the agent keeps


def tile_length(lengths: np.ndarray, n_actions: int) -> tuple[int, int]:
    """How many of a state's rows to back up in step, and how many slots they take once padded."""
    for length in (4, 5, 3, 2):
        if n_actions % length == 0:
            slots = length * int(_depths(lengths, length).sum(dtype=np.int64))
            if slots <= _PADDING * lengths.sum(dtype=np.int64):
                return length, slots
    return 1, int(lengths.sum(dtype=np.int64))


def _depths(lengths: np.ndarray, tile: int) -> np.ndarray:
    return np.maximum.reduce([lengths[i::tile] for i in range(tile)])


def tiled(pattern: Pattern, tile: int, n_states: int) -> Pattern:
    """The same rows, interleaved ``tile`` at a time and padded with outcomes that never happen."""
    if tile == 1:
        return pattern
    lengths = pattern.end - pattern.begin
    room = _depths(lengths, tile) * np.uint32(tile)
    begin = (
        (room.cumsum(dtype=np.uint32) - room)[:, None] + np.arange(tile, dtype=np.uint32)
    ).ravel()
    slots = np.repeat(begin - pattern.begin * np.uint32(tile), lengths)  # wraps, and wraps back
    slots += np.arange(len(slots), dtype=np.uint32) * np.uint32(tile)
    successor = np.full(room.sum(), n_states, np.uint16 if n_states < 2**16 else np.uint32)
    successor[slots] = pattern.successor
    return Pattern(begin, begin + np.repeat(room, tile), successor, (0,) * tile)


def words(n_states: int) -> int:
    return (n_states + 63) // 64


def new_plan(problem: Problem, lanes: int, ceiling: Any) -> Plan:
    S, H = problem.n_states, problem.horizon
    awake = np.zeros(problem.stages * words(S), np.uint64)
    return Plan(
        LaneArray((H + 1) * (S + 1), lanes), np.full(H + 1, ceiling, float), awake, np.ones(1, bool)
    )


def everywhere(problem: Problem) -> np.ndarray:
    return np.full(problem.horizon * words(problem.n_states), np.iinfo(np.uint64).max)


def new_tally(n_rows: int, pattern: Pattern, lanes: int) -> Tally:
    visits, mean, squares = (LaneArray(n_rows, lanes) for _ in range(3))
    counts = LaneArray(len(pattern.successor), lanes)
    return Tally(pattern, counts, visits, mean, squares, np.zeros(n_rows, np.int64))


def new_memo(problem: Problem, lanes: int) -> Memo:
    entries = 1 << (problem.horizon * problem.n_states - 1).bit_length()
    if problem.n_estimates * lanes * 8 > _MEMO_BYTES:
        entries = 1
    return Memo(LaneArray(entries * (problem.n_actions + 1), lanes), np.full(entries, -1, np.int64))


def floats_per_run(problem: Problem, slots: int) -> int:
    """``slots`` counts the tally's and the model's together."""
    return slots + 6 * problem.n_rows + (problem.horizon + 1) * (problem.n_states + 9)
