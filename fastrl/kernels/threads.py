"""Running kernels on ordinary threads, in pieces short enough to let Ctrl-C through.

Kernels release the GIL. Threads take the next piece as they come free, and the caller works too,
so a core that is busy elsewhere slows a job by no more than its own share.
"""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

# Work is counted in outcomes visited, at about a nanosecond each.
WORK_PER_CALL = 20_000_000
_WORK_PER_THREAD = 200_000


def thread_count(threads: int | None) -> int:
    """``threads``, checked; by default, the cores that this process may use."""
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if isinstance(threads, bool) or not isinstance(threads, int | np.integer) or threads < 1:
        raise ValueError(f"threads is {threads!r}; pass a positive integer, or None for all cores")
    return int(threads)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="fastrl")


def parallel_map(
    function: Callable[[Any], Any], items: Sequence[Any], threads: int | None = None
) -> list[Any]:
    """``[function(item) for item in items]``; after an error, no further item starts."""
    helpers = min(thread_count(threads), len(items)) - 1
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for position in waiting:
                results[position] = function(items[position])
        finally:
            drop_the_rest()

    def drop_the_rest() -> None:
        for _ in waiting:
            pass

    try:
        futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
        work()
    finally:
        drop_the_rest()  # Ctrl-C may come while the threads start
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def split(
    size: int, work: int, threads: int | None = None, least: int = _WORK_PER_THREAD
) -> list[tuple[int, int]]:
    """Cut ``range(size)`` into pieces: one if the work is too little to share."""
    if work < 2 * least and threads is None:
        return [(0, size)]
    sharing = max(1, min(thread_count(threads), work // least))
    count = max(1, min(size, sharing * (1 + work // (sharing * WORK_PER_CALL))))
    return [(size * piece // count, size * (piece + 1) // count) for piece in range(count)]


def over_range(
    function: Callable[..., Any], args: tuple, size: int, work: int, threads: int | None = None
) -> list[Any]:
    """Call ``function(*args, first, last)`` on pieces that cover ``range(size)``."""
    pieces = split(size, work, threads)
    if len(pieces) == 1:
        return [function(*args, 0, size)]
    return parallel_map(lambda piece: function(*args, *piece), pieces, threads)
