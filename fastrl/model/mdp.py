"""The Markov decision process."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.backup import HIGHEST, LOWEST, extremes
from fastrl.kernels.rows import Rows
from fastrl.kernels.sampling import ALIAS_BYTES, Arrays, alias_table
from fastrl.kernels.team import over_stages, piece_count
from fastrl.model import sources
from fastrl.model.outcomes import Outcomes
from fastrl.model.task import Labels, Task, overriding, read_task
from fastrl.model.validation import Storage, settle


class MDP:
    """An immutable, validated model with its task. Build one with a ``from_`` method.

    Each pair of a state and an action (and a stage, if the model is stage-dependent) owns a run
    of outcomes: probability, next state, reward, terminated. Every constructor takes the task:
    ``horizon`` and/or ``discount``, and optionally ``start``, ``terminal``, ``available``,
    ``state_labels`` and ``action_labels``.
    """

    task: Task
    storage: Storage
    stages: int | None  # None if stationary

    def __init__(self, task: Task, storage: Storage, stages: int | None) -> None:
        vars(self).update(task=task, storage=storage, stages=stages)

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes, **task: Any) -> "MDP":
        checked = read_task(task, outcomes.n_states, outcomes.n_actions, outcomes.stages)
        return cls(checked, settle(outcomes, checked), outcomes.stages)

    @classmethod
    def from_transitions(
        cls,
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any,
        *,
        terminated: Any = None,
        stage: Any = None,
        **task: Any,
    ) -> "MDP":
        """From one outcome a row, in any order. A pair with no row is unavailable."""
        table = state, action, next_state, probability, reward, terminated, stage
        return cls.from_outcomes(sources.from_table(*table, task), **task)

    @classmethod
    def from_dense(
        cls, P: Any, R: Any, *, layout: str | None = None, missing: str | None = None, **task: Any
    ) -> "MDP":
        """From ``P`` in layout "SAS", "ASS" or "HSAS", and ``R``: (S, A), (H, S, A) or like ``P``.

        ``missing="end"`` reads a row's shortfall from 1 as its chance of termination.
        """
        return cls.from_outcomes(sources.from_dense(P, R, layout, missing), **task)

    @classmethod
    def from_sparse(cls, P: Any, R: Any, *, missing: str | None = None, **task: Any) -> "MDP":
        """From a SciPy matrix (S * A, S) with row ``s * A + a``, or a list of A matrices (S, S)."""
        return cls.from_outcomes(sources.from_sparse(P, R, missing), **task)

    @classmethod
    def from_gymnasium(cls, env_or_id: Any, **task: Any) -> "MDP":
        """From an environment that exposes ``P``. By default its time limit is the horizon."""
        from fastrl.model.gymnasium_import import read_environment

        outcomes, task = read_environment(env_or_id, task)
        return cls.from_outcomes(outcomes, **task)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable; use mdp.replace({name}=...) for a changed copy")

    def __getstate__(self) -> dict[str, Any]:
        return {"task": self.task, "storage": self.storage, "stages": self.stages}

    def __repr__(self) -> str:
        return (
            f"MDP(states={self.n_states}, actions={self.n_actions}, "
            f"outcomes={len(self.rows.successor)}, horizon={self.horizon}, "
            f"discount={self.discount:g}{', stage-dependent' * (self.stages is not None)})"
        )

    @property
    def rows(self) -> Rows:
        return self.storage.rows

    @property
    def n_states(self) -> int:
        return self.task.names.n_states

    @property
    def n_actions(self) -> int:
        return self.task.names.n_actions

    @property
    def horizon(self) -> int | None:
        return self.task.horizon

    @property
    def discount(self) -> float:
        return self.task.discount

    @property
    def start(self) -> np.ndarray:
        """The start distribution, (S,)."""
        return self.task.start

    @property
    def terminal(self) -> list[Any]:
        """The states declared terminal, by label if there are labels."""
        labels = self.state_labels or range(self.n_states)
        return [labels[state] for state in np.flatnonzero(self.task.terminal)]

    @property
    def state_labels(self) -> Labels:
        return self.task.names.state_labels

    @property
    def action_labels(self) -> Labels:
        return self.task.names.action_labels

    @property
    def reward_bounds(self) -> tuple[float, float]:
        """The least and greatest reward of any outcome."""
        return self.storage.reward_bounds

    @property
    def available(self) -> np.ndarray:
        """Booleans, (S, A) or (H, S, A). In a terminal state every action is, and does nothing."""
        return (self.rows.reward > -np.inf).reshape(self._shape)

    @property
    def nbytes(self) -> int:
        """The bytes held now. The first sampling adds 16 an outcome."""
        held = *self.rows, *vars(self.storage).values(), self.start, *vars(self).get("arrays", ())
        return sum({id(x): x.nbytes for x in held if isinstance(x, np.ndarray)}.values())

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*([self.stages] if self.stages else []), self.n_states, self.n_actions)

    @cached_property
    def arrays(self) -> Arrays:
        """An opaque handle on the model, for ``fastrl.kernels``."""
        rows, starts = self.rows, np.flatnonzero(self.start).astype(np.uint32)
        checks.require_memory(ALIAS_BYTES * len(rows.successor), "sampling", "use a smaller model")
        return Arrays(
            rows,
            alias_table(rows.indptr, rows.successor, rows.probability),
            alias_table(np.array([0, len(starts)], np.uint32), starts, self.start[starts]),
            self.storage.outcome_reward,
            self.storage.next_state,
        )

    @cached_property
    def return_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """``v_min, v_max``, each (H + 1,): the extremes of any return from each stage on."""
        H, S, storage = self.require_horizon("return_bounds"), self.n_states, self.storage
        work = 2 * len(self.rows.successor) // self.rows.stages
        pieces = piece_count(S, work)
        checks.require_memory(16 * (H + 1) * pieces, "return_bounds", "shorten the horizon")
        returns, bounds = np.zeros((2, 2 * S + 2)), np.zeros((H + 1, pieces, 2))
        args = self.rows, storage.outcome_reward, storage.idle.ravel(), returns, bounds
        over_stages(extremes, args, range(H - 1, -1, -1), S, pieces, work)
        low, high = bounds[..., LOWEST].min(axis=1), bounds[..., HIGHEST].max(axis=1)
        unplayed = low > high
        unplayed[0] |= storage.idle[0, self.start > 0].any()
        np.minimum(low, 0, out=low, where=unplayed)
        np.maximum(high, 0, out=high, where=unplayed)
        low.flags.writeable = high.flags.writeable = False
        return low, high

    def from_start(self, V: np.ndarray) -> float:
        """The mean of ``V`` over the start distribution."""
        # Not a BLAS dot product, whose threads would spin against ours.
        return float(np.add.reduce(self.start * V[: self.n_states]))

    def require_horizon(self, job: str) -> int:
        if self.horizon is not None:
            return self.horizon
        # This many steps hold 99% of the discounted weight.
        steps = 100 if self.discount == 1 else int(np.ceil(np.log(100) / (1 - self.discount)))
        raise ValueError(
            f"{job} needs a horizon, and this model has none; give it one, as in "
            f"mdp.replace(horizon={steps}, discount={self.discount!r}) or --horizon {steps}"
        )

    def require_same_pairs(self, other: "MDP") -> None:
        """Raise unless both models have the same states, actions and availability."""
        stages = {self.stages, other.stages} - {None}
        if self._shape[-2:] != other._shape[-2:] or len(stages) > 1:
            raise ValueError(
                f"the models have shapes {self._shape} and {other._shape}; they must match"
            )
        for kind in ("state_labels", "action_labels"):
            if len({getattr(self, kind), getattr(other, kind)} - {None}) > 1:
                raise ValueError(f"the models' {kind} differ; give both the same, in one order")
        played = ~(self.storage.idle | other.storage.idle)[..., None]
        if (differs := (self.available != other.available) & played).any():
            where = self.task.names.row(int(differs.argmax()), staged=bool(stages))
            raise ValueError(f"{where} is available in only one model; give both the same actions")

    def outcomes(self) -> Outcomes:
        """The stored outcomes, not copied, less the rows that stand in for idle states."""
        rows, storage = self.rows, self.storage
        idle = np.repeat(storage.idle.ravel(), self.n_actions)
        stored = Outcomes(
            self.n_states,
            self.n_actions,
            self.stages,
            rows.indptr,
            storage.next_state,
            rows.probability,
            rows.successor == self.n_states if rows.terminates else None,
            np.where(idle, -np.inf, rows.reward),
            storage.outcome_reward if storage.outcome_reward.size else None,
        )
        return stored.keeping(np.repeat(~idle, stored.lengths)) if idle.any() else stored

    def keywords(self) -> dict[str, Any]:
        """The task, as the keywords of a constructor."""
        return {
            "horizon": self.horizon,
            "discount": self.discount,
            "start": self.start,
            "terminal": self.task.terminal if self.task.terminal.any() else None,
            "available": self.task.available,
            "state_labels": self.state_labels,
            "action_labels": self.action_labels,
        }

    def replace(self, **task: Any) -> "MDP":
        """The same model with another task. Naming horizon or discount alone clears the other."""
        old = self.task
        new = read_task(
            overriding(self.keywords(), task), self.n_states, self.n_actions, self.stages
        )
        allowed = True if new.available is None else new.available
        if (old.terminal & ~new.terminal).any() or (
            old.available is not None and (allowed & ~old.available & ~old.terminal[:, None]).any()
        ):
            raise ValueError(
                "this would bring back terminal states or unavailable actions, whose rows are "
                "gone; keep them too, as in terminal=[*mdp.terminal, state] or available=mask & "
                "mdp.available, or build it again from its source"
            )
        if "terminal" in task or "available" in task or self.storage.idle[0, new.start > 0].any():
            return MDP(new, settle(self.outcomes(), new), self.stages)
        rows = self.rows._replace(discount=new.discount)
        return MDP(new, dataclasses.replace(self.storage, rows=rows), self.stages)

    def to_sparse(self) -> tuple[Any, np.ndarray]:
        """``P`` (S * A, S) of continuing probabilities, stages stacked, and mean rewards ``R``."""
        P = self.rows.matrix()[:, : self.n_states]  # a slice is a copy
        P.sum_duplicates()
        return P, self.rows.reward.reshape(self._shape).copy()

    def to_dense(self) -> tuple[np.ndarray, np.ndarray]:
        """``P`` (S, A, S) or (H, S, A, S) of continuing probabilities, and mean rewards ``R``."""
        checks.require_memory(8 * len(self.rows.reward) * self.n_states, "P", "use to_sparse")
        P, R = self.to_sparse()
        return P.toarray().reshape(*R.shape, -1), R

    def to_gymnasium(self) -> Any:
        """A Gymnasium environment that plays this model, truncating at the horizon."""
        from fastrl.model.gymnasium_export import TabularEnv

        return TabularEnv(self.task, self.storage, self.stages)


def require_mdp(*models: Any) -> None:
    for model in models:
        if not isinstance(model, MDP):
            raise TypeError(
                f"expected an MDP, not a {type(model).__name__}; build one with fastrl.envs or "
                "a method such as MDP.from_gymnasium"
            )
