import math
import pickle
import types

import gymnasium as gym
import naive
import numpy as np
import pytest
from models import build
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr
from fastrl import checks
from fastrl.learning import runner, tables

RIVER, LOCK = fr.envs.river_swim(), fr.envs.combination_lock(10)
AGENTS = [
    fr.UCBVI(scale=0.05),
    fr.UCBVI("bernstein", 0.05),
    fr.UCBVI(scale=0.05, replan="doubling"),
    fr.UCBVI(scale=0.05, replan="greedy"),
    fr.EpsilonGreedy(),
    fr.RMax(5),
    fr.E3(5, 0.3),
    fr.PSRL(),
    fr.RLSVI(),
    fr.QLearning(0.05),
    fr.UCRL2(),
]


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_seed_7_gives_the_same_bits_in_any_company(agent):
    mdp = fr.envs.garnet(70, horizon=8)
    alone = fr.learn(mdp, agent, 400, seeds=[7])
    company = [(19, 1), (19, 2)] + [([9, 7, 8], 1), ([9, 7, 8], 2)] * (agent is AGENTS[0])
    for seeds, threads in company:
        run = fr.learn(mdp, agent, 400, seeds=seeds, threads=threads)
        i = run.seeds.index(7)
        assert_array_equal(run.regret[i], alone.regret[0])
        assert_array_equal(run.returns[i], alone.returns[0])
        assert_array_equal(run.Q(i), alone.Q(0))
        assert run.regret[i, -1] != run.regret[i - 1, -1]


def test_bits_do_not_depend_on_tiles_tables_or_memory(monkeypatch):
    mdp, agent = fr.envs.garnet(30, horizon=6), fr.UCBVI(scale=0.05)
    usual = fr.learn(mdp, agent, 300, seeds=16)
    monkeypatch.setattr(tables, "_PADDING", 0)
    monkeypatch.setattr(tables, "_MEMO_BYTES", 0)
    monkeypatch.setattr("fastrl.learning.world._TABULATED_GAPS", 0)
    monkeypatch.setattr("fastrl.learning.job._SECONDS_PER_CALL", 1e-7)
    monkeypatch.setattr(runner, "_KEPT_BYTES", 0)
    frugal = fr.learn(mdp, agent, 300, seeds=16)
    assert_array_equal(frugal.regret, usual.regret)
    assert_array_equal(frugal.Q(5), usual.Q(5))
    assert_array_equal(frugal.policy(5), usual.policy(5))


def test_lanes_narrow_to_fit_memory(monkeypatch):
    job = runner.new_job(fr.envs.garnet(50_000), fr.UCBVI(), 10)
    monkeypatch.setattr(checks, "available_memory", lambda: 8 * job.bytes_per_run)
    assert runner.lay_out(job, 64, 2) == (2, 2, False)


def test_a_learner_sees_only_what_it_sampled():
    """Two locks differ only behind a door that the first episodes never open."""

    def lock(prize):
        table = (
            [0, 0, 1, 1, 2, 2],
            [0, 1] * 3,
            [1, 0, 2, 0, prize, 2 - prize],
            1,
            [0, 0, 0, 0, 1, 0],
        )
        return fr.MDP.from_transitions(*table, horizon=2)

    for agent in AGENTS[:-1]:
        runs = (fr.learn(lock(p), agent, 50, record=True, return_bounds="rewards") for p in (0, 2))
        assert_array_equal(*(run.transitions[0].action for run in runs))


@pytest.mark.parametrize(
    "agent",
    [
        fr.UCBVI(),
        fr.UCBVI("bernstein"),
        fr.UCBVI("classic", known_rewards=True, pooled=False),
        fr.UCBVI(replan="greedy"),
        fr.QLearning(),
    ],
    ids=lambda agent: agent.name,
)
def test_optimism_holds(agent):
    mdp = build(naive.random_model(2, 5, 3, 5, discount=0.9, masks=0.4))
    for episodes in (3, 300, 30_000):
        run = fr.learn(mdp, agent, episodes, seeds=16)
        assert all(fr.identities.is_optimistic(mdp, run.Q(i)) for i in range(16))
    assert not fr.identities.is_optimistic(mdp, fr.learn(mdp, fr.UCBVI(scale=0), 3000).Q())


@pytest.mark.parametrize(
    "agent", [fr.UCBVI(scale=0.1), fr.EpsilonGreedy(0.3)], ids=["ucbvi", "greedy"]
)
def test_the_regret_measures_agree_in_the_mean(agent):
    mdp = build(naive.random_model(2, 5, 3, 5, discount=0.9, masks=0.4))
    gaps, exact = (fr.learn(mdp, agent, 300, seeds=400, regret=kind) for kind in ("gaps", "exact"))
    assert_array_equal(gaps.returns, exact.returns)
    difference = gaps.regret[:, -1] - exact.regret[:, -1]
    assert abs(difference.mean()) < 4 * difference.std() / 20 < 0.05 * exact.regret[:, -1].mean()


def bend(mdp, agent, episodes, **options):
    run = fr.learn(mdp, agent, episodes, seeds=16, regret="exact", **options)
    t = run.episodes[run.episodes <= episodes / 2]
    rates = np.array(
        [np.diff(np.interp([t, 2 * t], run.episodes, r), axis=0)[0] / t for r in run.regret]
    )
    return np.median(np.where(rates < 0.1 * run.optimal_value, t, np.inf).min(axis=1))


@pytest.mark.parametrize(
    "agent, river, lock",
    [
        (fr.UCBVI("classic"), 140_000, 860),
        (fr.UCBVI(), 780, 58),
        (fr.UCBVI(pooled=False), 53_000, 58),
        (fr.UCBVI("bernstein"), 850, 58),
        (fr.UCBVI("heuristic"), 25, 27),
        (fr.UCBVI(replan="doubling"), 1000, 66),
        (fr.UCBVI(replan="greedy"), 880, 58),
        (fr.RMax(), 34, 190),
        (fr.E3(), 34, 190),
        (fr.PSRL(), 21, 49),
        (fr.RLSVI(), 600, 33),
        (fr.QLearning(), None, 800),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_regret_bends_where_it_should(agent, river, lock):
    for mdp, expected in ((RIVER, river), (LOCK, lock)):
        if expected:
            assert expected / 3 < bend(mdp, agent, 5 * expected) < 3 * expected


def test_looser_return_bounds_slow_learning():
    assert 930 / 3 < bend(LOCK, fr.UCBVI(), 6000, return_bounds="rewards") < 930 * 3
    declared, own = (fr.learn(LOCK, fr.UCBVI(), 200, return_bounds=b) for b in ((0, 1), "model"))
    assert_array_equal(declared.regret, own.regret)


def test_ucbvi_opens_the_lock_and_epsilon_greedy_earns_nothing():
    runs = fr.compare(
        fr.envs.combination_lock(20), [fr.UCBVI(), fr.EpsilonGreedy()], 20_000, seeds=16
    )
    assert_array_equal(runs["ucbvi"].policy_values, 1)
    assert np.median(runs["epsilon-greedy"].returns[:, -1]) == 0
    assert "no guarantee" in str(runs).splitlines()[2]


def test_a_run_reports_its_counts_and_checkpoints():
    mdp = build(naive.random_model(2, 5, 3, 5, discount=0.9, masks=0.4))
    run = fr.learn(mdp, fr.UCBVI(), 70_001, record=True)
    assert len(run.episodes) <= 1000
    assert (*run.episodes[:3], run.episodes[-1]) == (1, 2, 3, 70_001)
    assert (np.diff(run.regret) >= 0).all()
    recorded = fr.Counts(5, 3).update(run.transitions[0])
    for counts in (run.counts(0), pickle.loads(pickle.dumps(run)).counts(0)):
        assert_array_equal(counts.table(), recorded.table())
        assert_allclose(counts.reward_variance, recorded.reward_variance, atol=1e-12)


def test_numpy_scalars_are_settings_too():
    agent = fr.UCBVI(np.str_("classic"), np.float32(0.5), pooled=np.False_)
    assert (agent.name, agent.staged(True)) == ("ucbvi:bonus=classic,scale=0.5,pooled=false", True)


def test_ties_are_broken_uniformly():
    run = fr.learn(fr.envs.bandit([0, 0, 0]), fr.UCBVI(), 9000, record=True)
    actions = run.transitions[0].action
    assert_allclose(np.bincount(3 * actions[1:] + actions[:-1]), 1000, atol=130)


def test_psrl_learns_frozen_lake_known_or_live():
    mdp, env = fr.MDP.from_gymnasium("FrozenLake-v1"), gym.make("FrozenLake-v1")
    assert fr.learn(mdp, fr.PSRL(), 2000, seeds=4).policy_values.min() >= 0.70
    learner = fr.Learner(fr.PSRL(), 16, 4, horizon=100, reward_bounds=(0, 1), seed=0)
    for episode in range(2000):
        state, over, stage = env.reset(seed=None if episode else 0)[0], False, 0
        while not over:
            action = learner.act(state, stage)
            successor, reward, terminated, truncated, _ = env.step(action)
            learner.observe(state, action, reward, successor, terminated, stage)
            state, over, stage = successor, terminated or truncated, stage + 1
        learner.end_episode()
    assert fr.evaluate(mdp, learner.policy()).value >= 0.70


WEIGHT = 0.3


def restated(c, half=0.5):
    confidence = math.log(c.n_states * c.n_actions * c.horizon / c.delta)
    return (
        WEIGHT
        * c.width
        * math.sqrt((1 + 1 / c.n) * (confidence + np.log(c.n + 1) * half) / (2 * c.n))
    )


def test_a_users_bonus_follows_its_code_and_its_globals(monkeypatch):
    for weight in (0.3, 0.6):
        monkeypatch.setitem(globals(), "WEIGHT", weight)
        own, built_in = fr.compare(
            RIVER, [fr.UCBVI(restated), fr.UCBVI(scale=weight)], 2000, seeds=16
        ).values()
        assert own.regret[:, -1].mean() == pytest.approx(built_in.regret[:, -1].mean(), rel=0.02)


def test_a_bonus_is_identified_by_the_values_that_it_reads():
    config, parameters = types.ModuleType("config"), types.ModuleType("config.parameters")
    config.parameters, parameters.C, names = parameters, 1.0, {"config": config, "n": 1}
    agent = fr.UCBVI(eval("lambda c: config.parameters.C / c.n", names))
    before, names["n"] = agent.identity, 2
    assert agent.identity == before
    parameters.C = 2.0
    assert agent.identity != before


@pytest.mark.parametrize(
    "bonus, message",
    [
        (lambda c: np.sqrt(2 - c.n), r"returned nan at stage \d+, state \d, action \d with n="),
        (lambda c: c.sigma * np.nan, "returned nan"),
        (lambda c: (1.0, 2.0)[c.stage], "bonus of.*failed"),
        (lambda c: c.visits, "cannot be compiled.*visits"),
        (lambda c: "large", "cannot be compiled.*not a number"),
        (lambda n, h: 1.0, "cannot be compiled.*one context"),
    ],
)
def test_a_bad_bonus_is_named(bonus, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.learn(RIVER, fr.UCBVI(bonus), 50)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: fr.UCBVI("chernoff"), "pass one of 'hoeffding'"),
        (lambda: fr.UCBVI(scale=-1), "scale is -1"),
        (lambda: fr.EpsilonGreedy(2), "epsilon is 2"),
        (lambda: fr.RMax(0), "m is 0"),
        (lambda: fr.learn(RIVER, fr.UCBVI, 5), "pass an instance"),
        (lambda: fr.learn(RIVER, fr.UCBVI(), 0), "episodes is 0"),
        (lambda: fr.learn(RIVER, fr.UCBVI(), 5, seeds=[1, 1]), "distinct"),
        (lambda: fr.learn(RIVER, fr.UCBVI(), 5, threads=0), "threads is 0"),
        (lambda: fr.learn(RIVER, fr.UCBVI(), steps=5), "UCRL2 alone"),
        (lambda: fr.learn(RIVER, fr.UCBVI(), 5, return_bounds=(0, 1)), "do not hold"),
        (lambda: fr.learn(RIVER.replace(discount=0.9), fr.UCBVI(), 5), "horizon=47, discount=0.9"),
        (lambda: fr.learn(LOCK, fr.UCRL2(), steps=5), "ucrl2 does not support termination"),
        (
            lambda: fr.learn(build(naive.random_model(0, staged=True)), fr.RMax(pooled=True), 5),
            "stage-dep",
        ),
        (lambda: fr.compare(RIVER, [fr.UCBVI(), fr.UCBVI()], 5), "name twins"),
        (lambda: fr.Learner(fr.UCRL2(), 2, 2, horizon=2, reward_bounds=(0, 1)), "ucrl2 needs"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_live_learner_checks_each_step():
    learner = fr.Learner(fr.UCBVI(), 10**6, 2, horizon=3, reward_bounds=(0, 1))
    learner.observe(999_999, 0, 1, 1, True, 0)
    for call, message in (
        (lambda: learner.act(10**6, 0), "state is 1000000"),
        (lambda: learner.act((1, 2), 0), "pass an integer"),
        (lambda: learner.act(0, 3), "stage is 3"),
        (lambda: learner.observe(0, 0, 2, 0, False, 1), "paid reward 2, outside reward_bounds"),
        (lambda: learner.observe(0, 0, np.nan, 0, False, 1), "paid reward nan"),
        (lambda: learner.observe(0, 0, 0, 0, False, 1), "call end_episode"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
