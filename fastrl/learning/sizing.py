"""Choosing a number of episodes that takes seconds. It rests on the model, never on a timing."""

import math
from collections.abc import Iterable

from fastrl.learning.agent import Agent
from fastrl.learning.runner import new_job
from fastrl.model import MDP

_SECONDS = 8.0  # on two recent cores
_MOST_EPISODES = 10**6


def round_down(count: float) -> int:
    """To 1, 2 or 5 times a power of ten, within 1 and a million."""
    count = min(max(count, 1), _MOST_EPISODES)
    power = 10 ** math.floor(math.log10(count))
    return power * max(digit for digit in (1, 2, 5) if digit * power <= count)


def suggested_episodes(
    mdp: MDP, agents: Iterable[Agent], n_seeds: int, threads: int, regret: str
) -> int:
    nanoseconds = 0.0
    for agent in agents:
        job = new_job(mdp, agent, 1)
        rounds = math.ceil(n_seeds / (min(threads, 2) * agent.widest))
        spills = job.bytes_per_run * agent.widest > 2**21  # out of the core's own cache
        planning = job.work_per_episode * agent.effort * (0.9 if spills else 0.4)
        acting = 25 * job.steps_per_episode * agent.widest
        nanoseconds += rounds * (planning * (4 if regret == "exact" else 1) + acting)
    return round_down(_SECONDS * 1e9 / nanoseconds)
