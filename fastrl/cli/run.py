"""``fastrl run``."""

from pathlib import Path
from typing import Any

import click

from fastrl.cli import shared

DEFAULT_AGENTS = ("ucbvi", "ucbvi:bonus=heuristic,scale=0.1")


@click.command()
@click.argument("env")
@shared.agent_option
@click.option("--episodes", "--steps", type=shared.COUNT, help="By default, a few seconds' worth.")
@click.option("--seeds", type=shared.COUNT, help="How many runs.  [default: 16; 2 with no model]")
@shared.task_options
@click.option("--regret", type=click.Choice(["gaps", "exact"]), default="gaps", show_default=True)
@click.option("--reward-bounds", type=shared.PAIR, help="The rewards' range, if ENV has no model.")
@click.option("--return-bounds", type=shared.PAIR, help="The range of an episode's return.")
@shared.column_option
@shared.where_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for curves.csv and regret.png.",
)
@shared.threads_option
@shared.json_option
def run(env: str, agents: tuple[str, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    """Let agents learn an environment, and measure their regret.

    ENV is a built-in (river-swim, garnet:states=100,actions=4), a Gymnasium id or a model file.
    """
    from fastrl.cli import specs
    from fastrl.learning.runner import name_agents
    from fastrl.model import MDP
    from fastrl.report import summary

    shared.announce_compiling()
    named = name_agents([specs.read_agent(agent) for agent in agents or DEFAULT_AGENTS])
    given = {
        key: options.pop(key)
        for key in ("horizon", "discount", "start", "terminal", "columns", "where")
    }
    if (
        not any(agent.episodic for agent in named.values())
        and given["horizon"] is given["discount"] is None
    ):
        given["discount"] = 1.0  # unused, but a model needs a task
    model = specs.read_model(env, **given, live=True)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    if isinstance(model, MDP):
        heading, runs = specs.describe(env, model), _in_model(model, named, **options)
    else:
        horizon, runs = _live(model, named, given, **options)
        heading = f"{env}: no model, so returns stand in for regret; horizon {horizon}"
    if as_json:
        shared.print_json(summary.as_record(runs))
    else:
        click.echo(f"{heading}\n{summary.as_text(runs)}")
    if out is not None:
        from fastrl.report.curves import write_runs

        write_runs(runs, out, env)
        click.echo(f"wrote {out / 'curves.csv'} and {out / 'regret.png'}", err=as_json)


def _in_model(
    mdp: Any, agents: Any, episodes: Any, seeds: Any, regret: str, threads: Any, **bounds: Any
) -> Any:
    from fastrl.kernels.threads import thread_count
    from fastrl.learning import compare
    from fastrl.learning.runner import read_seeds
    from fastrl.learning.sizing import suggested_episodes

    if bounds["reward_bounds"] is not None:
        raise ValueError("this environment's model gives its rewards; leave out --reward-bounds")
    seeds, declared = read_seeds(16 if seeds is None else seeds), bounds["return_bounds"] or "model"
    if episodes is None:
        episodes = suggested_episodes(
            mdp, agents.values(), len(seeds), thread_count(threads), regret
        )
    return compare(
        mdp, agents, episodes, seeds=seeds, regret=regret, return_bounds=declared, threads=threads
    )


def _live(
    env: Any,
    agents: Any,
    given: Any,
    episodes: Any,
    seeds: Any,
    regret: str,
    threads: Any,
    **bounds: Any,
) -> tuple[int, Any]:
    from fastrl.learning import live
    from fastrl.learning.runner import read_seeds

    horizon = live.choose_horizon(env) if given["horizon"] is None else given["horizon"]
    if bounds["reward_bounds"] is None:
        raise ValueError(
            "this environment has no model P; give its rewards' range, as in --reward-bounds -1,1"
        )
    if given["start"] is not None or given["terminal"] or regret == "exact":
        raise ValueError(
            "--start, --terminal and --regret need a model, and this environment has none"
        )
    seeds = read_seeds(2 if seeds is None else seeds)
    if episodes is None:
        episodes = live.choose_episodes(max(horizon, 1), len(seeds) * len(agents))
    discount = 1.0 if given["discount"] is None else given["discount"]
    return horizon, live.learn_live(
        env, agents, episodes, seeds, horizon=horizon, discount=discount, **bounds
    )
