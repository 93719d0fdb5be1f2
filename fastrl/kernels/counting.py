"""Counting transitions and turning the counts into a model.

An outcome's key is ``row << shift | next_state << 1 | terminated``, so sorted keys are in the
order of a model's rows.
"""

import numpy as np

from fastrl.kernels.jit import inline, kernel
from fastrl.kernels.machine import ONE, index, prefetch, select, signed
from fastrl.kernels.rows import MAX_REWARD

# The columns of a table of reward moments; SQUARES sums squared deviations from the mean.
VISITS, MEAN, SQUARES, LEAST, MOST = range(5)
_AHEAD = 24


@kernel
def encode(
    state: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_state: np.ndarray,
    terminated: np.ndarray | None,
    stage: np.ndarray | None,
    shape: tuple[int, int, int],
    shift: int,
    keys: np.ndarray,
    first: int,
    last: int,
) -> bool:
    """Write the keys of transitions ``first..last``, and say whether all of them are valid."""
    stages, S, A = index(shape[0]), index(shape[1]), index(shape[2])
    valid = True
    for i in range(index(first), index(last)):
        s, a = index(signed(state[i])), index(signed(action[i]))
        successor = index(signed(next_state[i]))
        valid &= (s < S) & (a < A) & (successor < S) & (abs(reward[i]) <= MAX_REWARD)
        if stage is not None:
            h = index(signed(stage[i]))
            valid &= h < stages
            s += h * S
        key = (s * A + a) << index(shift) | successor << ONE
        if terminated is not None:
            key |= index(terminated[i])
        keys[i] = key
    return valid


@inline
def _pool(
    row: np.ndarray, count: float, mean: float, squares: float, least: float, most: float
) -> None:
    """Chan's update, which stays exact for constant rewards and accurate for large ones."""
    before, deviation = row[VISITS], mean - row[MEAN]
    step = deviation * (count / (before + count))
    row[VISITS], row[MEAN] = before + count, row[MEAN] + step
    row[SQUARES] += squares + deviation * step * before
    row[LEAST] = select((before == 0) | (least < row[LEAST]), least, row[LEAST])
    row[MOST] = select((before == 0) | (most > row[MOST]), most, row[MOST])


@kernel
def add_rewards(
    keys: np.ndarray, shift: int, reward: np.ndarray, moments: np.ndarray, first: int, last: int
) -> None:
    """Add the rewards of transitions ``first..last`` to their rows."""
    for i in range(index(first), index(last)):
        ahead = signed(keys[min(i + index(_AHEAD), index(last - 1))] >> index(shift))
        prefetch(moments, 5 * ahead)
        prefetch(moments, 5 * ahead + 4)
        _pool(moments[keys[i] >> index(shift)], 1.0, reward[i], 0.0, reward[i], reward[i])


@kernel
def run_lengths(keys: np.ndarray, distinct: np.ndarray, counts: np.ndarray) -> int:
    """Collapse sorted, non-empty ``keys`` into ``distinct`` and ``counts``; return how many."""
    size, run, previous = index(0), 0, keys[0]
    for key in keys:
        new = key != previous
        size += index(new)
        run = select(new, 1, run + 1)
        distinct[size], counts[size], previous = key, run, key
    return signed(size) + 1


@kernel
def pool_rewards(
    rows: np.ndarray, count: np.ndarray, mean: np.ndarray, rest: tuple | None, moments: np.ndarray
) -> None:
    """Add group i of rewards to row ``rows[i]``. Without the other moments, each is constant."""
    for i in range(len(rows)):
        if rest is None:
            _pool(moments[rows[i]], count[i], mean[i], 0.0, mean[i], mean[i])
        else:
            _pool(moments[rows[i]], count[i], mean[i], rest[0][i], rest[1][i], rest[2][i])


@kernel
def empirical_rows(
    keys: np.ndarray,
    counts: np.ndarray,
    moments: np.ndarray,
    shift: int,
    indptr: np.ndarray,
    reward: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    terminated: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Decode rows ``first..last`` from sorted keys, dividing their counts by their visits."""
    begin, end = _first_at(keys, shift, first), _first_at(keys, shift, last)
    low_bits = (ONE << index(shift)) - ONE
    for i in range(index(begin), index(end)):
        row = keys[i] >> index(shift)
        next_state[i], terminated[i] = (keys[i] & low_bits) >> ONE, keys[i] & ONE
        probability[i] = counts[i] / moments[row, VISITS]
        indptr[row + ONE] = i + ONE
    for row in range(index(first), index(last)):
        tried = moments[row, VISITS] > 0
        begin = select(tried, signed(indptr[row + ONE]), begin)
        indptr[row + ONE], reward[row] = begin, select(tried, moments[row, MEAN], -np.inf)


@inline
def _first_at(keys: np.ndarray, shift: int, row: int) -> int:
    """The position of the first key in ``row`` or a later one."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] >> index(shift) < index(row):
            low = middle + 1
        else:
            high = middle
    return low
