"""Options and output that several commands share."""

import functools
import json
import math
from collections.abc import Callable
from typing import Any

import click


class _Count(click.ParamType):
    """A whole number, which may be written as 1e6."""

    name = "n"

    def convert(self, value: Any, parameter: Any, context: Any) -> int:
        try:
            if float(value).is_integer():
                return int(value) if str(value).isdigit() else int(float(value))
        except ValueError:
            pass
        self.fail(f"{value!r} is not a whole number", parameter, context)


class _Pair(click.ParamType):
    name = "low,high"

    def convert(self, value: Any, parameter: Any, context: Any) -> tuple[float, float]:
        try:
            low, high = map(float, value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not two numbers such as -1,1", parameter, context)
        return low, high


COUNT, PAIR = _Count(), _Pair()


def _assignments(context: Any, parameter: Any, items: tuple[str, ...]) -> dict[str, str] | None:
    for item in items:
        if "=" not in item:
            raise click.BadParameter(f"{item!r} has no '='; write {parameter.metavar}")
    return dict(item.split("=", 1) for item in items) or None


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


task_options = _together(
    click.option("--horizon", type=COUNT, help="Steps in an episode."),
    click.option("--discount", type=float, help="Alone, it means no horizon."),
    click.option("--start", metavar="STATE", help="The first state, by label or number."),
    click.option("--terminal", metavar="STATE", multiple=True, help="Entering it ends an episode."),
)
column_option = click.option(
    "--column",
    "columns",
    metavar="ROLE=NAME",
    multiple=True,
    callback=_assignments,
    help="Name a column of the file, as in next_state=s2.",
)
where_option = click.option(
    "--where",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=_assignments,
    help="Pick one model from a file of several.",
)
agent_option = click.option(
    "--agent",
    "agents",
    metavar="AGENT",
    multiple=True,
    help="ucbvi, epsilon-greedy, rmax, e3, psrl, rlsvi, q-learning or ucrl2, with any settings, "
    "as in ucbvi:bonus=bernstein,scale=0.5. Repeat to compare.",
)
threads_option = click.option("--threads", type=COUNT, help="By default, all cores.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(result: dict[str, Any]) -> None:
    """JSON has no infinity or NaN, so they become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    click.echo(json.dumps(finite(result), indent=2))


@functools.cache
def announce_compiling() -> None:
    """Say so on standard error, once, if anything has to be compiled."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                click.echo("Compiling kernels; later runs reuse them.", err=True)

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def require_new_file(out: Any, source: str) -> None:
    """Refuse, before any work, an output that has no folder or would replace the input."""
    if out is None:
        return
    if not out.parent.is_dir():
        raise ValueError(f"there is no folder {out.parent} to write {out.name} in; create it first")
    if out.resolve() == type(out)(source).resolve():
        raise ValueError(f"--out {out} is the input file; choose another name")
