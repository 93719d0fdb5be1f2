"""Who does the work: this process's threads, or the workers of a user's executor."""

import contextlib
import functools
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

import fastrl
from fastrl.kernels.threads import thread_count
from fastrl.learning.job import Job
from fastrl.learning.runner import blocks_of
from fastrl.progress import Bar, Stopped, run_in_background
from fastrl.studies.grid import Grid
from fastrl.studies.records import Key, Runs
from fastrl.studies.work import Sizing, Tick, Workshop, run_block

Missing = list[tuple[Sizing, list[int]]]  # cells, with the seeds that they still lack
Save = Callable[[Key, Runs], None]

_WORK_PER_TASK = 5e7  # short blocks travel together, up to about a twentieth of a second


class Threads:
    """Blocks run on threads, and those of one cell share its job."""

    def __init__(self, grid: Grid, threads: int) -> None:
        self.threads = threads
        self._workshop = Workshop(grid.family, grid.agents, grid.episodes, threads)

    def map(self, method: Callable[..., Any], calls: Sequence[tuple], bar: Bar) -> list[Any]:
        """A workshop's method for each tuple of arguments. One at a time, as models take room."""
        results = []

        def call(arguments: tuple, tick: Tick) -> None:
            results.append(method(self._workshop, *arguments, tick))
            tick(1)

        run_in_background(call, calls, 1, bar)
        return results

    def run(self, missing: Missing, save: Save, bar: Bar) -> None:
        together = [pair for pair in missing if pair[0].alone_on is None]
        self._run_together(together, self.threads, save, bar)
        for sizing, seeds in missing:
            if sizing.alone_on is not None:
                self._run_together([(sizing, seeds)], sizing.alone_on, save, bar)

    def _run_together(self, missing: Missing, threads: int, save: Save, bar: Bar) -> None:
        blocks = []
        for sizing, seeds in missing:
            parts = blocks_of(seeds, sizing.lanes)
            job = _SharedJob(functools.partial(self._workshop.start, sizing.cell), len(parts))
            blocks += [(sizing, job, part) for part in parts]

        def run(block: tuple[Sizing, _SharedJob, list[int]], tick: Tick) -> None:
            sizing, job, seeds = block
            last = len(seeds) * self._workshop.episodes

            def advance(episodes: float) -> None:
                nonlocal last
                last -= int(episodes)
                (tick if last else bar.advance)(episodes * sizing.work)  # never drop a finished run

            save(sizing.cell.key, run_block(job.take(), seeds, sizing.lanes, advance))

        run_in_background(run, blocks, threads, bar)


class _SharedJob:
    """Started for its first user, and let go after its last."""

    def __init__(self, start: Callable[[], Job], users: int) -> None:
        self._start, self._users, self._lock = start, users, threading.Lock()
        self._job: Job | None = None

    def take(self) -> Job:
        with self._lock:
            job, self._users = self._job or self._start(), self._users - 1
            self._job = job if self._users else None
        return job


class Workers:
    """Each task builds its own model, and sends its results back to be saved here."""

    threads = None  # an executor does not say

    def __init__(self, grid: Grid, executor: Executor) -> None:
        self._executor, self._episodes = executor, grid.episodes
        workshop = Workshop(grid.family, grid.agents, grid.episodes, None)
        self._parcel = workshop if isinstance(executor, ThreadPoolExecutor) else _pack(workshop)

    def map(self, method: Callable[..., Any], calls: Sequence[tuple], bar: Bar) -> list[Any]:
        results: list[Any] = [None] * len(calls)

        def keep(position: int, result: Any) -> None:
            results[position] = result
            bar.advance(1)

        self._gather(method, calls, keep, bar)
        return results

    def run(self, missing: Missing, save: Save, bar: Bar) -> None:
        calls = []
        for sizing, seeds in sorted(missing, key=lambda pair: -pair[0].work):  # longest first
            blocks = blocks_of(seeds, sizing.lanes)
            size = 1 + int(_WORK_PER_TASK / (sizing.work * self._episodes))
            calls += [(sizing, blocks[i : i + size]) for i in range(0, len(blocks), size)]

        def keep(position: int, blocks: list[Runs]) -> None:
            sizing = calls[position][0]
            for runs in blocks:
                save(sizing.cell.key, runs)
                bar.advance(sizing.work * self._episodes * len(runs.seeds))

        self._gather(Workshop.run, calls, keep, bar)

    def _gather(
        self, method: Any, calls: Sequence[tuple], keep: Callable[[int, Any], None], bar: Bar
    ) -> None:
        """Keep each result as it comes. On any error, keep what has come and cancel the rest."""
        pending: dict[Future, int] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        stop = threading.Event()

        def tick(_: float) -> None:
            if stop.is_set():
                raise Stopped

        def collect() -> None:
            future = finished.get(timeout=0.1)
            result = future.result()
            keep(pending.pop(future), result)

        task = functools.partial(_call, fastrl.__version__, self._parcel, method.__name__)
        stopper = tick if isinstance(self._parcel, Workshop) else int
        try:
            for position, arguments in enumerate(calls):
                future = self._executor.submit(task, (*arguments, stopper))
                pending[future] = position
                future.add_done_callback(finished.put)
                while not finished.empty():
                    collect()
            while pending:
                with contextlib.suppress(queue.Empty):
                    collect()
                if finished.empty():
                    bar.draw()
        except Exception as error:
            lost = isinstance(error, BrokenExecutor | CancelledError)
            if lost or type(error).__module__.startswith("distributed"):
                raise ConnectionError(
                    f"the workers were lost ({type(error).__name__}: {error}). If the study has a "
                    "folder, its finished runs are saved: run it again to resume"
                ) from error
            raise
        finally:
            stop.set()
            arrived = [future for future in pending if not future.cancel() and future.done()]
            for future in arrived:
                if future.exception() is None:
                    keep(pending[future], future.result())


Crew = Threads | Workers


def hire(grid: Grid, executor: Any, threads: int | None) -> Crew:
    if executor is None:
        return Threads(grid, thread_count(threads))
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor is a {type(executor).__name__}; pass a concurrent.futures.Executor "
            "(for a Dask client, client.get_executor(pure=False))"
        )
    if threads is not None:
        raise ValueError("threads is for a study on this machine alone; leave it out")
    return Workers(grid, executor)


def _pack(workshop: Workshop) -> bytes:
    """A user's functions travel as code, so workers need no copy of their file nor a stale one."""
    import cloudpickle

    functions = [getattr(agent, "bonus", None) for agent in workshop.agents.values()]
    functions.append(getattr(workshop.family.function, "func", workshop.family.function))
    names = {getattr(function, "__module__", None) or "" for function in functions}
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[n] for n in names & set(sys.modules) if n.split(".")[0] != "fastrl"]
    with contextlib.ExitStack() as registered:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(workshop)
        except (pickle.PicklingError, TypeError) as error:
            raise TypeError(
                f"the family or a bonus cannot be sent to workers ({error}); "
                "open files and connections inside the function"
            ) from None


def _call(version: str, parcel: Workshop | bytes, method: str, arguments: tuple) -> Any:
    if version != fastrl.__version__:
        raise ValueError(f"a worker has fastrl {fastrl.__version__}; install {version} on it")
    workshop = parcel if isinstance(parcel, Workshop) else pickle.loads(parcel)
    return getattr(workshop, method)(*arguments)
