"""``scale``: a study, with its tables, figures and report."""

import dataclasses
import json
import math
import os
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from fastrl import studies
from fastrl.files import replacing, write_csv
from fastrl.studies import Study
from fastrl.studies.store import FORMAT
from fastrl.studies.summary import Size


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
) -> Study:
    """Run every agent on models of every size, to see how regret and cost grow with the states.

    ``family`` is a built-in that has a size, or a function that builds an MDP from the keywords
    ``states``, ``actions``, ``horizon`` and ``seed``. ``models`` draws that many of each size.
    UCRL2 reads ``episodes`` as steps. Runs are saved in ``out`` as they end, and the same call
    does only what is missing. ``executor`` spreads the work; the regrets do not depend on it.
    """
    return studies.scale(
        family,
        states,
        agents,
        episodes,
        actions=actions,
        horizons=horizons,
        seeds=seeds,
        models=models,
        out=out,
        executor=executor,
        threads=threads,
        progress=progress,
        publish=write_study,
    )


def write_study(study: Study, folder: Path) -> None:
    """Write all that is derived from the saved runs: the tables first, as they matter most."""
    from fastrl.report.study_figures import write_figures
    from fastrl.report.study_page import write_page

    columns = (column.tolist() for column in study.results.values())
    write_csv(folder / "results.csv", list(study.results), zip(*columns, strict=True))
    write_csv(folder / "sizes.csv", Size._fields, (map(_known, size) for size in study.sizes))  # type: ignore[misc]
    curves = (
        (*point.size[:4], episode, mean, _known(mean - margin), _known(mean + margin))
        for points in study.series.values()
        for point in points
        for episode, mean, margin in zip(
            point.episodes.tolist(), point.curve.tolist(), point.margin.tolist(), strict=True
        )
    )
    header = *Size._fields[:4], "episode", "regret", "regret_low", "regret_high"
    write_csv(folder / "curves.csv", header, curves)
    settings = {key: value for key, value in study.settings.items() if key != "checkpoints"}
    with replacing(folder / "study.json", "w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, **settings, "fits": plain_fits(study)}, file, indent=2)
    write_page(study, write_figures(study, folder), folder / "report.html")


def plain_fits(study: Study) -> list[dict[str, Any]]:
    return [
        {key: _known(value) for key, value in dataclasses.asdict(fit).items()}
        | {"misleading": fit.misleading}
        for fit in study.fits
    ]


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
