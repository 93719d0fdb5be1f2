"""Drawing whole rows at random. Row r depends on the seed and r alone."""

import math

import numpy as np

from fastrl.kernels.jit import kernel
from fastrl.kernels.machine import ONE, index, multiply_high, select
from fastrl.kernels.random import GARNET_STREAM, SAMPLE_STREAM, binomial, random_bits, uniform
from fastrl.kernels.rows import Rows


@kernel
def garnet_rows(
    seed: int,
    taken: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Fill rows ``first..last``. ``taken`` has a flag for each state, false before and after."""
    S, width = taken.size, successor.shape[1]
    for row in range(index(first), index(last)):
        key, total = random_bits(random_bits(seed, GARNET_STREAM), row), 0.0
        for i in range(index(width)):  # Floyd's method: each set is as likely as any other
            newest = index(S - width) + i
            state = multiply_high(random_bits(key, i + i), newest + ONE)
            state = select(taken[state], newest, state)
            taken[state], successor[row, i] = True, state
            probability[row, i] = -math.log(uniform(key, i + i + ONE))
            total += probability[row, i]
        for i in range(index(width)):  # normalised exponentials are uniform on the simplex
            taken[successor[row, i]] = False
            probability[row, i] /= total
        reward[row] = uniform(key, -1)


@kernel
def multinomial_rows(
    rows: Rows, idle: np.ndarray, n: int, seed: int, drawn: np.ndarray, first: int, last: int
) -> None:
    """Share ``n`` draws among the outcomes of each of rows ``first..last`` that is not idle."""
    for row in range(first, last):
        begin, end = index(rows.indptr[row]), index(rows.indptr[row + 1])
        key, mass = random_bits(random_bits(seed, SAMPLE_STREAM), row), 0.0
        for slot in range(begin, end):
            drawn[slot] = mass  # for now, the chance of the outcomes before it
            mass += rows.probability[slot]
        left = 0.0 if idle[row // rows.n_actions] else float(n)
        for back in range(ONE, end - begin + ONE):
            slot = end - back
            drawn[slot] = binomial(
                random_bits(key, back), left, rows.probability[slot], drawn[slot]
            )
            left -= drawn[slot]
