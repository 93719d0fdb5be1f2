"""What a study returns."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.studies.records import Cell, Key, Runs
from fastrl.studies.store import DATABASE, Store
from fastrl.studies.summary import Fit, Point, Series, Size, fit, summarize
from fastrl.studies.tables import NOT_BENT, fit_table, size_table
from fastrl.text import format_table


class Study:
    """Runs over a grid of sizes, with their summaries. It prints as tables."""

    reused = 0  # runs that were found saved
    others = 0  # runs in the folder that were not asked for

    def __init__(self, settings: dict[str, Any], cells: list[tuple[Cell, Runs]]) -> None:
        self.settings, self._cells = settings, cells
        self.episodes = np.array(settings["checkpoints"])
        self.n_runs = sum(len(runs.seeds) for _, runs in cells)

    @classmethod
    def load(cls, folder: str | os.PathLike) -> "Study":
        """Every run saved in ``folder``, even if its study has not finished."""
        with Store(Path(folder)) as store:
            if not store.cells:
                raise ValueError(
                    f"{folder} has no {DATABASE} with a finished run; name a study's out folder"
                )
            return cls.read(store)

    @classmethod
    def read(cls, store: Store) -> "Study":
        rank = {name: place for place, name in enumerate(store.settings["agents"])}
        keys = sorted(store.cells, key=lambda key: (rank.get(key.agent, len(rank)), key.order()))
        return cls(store.settings, [(store.cells[key], store.read(key)) for key in keys])

    def only(self, keys: list[Key], seeds: list[int]) -> "Study":
        """The part with these cells and seeds, all of which must be present."""
        if len(keys) * len(seeds) == self.n_runs:
            return self
        wanted, cells = set(keys), []
        for cell, runs in self._cells:
            if cell.key in wanted:
                kept = np.isin(runs.seeds, seeds)
                cells.append((cell, Runs(*(column[kept] for column in runs))))
        return Study(self.settings, cells)

    @cached_property
    def results(self) -> dict[str, np.ndarray]:
        """Columns with a row for each run, as in ``results.csv``; a data frame accepts them."""
        cells, runs = zip(*self._cells, strict=True)
        counts, keys = [len(r.seeds) for r in runs], zip(*(c.key for c in cells), strict=True)
        return {
            **{name: np.repeat(key, counts) for name, key in zip(Key._fields, keys, strict=True)},
            "seed": np.concatenate([r.seeds for r in runs]),
            "episodes": np.full(self.n_runs, self.episodes[-1]),
            "regret": np.concatenate([r.regret[:, -1] for r in runs]),
            "seconds": np.concatenate([r.seconds for r in runs]),
        }

    @cached_property
    def curves(self) -> np.ndarray:
        """Cumulative regret at ``episodes``, with a row for each row of ``results``."""
        return np.concatenate([runs.regret for _, runs in self._cells])

    @cached_property
    def series(self) -> dict[Series, list[Point]]:
        return summarize(self._cells, self.episodes)

    @property
    def sizes(self) -> list[Size]:
        return [point.size for points in self.series.values() for point in points]

    @cached_property
    def fits(self) -> list[Fit]:
        return [found for line in self.series.items() for found in fit(*line)]

    @property
    def title(self) -> str:
        units = " or ".join(sorted({cell.unit for cell, _ in self._cells}))
        return f"{self.settings['family']}: {self.n_runs:,} runs of {self.episodes[-1]:,} {units}"

    def __repr__(self) -> str:
        parts = [self.title, format_table(*size_table(self.sizes))]
        parts += [NOT_BENT] * any(not size.bent for size in self.sizes)
        parts += [format_table(*fit_table(self.fits))] if self.fits else []
        return "\n\n".join(parts)
