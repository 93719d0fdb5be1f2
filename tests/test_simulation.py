from collections import Counter

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import any_model, build
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr

COLUMNS = "episode", "stage", "state", "action", "reward", "next_state", "terminated"


@given(any_model, st.booleans())
def test_rollouts_follow_the_model(model, randomised):
    shares, n = naive.random_policy(model, 0), 4000
    dense = shares if randomised else np.eye(model.A)[shares.argmax(axis=2)]
    t = fr.rollout(build(model), shares if randomised else shares.argmax(axis=2), n, seed=1)
    seen = Counter(zip(*(getattr(t, name).tolist() for name in COLUMNS[1:]), strict=True))
    visits = naive.occupancy(model, dense)
    for (h, s, a), row in model.outcomes.items():
        for p, successor, reward, ends in row:
            expected = n * visits[h, s, a] * p
            assert (
                abs(seen.pop((h, s, a, reward, successor, ends), 0) - expected)
                <= 5 * expected**0.5 + 3
            )
    assert not seen
    last = t.terminated | (t.stage == model.H - 1)
    assert_array_equal(t.episode, np.cumsum(last) - last)
    assert_array_equal(t.next_state[~last], t.state[1:][~last[:-1]])
    assert_allclose(t.returns, np.bincount(t.episode, t.reward * model.discount**t.stage))


def test_a_rollout_depends_on_its_seed_alone():
    mdp, policy = fr.MDP.from_gymnasium("FrozenLake-v1"), np.full((16, 4), 0.25)
    fresh = fr.rollout(mdp, policy, 30_000, threads=3)
    again = fr.rollout(mdp, policy, 20_000, seed=fresh.seed, threads=1)
    for name in COLUMNS:
        assert_array_equal(getattr(fresh, name)[: len(again)], getattr(again, name))
    assert fr.rollout(mdp, policy, 1).seed != fresh.seed


def test_endless_rollouts_need_max_steps():
    endless, stuck = fr.envs.river_swim(discount=0.9), fr.envs.gridworld(3, discount=0.9)
    for mdp in (endless, stuck):
        policy = np.zeros(mdp.n_states, int)
        with pytest.raises(ValueError, match="max_steps"):
            fr.rollout(mdp, policy, 2)
        assert len(fr.rollout(mdp, policy, 2, max_steps=7)) == 14


@given(
    st.integers(0, 10**6),
    st.sampled_from([None, 3]),
    st.sampled_from([3, 50_000]),
    st.integers(1, 5),
)
def test_counts_match_a_dictionary(seed, stages, S, pieces):
    rng, n = np.random.default_rng(seed), 300
    state, successor = rng.choice([0, 1, S - 1], (2, n))
    action, stage, ends = rng.integers(2, size=n), rng.integers(3, size=n), rng.random(n) < 0.3
    reward, counts = 1e6 + rng.random(n), fr.Counts(S, 2, stages=stages)
    for part in np.array_split(np.arange(n), pieces):
        more = fr.Counts(S, 2, stages=stages) if seed % 2 else counts
        more.update(*(column[part] for column in (state, action, reward, successor, ends, stage)))
        more.table()
        counts = counts + more if seed % 2 else counts
    row = (stage * bool(stages) * S + state) * 2 + action
    table = {(r, s, e): c for r, s, e, c in zip(*counts.table(), strict=True)}
    assert table == Counter(zip(row, successor, ends, strict=True))
    for r in np.unique(row):
        assert counts.reward_mean.flat[r] == pytest.approx(reward[row == r].mean(), abs=1e-8)
        assert counts.reward_variance.flat[r] == pytest.approx(reward[row == r].var(), abs=1e-8)
    assert counts.reward_bounds == (reward.min(), reward.max())
    assert_array_equal(counts.visits.ravel(), np.bincount(state * 2 + action, minlength=2 * S))
    assert_array_equal(counts.first_states, np.bincount(state[stage == 0], minlength=S))


@pytest.mark.parametrize("S", [30, 40_000])
def test_a_large_log_gives_its_count_ratios(S):
    import scipy.sparse as sp

    rng, n = np.random.default_rng(0), 1_500_000
    state, action, reward = rng.integers(S, size=n), rng.integers(2, size=n), rng.random(n)
    successor, row = (state + rng.integers(9, size=n)) % S, state * 2 + action
    counts = fr.Counts(S, 2)
    for part in (slice(0, 1_400_000), slice(1_400_000, None)):
        counts.update(state[part], action[part], reward[part], successor[part])
    P, R = counts.to_mdp(horizon=1, start=0).to_sparse()
    visits = np.bincount(row)
    assert abs(P - sp.csr_array((1 / visits[row], (row, successor)))).max() < 1e-12
    assert_allclose(R.ravel(), np.bincount(row, reward) / visits)


@pytest.mark.parametrize(
    "step, message",
    [
        ((3, 0, 0, 0), r"step 1 \(state 3, action 0\) has state 3"),
        ((0, -1, 0, 0), "has action -1"),
        ((0, 0, np.nan, 0), "has reward nan"),
        ((0, 0, 0, 2**40), "has next_state 1099511627776"),
        ((0.5, 0, 0, 0), r"state\[1\] is 0.5"),
    ],
)
def test_a_bad_step_is_named_and_nothing_is_counted(step, message):
    counts = fr.Counts(3, 2).update(0, 0, 1.0, 1)
    with pytest.raises(ValueError, match=message):
        counts.update(*zip((1, 1, 1, 1), step, strict=True))
    assert counts.total == counts.table()[3].sum() == 1


def test_counts_add_by_label():
    one = fr.Counts(2, 1, state_labels="ab", action_labels=["go"]).update(0, 0, 1, 1)
    two = fr.Counts(2, 2, state_labels="ca", action_labels=["stop", "go"]).update(1, 1, 3, 0)
    both = one + two
    assert (both.state_labels, both.action_labels) == (tuple("abc"), ("go", "stop"))
    P, R = both.to_mdp(horizon=1, start="a").to_dense()
    assert (P[0, 0].tolist(), R[0].tolist()) == ([0, 0.5, 0.5], [2, -np.inf])
    with pytest.raises(ValueError, match="labels"):
        one + fr.Counts(2, 1)
    with pytest.raises(ValueError, match="state_labels differ"):
        one.update(fr.rollout(fr.envs.river_swim(2, state_labels="ba"), [0, 0], 1))


@pytest.mark.parametrize("stages", [None, 4])
def test_dead_ends(stages):
    counts = fr.Counts(3, 2, stages=stages).update([0, 0], [0, 1], [5, -1], [1, 2], [0, 1], 0)
    assert fr.solve(counts.to_mdp(horizon=4)).Q[0, 0].tolist() == [2, -1]
    assert fr.solve(counts.to_mdp(horizon=4, dead_ends="end")).Q[0, 0].tolist() == [5, -1]
    with pytest.raises(ValueError, match="pass start"):
        fr.Counts(1, 1).update(0, 0, 0, 0).to_mdp(horizon=1)


@given(any_model)
def test_sampling_at_the_size_that_pac_bounds_ask_for(model):
    mdp = build(model)
    counts = fr.sample(mdp, 1e10, seed=0)
    assert_array_equal(
        counts.visits, 10**10 * model.available[: model.H if model.staged else 1].sum(axis=0)
    )
    assert max(fr.model_error(mdp, counts.to_mdp())) < 2e-4
    assert fr.solve(counts.to_mdp()).value == pytest.approx(fr.solve(mdp).value, abs=2e-3)


@pytest.mark.parametrize("n", [5, 1000])
def test_samples_have_the_moments_of_a_multinomial(n):
    p, A = np.array([0.1, 0.6, 0.05, 0.25]), 20_000
    mdp = fr.MDP.from_dense(np.tile(p, (4, A, 1)), np.zeros((4, A)), horizon=1)
    row, next_state, _, count = fr.sample(mdp, n, seed=0).table()
    drawn = np.zeros((4 * A, 4))
    drawn[row, next_state] = count
    assert_allclose(drawn.mean(axis=0), n * p, atol=0.01 * np.sqrt(n))
    assert_allclose(np.cov(drawn.T) / n, np.diag(p) - np.outer(p, p), atol=0.005)


@pytest.mark.parametrize("rare", [0, 1])
def test_a_tiny_chance_is_sampled_wherever_it_is_listed(rare):
    A, n, p = 50_000, 2**53, np.ones(2)
    p[rare] = 5e-17
    mdp = fr.MDP.from_dense(np.tile(p, (2, A, 1)), np.zeros((2, A)), horizon=1)
    _, next_state, _, count = fr.sample(mdp, n, seed=0).table()
    assert count[next_state == rare].sum() == pytest.approx(2 * A * n * p[rare], rel=0.03)


def test_a_sample_records_its_seed_and_keeps_the_task():
    mdp = fr.envs.gridworld("S.G/.H.", 0.3, discount=0.9)
    counts = fr.sample(mdp, 50)
    assert_array_equal(counts.table(), fr.sample(mdp, 50, seed=counts.seed).table())
    assert fr.model_error(mdp, counts.to_mdp())[1] > 0
    assert (counts.to_mdp().discount, counts.to_mdp(horizon=3).discount) == (0.9, 1)
