"""A study's settings, checked."""

import itertools
import math
import numbers
import platform
from importlib.metadata import version
from typing import Any, NamedTuple

import fastrl
from fastrl import checks
from fastrl.learning.agent import Agent
from fastrl.learning.agents import UCBVI
from fastrl.learning.job import checkpoints
from fastrl.learning.runner import MAX_EPISODES, name_agents, read_seeds
from fastrl.studies.families import Family, read_family
from fastrl.studies.records import Request

MAX_RUNS = 10**6
DEFAULT_EPISODES = 100_000
# Its regret bends within the default episodes, and an episode's cost hardly grows with the model.
DEFAULT_AGENT = UCBVI("heuristic", replan="greedy")
_RUN_BYTES = 200  # beside its curve


class Grid(NamedTuple):
    family: Family
    agents: dict[str, Agent]
    episodes: int
    states: list[int]
    actions: list[int] | None
    horizons: list[int] | None
    models: int
    seeds: list[int]

    def requests(self) -> list[Request]:
        its_own: list[Any] = [None]
        axes = self.states, self.actions or its_own, self.horizons or its_own, range(self.models)
        return [Request(*point) for point in itertools.product(*axes)]

    @property
    def bytes_per_result(self) -> int:
        return _RUN_BYTES + 8 * len(checkpoints(self.episodes))

    def settings(self) -> dict[str, Any]:
        """As plain values, with the versions that the results depend on."""
        return self._asdict() | {
            "family": self.family.name,
            "agents": {name: agent.identity for name, agent in self.agents.items()},
            "checkpoints": checkpoints(self.episodes).tolist(),
            "versions": {
                "fastrl": fastrl.__version__,
                **{package: version(package) for package in ("numba", "numpy")},
                "python": platform.python_version(),
                "platform": f"{platform.system()} {platform.machine()}",
            },
        }


def read_grid(
    family: Any,
    states: Any,
    agents: Any,
    episodes: Any,
    actions: Any,
    horizons: Any,
    seeds: Any,
    models: Any,
) -> Grid:
    family = read_family(family)
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    grid = Grid(
        family,
        name_agents(DEFAULT_AGENT if agents is None else agents),
        checks.whole_number("episodes", episodes, 1, MAX_EPISODES),
        _sizes("states", family.default_states if states is None else states),
        None if actions is None else _sizes("actions", actions),
        None if horizons is None else _sizes("horizons", horizons),
        checks.whole_number("models", models),
        read_seeds(seeds),
    )
    axes = grid.agents, grid.states, grid.actions or [0], grid.horizons or [0], grid.seeds
    runs = grid.models * math.prod(map(len, axes))
    remedy = "use fewer seeds, models or sizes"
    if runs > MAX_RUNS:
        raise checks.TooLargeError(f"{runs:,} runs are past the limit of {MAX_RUNS:,}; {remedy}")
    checks.require_memory(3 * runs * grid.bytes_per_result, f"the curves of {runs:,} runs", remedy)
    family.keywords(grid.requests()[0])
    return grid


def _sizes(name: str, sizes: Any) -> list[int]:
    listed = [sizes] if isinstance(sizes, numbers.Number | str) else sizes
    first = itertools.islice(listed, MAX_RUNS + 1)
    distinct = sorted({checks.whole_number(f"one of {name}", size) for size in first})
    if not distinct:
        raise ValueError(f"{name} is empty; pass at least one size")
    return distinct
