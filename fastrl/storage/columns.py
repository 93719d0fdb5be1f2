"""Opening a source, and finding which of its columns plays which role."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastrl.storage.extra import library
from fastrl.storage.table import Table, arrow_file, data_frame, parquet_file
from fastrl.storage.text_table import TextTable

# Compared in lower case, without spaces or punctuation. A role's own name wins over the others.
USUAL_NAMES = {
    "state": "s obs observation idstatefrom statefrom fromstate from currentstate stateid",
    "action": "a act idaction actionid",
    "next_state": "idstateto stateto tostate to nextobs nextobservation obsnext statenext "
    "newstate newobs snext nexts sprime s' sp successor nextstateid",
    "reward": "r rew",
    "probability": "p prob probabilities transitionprobability",
    "terminated": "terminal termination isterminal",
    "truncated": "truncation timeout",
    "done": "isdone",
    "episode": "episodeid ep epsid idepisode trajectory trajectoryid traj",
    "step": "t timestep stage",
    "stage": "h",
}


def _plain(name: str) -> str:
    return re.sub(r"[^\w']|_", "", name.casefold())


def _usual(role: str, header: list[str]) -> list[int]:
    for names in ([_plain(role)], USUAL_NAMES[role].split()):
        forms = {*names, *(name + "s" for name in names if len(name) > 2)}
        if found := [i for i, cell in enumerate(header) if _plain(cell) in forms]:
            return found
    return []


def _called(name: Any, header: list[str]) -> list[int]:
    name = str(name).strip()
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if cell.casefold() == name.casefold()]


def listed(table: Table) -> str:
    shown = ", ".join(repr(cell[:40]) for cell in table.header[:20])
    return f"its columns are {shown}{', ...' * (len(table.header) > 20)}"


def position_of(table: Table, name: Any) -> int:
    found = _called(name, table.header)
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise ValueError(f"{table.name} has {problem} {name!r}; {listed(table)}")
    return found[0]


def naming(role: str, name: str = "NAME") -> str:
    return f"columns={{{role!r}: {name!r}}} (--column {role}={name})"


def ignoring(role: str) -> str:
    return f"columns={{{role!r}: None}} (--column {role}=)"


def open_table(
    source: Any, columns: Any, required: tuple[str, ...], optional: tuple[str, ...]
) -> tuple[Table, dict[str, int]]:
    """The table, and the position of each role that it has. A role named None is left out."""
    roles, columns = (*required, *optional), {} if columns is None else columns
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns is {columns!r}; pass a dict such as {{'state': 'bed'}}")
    for role in columns:
        if role not in roles:
            raise ValueError(
                f"columns has the role {role!r}; write role: name, with a role from "
                f"{', '.join(roles)}"
            )
    named = {role: name for role, name in columns.items() if name not in (None, "")}

    def score(header: list[str]) -> int:
        return sum(
            bool(_called(named[role], header) if role in named else _usual(role, header))
            for role in required
        )

    table = _open(source, score)
    found = {role: position_of(table, name) for role, name in named.items()}
    if len(set(found.values())) < len(found):
        raise ValueError(f"columns is {named}; give each role a column of its own")
    unclaimed = ["" if i in found.values() else cell for i, cell in enumerate(table.header)]
    for role in roles:
        matches = [] if role in columns else _usual(role, unclaimed)
        if len(matches) > 1:
            names = " and ".join(repr(table.header[i]) for i in matches)
            raise ValueError(
                f"in {table.name}, {names} could each be the {role}; pick one with {naming(role)}"
            )
        if matches:
            found[role] = matches[0]
        elif role in required and role not in found:
            raise missing(table, role)
    return table, found


def missing(table: Table, role: str, alternative: str = "") -> ValueError:
    return ValueError(
        f"{table.name} has no {role} column; {listed(table)}. Name it with {naming(role)}"
        + alternative
    )


def _open(source: Any, score: Any) -> Table:
    # Arrow imports pandas on first use, and on most of its paths swallows a Ctrl-C meanwhile.
    library("pyarrow").array([""])
    if not isinstance(source, str | os.PathLike):
        return data_frame(source)
    path = Path(source)
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {source}; pass the path of one local file")
    with open(path, "rb") as file:
        magic = file.read(6)
    if magic.startswith(b"PAR1"):
        return parquet_file(path)
    if magic == b"ARROW1" or magic.startswith(b"\xff" * 4):
        return arrow_file(path, streamed=magic != b"ARROW1")
    return TextTable(path, magic.startswith(b"\x1f\x8b"), score)
