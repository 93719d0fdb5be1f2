import pickle

import gymnasium as gym
import naive
import numpy as np
import pytest
import scipy.sparse as sp
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from models import any_model, build
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastrl as fr


def small(S=3, A=2):
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(S), (S, A)), rng.random((S, A))


@given(any_model)
def test_a_table_gives_its_dense_model_and_bounds(model):
    mdp = build(model)
    P, R = mdp.to_dense()
    assert_allclose(np.broadcast_to(P, model.P[..., :-1].shape), model.P[..., :-1], atol=1e-14)
    assert_allclose(np.broadcast_to(R, model.R.shape), model.R, atol=1e-14)
    assert_allclose(mdp.return_bounds, naive.return_bounds(model), atol=1e-12)
    assert mdp.reward_bounds == model.rewards


@given(any_model)
def test_dense_and_sparse_forms_round_trip(model):
    mdp, value = build(model), model.start @ naive.optimal(model)[0][0]
    layout = "HSAS" if model.staged else "SAS"
    copies = [fr.MDP.from_dense(*mdp.to_dense(), layout=layout, missing="end", **model.task)]
    if not model.staged:
        copies.append(fr.MDP.from_sparse(*mdp.to_sparse(), missing="end", **model.task))
    for copy in (*copies, pickle.loads(pickle.dumps(mdp))):
        assert fr.solve(copy).value == pytest.approx(value, abs=1e-11)


@pytest.mark.parametrize("S, A", [(3, 2), (3, 3), (4, 1)])
def test_every_layout_of_P_and_R_agrees(S, A):
    P, _ = small(S, A)
    R = np.random.default_rng(1).random(P.shape)
    by_action = [sp.coo_array(P[:, a]) for a in range(A)]
    for mdp in (
        fr.MDP.from_dense(P, R, layout="SAS", horizon=3),
        fr.MDP.from_dense(P.swapaxes(0, 1), R.swapaxes(0, 1), layout="ASS", horizon=3),
        fr.MDP.from_sparse(sp.csc_matrix(P.reshape(-1, S)), R.reshape(-1, S), horizon=3),
        fr.MDP.from_sparse(
            sp.csr_array(P.reshape(-1, S)), sp.csr_matrix(R.reshape(-1, S)), horizon=3
        ),
        fr.MDP.from_sparse(by_action, [sp.csr_array(R[:, a]) for a in range(A)], horizon=3),
        fr.MDP.from_sparse(by_action, (P * R).sum(axis=2), horizon=3),
    ):
        assert_allclose(mdp.to_dense()[0], P)
        assert_allclose(mdp.to_dense()[1], (P * R).sum(axis=2))


@pytest.mark.parametrize(
    "row, message",
    [
        ([0.9, 0.9, 0], "state 2, action 1 sum to 1.8"),
        ([-0.5, 1.5, 0], "state 2, action 1 leads to state 0 with probability -0.5"),
        ([0, np.nan, 1], "state 2, action 1 leads to state 1 with probability nan"),
        ([0, np.inf, 1], "state 2, action 1 leads to state 1 with probability inf"),
        ([0, 0, 0], "state 2, action 1 sum to 0"),
        ([0.5, 0.4, 0], "sum to 0.9.*missing='end'"),
    ],
)
def test_a_bad_row_is_named(row, message):
    P, R = small()
    P[2, 1] = row
    with pytest.raises(ValueError, match=message):
        fr.MDP.from_dense(P, R, horizon=2)
    with pytest.raises(ValueError, match=message):
        fr.MDP.from_sparse(sp.csr_array(P.reshape(6, 3)), R, horizon=2)
    assert fr.MDP.from_dense(P, R, horizon=2, terminal=[2]).n_states == 3


@pytest.mark.parametrize(
    "task, message",
    [
        ({"horizon": None}, "no horizon and no discount"),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"discount": 1.5}, "discount is 1.5"),
        ({"discount": np.nan}, "discount is nan"),
        ({"start": 3}, "start names state 3"),
        ({"start": [0.5, 0.2, 0.2]}, "start sums to 0.9"),
        ({"start": [1.5, -0.5, 0]}, "state 1 probability -0.5"),
        ({"terminal": [0, 0, 1]}, "could be a mask"),
        ({"terminal": [-1]}, "terminal names state -1"),
        ({"available": [[1, 1], [0, 0], [1, 0]]}, "state 1 has no available action"),
        ({"available": [True]}, "available has shape"),
        ({"state_labels": "aab"}, "holds 'a' twice"),
        ({"gamma": 0.9}, "unknown keyword 'gamma'"),
    ],
)
def test_a_bad_task_is_named(task, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.MDP.from_dense(*small(), **{"horizon": 2, **task})


def test_other_bad_input_is_named():
    P, R = small()
    with pytest.raises(ValueError, match=r"ambiguous.*layout='SAS'"):
        fr.MDP.from_dense(*small(3, 3), horizon=2)
    with pytest.raises(ValueError, match="state 'a', action 0 has reward nan"):
        fr.MDP.from_dense(P, R * np.nan, horizon=2, state_labels="abc")
    with pytest.raises(ValueError, match=r"row 1 \(state 0, action 1\) has next_state -1"):
        fr.MDP.from_transitions([0, 0], [0, 1], [0, -1], 1, 0, horizon=1)
    with pytest.raises(ValueError, match="state 1 has no available action"):
        fr.MDP.from_transitions([0], [0], [1], 1, 0, horizon=2)
    damaged = sp.csr_array(P.reshape(6, 3))
    damaged.indices[4] = 7
    with pytest.raises(ValueError, match="state 0, action 1 leads to state 7, out of range"):
        fr.MDP.from_sparse(damaged, R, horizon=2)


def test_float32_rounding_is_normalised_away():
    P, R = small(300)
    mdp = fr.MDP.from_dense(P.astype(np.float32), R, horizon=1, missing="end")
    assert_allclose(mdp.to_dense()[0].sum(axis=2), 1, atol=1e-13)


@pytest.mark.parametrize(
    "job",
    [
        lambda: fr.MDP.from_transitions([10**12], [0], [0], 1, 0, horizon=1),
        lambda: fr.envs.garnet(10**11),
        lambda: fr.envs.river_swim(10**6).to_dense(),
        lambda: fr.solve(fr.envs.river_swim(10**5, horizon=10**8)),
        lambda: fr.rollout(fr.envs.river_swim(horizon=10**4), np.zeros(6, int), 10**9),
        lambda: fr.learn(fr.envs.river_swim(10**5, horizon=10**7), fr.UCBVI(), 1),
        lambda: fr.learn(fr.envs.river_swim(), fr.UCBVI(), 10**12, record=True),
    ],
)
def test_too_large_a_job_is_refused_with_its_size(job):
    with pytest.raises(MemoryError, match=r"would need [\d.,]+ [TP]B"):
        job()


def test_a_model_is_immutable_and_owns_its_arrays():
    P, R = small()
    P = sp.csr_array(P.reshape(6, 3))
    mdp = fr.MDP.from_sparse(P, R, horizon=3)
    value = fr.solve(mdp).value
    P.data[:], P.indices[:], P.indptr[:], R[:], mdp.to_sparse()[0].data[:] = 0, 0, 0, 0, 0
    assert fr.solve(mdp).value == value
    with pytest.raises(AttributeError, match="replace"):
        mdp.horizon = 5
    with pytest.raises(ValueError, match="read-only"):
        mdp.start[0] = 0


def test_memory_follows_the_outcomes():
    mdp = fr.envs.garnet(5000, 4, 10)
    assert 12 * 200_000 < mdp.nbytes < 16 * 200_000


def test_a_number_finds_the_label_that_spells_it():
    mdp = fr.envs.river_swim(4, state_labels=["0", "10", "end", "1"], start=1)
    assert mdp.start.tolist() == [0, 0, 0, 1]


def test_replace():
    mdp = fr.envs.river_swim(horizon=5, discount=0.5)
    assert (mdp.replace(discount=0.9).horizon, mdp.replace(horizon=9).discount) == (None, 1)
    assert (mdp.replace(start=2).horizon, mdp.replace(start=2).start.argmax()) == (5, 2)
    ending = mdp.replace(horizon=20, terminal=[5])
    assert fr.solve(ending).value == pytest.approx(0.1)
    assert fr.solve(ending.replace(start=5)).value == 0
    assert fr.solve(mdp.replace(horizon=20, available=[[True, False]] * 6)).value == pytest.approx(
        0.1
    )
    assert ending.replace(terminal=[*ending.terminal, 3]).terminal == [3, 5]
    with pytest.raises(ValueError, match="build it again"):
        ending.replace(terminal=None)


@pytest.mark.parametrize(
    "make, value",
    [
        (fr.envs.river_swim, 3.397264),
        (lambda: fr.envs.river_swim(discount=0.95), 4.669300),
        (lambda: fr.envs.combination_lock(12, actions=3), 1),
        (lambda: fr.envs.deep_sea(9, seed=3), 0.99),
        (lambda: fr.envs.gridworld(4, discount=1), -6),
        (lambda: fr.envs.gridworld(4, 0.2, discount=1), -7.403634),
        (lambda: fr.envs.gridworld("S.../.H.H/...H/H..G", 2 / 3, discount=1), 14 / 17),
        (lambda: fr.envs.gridworld("S.../.H.H/...H/H..G", 2 / 3, discount=0.99), 0.542026),
        (lambda: fr.envs.gridworld("S#G\n...", discount=0.5), 0.125),
        (lambda: fr.envs.bandit([0.2, 0.5, 0.8], discount=0.9), 0.8),
        (lambda: fr.envs.contextual_bandit([[0.2, 0.8], [0.6, 0.4]]), 0.7),
    ],
)
def test_built_in_values(make, value):
    assert fr.solve(make()).value == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("states, branching", [(50, 5), (8, 5), (3, 5)])
def test_garnet_has_distinct_uniform_successors(states, branching):
    present = fr.envs.garnet(states, 400, branching).to_dense()[0] > 0
    assert_array_equal(present.sum(axis=2), min(states, branching))
    assert_allclose(present.mean(axis=(0, 1)), min(1, branching / states), rtol=0.1)


def test_garnet_draws_every_set_weight_and_reward_uniformly():
    P, R = fr.envs.garnet(6, 20_000, 3).to_dense()
    sets = np.unique((P > 0) @ 2 ** np.arange(6), return_counts=True)[1]
    assert len(sets) == 20 and stats.chisquare(sets).pvalue > 1e-3
    assert stats.kstest(P[..., 0][P[..., 0] > 0], "beta", (1, 2)).pvalue > 1e-3
    assert stats.kstest(R.ravel(), "uniform").pvalue > 1e-3
    assert not np.array_equal(R, fr.envs.garnet(6, 20_000, 3, seed=1).to_dense()[1])


@pytest.mark.parametrize(
    "name, options, horizon, values",
    [
        ("FrozenLake-v1", {}, None, (0.542026, 0.823529, 0.744190)),
        ("FrozenLake8x8-v1", {}, None, (0.414640, 1, 0.913220)),
        ("CliffWalking-v1", {}, 100, (-12.247898, -13, -13)),
        ("CliffWalkingSlippery-v1", {}, 100, (-46.352672, -64.709176, -63.013373)),
        ("Taxi-v4", {}, None, (6.327464, 7.93, 7.93)),
        ("Taxi-v4", {"is_rainy": True}, None, (2.247629, 3.954575, 3.954575)),
        ("Taxi-v4", {"is_rainy": True, "rainy_probability": 1.0}, None, (6.327464, 7.93, 7.93)),
        ("FrozenLake-v1", {"success_rate": 1.0}, None, (0.950990, 1, 1)),
    ],
)
def test_gymnasium_values(name, options, horizon, values):
    mdp = fr.MDP.from_gymnasium(gym.make(name, **options), horizon=horizon)
    assert fr.solve(mdp).value == pytest.approx(values[2], abs=1e-6)
    for discount, value in zip((0.99, 1), values, strict=False):
        for method in (None, "value", "policy", "modified"):
            endless = mdp.replace(discount=discount)
            solution = fr.solve(endless, method=method)
            assert solution.converged
            assert solution.value == pytest.approx(value, abs=1e-6)
            assert fr.evaluate(endless, solution.policy).value == pytest.approx(value, abs=1e-6)


class Bribed(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward + 1, *rest


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), "TransformReward"),
        (lambda: Bribed(gym.make("FrozenLake-v1")), "which P rules out"),
        (lambda: "Blackjack-v1", "no transition table"),
        (lambda: "CliffWalking-v1", "no horizon"),
        (lambda: "Nowhere-v0", "cannot make"),
    ],
)
def test_gymnasium_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        fr.MDP.from_gymnasium(make())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("staged", [False, True])
def test_a_model_plays_as_a_gymnasium_environment(staged):
    mdp = build(naive.random_model(3, staged=staged))
    check_env(mdp.to_gymnasium())
    env, solution, total = mdp.to_gymnasium(), fr.solve(mdp), 0
    for episode in range(4000):
        state, _ = env.reset(seed=None if episode else 0)
        for h in range(mdp.horizon):
            state, reward, terminated, truncated, _ = env.step(solution.policy[h, state])
            total += reward
            assert truncated == (h == mdp.horizon - 1 and not terminated)
            if terminated:
                break
    assert total / 4000 == pytest.approx(solution.value, abs=0.1)
    if not staged:
        assert fr.solve(fr.MDP.from_gymnasium(env)).value == pytest.approx(solution.value)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bandits_and_masks_pass_gymnasiums_checks():
    check_env(fr.envs.bandit([0.2, 0.8]).to_gymnasium())
    for seed in range(10):
        env = fr.envs.garnet(6, 2, seed=seed, available=[[0, 1], [1, 0]] * 3).to_gymnasium()
        check_env(env)
    state, info = env.reset(seed=0)
    with pytest.warns(UserWarning, match="action_mask"):
        reward = env.step(info["action_mask"].argmin())[1]
    assert reward == env.P[state][info["action_mask"].argmax()][0][2]
