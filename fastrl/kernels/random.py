"""Counter-based random numbers: draw i of a stream is a pure function of its key and i.

No generator state is shared or carried, so a result cannot depend on threads, lanes or chunks.
The function is SplitMix64 (Steele, Lea and Flood, 2014), and a draw may key a further stream.
"""

import math

import numpy as np

from fastrl.kernels.jit import inline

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
