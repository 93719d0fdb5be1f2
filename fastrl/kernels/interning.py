"""Numbering cells of bytes by first appearance, in a hash table that outlives each batch.

Cell i is the bytes ``offsets[i] : offsets[i + 1]``, and ``words[j]`` is the eight from byte j on.
A cell of one word is its own key. A longer one is keyed by a hash, and checked against its copy
in the pool.
"""

import numpy as np

from fastrl.kernels.jit import inline, kernel
from fastrl.kernels.machine import ONE, index, multiply_high, prefetch, select, signed

# `ordinal` numbers the cells from 1, so that a slot of zeros is free.
SLOT = np.dtype([("key", np.uint64), ("length", np.uint32), ("ordinal", np.uint32)])
_WORD, _AHEAD, _MIX = index(8), index(16), np.uint64(0x9E3779B97F4A7C15)


@inline
def _word(words: np.ndarray, at: int, end: int) -> int:
    """The word at ``at``, without any bytes from ``end`` on."""
    mask = (ONE << _WORD * ((end - at) & index(7))) - ONE
    return words[at] & select(end - at < _WORD, mask, ~index(0))


@inline
def _home(slots: np.ndarray, key: int) -> int:
    return multiply_high(key * _MIX, index(slots.size))


@kernel
def make_keys(offsets: np.ndarray, words: np.ndarray, keys: np.ndarray) -> None:
    for i in range(index(keys.size)):
        at, end = index(offsets[i]), index(offsets[i + ONE])
        key = _word(words, at, end)
        while at + _WORD < end:
            at, key = at + _WORD, key * _MIX
            key = (key ^ key >> index(32)) + _word(words, at, end)
        keys[i] = key


@inline
def _is_pooled(pool: np.ndarray, start: int, words: np.ndarray, at: int, end: int) -> bool:
    while at < end and pool[start] == _word(words, at, end):
        start, at = start + ONE, at + _WORD
    return at >= end


@kernel
def number_cells(
    offsets: np.ndarray,
    words: np.ndarray,
    keys: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    pool: np.ndarray,
    firsts: np.ndarray,
    numbers: np.ndarray,
    size: int,
    first: int,
) -> tuple[int, int]:
    """Number the cells from ``first`` on, until they end or ``firsts`` is full.

    A new cell n gets its position in ``firsts[n]``, and its copy from ``pool[starts[n]]`` on.
    Returns how many cells are now known, and where it stopped.
    """
    wrap, last = index(slots.size - 1), index(keys.size)
    for i in range(index(first), last):
        if slots.size > 2**15 and i + _AHEAD < last:
            prefetch(slots, _home(slots, keys[i + _AHEAD]))
        at, end, key = index(offsets[i]), index(offsets[i + ONE]), keys[i]
        position = _home(slots, key)
        while True:
            slot = slots[position]
            ordinal = index(slot.ordinal)
            if not ordinal or (
                slot.key == key
                and slot.length == end - at
                and (end - at <= _WORD or _is_pooled(pool, starts[ordinal - ONE], words, at, end))
            ):
                break
            position = (position + ONE) & wrap
        if not ordinal:
            if size == firsts.size:
                return size, signed(i)
            ordinal, start = index(size + 1), starts[size]
            slot.key, slot.length, slot.ordinal = key, end - at, ordinal
            while at < end:
                pool[start], start, at = _word(words, at, end), start + ONE, at + _WORD
            firsts[size], starts[ordinal] = i, start
            size += 1
        numbers[i] = ordinal - ONE
    return size, keys.size


@kernel
def rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for i in range(old.size):
        if old[i].ordinal:
            position = _home(slots, old[i].key)
            while slots[position].ordinal:
                position = (position + ONE) & index(slots.size - 1)
            slots[position] = old[i]
