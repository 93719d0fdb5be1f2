"""The command line. Commands import the library only when they run, so that help is instant."""

import gc
import os
import sys
from typing import Any

import click

from fastrl import __version__
from fastrl.cli.bounds import bounds
from fastrl.cli.offline import offline
from fastrl.cli.run import run
from fastrl.cli.scale import plot, scale
from fastrl.cli.solve import solve


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            sys.stdout.flush()
            os._exit(130)  # do not wait for threads that are inside a kernel or the compiler
        except BrokenPipeError:
            raise
        except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
            raise click.ClickException(str(error) or type(error).__name__) from None


@click.group(cls=_Commands, commands=[run, solve, scale, plot, offline, bounds])
@click.version_option(__version__, prog_name="fastrl")
def commands() -> None:
    """Tabular, model-based reinforcement learning on a compiled core."""


def main() -> None:
    gc.set_threshold(100_000)  # importing and compiling make many objects and little garbage
    try:
        commands(prog_name="fastrl")
    finally:
        gc.freeze()  # spares a last walk over every object
