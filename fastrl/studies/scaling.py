"""Running a study."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from fastrl import checks
from fastrl.progress import Bar
from fastrl.studies.crews import hire
from fastrl.studies.grid import read_grid
from fastrl.studies.resuming import draw_up
from fastrl.studies.store import Store, exclusive, require_own
from fastrl.studies.study import Study


def scale(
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
    publish: Callable[[Study, Path], None] | None = None,
) -> Study:
    """``fastrl.scale`` without its tables and figures.

    ``publish`` is given all of the folder's runs, while other studies are still kept out.
    """
    grid = read_grid(family, states, agents, episodes, actions, horizons, seeds, models)
    crew, folder = hire(grid, executor, threads), None if out is None else Path(out)
    checks.one_of("progress", progress, (None, False, True))
    require_own(folder)
    with exclusive(folder), Store(folder) as store:
        agenda = draw_up(grid, crew, store, progress)
        store.begin(grid.settings(), agenda.cells)
        work = grid.episodes * sum(sizing.work * len(seeds) for sizing, seeds in agenda.missing)
        with store.saving() as save, Bar(f"{agenda.runs:,} runs", work, progress) as bar:
            crew.run(agenda.missing, save, bar)
        everything = Study.read(store)
        if folder is not None and publish is not None:
            publish(everything, folder)
    study = everything.only([cell.key for cell in agenda.cells], grid.seeds)
    study.reused, study.others = agenda.reused, everything.n_runs - study.n_runs
    return study
