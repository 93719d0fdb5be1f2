"""Counter-based random numbers: draw i of a stream is a pure function of its key and i.

No generator state is shared or carried, so a result cannot depend on threads, lanes or chunks.
The function is SplitMix64 (Steele, Lea and Flood, 2014), and a draw may key a further stream.
"""

import math

import numpy as np

from fastrl.kernels.jit import inline

# Each use of a seed keys a stream of its own.
ROLLOUT_STREAM, EPISODE_STREAM, GARNET_STREAM, SAMPLE_STREAM, UCRL2_STREAM = range(5)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def random_bits(key: int, counter: int) -> np.uint64:
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(key: int, counter: int) -> float:
    """Uniform on the open interval (0, 1)."""
    return (np.int64(random_bits(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


def _ziggurat() -> tuple[np.ndarray, np.ndarray]:
    """The right edges and the floors of 256 layers of equal area under exp(-x^2 / 2)."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < 256:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    edges.append(0.0)
    return np.array(edges), np.exp(-np.square(edges) / 2)


_TAIL = 3.6541528853610088
_EDGE, _FLOOR = _ziggurat()


@inline
def normal(bits: np.uint64) -> float:
    """A standard normal from random ``bits``, by Marsaglia and Tsang's (2000) ziggurat."""
    while True:
        layer = bits & np.uint64(255)
        above = layer + np.uint64(1)
        x = (np.int64(bits) >> 11) * 2.0**-52 * _EDGE[layer]
        if abs(x) < _EDGE[above]:
            return x
        if layer == 0:
            counter = 0
            while True:
                excess = -math.log(uniform(bits, counter)) / _TAIL
                if -2 * math.log(uniform(bits, counter + 1)) > excess * excess:
                    return _TAIL + excess if x > 0 else -_TAIL - excess
                counter += 2
        if _FLOOR[layer] + uniform(bits, 0) * (_FLOOR[above] - _FLOOR[layer]) < math.exp(
            -x * x / 2
        ):
            return x
        bits = random_bits(bits, 1)


@inline
def gamma(key: int, shape: float) -> float:
    """Gamma(shape) for shape >= 1, by Marsaglia and Tsang's (2000) method."""
    if shape == 1:
        return -math.log(uniform(key, 0))
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    counter = 0
    while True:
        x, u = normal(random_bits(key, counter)), uniform(key, counter + 1)
        root = 1 + c * x
        v, square = root * root * root, x * x
        if v > 0 and (
            u < 1 - 0.0331 * square * square or math.log(u) < square / 2 + d * (1 - v + math.log(v))
        ):
            return d * v
        counter += 2


@inline
def binomial(key: int, n: float, success: float, failure: float) -> float:
    """The successes among n <= 2^53 trials, in time that does not grow with n.

    Both weights are given, since 1 - p would round a rare failure away.
    """
    rarer = min(success, failure) / (success + failure)
    if n == 0 or rarer <= 0:
        k = 0.0
    elif n * rarer < 10:
        k = _binomial_by_inversion(key, n, rarer)
    else:
        k = _binomial_by_rejection(key, n, rarer)
    return k if success <= failure else n - k


@inline
def _binomial_by_inversion(key: int, n: float, p: float) -> float:
    u, odds = uniform(key, 0), p / (1 - p)
    k, chance = 0.0, math.exp(n * math.log1p(-p))
    while u > chance and k < n and chance > 1e-18:  # rounding can leave u above the whole sum
        u -= chance
        k += 1
        chance *= odds * (n - k + 1) / k
    return k


@inline
def _binomial_by_rejection(key: int, n: float, p: float) -> float:
    """Hörmann's (1993) transformed rejection with a squeeze, for p <= 1/2 and n p >= 10."""
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    mode, counter = np.floor((n + 1) * p), 0
    while True:
        u, v = uniform(key, counter) - 0.5, uniform(key, counter + 1)
        edge, counter = 0.5 - abs(u), counter + 2
        k = mode + np.floor((2 * a / edge + b) * u + (n * p - mode) + 0.5)
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        if 0 <= k <= n:
            height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
            odds = p * (n - k + 1) / ((1 - p) * (k + 1))
            ratio = _stirling(mode, k) + _stirling(n - mode, n - k) + (k - mode) * math.log(odds)
            if math.log(height) <= ratio:
                return k


@inline
def _stirling(a: float, b: float) -> float:
    """``log(a! / b!) - (a - b) * (log(b + 1) - 1)``, without subtracting two huge numbers."""
    return (a + 0.5) * math.log1p((a - b) / (b + 1)) + _remainder(a) - _remainder(b)


_REMAINDERS = np.array(
    [math.lgamma(x) - (x - 0.5) * math.log(x) + x - math.log(math.tau) / 2 for x in range(1, 65)]
)


@inline
def _remainder(k: float) -> float:
    """What Stirling's formula leaves of log k!."""
    if k < len(_REMAINDERS):
        return _REMAINDERS[int(k)]
    x = 1 / (k + 1)
    return x * (1 / 12 - x * x / 360)
