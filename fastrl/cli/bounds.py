import click


@click.command()
def bounds() -> None:
    """Learn."""
