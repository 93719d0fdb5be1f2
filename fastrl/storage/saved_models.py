"""Models and counts as the header entries and arrays of a saved file."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.counting import LEAST, MEAN, MOST, SQUARES, VISITS
from fastrl.kernels.rows import MAX_REWARD
from fastrl.model import MDP, Counts
from fastrl.model.outcomes import Outcomes, require_size
from fastrl.model.task import Names, read_labels, read_task
from fastrl.storage.archive import Reader, Writer

Content = dict[str, Any]
_TASK_ARRAYS = {"start": float, "terminal": bool, "available": bool}


def require(sound: Any, problem: str) -> None:
    if not np.all(sound):
        raise ValueError(problem)


def within(values: np.ndarray, size: float) -> np.ndarray:
    return (values >= 0) & (values < size)


def _to_json(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return [_to_json(part) for part in label]
    if not isinstance(label, str | int | float | None):
        raise TypeError(f"cannot save the label {label!r}; use text, numbers or tuples of them")
    return label


def _from_json(label: Any) -> Any:
    return tuple(map(_from_json, label)) if isinstance(label, list) else label


def pack_names(names: Names, stages: int | None) -> Content:
    return {
        "n_states": names.n_states,
        "n_actions": names.n_actions,
        "stages": stages,
        "state_labels": _to_json(names.state_labels),
        "action_labels": _to_json(names.action_labels),
    }


def unpack_names(content: Content) -> tuple[int, int, int | None, dict[str, Any]]:
    """S, A, the stages, and the labels as keywords."""
    S, A = (checks.whole_number(name, content[name]) for name in ("n_states", "n_actions"))
    stages = None if content["stages"] is None else checks.whole_number("stages", content["stages"])
    require_size(S, A, stages, 0)
    sizes = ("state_labels", S), ("action_labels", A)
    return S, A, stages, {k: read_labels(k, _from_json(content[k]), size) for k, size in sizes}


def _pack_task(writer: Writer, task: dict[str, Any]) -> Content:
    return {
        key: writer.array(value) if key in _TASK_ARRAYS else value
        for key, value in task.items()
        if not key.endswith("_labels")
    }


def _unpack_task(reader: Reader, content: Content) -> dict[str, Any]:
    return {
        key: reader.optional(value, _TASK_ARRAYS[key], None) if key in _TASK_ARRAYS else value
        for key, value in content.items()
    }


def pack_mdp(writer: Writer, mdp: MDP) -> Content:
    outcomes = mdp.outcomes()
    arrays = "indptr", "next_state", "probability", "terminated", "row_reward", "reward"
    return {
        **pack_names(mdp.task.names, mdp.stages),
        "task": _pack_task(writer, mdp.keywords()),
        **{name: writer.array(getattr(outcomes, name)) for name in arrays},
    }


def unpack_mdp(reader: Reader, content: Content) -> MDP:
    S, A, stages, labels = unpack_names(content)
    n_rows = (stages or 1) * S * A
    indptr = reader.array(content["indptr"], np.int64, (n_rows + 1,))
    require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "indptr does not rise from 0")
    each = (int(indptr[-1]),)
    require_size(S, A, stages, *each)
    row_reward = reader.array(content["row_reward"], float, (n_rows,))
    require(~np.isnan(row_reward), "a reward is not a number")
    outcomes = Outcomes(
        S,
        A,
        stages,
        indptr,
        reader.array(content["next_state"], np.int64, each),
        reader.array(content["probability"], float, each),
        reader.optional(content["terminated"], bool, each),
        row_reward,
        reader.optional(content["reward"], float, each),
    )
    return MDP.from_outcomes(outcomes, **_unpack_task(reader, content["task"]), **labels)


def pack_counts(writer: Writer, counts: Counts) -> Content:
    table = zip(("row", "next_state", "terminated", "count"), counts.table(), strict=True)
    return {
        **pack_names(counts.names, counts.stages),
        "task": _pack_task(writer, counts.task),
        "seed": counts.seed,
        **{name: writer.array(column) for name, column in table},
        "moments": writer.array(counts.moments[counts.moments[:, VISITS] > 0]),
        "first_states": writer.array(counts.first_states),
    }


def unpack_counts(reader: Reader, content: Content) -> Counts:
    S, A, stages, labels = unpack_names(content)
    first_states = reader.array(content["first_states"], np.int64, (S,))
    row = reader.array(content["row"], np.int64)
    next_state, count = (
        reader.array(content[name], np.int64, row.shape) for name in ("next_state", "count")
    )
    terminated = reader.array(content["terminated"], bool, row.shape)
    require(within(row, (stages or 1) * S * A) & within(next_state, S), "an index is out of range")
    require((count > 0).all() and (first_states >= 0).all(), "a count is not positive")
    tried, group = np.unique(row, return_inverse=True)
    moments = reader.array(content["moments"], float, (len(tried), 5))
    visits, mean, squares, least, most = moments[:, [VISITS, MEAN, SQUARES, LEAST, MOST]].T
    require(np.isclose(np.bincount(group, count), visits, 1e-12, 0), "visits and counts disagree")
    slack = 1e-9 * np.maximum(abs(least), abs(most))
    require(
        (abs(moments[:, [LEAST, MOST]]) <= MAX_REWARD).all(axis=1)
        & (least - slack <= mean)
        & (mean <= most + slack)
        & within(squares, np.inf),
        "the rewards' moments are impossible",
    )
    counts = Counts(S, A, stages=stages, **labels)
    if len(row):
        counts.add_table(row, next_state, terminated, count)
        counts.add_moments(tried, visits, mean, squares, least, most)
    counts.first_states, counts.task = first_states, _unpack_task(reader, content["task"])
    # Counts need not know a discount, and pooled ones may carry a stage-dependent model's task.
    read_task({"discount": 1, **counts.task}, S, A, stages or counts.task.get("horizon"))
    counts.seed = None if content["seed"] is None else checks.seed_or_entropy(content["seed"])
    return counts
