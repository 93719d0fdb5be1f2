import naive
import numpy as np
import pytest
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st
from models import any_model, build
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr

METHODS = [None, "value", "policy", "modified"]


def ring(states, rewards, **task):
    at = np.arange(states)
    return fr.MDP.from_transitions(at, 0, (at + 1) % states, 1, rewards, **task)


@given(any_model)
def test_backward_induction(model):
    mdp, (V, Q) = build(model), naive.optimal(model)
    solution = fr.solve(mdp)
    assert_allclose(solution.V, V, atol=1e-12)
    assert_allclose(solution.Q, Q, atol=1e-12)
    assert_allclose(fr.evaluate(mdp, solution.policy).V, V, atol=1e-12)
    assert_allclose(fr.bellman(mdp, Q), Q, atol=1e-12)


@given(any_model, st.booleans())
def test_bonuses_are_added_and_clipped(model, by_stage):
    bonus = np.random.default_rng(0).normal(size=model.R.shape[not by_stage :])
    bonus.flat[0] = np.inf
    V, Q = naive.optimal(model, np.broadcast_to(np.nan_to_num(bonus, posinf=1e9), model.R.shape))
    solution = fr.solve(build(model), bonus=bonus)
    assert_allclose(solution.V, V, atol=1e-12)
    assert_allclose(solution.Q, Q, atol=1e-12)


@given(any_model)
def test_evaluation_and_occupancy(model):
    mdp, shares = build(model), naive.random_policy(model, 0)
    actions = shares.argmax(axis=2)
    policies = [(shares, shares), (actions, np.eye(model.A)[actions])]
    if not model.staged:
        policies += [(given[0], dense[[0] * model.H]) for given, dense in policies]
    for policy, dense in policies:
        assert_allclose(fr.evaluate(mdp, policy).V, naive.values(model, dense), atol=1e-12)
        assert_allclose(fr.occupancy(mdp, policy), naive.occupancy(model, dense), atol=1e-14)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fr.envs.garnet(20_000, 4, 5, horizon=40),
        lambda: fr.envs.garnet(300, 3, 300, horizon=10),
        lambda: fr.envs.gridworld(150, 0.2, horizon=200, discount=0.99),
    ],
)
def test_action_elimination_and_threads_change_nothing(make):
    mdp = make()
    (P, R), V = mdp.to_sparse(), np.zeros(mdp.n_states)
    for _ in range(mdp.horizon):
        V = (R + mdp.discount * (P @ V).reshape(R.shape)).max(axis=1)
    one, several = fr.solve(mdp, threads=1), fr.solve(mdp, threads=3)
    assert_allclose(one.V[0], V, atol=1e-11)
    assert_array_equal(one.V, several.V)


@pytest.mark.parametrize(
    "policy, message",
    [
        ([0, 1, 0], "in state 1 the policy picks action 1, which is unavailable"),
        ([0, 0, 2**32], "in state 2 the policy picks action 4294967296, out of range"),
        ([[0, 0, 0], [-1, 0, 0]], "in stage 1, state 0 the policy picks action -1"),
        ([[1, 0], [0.5, 0.5], [1, 0]], "state 1, action 1 probability 0.5, but it is unavailable"),
        ([[0.9, 0.9], [1, 0], [1, 0]], "in state 0 sum to 1.8"),
        ([[np.nan, 1], [1, 0], [1, 0]], "state 0, action 0 probability nan"),
        ([0.0, 0.0, 0.0], r"float64 of shape \(3,\)"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    mdp = fr.envs.river_swim(3, horizon=2, available=[[1, 1], [1, 0], [1, 1]])
    for call in (fr.evaluate, fr.occupancy, lambda *args: fr.rollout(*args, 1)):
        with pytest.raises(ValueError, match=message):
            call(mdp, policy)


@pytest.mark.parametrize("method", METHODS)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.5, 0.99, 0.9999]),
    st.sampled_from([0, 0.05]),
    st.sampled_from([1e-2, 1e-8]),
)
def test_the_discounted_error_bound_is_true(method, seed, discount, ends, tol):
    model = naive.random_model(seed, 4, 3, 1, ends=ends, branching=2)
    best = np.max(
        [naive.stationary_values(model, p, discount) for p in naive.all_policies(model)], axis=0
    )
    solution = fr.solve(build(model, discount=discount), method=method, tol=tol)
    assert solution.converged
    assert (
        np.abs(solution.V - best).max()
        <= solution.error_bound
        <= max(tol, 1e-14 / (1 - discount) ** 2)
    )
    earned = naive.stationary_values(model, solution.policy, discount)
    assert (best - earned).max() <= solution.error_bound


@pytest.mark.parametrize("method", METHODS)
def test_known_discounted_values(method):
    P = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]]
    for R, V in (
        ([[5, 10], [-1, 2]], [392.299107, 386.160714]),
        (np.zeros((2, 2)), 0),
        (np.ones((2, 2)), 100),
    ):
        mdp = fr.MDP.from_dense(P, R, layout="ASS", discount=0.99)
        assert_allclose(fr.solve(mdp, method=method).V, V, atol=1e-6)
    swap = fr.solve(ring(2, [10_000, 0], discount=0.9999), method=method)
    exact = 10_000 / (1 - np.longdouble(0.9999) ** 2)
    assert abs(swap.value - exact) <= swap.error_bound < 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make", [lambda: fr.envs.garnet(3000), lambda: fr.envs.gridworld(40, 0.2)])
def test_larger_discounted_models_satisfy_bellman(make, method):
    mdp = make().replace(discount=0.995)
    solution, (P, R) = fr.solve(mdp, method=method), mdp.to_sparse()
    Q = R + 0.995 * (P @ solution.V).reshape(R.shape)
    assert_allclose(Q.max(axis=1)[:-1], solution.V[:-1], atol=1e-8)
    assert solution.error_bound <= 1e-8
    uniform = fr.evaluate(mdp, np.full(R.shape, 0.25))
    assert_allclose(
        (R + 0.995 * (P @ uniform.V).reshape(R.shape)).mean(axis=1), uniform.V, atol=1e-9
    )


def test_a_long_ring_stays_sparse():
    rewards = np.arange(200_000) == 10
    assert fr.solve(ring(200_000, rewards, discount=0.99)).value == pytest.approx(0.99**10)
    average = fr.solve(ring(200_000, rewards, discount=1), criterion="average")
    assert average.value == pytest.approx(1 / 200_000)


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(0, 10**6))
def test_total_reward_is_the_best_proper_policys(method, seed):
    model = naive.random_model(seed, 4, 3, 1, ends=0.5)
    model.table["reward"] = np.subtract(model.table["reward"], 2)
    model.R -= 2
    states = np.arange(4)
    proper = [
        p
        for p in naive.all_policies(model)
        if np.abs(np.linalg.eigvals(model.P[0, states, p, :-1])).max() < 1 - 1e-9
    ]
    if not proper:
        with pytest.raises(ValueError, match="never end"):
            fr.solve(build(model, discount=1), method=method)
        return
    best = np.max([naive.stationary_values(model, p, 1) for p in proper], axis=0)
    solution = fr.solve(build(model, discount=1), method=method)
    assert np.abs(solution.V - best).max() <= solution.error_bound < 1e-6


def test_an_unbounded_total_is_refused():
    swap = ring(2, [1, 3], discount=1)
    optional = fr.MDP.from_transitions(
        [0, 0], [0, 1], [0, 0], 1, [1e-3, 5], terminated=[0, 1], discount=1
    )
    for call in (
        lambda: fr.solve(swap),
        lambda: fr.evaluate(swap, [0, 0]),
        lambda: fr.solve(optional),
    ):
        with pytest.raises(ValueError, match=r"unbounded.*discount.*horizon.*average"):
            call()
    assert fr.solve(swap, criterion="average").value == pytest.approx(2)


@pytest.mark.parametrize("size, frozen, seed", [(64, 0.98, 2), (50, 0.97, 1), (40, 0.95, 3)])
def test_free_dawdling_does_not_spoil_the_total(size, frozen, seed):
    mdp = fr.envs.gridworld(generate_random_map(size, frozen, seed), slip=2 / 3, discount=1)
    solution = fr.solve(mdp)
    assert solution.error_bound < 1e-6
    assert solution.value == pytest.approx(fr.solve(mdp, method="policy").value, abs=1e-6)


def test_a_bonus_leaves_terminal_states_at_zero():
    solution = fr.solve(fr.envs.gridworld(2, horizon=2), bonus=np.ones((4, 4)))
    assert not solution.V[:, 3].any()
    assert not solution.Q[:, 3].any()


def test_a_policy_that_loops_unpaid_is_worth_nothing():
    mdp = fr.MDP.from_gymnasium("FrozenLake8x8-v1", discount=1)
    Q = fr.solve(mdp).Q
    assert fr.evaluate(mdp, (Q.max(axis=1, keepdims=True) - 1e-9 <= Q).argmax(axis=1)).value == 0


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(0, 10**6), st.integers(1, 2))
def test_average_reward(method, seed, branching):
    model = naive.random_model(seed, 5, 2, 1, ends=0, masks=0.5, branching=branching)
    best = np.max([naive.gains(model, p) for p in naive.all_policies(model)], axis=0)
    mdp = build(model)
    if np.ptp(best) > 1e-8:
        with pytest.raises(ValueError, match="differs between states"):
            fr.solve(mdp, criterion="average", method=method)
    else:
        solution = fr.solve(mdp, criterion="average", method=method)
        assert abs(solution.value - best[0]) <= solution.error_bound + 1e-14 < 2e-8
        assert_allclose(naive.gains(model, solution.policy), best, atol=1e-8)
    some = naive.all_policies(model)[-1]
    gain = fr.evaluate(mdp, some, criterion="average").value
    assert gain == pytest.approx(model.start @ naive.gains(model, some))


@pytest.mark.parametrize("states, gain", [(6, 0.428622), (500, 3 / 7)])
def test_river_swims_gain(states, gain):
    assert fr.solve(fr.envs.river_swim(states), criterion="average").value == pytest.approx(
        gain, abs=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("criterion, discount", [("total", 0.99), ("total", 1), ("average", 1)])
def test_a_users_limit_warns(method, criterion, discount):
    ending = fr.MDP.from_gymnasium("FrozenLake8x8-v1", discount=discount)
    mdp = ending if criterion == "total" else fr.envs.river_swim()
    with pytest.warns(RuntimeWarning, match="max_iterations=1"):
        early = fr.solve(mdp, method=method, criterion=criterion, max_iterations=1)
    assert not early.converged
    assert early.iterations == 1
    assert abs(early.value - fr.solve(mdp, criterion=criterion).value) <= early.error_bound


def test_model_error():
    (P, R), task = fr.envs.river_swim().to_dense(), {"horizon": 3}
    other_P, other_R = P.copy(), R.copy()
    other_P[2, 1, 2] -= 0.25
    other_R[1, 0] += 0.125
    other = fr.MDP.from_sparse(sp.csr_array(other_P.reshape(12, 6)), other_R, missing="end", **task)
    assert fr.model_error(fr.MDP.from_dense(P, R, **task), other) == pytest.approx((0.125, 0.5))
    with pytest.raises(ValueError, match="must match"):
        fr.model_error(other, fr.envs.river_swim(7))


def test_icu_sepsis(public_data):
    data = np.load(public_data / "icu_sepsis.npz")
    arrays, task = (data["tx_mat"], data["r_mat"]), {"discount": 1, "start": data["d_0"]}
    declared = fr.MDP.from_dense(*arrays, terminal=[713, 714, 715], **task)
    for mdp in (declared, fr.MDP.from_dense(*arrays, **task)):
        solution = fr.solve(mdp)
        assert solution.value == pytest.approx(0.875142, abs=1e-6)
        assert fr.evaluate(mdp, solution.policy).value == pytest.approx(0.875142, abs=1e-6)
    assert fr.evaluate(declared, data["expert_policy"]).value == pytest.approx(0.781845, abs=1e-6)
    assert fr.evaluate(declared, np.full((716, 25), 0.04)).value == pytest.approx(
        0.780071, abs=1e-6
    )
    assert fr.solve(declared.replace(discount=0.99)).value == pytest.approx(0.801334, abs=1e-6)
    assert fr.solve(declared.replace(horizon=20)).value == pytest.approx(0.792216, abs=1e-6)
