"""``fastrl scale`` and ``fastrl plot``."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any

import click

from fastrl.cli import shared


def _counts(context: Any, parameter: Any, text: str | None) -> list[int] | None:
    if text is None:
        return None
    return [shared.COUNT.convert(part, parameter, context) for part in text.split(",")]


_sizes_option = functools.partial(click.option, metavar="N,N,...", callback=_counts)


@click.command()
@click.argument("family")
@_sizes_option("--states", help="State counts; each family has its own by default.")
@_sizes_option("--actions", help="Action counts.")
@_sizes_option("--horizon", "horizons", help="Horizons.")
@shared.agent_option
@click.option("--episodes", type=shared.COUNT, help="For ucrl2, steps.  [default: 100000]")
@click.option("--seeds", type=shared.COUNT, default=16, show_default=True, help="Runs a model.")
@click.option("--models", type=shared.COUNT, default=1, show_default=True, help="Models a size.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the runs, figures and report. The same command resumes.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on an existing Dask cluster.")
@click.option("--dry-run", is_flag=True, help="Only estimate time and memory.")
@shared.threads_option
@shared.json_option
def scale(
    family: str,
    agents: tuple[str, ...],
    scheduler: str | None,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure how regret and cost grow with the number of states.

    FAMILY is garnet, river-swim, combination-lock, deep-sea or gridworld, with any settings
    (garnet:branching=3), or module:function for your own function of states, actions, horizon
    and seed.
    """
    from fastrl.cli import specs
    from fastrl.report import scaling
    from fastrl.studies import cluster, estimate

    shared.announce_compiling()
    if found := specs.built_in(family):
        options["family"] = functools.partial(found[0], **found[1])
    else:
        options["family"] = specs.import_function(family) if ":" in family else family
    options["agents"] = [specs.read_agent(agent) for agent in agents] or None
    crew = cluster.connect(scheduler) if scheduler else contextlib.nullcontext((None, 1))
    with crew as (executor, workers):
        if dry_run:
            cost = estimate(**options, executor=executor, workers=workers)
            shared.print_json(dataclasses.asdict(cost)) if as_json else click.echo(cost)
            return
        study = scaling.scale(**options, executor=executor)
    _show(study, options["out"], as_json)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@shared.json_option
def plot(folder: Path, as_json: bool) -> None:
    """Redraw a study's tables, figures and report from its saved runs."""
    from fastrl.report.scaling import write_study
    from fastrl.studies import Study

    study = Study.load(folder)
    write_study(study, folder)
    _show(study, folder, as_json)


def _show(study: Any, folder: Path | None, as_json: bool) -> None:
    from fastrl.report.scaling import plain_fits

    if as_json:
        sizes = [size._asdict() for size in study.sizes]
        counts = {"runs": study.n_runs, "reused": study.reused}
        shared.print_json({"fits": plain_fits(study), "sizes": sizes, **counts})
        return
    click.echo(f"{study}\n")
    if study.reused:
        click.echo(f"reused {study.reused:,} saved runs")
    if study.others:
        click.echo(f"the folder's files also show {study.others:,} runs of earlier commands")
    click.echo(f"wrote {folder / 'report.html'}" if folder else "add --out DIR for the figures")
