"""Running agents over many seeds: blocks of lanes, on threads."""

import math
import numbers
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.lanes import WIDTHS
from fastrl.kernels.threads import thread_count
from fastrl.learning.agent import Agent, require_agent
from fastrl.learning.episodic import EpisodicJob
from fastrl.learning.job import Job
from fastrl.learning.run import BlockEnding, Comparison, Run
from fastrl.model import MDP, require_mdp
from fastrl.progress import Bar, run_in_background

MAX_SEEDS = 10**6
MAX_EPISODES = 10**13
_KEPT_BYTES = 2**31  # finished blocks beyond this are cut down to their counts
# At these bytes a run, four lanes mostly stay in a 32 MB shared cache and eight do not.
_CACHE_EDGE = 4e6, 14e6
_CURVE_BYTES = 32  # for each seed and checkpoint


class Layout(NamedTuple):
    lanes: int
    threads: int
    keeps_blocks: bool


def read_seeds(seeds: Any) -> list[int]:
    if seeds is None:
        return [checks.seed_or_entropy(None)]
    if isinstance(seeds, numbers.Number | str):
        return list(range(checks.whole_number("seeds", seeds, 1, MAX_SEEDS)))
    listed = [checks.whole_seed(seed, "a seed") for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds is {listed}; pass a count, or a list of distinct seeds")
    return listed


def name_agents(agents: Any) -> dict[str, Agent]:
    """A dict as it is, or a list keyed by the agents' own names."""
    named = isinstance(agents, Mapping)
    listed: list[Any] = list(
        agents.values() if named else [agents] if isinstance(agents, Agent | type | str) else agents
    )
    for agent in listed:
        require_agent(agent)
    names = [str(name) for name in agents] if named else [agent.name for agent in listed]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"the agents are {names}; pass at least one, and name twins with a dict")
    return dict(zip(names, listed, strict=True))


def new_job(mdp: MDP, agent: Agent, episodes: Any, **options: Any) -> Job:
    require_mdp(mdp)
    require_agent(agent)
    episodes = checks.whole_number(unit(agent), episodes, 1, MAX_EPISODES)
    if agent.episodic:
        return EpisodicJob(mdp, agent, episodes, **options)
    return agent.job(mdp, episodes, **options)  # type: ignore[attr-defined]


def unit(agent: Agent) -> str:
    return "episodes" if agent.episodic else "steps"


def lay_out(job: Job, n_seeds: int, threads: int) -> Layout:
    """The narrowest lanes that hold the seeds on these threads, or fewer if memory is short."""
    fixed = job.shared_bytes() + n_seeds * (
        job.recording_bytes() + _CURVE_BYTES * len(job.checkpoints)
    )
    task = f"{job.agent.name} on {job.mdp.n_states:,} states with {n_seeds:,} seeds"
    remedy = "record fewer episodes or seeds" if job.record else "use a smaller model or horizon"
    checks.require_memory(fixed + job.bytes_per_run, task, remedy)
    spills = _CACHE_EDGE[0] < job.bytes_per_run < _CACHE_EDGE[1]
    widest = min(job.agent.widest, 4) if spills else job.agent.widest
    lanes = next(w for w in WIDTHS if w * threads >= n_seeds or w == widest)
    everything = job.bytes_per_run * (n_seeds + lanes * threads)
    room = everything if everything < 2**27 else 0.8 * (checks.available_memory() - fixed)
    while lanes * threads > 1 and min(lanes * threads, 2 * n_seeds) * job.bytes_per_run > room:
        lanes, threads = (lanes // 2, threads) if lanes > 1 else (1, threads - 1)
    return Layout(lanes, threads, n_seeds == 1 or everything <= min(room, _KEPT_BYTES))


def blocks_of(seeds: list[int], lanes: int) -> list[list[int]]:
    return [seeds[first : first + lanes] for first in range(0, len(seeds), lanes)]


def learn(
    mdp: MDP,
    agent: Agent,
    episodes: int | None = None,
    *,
    steps: int | None = None,
    seeds: Any = 1,
    regret: str = "gaps",
    return_bounds: Any = "model",
    record: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Let ``agent`` learn in ``mdp``, once for each seed; a run depends on its seed alone.

    ``seeds`` is a count or a list. ``regret="gaps"`` sums V* - Q* along each episode, which is
    unbiased and cheap; ``"exact"`` evaluates each episode's policy. ``return_bounds`` is what the
    agent is told: "model", "rewards" (derived from their range) or a pair. UCRL2 takes ``steps``.
    """
    options = {"regret": regret, "return_bounds": return_bounds, "record": record}
    options |= {"steps": steps, "seeds": seeds, "threads": threads, "progress": progress}
    require_agent(agent)
    return compare(mdp, [agent], episodes, **options)[agent.name]


def compare(
    mdp: MDP,
    agents: Any,
    episodes: int | None = None,
    *,
    steps: int | None = None,
    seeds: Any = 1,
    regret: str = "gaps",
    return_bounds: Any = "model",
    record: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """``learn`` for each of a list or dict of agents, on the same seeds."""
    named, seeds, threads = name_agents(agents), read_seeds(seeds), thread_count(threads)
    checks.one_of("progress", progress, (None, False, True))
    if steps is not None and all(agent.episodic for agent in named.values()):
        raise TypeError("steps is for UCRL2 alone; give an episodic agent episodes")
    options = {"regret": regret, "return_bounds": return_bounds, "record": record}
    jobs = {
        name: new_job(mdp, agent, episodes if agent.episodic or steps is None else steps, **options)
        for name, agent in named.items()
    }
    for job in jobs.values():  # every refusal comes before any learning
        lay_out(job, len(seeds), threads)
    runs = Comparison()
    with Bar("learning", len(seeds) * sum(job.episodes for job in jobs.values()), progress) as bar:
        for name, job in jobs.items():
            runs[name] = _run(name, job, seeds, threads, bar)
    return runs


def _run(name: str, job: Job, seeds: list[int], threads: int, bar: Bar) -> Run:
    layout = lay_out(job, len(seeds), threads)
    job.start(threads)
    blocks = blocks_of(seeds, layout.lanes)
    curves = np.empty((2, len(seeds), len(job.checkpoints)))
    endings: list[Any] = [None] * len(seeds)
    transitions: list[Any] = [None] * len(seeds)
    compiled_at = [math.inf]

    def run_block(number: int, tick: Callable[[float], None]) -> None:
        block = job.block(blocks[number], layout.lanes).run(tick)
        compiled_at.append(time.perf_counter() - block.seconds)
        for lane, i in enumerate(range(number * layout.lanes, len(seeds))[: layout.lanes]):
            curves[:, i] = block.curves(lane)
            transitions[i] = block.take_transitions(lane) if job.record else None
            endings[i] = BlockEnding(block, lane, layout.keeps_blocks)

    run_in_background(run_block, range(len(blocks)), layout.threads, bar)
    return Run(
        name,
        seeds,
        job.checkpoints.copy(),
        curves[0],
        curves[1],
        time.perf_counter() - min(compiled_at),
        job.optimal_value,
        job.agent.guaranteed,
        unit(job.agent),
        transitions if job.record else None,
        endings,
    )
