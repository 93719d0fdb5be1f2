"""Whole learning runs on Garnets with 4 actions, 5 successors and H=20, unless said otherwise."""

import math

import baselines
import gymnasium as gym
import peers
import pytest
from baselines import garnet
from numpy.testing import assert_allclose

import fastrl as fr
from fastrl.kernels.threads import parallel_map, thread_count
from fastrl.learning.runner import blocks_of, lay_out, new_job

# Up to S=1,000, planning soon covers nearly every state. At S=10,000 most states still have an
# untried action and cost nothing, so `test_steady_state` times that size once none has.
EPISODES = {10: 50_000, 100: 8_000, 1000: 3_000, 10_000: 1_000}
TARGETS = {10: 4, 100: 7, 1000: 5, 10_000: 3}
UNCLIPPED = fr.UCBVI(scale=0.02)


def learning(model, agent, episodes, seeds=16, H=20, **options):
    mdp = fr.MDP.from_sparse(*model, horizon=H)
    return lambda: fr.learn(mdp, agent, episodes, seeds=seeds, **options), seeds * episodes


def loops(model, H=20):
    episodes = 1 + 3 * 10**8 // (H * (model[0].nnz + 100))
    return {"Numba loops": (lambda: baselines.ucbvi_loops(*model, H, episodes, 0.02), episodes)}


def baselines_bonus(c):
    return 0.02 * (c.horizon - c.stage) / math.sqrt(c.n)


@pytest.mark.parametrize("S", [10, 100])
def test_the_baselines_learn_as_fastrl_does(S):
    """Given their bonus and their knowledge of the rewards, fastrl earns what they earn."""
    model, agent = garnet(S), fr.UCBVI(baselines_bonus, known_rewards=True)
    earned = learning(model, agent, S, return_bounds="rewards")[0]().returns[:, -1].mean()
    theirs = [[baselines.ucbvi_loops(*model, 20, S, 0.02, seed) for seed in range(16)]]
    if peers.has("jax"):
        theirs.append(baselines.ucbvi_jax(*model, 20, S, 0.02, 16)())
    assert_allclose([sum(returns) / 16 for returns in theirs], earned, rtol=0.02)


@pytest.mark.parametrize("scale", [0.02, 1])
@pytest.mark.parametrize("S", EPISODES)
@pytest.mark.parametrize("seeds", [16, 1])
def test_ucbvi(race, seeds, S, scale):
    model, group = garnet(S), f"UCB-VI, {seeds} seed" + "s" * (seeds > 1)
    ours = learning(model, fr.UCBVI(scale=scale), EPISODES[S], seeds)
    target = TARGETS[S] if seeds > 1 else 1
    race(group, f"S={S:,}, scale={scale}", ours, loops(model), unit="episodes", target=target)


@pytest.mark.parametrize("seeds", [16, 1])
def test_steady_state(race, seeds):
    """The episode loop alone, told to back up every state."""
    model, episodes = garnet(10_000), 60
    job = new_job(fr.MDP.from_sparse(*model, horizon=20), UNCLIPPED, 10**6)
    job.start(None)
    lanes = lay_out(job, seeds, thread_count(None)).lanes
    blocks = [job.block(some, lanes) for some in blocks_of(list(range(seeds)), lanes)]
    for block in blocks:
        block.tables.plan.awake[:] = 2**64 - 1
        block.tables.model.weight[:] = 0.1  # untouched pages would all be one page, and cached
    ours = (
        lambda: parallel_map(lambda block: block.play(None, 0, episodes), blocks),
        seeds * episodes,
    )
    group, target = f"UCB-VI, {seeds} seed" + "s" * (seeds > 1), 3 if seeds > 1 else 1
    race(group, "S=10,000, every state planned", ours, loops(model), unit="episodes", target=target)


@pytest.mark.skipif(not peers.has("jax"), reason="a peer")
@pytest.mark.parametrize("S", [10, 100, 1000])
def test_jax(race, S):
    model, n = garnet(S), EPISODES[S] // 10
    rivals = {
        f"JAX, {runs} seed" + "s" * (runs > 1): (
            baselines.ucbvi_jax(*model, 20, n, 0.02, runs),
            runs * n,
        )
        for runs in (1, 16)
    }
    race(
        "UCB-VI beside other libraries",
        f"S={S:,}",
        learning(model, UNCLIPPED, EPISODES[S]),
        rivals,
        unit="episodes",
        target=9,
    )


@pytest.mark.skipif(not peers.WANTED, reason="a peer")
@pytest.mark.parametrize("S, episodes", [(10, 200), (100, 5)])
def test_rlberry(race, S, episodes):
    (P, R), peer = garnet(S), peers.Rlberry()
    try:
        V = peer.ask(P=P.toarray().reshape(S, 4, S).tolist(), R=R.tolist(), H=20)
        assert_allclose(V, fr.solve(fr.MDP.from_sparse(P, R, horizon=20)).V[0], atol=1e-4)
        rivals = {"rlberry": (lambda: peer.ask(episodes=episodes), episodes)}
        race(
            "UCB-VI beside other libraries",
            f"S={S:,}",
            learning((P, R), UNCLIPPED, EPISODES[S]),
            rivals,
            unit="episodes",
            target=2,
        )
    finally:
        peer.close()


@pytest.mark.parametrize(
    "S, agent, target",
    [
        *((100, agent, 1) for agent in (fr.EpsilonGreedy(), fr.RMax(), fr.E3())),
        (100, fr.UCBVI("bernstein", 0.02), 0.3),
        (1000, fr.QLearning(), 10),
        (1000, fr.UCBVI(scale=0.02, replan="doubling"), 10),
        (1000, fr.UCBVI(scale=0.02, replan="greedy"), 10),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_other_agents(race, S, agent, target):
    model, case = (
        garnet(S),
        f"{agent.name.replace('ucbvi:', '').replace('scale=0.02', '').strip(',')}, S={S:,}",
    )
    rivals = {"UCB-VI": learning(model, UNCLIPPED, EPISODES[S])}
    race(
        "Other agents, 16 seeds",
        case,
        learning(model, agent, 20_000),
        rivals,
        unit="episodes",
        target=target,
    )


def test_exact_regret(race):
    model = garnet(100)
    ours, rivals = (
        learning(model, UNCLIPPED, 8000, regret="exact"),
        {"UCB-VI": learning(model, UNCLIPPED, 8000)},
    )
    race("Other agents, 16 seeds", "exact regret, S=100", ours, rivals, unit="episodes", target=0.3)


def count_bonus(c):
    return 0.02 * c.width * math.sqrt(math.log(c.n_states * c.n / c.delta) / c.n)


def variance_bonus(c):
    return c.sigma / math.sqrt(c.n) + 0.02 * c.width / c.n


@pytest.mark.parametrize("bonus", [count_bonus, variance_bonus])
def test_own_bonus(race, bonus):
    model, case = garnet(100), f"own {bonus.__name__.replace('_', ' ')}, S=100"
    race(
        "Other agents, 16 seeds",
        case,
        learning(model, fr.UCBVI(bonus), 2000),
        loops(model),
        unit="episodes",
    )


@pytest.mark.parametrize("agent", [fr.PSRL(), fr.RLSVI()], ids=["psrl", "rlsvi"])
def test_randomised(race, agent):
    model = garnet(100)
    rivals = {
        "dense NumPy": (lambda: baselines.randomised_numpy(*model, 20, 300, agent.imagines), 300)
    }
    race(
        "Other agents, 16 seeds",
        f"{agent.name}, S=100",
        learning(model, agent, 500),
        rivals,
        unit="episodes",
        target=5,
    )


def test_learner(race):
    env, n = gym.make("FrozenLake-v1"), 5000
    env.reset(seed=0)

    def act_and_observe():
        learner = fr.Learner(fr.UCBVI(), 16, 4, horizon=n, reward_bounds=(0, 1), seed=0)
        for stage in range(n):
            learner.observe(stage % 16, learner.act(stage % 16, stage), 0.0, 3, False, stage)

    def step():
        for _ in range(n):
            env.unwrapped.s = 0
            env.step(0)

    race(
        "Single runs",
        "Learner.act + observe",
        (act_and_observe, n),
        {"FrozenLake step": (step, n)},
        unit="steps",
    )


def test_a_million_states(race):
    mdp = fr.envs.garnet(10**6)
    ours, rivals = (
        (lambda: fr.learn(mdp, UNCLIPPED, 2000), 1),
        {"one solve": (lambda: fr.solve(mdp), 1)},
    )
    race("Single runs", "2,000 episodes, S=1e6", ours, rivals, unit="runs", target=0.05)
