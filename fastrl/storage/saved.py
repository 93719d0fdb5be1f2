"""Saving and loading. The format is described in docs/saved-files.md."""

import os
from typing import Any

from fastrl import checks
from fastrl.model import MDP, Counts
from fastrl.storage import archive, saved_models


def save(thing: Any, path: str | os.PathLike) -> None:
    """Write an MDP, ``Counts`` or a ``Run`` to exactly ``path``, whole or not at all."""
    pack: Any
    if isinstance(thing, MDP):
        kind, pack = "mdp", saved_models.pack_mdp
    elif isinstance(thing, Counts):
        kind, pack = "counts", saved_models.pack_counts
    else:
        from fastrl.storage.saved_runs import Run, pack_run  # spares the others the learners

        if not isinstance(thing, Run):
            raise TypeError(
                f"cannot save a {type(thing).__name__}; pass an MDP, Counts or a Run, then the path"
            )
        kind, pack = "run", pack_run
    with archive.writing(path) as writer:
        writer.finish(kind, pack(writer, thing))


def load(path: str | os.PathLike) -> Any:
    """The MDP, ``Counts`` or ``Run`` that ``save`` wrote, checked like any other input."""
    with archive.reading(os.fspath(path)) as reader:
        kind = checks.one_of("its kind", reader.header["kind"], ("mdp", "counts", "run"))
        content = reader.header["content"]
        if kind == "mdp":
            return saved_models.unpack_mdp(reader, content)
        if kind == "counts":
            return saved_models.unpack_counts(reader, content)
        from fastrl.storage.saved_runs import unpack_run

        return unpack_run(reader, content)
