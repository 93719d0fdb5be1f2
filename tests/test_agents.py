"""Recorded runs are replayed through each agent's naive twin."""

import math
from itertools import pairwise

import naive
import naive_agents
import numpy as np
import pytest
from models import build
from numpy.testing import assert_allclose
from scipy import stats

import fastrl as fr
from fastrl.learning.runner import new_job

MODELS = {
    "plain": naive.random_model(1, 6, 4, 5, ends=0, masks=0, branching=3),
    "ending": naive.random_model(2, 5, 3, 5, discount=0.9, masks=0.4),
    "staged": naive.random_model(3, 4, 3, 3, staged=True, masks=0.4),
}


def steady_bonus(c):
    return c.width / (c.n + c.stage) + 0.01 * (c.state + 2 * c.action)


def moving_bonus(c):
    return c.sigma * math.sqrt(math.log(1 + c.episode) / c.n) + 0.01 * (
        c.state - c.action + c.stage
    )


TWIN_BONUSES = {
    steady_bonus: lambda n, h, state, action, W, **_: W / (n + h) + 0.01 * (state + 2 * action),
    moving_bonus: lambda n, h, state, action, sigma, t, **_: (
        sigma * np.sqrt(np.log(1 + t) / n) + 0.01 * (state - action + h)
    ),
}
AGENTS = [
    fr.UCBVI(scale=0.1),
    fr.UCBVI("classic", 0.01, known_rewards=True, pooled=False),
    fr.UCBVI("heuristic", 0.2),
    fr.UCBVI("bernstein", 0.1, delta=0.3),
    fr.UCBVI("bernstein", 0.1, known_rewards=True),
    fr.UCBVI(scale=0.1, replan="doubling"),
    fr.UCBVI(scale=0.1, replan="greedy"),
    fr.UCBVI(steady_bonus, 0.5),
    fr.UCBVI(moving_bonus, 0.5),
    fr.EpsilonGreedy(0.6, 0.3),
    fr.RMax(3),
    fr.E3(2, 0.5),
    fr.QLearning(0.05),
]


def twin_of(agent, model, episodes, bounds=None):
    settings = agent.settings
    if callable(settings.get("bonus")):
        settings["bonus"] = TWIN_BONUSES[settings["bonus"]]
    return getattr(naive_agents, type(agent).__name__)(model, episodes, bounds, **settings)


def episodes_of(t, S):
    columns = t.stage, t.state, t.action, t.reward, np.where(t.terminated, S, t.next_state)
    steps = list(zip(*(column.tolist() for column in columns), strict=True))
    firsts = [*np.flatnonzero(t.stage == 0), len(steps)]
    return [steps[a:b] for a, b in pairwise(firsts)]


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_every_action_regret_and_table_match_the_twin(agent, kind):
    model, episodes = MODELS[kind], 80
    run = fr.learn(build(model), agent, episodes, seeds=3, regret="exact", record=True, threads=1)
    twin, best, regret = twin_of(agent, model, episodes), naive.optimal(model)[0][0], []
    starts = range(model.S) if isinstance(agent, fr.E3) else [slice(None)]
    for steps in episodes_of(run.transitions[1], model.S):
        policy = twin.policy(steps[0][1], 1e-10)
        assert all(policy[h, s, a] > 0 for h, s, a, _, _ in steps)
        losses = (
            model.start * (best - naive.values(model, twin.policy(s, 1e-10))[0]) for s in starts
        )
        regret.append(sum(loss[s].sum() for s, loss in zip(starts, losses, strict=True)))
        twin.learn(steps)
    assert_allclose(run.regret[1], np.cumsum(regret), atol=1e-8)
    assert_allclose(run.Q(1), twin.Q(), atol=1e-8)
    assert_allclose(run.returns[1], run.transitions[1].returns.cumsum())
    if not isinstance(agent, fr.RMax | fr.E3):  # their twins stop counting at m
        Q = twin.recommended()
        assert_allclose(np.take_along_axis(Q, run.policy(1)[..., None], 2)[..., 0], Q.max(axis=2))


def live_twin(agent, model, episodes):
    low, high = model.rewards
    left = np.append(np.cumsum(model.discount ** np.arange(model.H))[::-1], 0)
    return twin_of(agent, model, episodes, (low * left, high * left))


def live_learner(agent, model, seed):
    task = {"horizon": model.H, "discount": model.discount, "available": model.available[0]}
    return fr.Learner(agent, model.S, model.A, reward_bounds=model.rewards, seed=seed, **task)


@pytest.mark.parametrize(
    "agent", [agent for agent in AGENTS if not agent.knows_rewards], ids=lambda agent: agent.name
)
def test_a_live_learner_follows_the_same_rules(agent):
    model = MODELS["ending"]
    env, learner, twin = (
        build(model).to_gymnasium(),
        live_learner(agent, model, 0),
        live_twin(agent, model, 0),
    )
    for episode in range(150):
        state, steps = env.reset(seed=episode)[0], []
        policy = twin.policy(state, 1e-10)
        for h in range(model.H - episode % 2):  # every other episode is truncated early
            action = learner.act(state, h)
            assert policy[h, state, action] > 0
            successor, reward, terminated, _, _ = env.step(action)
            learner.observe(state, action, reward, successor, terminated, h)
            steps.append((h, state, action, reward, model.S if terminated else successor))
            state = successor
            if terminated:
                break
        learner.end_episode()
        twin.learn(steps)
    if not isinstance(agent, fr.RMax | fr.E3):
        Q = twin.recommended()
        assert_allclose(
            np.take_along_axis(Q, learner.policy()[..., None], 2)[..., 0], Q.max(axis=2)
        )


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "agent", [fr.PSRL(), fr.PSRL(known_rewards=True), fr.RLSVI()], ids=lambda agent: agent.name
)
def test_random_agents_match_their_twins_in_distribution(agent, kind):
    model, rng, ours, theirs = MODELS[kind], np.random.default_rng(0), [], []
    run = fr.learn(build(model), agent, 25, seeds=300, record=True)
    for i, recorded in enumerate(run.transitions):
        twin = twin_of(agent, model, 25)
        for steps in episodes_of(recorded, model.S):
            twin.learn(steps)
        first, second, third = (twin.draw_Q(rng)[model.available] for _ in range(3))
        ours.append(run.Q(i)[model.available] - first)
        theirs.append(second - third)
    assert stats.ks_2samp(np.round(ours, 9), np.round(theirs, 9)).pvalue.min() > 1e-5
    assert np.std(ours) == pytest.approx(np.std(theirs), rel=0.06)


@pytest.mark.parametrize("agent", [fr.PSRL(), fr.RLSVI()], ids=lambda agent: agent.name)
def test_random_agents_act_alike_when_live(agent):
    model, rng = MODELS["ending"], np.random.default_rng(0)
    learner, twin = live_learner(agent, model, 0), live_twin(agent, model, 0)
    for steps in episodes_of(
        fr.rollout(build(model), naive.random_policy(model, 0), 15, seed=0), model.S
    ):
        for h, s, a, r, successor in steps:
            learner.observe(s, a, r, successor % model.S, successor == model.S, h)
        learner.end_episode()
        twin.learn(steps)
    ours, theirs = np.zeros((2, model.S, model.A))
    for _ in range(2000):
        theirs[range(model.S), twin.draw_Q(rng)[1].argmax(axis=1)] += 1 / 2000
        ours[range(model.S), [learner.act(s, 1) for s in range(model.S)]] += 1 / 2000
        learner.end_episode()
    assert_allclose(ours, theirs, atol=0.06)


def test_ucrl2_matches_its_twin():
    model, steps = naive.random_model(5, 3, 3, 1, ends=0, branching=4), 30_000
    run = fr.learn(build(model), fr.UCRL2(), steps=steps, record=True)
    t, (low, high) = run.transitions[0], model.rewards
    # Ties hide from the record where an epoch ended, so the same run is also watched step by step.
    job = new_job(build(model), fr.UCRL2(), steps)
    job.start(1)
    watched = job.block([0], 1)
    counts, sums, allowance = np.zeros((3, 3, 3)), np.zeros((3, 3)), np.zeros((3, 3))
    greedy, informed = np.ones((3, 3), bool), 0
    for step, (s, a, r, n) in enumerate(
        zip(t.state, t.action, t.reward, t.next_state, strict=True)
    ):
        watched.play(None, step, step + 1)
        if watched.memory.allowance.sum() != allowance.sum() - 1:
            assert not allowance[s][greedy[s]].all()
            Q = naive_agents.extended_value_iteration(counts, sums, model.available[0], step + 1)
            assert_allclose(watched.Q(0), Q)
            allowance = np.maximum(counts.sum(axis=2), 1)
            greedy = Q.max(axis=1, keepdims=True) - 1e-10 <= Q
        assert greedy[s, a]
        assert allowance[s, a] > 0
        informed += greedy[s].sum() < model.available[0, s].sum()
        counts[s, a, n] += 1
        sums[s, a] += (r - low) / (high - low)
        allowance[s, a] -= 1
    assert informed > 10_000
    gain = max(naive.gains(model, policy)[0] for policy in naive.all_policies(model))
    assert run.regret[0, -1] == pytest.approx(steps * gain - t.reward.sum(), abs=1e-2)
