"""Runs as the header entries and arrays of a saved file."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.learning.run import Run
from fastrl.learning.runner import read_seeds
from fastrl.model import Counts, Transitions
from fastrl.model.task import Names
from fastrl.storage.archive import Reader, Writer
from fastrl.storage.saved_models import (
    Content,
    pack_counts,
    pack_names,
    require,
    unpack_counts,
    unpack_names,
    within,
)

_STEPS = {
    **dict.fromkeys(("episode", "stage", "state", "action"), np.int32),
    **{"reward": float, "next_state": np.int32, "terminated": bool},
}


@dataclass(frozen=True)
class StoredEnding:
    """Hands out copies, as a live ending hands out fresh results."""

    _counts: Counts
    _policy: np.ndarray
    _policy_value: float
    _Q: np.ndarray

    def counts(self) -> Counts:
        return copy.deepcopy(self._counts)

    def policy(self) -> np.ndarray:
        return self._policy.copy()

    def policy_value(self) -> float:
        return self._policy_value

    def Q(self) -> np.ndarray:
        return self._Q.copy()


def pack_run(writer: Writer, run: Run) -> Content:
    endings = [
        {
            "counts": pack_counts(writer, run.counts(i)),
            "policy": writer.array(run.policy(i)),
            "policy_value": float(run.policy_values[i]),
            "Q": writer.array(run.Q(i)),
            "transitions": run.transitions and _pack_steps(writer, run.transitions[i]),
        }
        for i in range(len(run.seeds))
    ]
    return {
        "name": run.name,
        "seeds": run.seeds,
        **{name: writer.array(getattr(run, name)) for name in ("episodes", "regret", "returns")},
        "seconds": float(run.seconds),
        "optimal_value": float(run.optimal_value),
        "guaranteed": bool(run.guaranteed),
        "unit": run.unit,
        "endings": endings,
    }


def unpack_run(reader: Reader, content: Content) -> Run:
    seeds, endings = read_seeds(list(content["seeds"])), content["endings"]
    require(len(endings) == len(seeds), "seeds and endings differ in number")
    require(isinstance(content["name"], str), "the name is not text")
    episodes = reader.array(content["episodes"], np.int64)
    require(len(episodes) and (np.diff(episodes, prepend=0) > 0).all(), "episodes do not rise")
    regret, returns = (
        reader.array(content[name], float, (len(seeds), len(episodes)))
        for name in ("regret", "returns")
    )
    require(np.isfinite(regret) & np.isfinite(returns), "a curve is not finite")
    recorded = endings[0]["transitions"] is not None
    return Run(
        content["name"],
        seeds,
        episodes,
        regret,
        returns,
        checks.real_number("seconds", content["seconds"], 0, strict=True),
        checks.real_number("optimal_value", content["optimal_value"]),
        checks.one_of("guaranteed", content["guaranteed"], (False, True)),
        checks.one_of("unit", content["unit"], ("episodes", "steps")),
        [_unpack_steps(reader, ending["transitions"]) for ending in endings] if recorded else None,
        [_unpack_ending(reader, ending) for ending in endings],
    )


def _unpack_ending(reader: Reader, content: Content) -> StoredEnding:
    counts = unpack_counts(reader, content["counts"])
    policy = reader.array(content["policy"], np.int32, None)
    require(policy.ndim <= 2 and policy.shape[-1:] == (counts.n_states,), "a policy is misshapen")
    require(within(policy, counts.n_actions), "a policy's action is out of range")
    Q = reader.array(content["Q"], float, (*policy.shape, counts.n_actions))
    require(~np.isnan(Q), "an action value is not a number")
    value = checks.real_number("policy_value", content["policy_value"])
    return StoredEnding(counts, policy, value, Q)


def _pack_steps(writer: Writer, steps: Transitions) -> Content:
    names: Any = steps.names
    arrays = {name: writer.array(getattr(steps, name)) for name in (*_STEPS, "returns")}
    return {**pack_names(names, names.stages), "seed": steps.seed, **arrays}


def _unpack_steps(reader: Reader, content: Content) -> Transitions:
    S, A, stages, labels = unpack_names(content)
    columns = {name: reader.array(content[name], dtype) for name, dtype in _STEPS.items()}
    checks.columns(**columns)
    returns = reader.array(content["returns"], float)
    sizes = {"episode": len(returns), "stage": np.inf, "state": S, "action": A, "next_state": S}
    for name, size in sizes.items():
        require(within(columns[name], size), f"a recorded {name} is out of range")
    require(np.isfinite(columns["reward"]), "a recorded reward is not finite")
    seed, names = checks.seed_or_entropy(content["seed"]), Names(S, A, stages or 1, **labels)
    return Transitions(**columns, returns=returns, seed=seed, names=names)
