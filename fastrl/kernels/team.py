"""Sharing stages, each of which needs the one before, between threads.

A stage can take less time than waking a thread, so the workers meet in compiled code. Each takes
its own piece of a stage, which is still in its cache, and then any that is left. Nobody waits for
a worker that holds no piece, so one on a busy core delays a job by no more than its own share.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.jit import inline
from fastrl.kernels.machine import atomic_add, atomic_load, pause, replace_if
from fastrl.kernels.threads import WORK_PER_CALL, parallel_map, split, thread_count

_WORK_PER_PIECE, _WORK_PER_WORKER = 20_000, 300_000
_SPINS = 4000  # then a waiting worker lets other threads run
# The counters: pieces finished, pieces in all, and then the stages begun of each piece.
_FINISHED, _ALL, _BEGUN = range(3)


class Team(NamedTuple):
    counters: np.ndarray
    n_states: int
    start: int  # the first stage
    step: int
    quota: int  # the most pieces that a kernel takes in one call
    home: int  # this worker's own piece


def piece_count(n_states: int, work: int, threads: int | None = None) -> int:
    """How many pieces to cut a stage of ``work`` into."""
    return len(split(n_states, work, threads, _WORK_PER_PIECE))


@inline
def take(team: Team) -> tuple[int, int, int, int]:
    """``stage, piece, first, last``: states to back up. ``piece`` is -1 if none came up soon."""
    counters, S, pieces = team.counters, team.n_states, team.counters.size - _BEGUN
    for _ in range(_SPINS):
        finished = atomic_load(counters, _FINISHED)
        if finished >= atomic_load(counters, _ALL):
            break
        turn, piece = finished // pieces, team.home
        for _ in range(pieces):
            at = _BEGUN + piece
            if atomic_load(counters, at) == turn and replace_if(counters, at, turn, turn + 1):
                stage = team.start + turn * team.step
                return stage, piece, S * piece // pieces, S * (piece + 1) // pieces
            piece = piece + 1 if piece + 1 < pieces else 0
        pause()
    return 0, -1, 0, 0


@inline
def hand_in(team: Team) -> None:
    atomic_add(team.counters, _FINISHED, 1)


def over_stages(
    function: Callable[..., Any],
    args: tuple,
    stages: range,
    n_states: int,
    pieces: int,
    work: int,
    threads: int | None = None,
) -> None:
    """Call ``function(*args, team)`` until it has taken and handed in every piece of every stage.

    ``work`` is that of one stage.
    """
    counters = np.zeros(_BEGUN + pieces, np.int64)
    counters[_ALL], quota = len(stages) * pieces, 1 + WORK_PER_CALL * pieces // (work + 20)

    def join(home: int) -> None:
        team = Team(counters, n_states, stages.start, stages.step, quota, home)
        try:
            function(*args, team)
            while counters[_FINISHED] < counters[_ALL]:
                time.sleep(0)
                function(*args, team)
        finally:
            counters[_ALL] = 0  # after Ctrl-C or an error, the others stop too

    workers = min(pieces, len(stages) * work // _WORK_PER_WORKER)
    if workers <= 1:
        return join(0)
    workers = min(workers, thread_count(threads))
    try:
        parallel_map(join, [pieces * worker // workers for worker in range(workers)], workers)
    finally:
        counters[_ALL] = 0  # Ctrl-C may come while the threads start
