"""Running a ``Learner`` in a Gymnasium environment whose spaces are discrete."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces

from fastrl import checks
from fastrl.learning.agent import Agent
from fastrl.learning.job import checkpoints
from fastrl.learning.learner import Learner
from fastrl.learning.run import Run
from fastrl.learning.sizing import round_down
from fastrl.model.gymnasium_import import time_limit
from fastrl.progress import Bar

_PROBE_EPISODES, _PROBE_STEPS = 200, 200
_STEPS_IN_SECONDS = 250_000


def numbering(space: Any) -> tuple[int, Callable[[Any], int]]:
    """How many elements a discrete space has, and a function that numbers them from 0."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return int(space.n), lambda element: int(element) - start
    if isinstance(space, spaces.MultiDiscrete):
        sizes, starts = space.nvec.ravel(), space.start.ravel()
        return math.prod(sizes.tolist()), lambda x: int(
            np.ravel_multi_index(np.ravel(x) - starts, sizes)
        )
    if isinstance(space, spaces.MultiBinary):
        return numbering(spaces.MultiDiscrete(np.full(space.shape, 2)))
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        raise ValueError(
            f"a {type(space).__name__} space is not discrete; wrap the environment to discretise it"
        )
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    parts = [(key, *numbering(space[key])) for key in keys]  # type: ignore[index]

    def number(element: Any) -> int:
        total = 0
        for key, size, part in parts:
            total = total * size + part(element[key])
        return total

    return math.prod(size for _, size, _ in parts), number


def _actions(space: Any) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return [int(space.start) + action for action in range(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        checks.whole_number("the number of actions", numbering(space)[0], 1, 10**6)
        return [np.reshape(a, space.shape) + space.start for a in np.ndindex(*space.nvec.ravel())]
    raise ValueError(
        f"the actions are a {type(space).__name__} space; use Discrete or MultiDiscrete ones"
    )


def _random_lengths(env: Any) -> Iterator[float]:
    rng, actions = np.random.default_rng(0), _actions(env.action_space)
    env.reset(seed=0)
    while True:
        ends = (
            any(env.step(actions[a])[2:4]) for a in rng.integers(len(actions), size=_PROBE_STEPS)
        )
        yield next((step + 1 for step, ended in enumerate(ends) if ended), math.inf)
        env.reset()


def choose_horizon(env: Any) -> int:
    """The time limit or, failing that, twice the longest of some random episodes."""
    numbering(env.observation_space)
    if (limit := time_limit(env)) is not None:
        return limit
    longest = 0.0
    for length in islice(_random_lengths(env), _PROBE_EPISODES):
        if length == math.inf:
            raise ValueError("the environment has no time limit and long episodes; give a horizon")
        longest = max(longest, length)
    return 2 * int(longest)


def choose_episodes(horizon: int, runs: int) -> int:
    return round_down(_STEPS_IN_SECONDS / (horizon + 4) / runs * 2)


def learn_live(
    env: Any, agents: Mapping[str, Agent], episodes: int, seeds: list[int], **task: Any
) -> dict[str, Run]:
    """Runs that hold returns alone: with no model, regret and the optimum are NaN."""
    episodes = checks.whole_number("episodes", episodes, 1, 10**9)
    (n_states, number), actions = numbering(env.observation_space), _actions(env.action_space)
    marks, discount, runs = checkpoints(episodes), task.get("discount", 1.0), {}
    for agent in agents.values():  # every refusal comes before any learning
        Learner(agent, n_states, len(actions), **task)

    def play(learner: Learner, seed: int | None) -> float:
        state, total = number(env.reset(seed=seed)[0]), 0.0
        for stage in range(learner.horizon):
            action = learner.act(state, stage)
            observation, reward, terminated, truncated, _ = env.step(actions[action])
            next_state = number(observation)
            learner.observe(state, action, reward, next_state, terminated, stage)
            state, total = next_state, total + discount**stage * reward
            if terminated or truncated:
                break
        learner.end_episode()
        return total

    with Bar("learning", episodes * len(seeds) * len(agents), None) as bar:
        for name, agent in agents.items():
            returns, began = np.zeros((len(seeds), len(marks))), time.perf_counter()
            for curve, seed in zip(returns, seeds, strict=True):
                learner = Learner(agent, n_states, len(actions), seed=seed, **task)
                for i, more in enumerate(np.diff(marks, prepend=0).tolist()):
                    curve[i] = sum(
                        play(learner, None if learner.episodes else seed) for _ in range(more)
                    )
                    bar.advance(more)
                    bar.draw()
            seconds, regret = time.perf_counter() - began, np.full_like(returns, np.nan)
            curves = marks, regret, returns.cumsum(axis=1)
            runs[name] = Run(
                name, seeds, *curves, seconds, math.nan, agent.guaranteed, "episodes", None, []
            )
    return runs
