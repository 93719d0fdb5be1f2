import naive
import numpy as np
import pytest
from hypothesis import given
from models import any_model, build
from numpy.testing import assert_allclose

import fastrl as fr
from fastrl import bounds, identities

PAC = {"n_states": 6, "n_actions": 2, "delta": 0.05}


@pytest.mark.parametrize(
    "name, arguments, expected",
    [
        ("effective_horizon", {"discount": 0.99, "eps": 0.01}, 922),
        ("effective_horizon", {"discount": 0.5, "eps": 3}, 0),
        ("hoeffding_radius", {"n": 100, "k": 10, "delta": 0.05}, 0.173082),
        ("hoeffding_radius", {"n": 100, "k": 10, "delta": 0.05, "two_sided": False}, 0.162762),
        ("hoeffding_samples", {"eps": 0.1, "k": 10, "delta": 0.05}, 300),
        ("l1_radius", {"n": 1000, "d": 6, "k": 12, "delta": 0.05}, 0.138849),
        ("l1_samples", {"eps": 0.1, "d": 6, "k": 12, "delta": 0.05}, 1928),
        ("reward_error_value_bound", {"eps": 0.01, "horizon": 20}, 0.2),
        ("reward_error_value_bound", {"eps": 0.01, "horizon": 20, "discount": 0.9}, 0.0878423),
        ("reward_error_policy_loss", {"eps": 0.01, "discount": 0.9}, 0.2),
        ("marginal_drift", {"eps": 0.02, "t": 10}, 0.2),
        ("marginal_drift", {"eps": 0.02, "t": 1000}, 2.0),
        ("simulation_lemma", {"eps_r": 0.01, "eps_p": 0.02, "horizon": 20}, 2.1),
        (
            "simulation_lemma",
            {"eps_r": 0.01, "eps_p": 0.02, "horizon": 20, "discount": 1 - 1e-12},
            2.1,
        ),
        ("simulation_lemma", {"eps_r": 0.01, "eps_p": 0.02, "discount": 0.9}, 1.0),
        ("extended_simulation_lemma", {"eps_r": 0.01, "eps_p": 0.02, "horizon": 20}, 4.2),
        ("pac_model_error", {"n": 1e6, **PAC}, (0.00185296, 0.00454591)),
        ("pac_policy_loss", {"n": 1e6, "horizon": 20, **PAC}, 0.937842),
        ("pac_sample_complexity", {"eps": 0.1, "horizon": 20, **PAC}, 87954802),
        ("ucbvi_regret_bound", {"horizon": 20, "episodes": 1e7, **PAC}, 2.31231e6),
    ],
)
def test_calculators(name, arguments, expected):
    exact = isinstance(expected, int)
    assert getattr(bounds, name)(**arguments) == (
        expected if exact else pytest.approx(expected, rel=5e-6)
    )


def test_calculators_refuse_nonsense():
    for call, message in (
        (lambda: bounds.hoeffding_radius(n=0, delta=0.1), "n is 0"),
        (lambda: bounds.hoeffding_radius(n=1, delta=1), "delta is 1"),
        (lambda: bounds.hoeffding_samples(eps=0, delta=0.1), "eps is 0"),
        (lambda: bounds.simulation_lemma(eps_r=0, eps_p=0), "a horizon or a discount"),
        (lambda: bounds.effective_horizon(discount=1, eps=1), "discount is 1"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_concentration_holds_as_often_as_claimed_and_not_always():
    rng = np.random.default_rng(0)
    errors = np.abs(rng.binomial(200, 0.5, (20_000, 5)) / 200 - 0.5).max(axis=1)
    assert 0.02 < (errors > bounds.hoeffding_radius(n=200, k=5, delta=0.2)).mean() <= 0.2
    errors = (
        np.abs(rng.multinomial(200, [1 / 3] * 3, (20_000, 5)) / 200 - 1 / 3).sum(axis=2).max(axis=1)
    )
    assert 0.005 < (errors > bounds.l1_radius(n=200, d=3, k=5, delta=0.2)).mean() <= 0.2


@pytest.mark.parametrize("seed", range(20))
def test_model_errors_bound_value_errors(seed):
    model = naive.random_model(seed, discount=0.9)
    mdp, policy = build(model), naive.random_policy(model, 0)
    estimate = fr.sample(mdp, 400, seed=seed).to_mdp()
    eps_r, eps_p = fr.model_error(mdp, estimate)
    task = {"horizon": model.H, "discount": 0.9, "r_span": 3}
    error = abs(fr.evaluate(mdp, policy).value - fr.evaluate(estimate, policy).value)
    loss = fr.solve(mdp).value - fr.evaluate(mdp, fr.solve(estimate).policy).value
    assert 0 < error <= bounds.simulation_lemma(eps_r=eps_r, eps_p=eps_p, **task)
    assert loss <= bounds.extended_simulation_lemma(eps_r=eps_r, eps_p=eps_p, **task)
    sizes = {"n": 400, "n_states": model.S + 1, "n_actions": model.A, "delta": 0.01}
    assert np.less((eps_r, eps_p), bounds.pac_model_error(**sizes, r_span=3)).all()
    assert loss <= bounds.pac_policy_loss(**sizes, **task)
    here, there = (fr.occupancy(m, policy).sum(axis=2) for m in (mdp, estimate))
    for t, drift in enumerate(np.abs(here - there).sum(axis=1)):
        assert drift <= bounds.marginal_drift(eps=eps_p, t=t) + 1e-15


def test_the_simulation_lemma_is_nearly_tight():
    def leaking(p):
        return fr.MDP.from_dense([[[1 - p, p]], [[0, 1]]], [[1], [0]], horizon=20)

    error = fr.solve(leaking(0)).value - fr.solve(leaking(1e-4)).value
    assert 0.99 < error / bounds.simulation_lemma(eps_r=0, eps_p=2e-4, horizon=20) <= 1


def test_ucbvi_stays_under_its_regret_bound():
    run = fr.learn(fr.envs.bandit([0.1, 0.9]), fr.UCBVI(), 50_000, seeds=16)
    bound = bounds.ucbvi_regret_bound(
        n_states=1, n_actions=2, horizon=1, episodes=50_000, delta=0.05
    )
    assert run.regret[:, -1].max() < bound < 50_000 * 0.4


@given(any_model)
def test_identities(model):
    mdp, policy, other = build(model), naive.random_policy(model, 0), naive.random_policy(model, 1)

    def worth(policy, model=model):
        return model.start @ naive.values(model, policy)[0]

    def sums_to(terms, total):
        assert terms.shape == (model.H,)
        assert_allclose(terms.sum(), total, atol=1e-9)

    sums_to(identities.performance_difference(mdp, policy, other), worth(other) - worth(policy))

    second = naive.random_model(1, model.S, model.A, model.H, masks=0, discount=model.discount)
    second.start = second.task["start"] = model.start
    terms = identities.bellman_residual_decomposition(mdp, build(second), policy)
    sums_to(terms, worth(policy) - worth(policy, second))

    V, best = naive.optimal(model)
    Q = best + np.random.default_rng(0).random(best.shape)
    earned = worth(np.eye(model.A)[Q.argmax(axis=2)])
    sums_to(
        identities.q_residual_decomposition(mdp, Q - 1), model.start @ Q[0].max(axis=1) - 1 - earned
    )
    assert identities.optimistic_decomposition(mdp, Q).sum() >= model.start @ V[0] - earned
    assert identities.is_optimistic(mdp, best)
    assert not identities.is_optimistic(mdp, best - 1e-6)
    with pytest.raises(ValueError, match="not optimistic"):
        identities.optimistic_decomposition(mdp, Q - 1)
