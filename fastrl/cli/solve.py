"""``fastrl solve``."""

import warnings
from pathlib import Path
from typing import Any

import click

from fastrl.cli import shared


@click.command()
@click.argument("env")
@shared.task_options
@shared.column_option
@shared.where_option
@click.option(
    "--method", type=click.Choice(["value", "policy", "modified"]), help="With no horizon."
)
@click.option("--criterion", type=click.Choice(["total", "average"]), default="total")
@click.option(
    "--tol", type=float, default=1e-8, show_default=True, help="The error bound to reach."
)
@click.option("--max-iterations", type=shared.COUNT, help="Stop here, converged or not.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="A CSV for the policy."
)
@shared.threads_option
@shared.json_option
def solve(
    env: str,
    method: str | None,
    criterion: str,
    tol: float,
    max_iterations: int | None,
    out: Path | None,
    threads: int | None,
    as_json: bool,
    **model: Any,
) -> None:
    """Find the optimal policy of a known model.

    ENV is a built-in (river-swim, garnet:states=100,actions=4), a Gymnasium id or a model file.
    """
    from fastrl import planning
    from fastrl.cli import specs
    from fastrl.report.policies import write_policy

    shared.announce_compiling()
    shared.require_new_file(out, env)
    if criterion == "average" and model["horizon"] is model["discount"] is None:
        model["discount"] = 1.0  # unused, but a model needs a task
    mdp = specs.read_model(env, **model)
    with warnings.catch_warnings(record=True) as caught:
        solution = planning.solve(
            mdp,
            method=method,
            tol=tol,
            max_iterations=max_iterations,
            criterion=criterion,
            threads=threads,
        )
    for warning in caught:
        click.echo(f"Warning: {warning.message}", err=True)
    if out is not None:
        policy = solution.policy.reshape(-1, mdp.n_states)
        policy = policy - (policy + 1) * mdp.storage.idle
        write_policy(out, mdp.task.names, policy.reshape(solution.policy.shape), solution.V)
    if as_json:
        fields = "value", "error_bound", "iterations", "converged"
        shared.print_json({field: getattr(solution, field) for field in fields})
        return
    click.echo(specs.describe(env, mdp))
    what = "average reward" if criterion == "average" else "value"
    click.echo(f"optimal {what} {solution.value:.6f} (error at most {solution.error_bound:.1e})")
    if out is not None:
        click.echo(f"wrote {out}")
