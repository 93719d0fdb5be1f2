"""A log's rows as arrays of codes and numbers, grouped by episode."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrl.kernels.threads import parallel_map
from fastrl.storage.cells import Flags, Labels, Numbers
from fastrl.storage.columns import ignoring
from fastrl.storage.distinct import Distinct
from fastrl.storage.extra import database, library
from fastrl.storage.table import BATCH_ROWS, Table

# Columns by role, and "row". All are NumPy arrays but "episode", which is an Arrow one.
Steps = dict[str, Any]
FLAGS = "terminated", "truncated", "done"


class OutOfOrder(Exception):
    """The rows are not in the order of their episodes and steps."""


def parsed(table: Table, roles: dict[str, int], states: Labels, actions: Labels) -> Iterator[Steps]:
    """A blank next state is left for the caller, which knows whether the step terminates."""
    numbers = {"reward": Numbers(table, roles["reward"])}
    if "step" in roles:
        advice = f", or go by row order with {ignoring('step')}"
        numbers["step"] = Numbers(table, roles["step"], advice=advice)
    readers = numbers | {role: Flags(table, roles[role]) for role in FLAGS if role in roles}
    labelled = {"state": states, "action": actions, "next_state": states}
    distinct = {role: Distinct() for role in labelled}

    def convert(job: tuple[str, np.ndarray, Any]) -> Any:
        role, rows, column = job
        if role in readers:
            return readers[role].read(rows, column)
        return column if role == "episode" else distinct[role].texts(column)

    for rows, columns in table.batches(list(roles.values())):
        jobs = [(role, rows, column) for role, column in zip(roles, columns, strict=True)]
        steps = dict(zip(roles, parallel_map(convert, jobs), strict=True))
        for role, labels in labelled.items():
            if role in roles:
                steps[role] = labels.read(roles[role], rows, steps[role], role == "next_state")
        yield steps | {"row": rows}
    for reader in numbers.values():
        reader.finish()


def _ids(column: Any) -> Any:
    pa, pc = library("pyarrow"), library("pyarrow.compute")
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def by_episode(table: Table, roles: dict[str, int], batches: Iterator[Steps]) -> Iterator[Steps]:
    """Replace "episode" by "opens", true at an episode's first row, or raise ``OutOfOrder``.

    Ids that only rise, by length and then as text, prove in constant memory that none comes back.
    """
    pa, pc = library("pyarrow"), library("pyarrow.compute")
    last_id, last_step = pa.array([""]), -np.inf
    for steps in batches:
        column = steps.pop("episode")
        changes = pc.not_equal(column[1:], column[:-1]).fill_null(True)
        heads = np.flatnonzero(np.append(True, changes.to_numpy(zero_copy_only=False)))
        ids = pa.concat_arrays([last_id, _ids(column.take(heads))])
        lengths = pc.utf8_length(ids).to_numpy()
        if not lengths[1:].all():
            row = steps["row"][heads[lengths[1:].argmin()]]
            raise table.fault(row, roles["episode"], "the cell is empty; fill it in")
        longer = np.diff(lengths)
        earlier = pc.less(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
        if ((longer < 0) | (longer == 0) & earlier).any():
            raise OutOfOrder
        opens = np.zeros(len(column), bool)
        opens[heads] = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
        last_id = ids[-1:]
        if "step" in steps:
            step = steps.pop("step")
            steps["stride"] = np.where(opens, 1, np.diff(step, prepend=last_step))
            last_step = step[-1]
            if (steps["stride"] < 0).any():
                raise OutOfOrder
        yield steps | {"opens": opens}


def in_order(batches: Iterator[Steps]) -> Iterator[Steps]:
    """Sort by episode, step and row. DuckDB moves to disk what does not fit in memory."""
    pa = library("pyarrow")
    with database() as connection:
        order = ""
        for steps in batches:
            batch = pa.table(steps | {"episode": _ids(steps["episode"])})
            if order:
                connection.from_arrow(batch).insert_into("steps")
            else:
                connection.from_arrow(batch).create("steps")
                order = f'length(episode), episode, {"step, " * ("step" in steps)}"row"'
        query = connection.sql(f"select * from steps order by {order}")
        for batch in query.to_arrow_reader(BATCH_ROWS):
            yield {
                role: column if role == "episode" else column.to_numpy(False, writable=True)
                for role, column in zip(batch.schema.names, batch.columns, strict=True)
            }
