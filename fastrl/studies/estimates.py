"""What a study would take, without running it."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastrl import checks
from fastrl.progress import Bar
from fastrl.studies.crews import hire
from fastrl.studies.grid import read_grid
from fastrl.studies.resuming import draw_up
from fastrl.studies.store import Store, require_own
from fastrl.studies.work import Workshop


@dataclass(frozen=True)
class Estimate:
    runs: int  # still to do
    reused: int
    seconds: float  # wall time, less compiling
    workers: int
    memory: int  # bytes for models and runs at the peak; with an executor, for each worker
    disk: int

    def __str__(self) -> str:
        units = ("days", 86400), ("hours", 3600), ("minutes", 60)
        unit, length = next((u for u in units if self.seconds >= 2 * u[1]), ("seconds", 1))
        return (
            f"{self.runs:,} runs to do, {self.reused:,} already saved\n"
            f"time: about {self.seconds / length:,.1f} {unit} on {self.workers} threads\n"
            f"memory: {checks.format_bytes(self.memory)}\n"
            f"disk: {checks.format_bytes(self.disk)}"
        )


def estimate(
    family: Any,
    states: Any = None,
    agents: Any = None,
    episodes: int | None = None,
    *,
    actions: Any = None,
    horizons: Any = None,
    seeds: Any = 16,
    models: int = 1,
    out: str | os.PathLike | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    workers: int = 1,
) -> Estimate:
    """Time the first moments of each agent at each size. It refuses what ``scale`` would.

    ``workers`` is how many tasks the executor runs at once. Nothing is written.
    """
    grid = read_grid(family, states, agents, episodes, actions, horizons, seeds, models)
    crew, folder = hire(grid, executor, threads), None if out is None else Path(out)
    workers = crew.threads or checks.whole_number("workers", workers)
    require_own(folder)
    with Store(folder) as store:
        agenda = draw_up(grid, crew, store, progress)
    # One model of each size stands for the others.
    probes = {s.cell.key._replace(model=0): (s, seeds[: s.lanes]) for s, seeds in agenda.missing}
    with Bar("timing", len(probes), progress) as bar:
        timed = crew.map(Workshop.time_block, list(probes.values()), bar)
    block_seconds = dict(zip(probes, timed, strict=True))
    seconds, memory = 0.0, 0
    for sizing, lacking in agenda.missing:
        blocks, at_once = -(-len(lacking) // sizing.lanes), sizing.alone_on or workers
        seconds += block_seconds[sizing.cell.key._replace(model=0)] * blocks / at_once
        held = min(at_once, blocks * grid.models) if crew.threads else 1
        memory = max(memory, sizing.shared_bytes + held * sizing.block_bytes)
    seconds, disk = max([seconds, *timed]), agenda.runs * grid.bytes_per_result
    return Estimate(agenda.runs, agenda.reused, seconds, workers, int(memory), disk)
