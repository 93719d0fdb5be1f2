"""A model from a table of outcomes."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.model import MDP
from fastrl.model.task import SUM_TOLERANCE
from fastrl.storage.cells import BLANK, Flags, Labels, Numbers
from fastrl.storage.columns import open_table, position_of
from fastrl.storage.distinct import Distinct
from fastrl.storage.extra import library
from fastrl.storage.table import BATCH_ROWS, Table

_REQUIRED = "state", "action", "next_state", "probability", "reward"
_OPTIONAL = "terminated", "done", "stage"


def read_mdp(source: Any, *, columns: Any = None, where: Any = None, **task: Any) -> MDP:
    """An MDP from a CSV, Parquet or Arrow file, or a data frame, with one outcome a row.

    ``columns`` maps roles to the names of columns that are not recognised, and ``where`` picks one
    model of several. ``start`` and ``terminal`` name states by label; by default the start is
    state 0 or, if there is none, the first row's.
    """
    outcomes, known = read_outcomes(source, columns, where)
    given = {key: value for key, value in task.items() if value is not None or key not in known}
    return MDP.from_transitions(**outcomes, **known | given)


def read_outcomes(source: Any, columns: Any, where: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The columns that ``MDP.from_transitions`` takes, and the labels and start that they imply."""
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where is {where!r}; pass a dict such as {{'model': 1}}")
    table, roles = open_table(source, columns, _REQUIRED, _OPTIONAL)
    wanted = {position_of(table, name): value for name, value in (where or {}).items()}
    rows, cells = _read_whole(table, list(roles.values()), wanted)

    def numbers(role: str) -> np.ndarray:
        reader = Numbers(table, roles[role], minus_infinity=role == "reward")
        batches = (slice(first, first + BATCH_ROWS) for first in range(0, len(rows), BATCH_ROWS))
        values = [reader.read(rows[batch], cells[roles[role]][batch]) for batch in batches]
        reader.finish()
        return np.concatenate(values)

    def codes(labels: Labels, role: str, may_be_blank: Any = False) -> np.ndarray:
        return labels.read(roles[role], rows, Distinct().texts(cells[roles[role]]), may_be_blank)

    ending, ends = roles.get("terminated", roles.get("done")), np.zeros(len(rows), bool)
    if ending is not None:
        ends = Flags(table, ending).read(rows, cells[ending])
    states, actions = Labels(table), Labels(table)
    state, action = codes(states, "state"), codes(actions, "action")
    next_state = codes(states, "next_state", ends)
    (state_labels, state_of), (action_labels, action_of) = states.settle(), actions.settle()
    outcomes = {
        "state": state_of[state],
        "action": action_of[action],
        "next_state": state_of[np.where(next_state == BLANK, state, next_state)],
        "probability": numbers("probability"),
        "reward": numbers("reward"),
        "terminated": ends,
    }
    keys = [outcomes["state"], outcomes["action"]]
    if "stage" in roles:
        stage = outcomes["stage"] = numbers("stage")
        wrong = (stage != stage.round()) | (stage < 0) | (stage >= len(rows))
        if wrong.any() or stage.min() > 0:
            at = wrong.argmax() if wrong.any() else stage.argmin()
            problem = f"found {stage[at]:g}; number the stages from 0, without gaps"
            raise table.fault(rows[at], roles["stage"], problem)
        keys.append(stage.astype(np.int64))
    if (outcomes["probability"] < 0).any():
        at = outcomes["probability"].argmin()
        problem = f"found {outcomes['probability'][at]:g}; probabilities lie between 0 and 1"
        raise table.fault(rows[at], roles["probability"], problem)
    _require_one_model(table, roles, wanted, keys, outcomes["probability"])

    starts = 0, "0", state_labels[state_of[state[0]]]  # one word among numbers makes them all text
    known: dict[str, Any] = {"start": next(label for label in starts if label in state_labels)}
    for name, labels in (("state_labels", state_labels), ("action_labels", action_labels)):
        known[name] = None if labels == tuple(range(len(labels))) else labels
    return outcomes, known


def _read_whole(
    table: Table, positions: list[int], wanted: dict[int, Any]
) -> tuple[np.ndarray, dict[int, Any]]:
    """The rows that have the wanted values, and their cells by position."""
    pa, positions = library("pyarrow"), list(dict.fromkeys([*positions, *wanted]))
    rows, parts = [], []
    for batch in table.batches(positions):
        kept = np.ones(len(batch.rows), bool)
        for position, value in wanted.items():
            texts, indices = Distinct().texts(batch.columns[positions.index(position)])
            kept &= np.array([_same(text.strip(), value) for text in texts])[indices]
        rows.append(batch.rows[kept])
        parts.append([column.filter(kept) for column in batch.columns])
    if not sum(map(len, rows)):
        having = " and ".join(f"{table.header[p]} = {value!r}" for p, value in wanted.items())
        remedy = f" with {having}; check where" if wanted else "; give one row for each outcome"
        raise ValueError(f"{table.name} has no rows{remedy}")
    columns = map(pa.concat_arrays, map(list, zip(*parts, strict=True)))
    return np.concatenate(rows), dict(zip(positions, columns, strict=True))


def _same(text: str, value: Any) -> bool:
    """Equal as text, or but for zeros after the decimal point."""

    def trimmed(number: str) -> str:
        with contextlib.suppress(ValueError):
            float(number)
            if "." in number and "e" not in number.lower():
                return number.rstrip("0").rstrip(".")
        return number

    return trimmed(text) == trimmed(str(value).strip())


def _require_one_model(
    table: Table,
    roles: dict[str, int],
    wanted: dict[int, Any],
    keys: list[np.ndarray],
    probability: np.ndarray,
) -> None:
    """Name the column, if there is one, that splits rows summing to more than 1 into models."""

    def sums(*more: np.ndarray) -> np.ndarray:
        group = np.zeros(len(probability), np.int64)
        for key in (*keys, *more):
            group = np.unique(group * (int(key.max()) + 1) + key, return_inverse=True)[1]
        return np.bincount(group, probability)

    spare = [p for p in range(len(table.header)) if p not in roles.values() and p not in wanted]
    if not spare or sums().max() < 1.5:
        return
    cells = _read_whole(table, spare, wanted)[1]
    for position in spare:
        texts, indices = Distinct().texts(cells[position])
        split = sums(indices)
        if (np.abs(split - split.round().clip(1)) <= SUM_TOLERANCE).all() and (
            1 < len(texts) < len(indices) and split.max() < sums().max() - 0.5
        ):
            name, first = table.header[position], texts[0].strip()
            raise ValueError(
                f"{table.name} holds {len(texts):,} models, told apart by column {name!r}; pick "
                f"one with where={{{name!r}: {first!r}}} (--where {name}={first})"
            )
