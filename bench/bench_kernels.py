"""Planning, sampling, counting and reading, through the public API. Answers are compared first."""

import baselines
import numpy as np
import peers
import pytest
from baselines import garnet, grid
from numpy.testing import assert_allclose

import fastrl as fr

MODELS = {
    "garnet S=1e3": lambda: garnet(1000, 4, 10),
    "garnet S=1e5": lambda: garnet(100_000, 4, 10),
    "garnet S=1e6": lambda: garnet(1_000_000, 4, 10),
    "grid 300x300": lambda: grid(300),
}


def agreeing(rivals, V, amount, atol):
    for call in rivals.values():
        assert_allclose(call(), V, atol=atol)
    return {name: (call, amount) for name, call in rivals.items()}


@pytest.mark.parametrize("name", MODELS)
def test_backward_induction(race, name):
    P, R = MODELS[name]()
    mdp, work = fr.MDP.from_sparse(P, R, horizon=50), 50 * P.nnz
    rivals = agreeing(peers.finite(P, R, 50), fr.solve(mdp).V[0], work, 1e-9)
    ours = lambda: fr.solve(mdp), work
    race(
        "Backward induction, H=50",
        name,
        ours,
        rivals,
        unit="outcomes",
        target=2,
        traffic=50 * mdp.nbytes,
    )


@pytest.mark.parametrize("name", ["full 1,000x4x1,000", "RiverSwim, H=20"])
def test_dense_backward_induction(race, name):
    if full := name.startswith("full"):
        rng = np.random.default_rng(0)
        P, R, H = rng.dirichlet(np.ones(1000), (1000, 4)), rng.random((1000, 4)), 50
    else:
        (P, R), H = fr.envs.river_swim().to_dense(), 20
    mdp, P = fr.MDP.from_dense(P, R, horizon=H), P.reshape(R.size, -1)
    rivals = {"OpenBLAS": lambda: baselines.backward_induction(P, R, H)[0]}
    rivals = agreeing(rivals, fr.solve(mdp).V, 1, 1e-9)
    race(
        "Backward induction, H=50",
        name,
        (lambda: fr.solve(mdp), 1),
        rivals,
        unit="solves",
        target=2 - full,
    )


@pytest.mark.parametrize("name", ["garnet S=1e3", "garnet S=1e5", "grid 300x300"])
def test_discounted(race, name):
    P, R = MODELS[name]()
    mdp = fr.MDP.from_sparse(P, R, discount=0.99)
    rivals = agreeing(peers.discounted(P, R, 0.99, 1e-6), fr.solve(mdp).V, 1, 1e-4)
    race(
        "Discount 0.99, to 1e-6",
        name,
        (lambda: fr.solve(mdp, tol=1e-6), 1),
        rivals,
        unit="solves",
        target=2,
    )


@pytest.mark.parametrize("name", ["garnet S=1e3", "garnet S=1e5"])
def test_rollout(race, name):
    P, R = MODELS[name]()
    mdp, policy = fr.MDP.from_sparse(P, R, horizon=100), np.zeros(len(R), int)
    rivals, value = (
        peers.simulators(P[::4], 20_000, 100),
        fr.rollout(mdp, policy, 20_000).returns.mean(),
    )
    for call in rivals.values():
        assert R[call()[:, :-1], 0].sum(axis=1).mean() == pytest.approx(value, abs=0.2)
    rivals = {rival: (call, 2e6) for rival, call in rivals.items()}
    ours = lambda: fr.rollout(mdp, policy, 20_000, seed=0), 2e6
    race(
        "Rollout, 20,000 x 100 steps",
        name,
        ours,
        rivals,
        unit="steps",
        target=2,
        traffic=2e6 * (29 + 32),
    )


@pytest.mark.parametrize("name", ["garnet S=1e3", "garnet S=1e5"])
def test_counting(race, name):
    (P, R), rng, n = MODELS[name](), np.random.default_rng(1), 10**7
    S, row = len(R), rng.integers(R.size, size=n)
    slot = P.indptr[row] + rng.integers(np.diff(P.indptr)[row])
    steps = *np.divmod(row, 4), rng.random(n), P.indices[slot].astype(np.int64)

    def estimate():
        return fr.Counts(S, 4).update(*steps).to_mdp(horizon=20, start=0)

    counts = baselines.count_transitions(S, 4, *steps)[0]
    assert abs(estimate().to_sparse()[0].multiply(counts.sum(axis=1)) - counts).max() < 1e-9
    rivals = {"SciPy": (lambda: baselines.count_transitions(S, 4, *steps), n)}
    race(
        "Counts to a model, 1e7 steps",
        name,
        (estimate, n),
        rivals,
        unit="steps",
        target=2,
        traffic=32 * n,
    )


def test_from_sparse(race):
    P, R = MODELS["garnet S=1e6"]()
    V, ours = np.ones(len(R)), (lambda: fr.MDP.from_sparse(P, R, horizon=1), P.nnz)
    rivals = {"one SciPy backup": (lambda: P @ V, P.nnz)}
    race(
        "Loading",
        "from_sparse, S=1e6",
        ours,
        rivals,
        unit="outcomes",
        target=0.2,
        traffic=24 * P.nnz,
    )


@pytest.mark.parametrize("S", [1000, 50_000])
def test_read_log(race, tmp_path, S):
    import logs

    path, n = tmp_path / "log.csv", 10**7
    logs.write_log(path, n, S)
    grouped = logs.duckdb_baseline(path)
    visits = np.bincount(grouped["state"] * logs.ACTIONS + grouped["action"], grouped["n"])
    assert np.count_nonzero(visits) == S * logs.ACTIONS
    assert np.array_equal(fr.read_log(path).counts.visits.ravel(), visits)
    ours, rivals = (
        (lambda: fr.read_log(path), n),
        {"DuckDB": (lambda: logs.duckdb_baseline(path), n)},
    )
    race("Loading", f"read_log, 1e7 rows, S={S:,}", ours, rivals, unit="rows", target=1 / 1.5)
