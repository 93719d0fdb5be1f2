"""Bringing tables, dense arrays and sparse matrices into the form of ``Outcomes``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels import grouping
from fastrl.kernels.threads import over_range, parallel_map, split
from fastrl.model.outcomes import Outcomes, offsets, require_size


def from_table(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    terminated: Any,
    stage: Any,
    task: Mapping[str, Any],
) -> Outcomes:
    state, action, next_state, probability, reward, terminated, stage = checks.columns(
        state=checks.integer_array("state", state),
        action=checks.integer_array("action", action),
        next_state=checks.integer_array("next_state", next_state),
        probability=checks.real_array("probability", probability),
        reward=checks.real_array("reward", reward),
        terminated=None if terminated is None else checks.boolean_array("terminated", terminated),
        stage=None if stage is None else checks.integer_array("stage", stage),
    )
    if not state.size:
        raise ValueError("the table has no rows; give one row for each outcome")
    S = _size(task.get("state_labels"), state, next_state)
    A = _size(task.get("action_labels"), action)
    stages = None if stage is None else _size(None, stage)
    ranges = ("state", state, S), ("action", action, A), ("next_state", next_state, S)
    for name, column, size in (*ranges, *[("stage", stage, stages)] * (stage is not None)):
        if column.view(column.dtype.str.replace("i", "u")).max() >= size:  # negatives wrap round
            i = np.argmax((column < 0) | (column >= size))
            raise ValueError(
                f"row {i} (state {state[i]}, action {action[i]}) has {name} {column[i]}, "
                f"which is out of range; use 0 to {max(size or 0, 1) - 1}"
            )
    require_size(S, A, stages, len(state))
    cell = state if stage is None else stage.astype(np.int64) * S + state
    indptr, slots = np.zeros((stages or 1) * S * A + 1, np.uint32), np.empty(len(cell), np.uint32)
    args, columns = (cell, action, A, indptr, slots), [next_state, probability, terminated, reward]
    if not grouping.rank_outcomes(*args):
        over_range(grouping.ranks_to_slots, args, len(slots), len(slots))
        threads = len(split(len(columns), len(slots)))
        columns = parallel_map(lambda column: _placed(column, slots), columns, threads)
    next_state, probability, terminated, reward = columns
    row_reward = np.where(indptr[1:] > indptr[:-1], 0.0, -np.inf)
    return Outcomes(S, A, stages, indptr, next_state, probability, terminated, row_reward, reward)


def _size(labels: Any, *columns: np.ndarray) -> int:
    return max(int(column.max()) for column in columns) + 1 if labels is None else len(labels)


def _placed(column: np.ndarray | None, slots: np.ndarray) -> np.ndarray | None:
    if column is None:
        return None
    placed = np.empty(len(column), np.uint32 if column.dtype.kind == "i" else column.dtype)
    grouping.scatter(slots, column, placed)
    return placed


def from_dense(P: Any, R: Any, layout: str | None, missing: str | None) -> Outcomes:
    precision = getattr(P, "dtype", None)
    P, R = checks.real_array("P", P), checks.real_array("R", R)
    layout = _layout(P.shape, layout)
    per_outcome = R.shape == P.shape
    if layout == "ASS":
        P, R = P.swapaxes(0, 1), R.swapaxes(0, 1) if per_outcome else R
    S, A, stages = P.shape[-1], P.shape[-2], len(P) if layout == "HSAS" else None
    if not per_outcome and R.shape not in ((S, A), (stages, S, A)):
        staged = f", (H, S, A) = {(stages, S, A)}" if stages else ""
        raise ValueError(f"R has shape {R.shape}; pass (S, A) = {(S, A)}{staged} or the shape of P")
    present = P != 0
    lengths = np.count_nonzero(present, axis=-1).ravel()
    require_size(S, A, stages, int(lengths.sum()))
    next_state = np.broadcast_to(np.arange(S, dtype=np.int32), P.shape)[present]
    if per_outcome:
        row_reward = np.where(np.isneginf(R).all(axis=-1), -np.inf, 0.0).ravel()
    else:
        row_reward = np.broadcast_to(R, P.shape[:-1]).flatten()
    reward = R[present] if per_outcome else None
    found = Outcomes(
        S, A, stages, offsets(lengths), next_state, P[present], None, row_reward, reward
    )
    return _with_missing(found, missing, precision)


def _layout(shape: tuple[int, ...], layout: str | None) -> str:
    fitting = [
        name
        for name in ("SAS", "ASS", "HSAS")
        if len(name) == len(shape) and shape[name.index("S")] == shape[-1]
    ]
    if (
        layout is not None
        and checks.one_of("layout", layout, ("SAS", "ASS", "HSAS")) not in fitting
    ):
        raise ValueError(f"P has shape {shape}, which is not ({', '.join(layout)}); check layout")
    if not fitting:
        raise ValueError(f"P has shape {shape}; pass (S, A, S), (A, S, S) or (H, S, A, S)")
    if layout is None and len(fitting) > 1 and shape[0] > 1:
        raise ValueError(
            f"P has shape {shape}, which is ambiguous; pass layout='SAS' if it is "
            "P[state, action, next_state], or layout='ASS' if it is P[action, state, next_state]"
        )
    return layout or fitting[0]


def from_sparse(P: Any, R: Any, missing: str | None) -> Outcomes:
    import scipy.sparse as sp

    listed = isinstance(P, list | tuple)
    P = _stacked("P", P)
    S = P.shape[1]
    A = P.shape[0] // max(S, 1)
    if P.shape[0] != S * A:
        raise ValueError(
            f"P has shape {P.shape}; pass (S * A, S), with row s * A + a for each pair"
        )
    require_size(S, A, None, P.nnz)
    probability = checks.real_array("P", P.data[: P.nnz])
    found = Outcomes(S, A, None, P.indptr, P.indices[: P.nnz], probability, None, np.zeros(S * A))
    if sp.issparse(R) or (listed and isinstance(R, list | tuple) and R and np.ndim(R[0]) == 2):
        R = _stacked("R", R)
    else:
        R = checks.real_array("R", R)
        R = R.swapaxes(0, 1).reshape(P.shape) if listed and R.shape == (A, S, S) else R
    if R.shape == (S, A):
        found = replace(found, row_reward=(R.toarray() if sp.issparse(R) else R).flatten() * 1.0)
    elif R.shape == P.shape:
        # A next state out of range is reported later, with its row.
        at = np.repeat(np.arange(S * A), found.lengths), found.next_state.clip(0, S - 1)
        found = replace(found, reward=checks.real_array("R", R[at]).ravel())
    else:
        raise ValueError(f"R has shape {R.shape}; pass (S, A) = {(S, A)} or the shape of P")
    return _with_missing(found, missing, P.dtype)


def _stacked(name: str, matrices: Any) -> Any:
    """A CSR matrix with row ``s * A + a``, from one such matrix or from one for each action."""
    import scipy.sparse as sp

    if isinstance(matrices, list | tuple):
        parts = [sp.csr_array(part) for part in matrices]
        shapes = {part.shape for part in parts}
        if len(shapes) != 1 or parts[0].shape != (parts[0].shape[0],) * 2:
            raise ValueError(f"{name} lists shapes {sorted(shapes)}; pass A matrices, each (S, S)")
        order = np.arange(len(parts) * parts[0].shape[0]).reshape(len(parts), -1).T.ravel()
        return sp.vstack(parts, format="csr")[order]
    if not sp.issparse(matrices) or matrices.ndim != 2:
        raise TypeError(
            f"{name} is a {type(matrices).__name__}; pass a SciPy sparse matrix or a list of "
            "them, or use from_dense"
        )
    matrix = matrices.tocsr()
    pointers, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    in_order = pointers[0] == 0 and pointers[-1] <= stored and (pointers[1:] >= pointers[:-1]).all()
    if len(pointers) != matrix.shape[0] + 1 or not in_order:
        raise ValueError(f"{name} is not a valid CSR matrix: its indptr is damaged; rebuild it")
    return matrix


def _with_missing(outcomes: Outcomes, missing: str | None, precision: Any) -> Outcomes:
    if checks.one_of("missing", missing, (None, "end")) is None:
        return outcomes
    shortfall = 1 - outcomes.row_sums(outcomes.probability)
    rows = np.flatnonzero(shortfall > (1e-6 if precision == np.float32 else 1e-13))
    return outcomes.with_stays(rows, shortfall[rows], terminated=True)
