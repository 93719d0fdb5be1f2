"""``fastrl bounds``: one subcommand for each calculator, made from its signature."""

import inspect
from typing import Any

import click

from fastrl.cli import shared


class _Calculators(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        from fastrl.bounds import CALCULATORS

        return [name.replace("_", "-") for name in CALCULATORS]

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        from fastrl.bounds import CALCULATORS

        calculator = CALCULATORS.get(name.replace("-", "_"))
        if calculator is None:
            return None

        def show(as_json: bool, **arguments: Any) -> None:
            result = calculator(**arguments)
            named = (
                dict(zip(("eps_r", "eps_p"), result, strict=True))
                if isinstance(result, tuple)
                else {}
            )
            if as_json:
                shared.print_json({"name": name, "value": result, **named})
            elif named:
                click.echo("\n".join(f"{key} {value:.6g}" for key, value in named.items()))
            else:
                click.echo(result if isinstance(result, int) else f"{result:.6g}")

        options = [_option(p) for p in inspect.signature(calculator).parameters.values()]
        return click.command(name, params=options, help=calculator.__doc__)(
            shared.json_option(show)
        )


def _option(parameter: inspect.Parameter) -> click.Option:
    flag = "--" + parameter.name.replace("_", "-")
    if parameter.annotation is bool:
        opposite = {"two_sided": "--one-sided", "pooled": "--staged"}[parameter.name]
        return click.Option([f"{flag}/{opposite}"], default=parameter.default, show_default=True)
    kind = float if parameter.annotation is float else shared.COUNT
    if parameter.default is parameter.empty:
        return click.Option([flag], type=kind, required=True)
    return click.Option([flag], type=kind, default=parameter.default, show_default=True)


@click.group(cls=_Calculators)
def bounds() -> None:
    """Compute a concentration, PAC or regret bound."""
