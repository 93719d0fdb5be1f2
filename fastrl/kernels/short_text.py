"""Finding the distinct cells of a column of text, where each is short enough to be one word."""

import numpy as np

from fastrl.kernels.jit import kernel
from fastrl.kernels.machine import ONE, index

LONGEST = 7  # bytes; the eighth holds the length
SLOT_BITS = 16
MOST_DISTINCT = 2 ** (SLOT_BITS - 2)


@kernel
def number_cells(
    offsets: np.ndarray,
    words: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    firsts: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Number the cells by first appearance, and return how many are distinct, or -1 if they are
    too long or too many. ``words[i]`` is the 8 bytes from byte i on, and ``slots`` start at -1."""
    size, wrap = 0, index(2**SLOT_BITS - 1)
    for i in range(index(len(numbers))):
        length = index(offsets[i + ONE] - offsets[i])
        if length > index(LONGEST):
            return -1
        key = words[index(offsets[i])] & ((ONE << index(8) * length) - ONE) | length << index(56)
        slot = key * np.uint64(0x9E3779B97F4A7C15) >> index(64 - SLOT_BITS)
        while slots[slot] >= 0 and keys[index(slots[slot])] != key:
            slot = (slot + ONE) & wrap
        if slots[slot] < 0:
            if size == MOST_DISTINCT:
                return -1
            slots[slot], keys[size], firsts[size] = size, key, i
            size += 1
        numbers[i] = slots[slot]
    return size
