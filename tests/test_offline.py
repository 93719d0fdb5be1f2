"""Offline planning, against a naive twin and against true values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrl as fr


def random_mdp(seed, S=6, A=3, **task):
    """Random rewards in [-1, 1] that depend on the outcome; some outcomes terminate."""
    rng = np.random.default_rng(seed)
    pair = np.repeat(np.arange(S * A), 4)
    return fr.MDP.from_transitions(
        *np.divmod(pair, A),
        rng.integers(S, size=len(pair)),
        rng.dirichlet(np.ones(4), S * A).ravel(),
        rng.uniform(-1, 1, len(pair)),
        terminated=rng.random(len(pair)) < 0.15,
        start=rng.dirichlet(np.ones(S)),
        **task,
    )


def explore(mdp, episodes, seed):
    uniform = np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)
    return fr.rollout(mdp, uniform, episodes, seed=seed, max_steps=12)


def log_of(*halves, **options):
    """Each half lists (state, action, reward, next state, terminated)."""
    return fr.Log(tuple(fr.Counts(3, 2).update(*zip(*h, strict=True)) for h in halves), **options)


def naive_model(parts, S, A):
    n, total, P = np.zeros((S, A)), np.zeros((S, A)), np.zeros((S, A, S))
    for t in parts:
        for s, a, r, after, ends in zip(
            t.state, t.action, t.reward, t.next_state, t.terminated, strict=True
        ):
            n[s, a] += 1
            total[s, a] += r
            P[s, a, after] += not ends
    return n, total / n.clip(1), P / n.clip(1)[..., None]


def naive_offline(first, second, S, A, horizon, discount, pessimism):
    """The policy and its held-out values at stage 0, for rewards in [-1, 1]."""
    (n, r, P), (n2, r2, P2) = naive_model([first], S, A), naive_model([second], S, A)
    m = n.clip(1)
    level = np.log(S * A * (horizon or 1) / 0.05)
    rho = np.sqrt((1 + 1 / m) * (level + np.log(m + 1) / 2) / (2 * m))
    V, W, most = np.zeros(S), np.zeros(S), 0 if horizon else 1 / (1 - discount)
    for _ in range(horizon or 200):
        most = 1 + discount * most
        Q = np.where(n > 0, r + discount * P @ V - pessimism * 2 * most * rho, -np.inf)
        V, later, policy = Q.max(axis=1).clip(-most, most), W.copy(), np.full(S, -1)
        for s in range(S):
            W[s] = -most
            if n[s].any() or n2[s].any():
                a = policy[s] = Q[s].argmax() if n[s].any() else n2[s].argmax()
                reward, row = (r2, P2) if n2[s, a] else (r, P)
                W[s] = reward[s, a] + discount * row[s, a] @ later
    return policy, W


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([(1, 1.0), (5, 1.0), (4, 0.7), (None, 0.8)]),
    st.sampled_from([0, 0.1, 2]),
)
def test_agrees_with_the_naive_twin(seed, episodes, duration, pessimism):
    task = dict(zip(("horizon", "discount"), duration, strict=True))
    parts = [explore(random_mdp(seed, **task), episodes, seed + i) for i in range(2)]
    log = fr.Log(tuple(fr.Counts(6, 3).update(part) for part in parts))
    solution = fr.solve_offline(log, pessimism=pessimism, reward_bounds=(-1, 1), **task)
    policy, V = naive_offline(*parts, 6, 3, *duration, pessimism)
    np.testing.assert_array_equal(np.atleast_2d(solution.policy)[0], policy)
    np.testing.assert_allclose(np.atleast_2d(solution.V)[0], V, atol=1e-8)
    starts = np.concatenate([part.state[part.stage == 0] for part in parts])
    assert solution.value == pytest.approx(V[starts].mean(), abs=1e-8)
    chosen = solution.policy >= 0
    assert (log.counts.visits[np.arange(6), solution.policy] > 0)[chosen].all()


@pytest.mark.parametrize("holdout", [True, False])
@pytest.mark.parametrize("task", [{"horizon": 4}, {"discount": 0.7}])
def test_the_bound_holds_and_rises(task, holdout):
    gaps, bounds = np.zeros((2, 3, 8))
    for i, seed in np.ndindex(gaps.shape):
        mdp = random_mdp(seed, **task)
        steps = explore(mdp, (10, 1000, 30_000)[i], seed)
        solution = fr.solve_offline(steps, reward_bounds=(-1, 1), holdout=holdout, **task)
        gaps[i, seed] = fr.evaluate(mdp, solution.policy_or(0)).value - solution.lower_bound
        bounds[i, seed] = solution.lower_bound
    assert gaps.min() > 0
    assert (np.diff(bounds, axis=0) >= 0).all()
    assert gaps[-1].mean() < (0.25 if holdout else 1)


@pytest.mark.parametrize(("chance", "n"), [(0.5, 400), (0.98, 60), (0.999, 2000)])
def test_the_exact_failure_rate_for_a_coin_is_within_delta(chance, n):
    from scipy.stats import binom

    def bound(heads):
        half = fr.Counts(1, 1).update(0, 0, np.arange(n) < heads, 0)
        task = {"horizon": 1, "start": 0, "reward_bounds": (0, 1), "delta": 0.3}
        return fr.solve_offline(fr.Log((half, half)), **task).lower_bound

    fewest_to_fail = int(binom.ppf(0.7, n, chance))
    assert chance - 0.2 < bound(fewest_to_fail) <= chance


def test_the_bound_is_below_the_exact_test_that_it_approximates():
    from fastrl.offline.lower_bound import STAKES

    rewards = np.random.default_rng(0).beta(5, 1, 300)
    half = fr.Counts(1, 1).update(0, 0, rewards, 0)
    bound = fr.solve_offline(fr.Log((half, half)), horizon=1, start=0, reward_bounds=(0, 1))

    def rejected(mean):
        wealth = np.log1p(STAKES[:, None] * (rewards - mean)).sum(axis=1)
        return wealth.max() >= np.log(2 * len(STAKES) / 0.05)

    assert rejected(bound.lower_bound)
    assert not rejected(bound.lower_bound + 0.02)


def test_a_cut_episode_does_not_end():
    mdp = fr.MDP.from_transitions([0], [0], [0], [1], [1], horizon=5)
    solution = fr.solve_offline(fr.rollout(mdp, [0], 10, seed=0), discount=0.9)
    assert solution.value == pytest.approx(10)
    assert solution.lower_bound is None


def test_dead_ends():
    rows = [(0, 0, 1, 1, False), (0, 1, -1, 2, True)]
    unmarked, task = log_of(rows, rows, marks_termination=False), {"start": 0, "pessimism": 0}
    with pytest.raises(ValueError, match=r"no termination column.*state 1.*dead_ends='end'"):
        fr.solve_offline(unmarked, discount=0.9, **task)
    for duration in ({"discount": 0.9}, {"discount": 1}, {"horizon": 9}):
        assert fr.solve_offline(unmarked, dead_ends="end", **duration, **task).value == 1
        assert fr.solve_offline(unmarked, terminal=[1], **duration, **task).value == 1
    worst = fr.solve_offline(log_of(rows, rows), discount=0.9, **task)
    assert (worst.value, worst.policy.tolist(), worst.action(1)) == (-1, [1, -1, -1], None)
    assert worst.policy_or([0, 1, 0]).tolist() == [1, 1, 0]
    assert worst.policy_or(np.full((3, 2), 0.5)).tolist() == [[0, 1], [0.5, 0.5], [0.5, 0.5]]
    with pytest.raises(ValueError, match="worst total is unbounded"):
        fr.solve_offline(log_of(rows, rows), discount=1, **task)


def test_total_reward_with_return_bounds():
    rows = [(0, 0, 0, 0, False), (0, 1, 0, 1, False), (1, 0, 1, 2, True), (1, 0, 0, 2, True)]
    log = log_of(rows * 5000, rows * 5000)
    solution = fr.solve_offline(log, discount=1, start=0, return_bounds=(0, 1))
    assert solution.policy.tolist() == [1, 0, -1]
    assert 0.47 < solution.lower_bound < solution.value == pytest.approx(0.5)


def test_thin_coverage_and_a_vacuous_bound_are_reported():
    rows = [(0, 1, 0.5, 1, False)]
    solution = fr.solve_offline(log_of(rows, rows), horizon=2, start=0, reward_bounds=(0, 1))
    assert (solution.lower_bound, solution.vacuous) == (0, True)
    assert solution.coverage.thinnest == ((0, 1, 2, 1.0),)
    assert (solution.coverage.unsupported, solution.coverage.dead_ends) == (1, 1)
    assert "vacuous" in str(solution)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no horizon and no discount"),
        ({"discount": 1}, "pessimism needs return_bounds"),
        ({"discount": 1, "pessimism": 0}, "unbounded"),
        ({"horizon": 3, "reward_bounds": (0, 1)}, "widen reward_bounds"),
        ({"horizon": 3, "return_bounds": (0, 1)}, "widen return_bounds"),
        ({"horizon": 3, "pessimism": -1}, "pessimism is -1"),
        ({"horizon": 3, "delta": 1}, "delta is 1"),
        ({"horizon": 3, "dead_ends": "zero"}, "dead_ends is 'zero'"),
    ],
)
def test_refusals(options, message):
    rows = [(0, 0, 2, 0, False)]
    with pytest.raises(ValueError, match=message):
        fr.solve_offline(log_of(rows, rows), start=0, **options)


def test_tic_tac_toe(public_data):
    log = fr.read_log(public_data / "tictactoe.csv.gz")
    plain = {"pessimism": 0, "holdout": False, "dead_ends": "end"}
    solution = fr.solve_offline(log, discount=1, **plain)
    assert solution.value == pytest.approx(0.973392, abs=1e-6)
    assert (solution.action("........."), solution.action("XBXBB..X.")) == ("c9", "c6")
    assert fr.solve_offline(log, discount=0.9, **plain).value == pytest.approx(0.748604, abs=1e-6)


def test_icu_sepsis(public_data):
    data = np.load(public_data / "icu_sepsis.npz")
    task = {"horizon": 50, "start": data["d_0"], "terminal": [713, 714, 715]}
    mdp = fr.MDP.from_dense(data["tx_mat"], data["r_mat"], layout="SAS", **task)
    expert, bounds = data["expert_policy"], []
    for episodes in (10_000, 200_000, 2_000_000):
        steps = fr.rollout(mdp, expert, episodes, seed=0)
        solution = fr.solve_offline(steps, horizon=50, return_bounds=(0, 1))
        true = fr.evaluate(mdp, solution.policy_or(expert)).value
        bounds.append(solution.lower_bound)
        assert solution.lower_bound < true
    assert bounds == sorted(bounds)
    assert true >= 0.85
    assert abs(solution.value - true) < 0.03
    assert solution.lower_bound > 0.4


def looping(reward):
    return log_of(*[[(0, 0, reward, 0, False)] * 50] * 2)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    ("task", "total"), [({"horizon": 2}, 2), ({"horizon": 10}, 10), ({"discount": 0.9}, 10)]
)
def test_return_bounds_that_the_log_contradicts_are_reported(sign, task, total):
    def solve(limit):
        bounds = sorted((0, sign * limit))
        return fr.solve_offline(looping(sign), start=0, return_bounds=bounds, **task)

    assert "outside return_bounds" in solve(total - 1).notes[0]
    assert solve(total - 1).lower_bound is None
    assert solve(total).notes == ()
    assert solve(total).value == pytest.approx(sign * total)


def test_a_reward_just_past_its_bound_is_shown_in_full():
    with pytest.raises(ValueError, match=r"to 0\.10000000149\d+, but .* only 0 to 0\.1;"):
        fr.solve_offline(looping(np.float32(0.1)), horizon=2, start=0, reward_bounds=(0, 0.1))
