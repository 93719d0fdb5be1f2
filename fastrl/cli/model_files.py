"""Models that the command line is given as files."""

from pathlib import Path
from typing import Any

from fastrl.cli.specs import named_states
from fastrl.model import MDP
from fastrl.storage import archive, load
from fastrl.storage.model_table import read_outcomes


def read_model_file(
    spec: str,
    task: dict[str, Any],
    start: str | None,
    terminal: tuple[str, ...],
    columns: dict[str, str] | None,
    where: dict[str, str] | None,
) -> MDP:
    """A table of outcomes, or a saved MDP, whose own task holds where no other is given."""
    if not (Path(spec).is_file() and archive.is_archive(spec)):
        outcomes, known = read_outcomes(spec, columns, where)
        task = known | task | named_states(start, terminal, known["state_labels"])
        return MDP.from_transitions(**outcomes, **task)
    mdp = load(spec)
    if not isinstance(mdp, MDP):
        raise ValueError(f"{spec} holds a saved {type(mdp).__name__}; pass a saved MDP or a table")
    if columns or where:
        raise ValueError(f"--column and --where are for tables, and {spec} is a saved MDP")
    return mdp.replace(**task, **named_states(start, terminal, mdp.state_labels))
