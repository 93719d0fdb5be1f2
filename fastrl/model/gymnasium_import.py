"""Reading the model that a Gymnasium environment exposes as ``P``."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from fastrl.model import sources
from fastrl.model.outcomes import Outcomes

_PROBE_STEPS = 300
_REMEDY = "learn on the live environment with fastrl.Learner instead"


class UnknownEnvironmentError(ValueError):
    pass


def make_environment(env_or_id: Any, **options: Any) -> Any:
    if not isinstance(env_or_id, str):
        return env_or_id
    try:
        return gym.make(env_or_id, **options)
    except gym.error.UnregisteredEnv as error:
        raise UnknownEnvironmentError(f"Gymnasium cannot make {env_or_id!r}: {error}") from None
    except Exception as error:  # an environment's constructor may raise anything
        given = f" with {options}; check the options" if options else ""
        raise ValueError(f"Gymnasium cannot make {env_or_id!r}{given}: {error!r}") from None


def has_model(env: Any) -> bool:
    return hasattr(getattr(env, "unwrapped", env), "P")


def time_limit(env: Any) -> int | None:
    limits = [w._max_episode_steps for w in _wrappers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    return min(limits, default=getattr(getattr(env, "spec", None), "max_episode_steps", None))


def read_environment(env_or_id: Any, task: Mapping[str, Any]) -> tuple[Outcomes, dict[str, Any]]:
    """The outcomes in ``P``, and ``task`` completed with the environment's start and time limit."""
    env, task = make_environment(env_or_id), dict(task)
    if not has_model(env):
        raise ValueError(f"{env} exposes no transition table P; {_REMEDY}")
    inner = getattr(env, "unwrapped", env)
    _refuse_known_mismatches(env, inner)
    if task.get("horizon") is None and task.get("discount") is None:
        task["horizon"] = time_limit(env)
    table = [
        (state, action, next_state, probability, reward, terminated)
        for state, actions in _items(inner.P)
        for action, outcomes in _items(actions)
        for probability, next_state, reward, terminated in outcomes
    ]
    state, action, next_state, probability, reward, terminated = zip(*table, strict=True)
    found = sources.from_table(
        state, action, next_state, probability, reward, terminated, None, task
    )
    starts = _probe(env, inner.P)
    if task.get("start") is None:
        task["start"] = getattr(inner, "initial_state_distrib", None)
        if task["start"] is None and len(starts) > 1:
            raise ValueError(f"{env} starts at random and has no initial_state_distrib; pass start")
        if task["start"] is None and starts:
            task["start"] = np.arange(found.n_states) == starts.pop()
    return found, task


def _items(collection: Any) -> Any:
    return collection.items() if isinstance(collection, Mapping) else enumerate(collection)


def _wrappers(env: Any) -> list[Any]:
    return [env, *_wrappers(env.env)] if isinstance(env, gym.Wrapper) else []


def _refuse_known_mismatches(env: Any, inner: Any) -> None:
    """Catch what is too rare for a probe to meet."""
    if getattr(inner, "fickle_passenger", False) and getattr(inner, "fickle_probability", 1) > 0:
        raise ValueError(
            "P does not describe this environment: with fickle_passenger=True the destination "
            f"changes in step(), outside P; turn it off, or {_REMEDY}"
        )
    for wrapper in _wrappers(env):
        if isinstance(wrapper, gym.ObservationWrapper | gym.ActionWrapper | gym.RewardWrapper):
            raise ValueError(
                f"P does not describe this environment: {type(wrapper).__name__} changes it; "
                f"pass env.unwrapped, or {_REMEDY}"
            )


def _probe(env: Any, P: Any) -> set[int]:
    """Play a copy at random, refusing any step that ``P`` rules out. Returns the first states."""
    if not isinstance(env, gym.Env):
        return set()
    rng, starts = np.random.default_rng(0), set()
    try:
        env = copy.deepcopy(env, {id(P): P})
        env.unwrapped.render_mode = None
        over = True
        for step in range(_PROBE_STEPS):
            if over or step < 30:
                state = int(env.reset(seed=None if step else 0)[0])
                starts.add(state)
            actions = [action for action, outcomes in _items(P[state]) if outcomes]
            action = actions[rng.integers(len(actions))]
            landed, paid, ended, truncated, _ = env.step(action)
            if not any(
                p > 0 and (s, bool(end)) == (landed, bool(ended)) and abs(r - paid) <= 1e-6 * abs(r)
                for p, s, r, end in P[state][action]
            ):
                raise ValueError(
                    f"P does not describe this environment: state {state}, action {action} led to "
                    f"state {landed} with reward {paid} and terminated={ended}, which P rules "
                    f"out; correct P, or {_REMEDY}"
                )
            state, over = int(landed), ended or truncated
    except (NotImplementedError, TypeError):
        pass  # it cannot be copied or played, so P is all there is
    return starts
