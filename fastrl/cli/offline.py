"""``fastrl offline``."""

from pathlib import Path
from typing import Any

import click

from fastrl.cli import shared


@click.command()
@click.argument("source", metavar="LOG")
@shared.task_options
@shared.column_option
@click.option("--time-limit", type=shared.COUNT, help="A lone done at this length is truncation.")
@click.option(
    "--last-rows",
    type=click.Choice(["cut", "end"]),
    default="cut",
    show_default=True,
    help="Whether an episode's last row, if no flag is set, terminates it.",
)
@click.option(
    "--dead-ends",
    type=click.Choice(["worst", "end"]),
    help="What a state that is reached but never acted in is worth: the lowest return, or 0.",
)
@click.option(
    "--pessimism",
    type=float,
    default=0.1,
    show_default=True,
    help="How much to distrust rarely logged actions.",
)
@click.option("--holdout/--no-holdout", default=True, help="Judge the policy on unseen episodes.")
@click.option("--reward-bounds", type=shared.PAIR, help="The range of any reward, logged or not.")
@click.option("--return-bounds", type=shared.PAIR, help="The range of any return, from any step.")
@click.option(
    "--delta", type=float, default=0.05, show_default=True, help="The chance that the bound fails."
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="A CSV for the policy."
)
@shared.json_option
def offline(
    source: str,
    horizon: int | None,
    discount: float | None,
    start: str | None,
    terminal: tuple[str, ...],
    columns: dict[str, str] | None,
    time_limit: int | None,
    last_rows: str,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find a safe policy from logged transitions.

    LOG is a CSV, Parquet or Arrow file with one step a row. A lower bound needs --reward-bounds or
    --return-bounds.
    """
    from fastrl.cli.specs import named_states
    from fastrl.model.task import read_duration
    from fastrl.offline import solve_offline
    from fastrl.report.policies import write_policy
    from fastrl.storage import read_log

    shared.announce_compiling()
    shared.require_new_file(out, source)
    read_duration(horizon, discount, None)  # before a long read, not after it
    log = read_log(source, columns=columns, time_limit=time_limit, last_rows=last_rows)
    names = log.names
    options |= named_states(start, terminal, names.state_labels)
    solution = solve_offline(log, horizon=horizon, discount=discount, **options)
    if out is not None:
        write_policy(out, names, solution.policy, solution.V)
    if as_json:
        fields, coverage = ("value", "lower_bound", "vacuous", "held_out"), solution.coverage
        shared.print_json(
            {
                **{field: getattr(solution, field) for field in fields},
                "transitions": log.counts.total,
                "states": names.n_states,
                "actions": names.n_actions,
                "rows_without_successor": log.rows_without_successor,
                "dead_ends": coverage.dead_ends,
                "unsupported": coverage.unsupported,
                "thin_share": coverage.thin_share,
                "thinnest": [pair._asdict() for pair in coverage.thinnest],
                "notes": solution.notes,
            }
        )
        return
    click.echo(
        f"{source}: {log.counts.total:,} transitions, {names.n_states:,} states "
        f"({solution.coverage.dead_ends:,} dead ends), {names.n_actions:,} actions\n{solution}"
    )
    if out is not None:
        click.echo(f"wrote {out}")
