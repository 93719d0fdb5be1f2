"""Shapes that nothing was tuned for, each beside the obvious NumPy, SciPy or Numba code."""

import subprocess
import sys

import baselines
import numpy as np
import pytest
from baselines import garnet, uneven
from bench_learning import UNCLIPPED, learning, loops
from numpy.testing import assert_allclose

import fastrl as fr

SHAPES = {
    "A=2": lambda S: (garnet(S, 2), 20),
    "A=100": lambda S: (garnet(S // 10, 100), 20),
    "H=1": lambda S: (garnet(S), 1),
    "H=1,000": lambda S: (garnet(S // 10), 1000),
    "1 successor": lambda S: (garnet(S, 4, 1), 20),
    "200 successors": lambda S: (garnet(S // 2, 4, 200), 20),
    "uneven rows": lambda S: (uneven(S), 20),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_learning(race, shape):
    model, H = SHAPES[shape](300)
    episodes = 200 + 2 * 10**8 // (H * (model[0].nnz + 100))
    ours = learning(model, UNCLIPPED, min(episodes, 50_000), H=H)
    race("UCB-VI on other shapes", shape, ours, loops(model, H), unit="episodes")


@pytest.mark.parametrize("seeds", [3, 1000])
def test_seeds(race, seeds):
    model = garnet(60)
    ours = learning(model, UNCLIPPED, 500 + 30_000 // seeds, seeds)
    race("UCB-VI on other shapes", f"{seeds:,} seeds", ours, loops(model), unit="episodes")


@pytest.mark.parametrize("shape", SHAPES)
def test_solve(race, shape):
    (P, R), H = SHAPES[shape](5000)
    mdp, rivals = (
        fr.MDP.from_sparse(P, R, horizon=H),
        {"SciPy": (lambda: baselines.backward_induction(P, R, H), 1)},
    )
    assert_allclose(fr.solve(mdp).V, rivals["SciPy"][0]()[0])
    race("solve on other shapes", shape, (lambda: fr.solve(mdp), 1), rivals, unit="solves")


def test_taxi(race):
    mdp = fr.MDP.from_gymnasium("Taxi-v4")
    P, R = mdp.to_sparse()
    rivals = {"SciPy": (lambda: baselines.backward_induction(P, R, mdp.horizon), 1)}
    race("solve on other shapes", "Taxi", (lambda: fr.solve(mdp), 1), rivals, unit="solves")


def test_stage_dependent(race):
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(100), (20, 100, 4)), rng.random((20, 100, 4))
    mdp = fr.MDP.from_dense(P, R)

    def dense():
        V = np.zeros(100)
        for h in reversed(range(20)):
            V = (R[h] + (P[h].reshape(400, 100) @ V).reshape(100, 4)).max(axis=1)
        return V

    assert_allclose(fr.solve(mdp).V[0], dense())
    ours, rivals = (lambda: fr.solve(mdp), 1), {"OpenBLAS": (dense, 1)}
    race("solve on other shapes", "stage-dependent, dense", ours, rivals, unit="solves")


@pytest.mark.parametrize("call", ["evaluate", "occupancy", "bellman"])
def test_other_calls(race, call):
    P, R = garnet(20_000)
    mdp, rng = fr.MDP.from_sparse(P, R, horizon=30), np.random.default_rng(0)
    actions, shares, Q = (
        rng.integers(4, size=20_000),
        rng.dirichlet(np.ones(4), 20_000),
        rng.random((30, *R.shape)),
    )
    ours, theirs = {
        "evaluate": (
            lambda: fr.evaluate(mdp, actions).V,
            lambda: baselines.evaluate(P, R, actions, 30),
        ),
        "occupancy": (
            lambda: fr.occupancy(mdp, shares),
            lambda: baselines.occupancy(P, shares, 30),
        ),
        "bellman": (
            lambda: fr.bellman(mdp, Q)[:-1],
            lambda: R + (P @ Q[1:].max(axis=2).T).T.reshape(-1, *R.shape),
        ),
    }[call]
    assert_allclose(ours(), theirs(), atol=1e-12)
    race("Other calls, S=20,000", call, (ours, 1), {"SciPy": (theirs, 1)}, unit="calls")


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_from_transitions(race, order):
    (P, R), rng = garnet(20_000), np.random.default_rng(0)
    listed = P.tocoo()
    picked = rng.permutation(P.nnz) if order == "shuffled" else slice(None)
    row, next_state, p = listed.row[picked].astype(int), listed.col[picked], listed.data[picked]
    table = *np.divmod(row, 4), next_state.astype(int), p, rng.random(P.nnz)

    def ours():
        return fr.MDP.from_transitions(*table, horizon=30)

    def theirs():
        return baselines.from_transitions(*R.shape, *table)

    assert_allclose(ours().to_sparse()[1].ravel(), theirs()[1])
    case = f"from_transitions, {order}"
    race("Other calls, S=20,000", case, (ours, 1), {"SciPy": (theirs, 1)}, unit="calls")


def test_garnet(race):
    ours, rivals = (lambda: fr.envs.garnet(20_000), 1), {"SciPy": (lambda: garnet(20_000), 1)}
    race("Other calls, S=20,000", "envs.garnet", ours, rivals, unit="calls")


def test_sample(race):
    mdp, rng = fr.envs.garnet(20_000), np.random.default_rng(0)
    weights = mdp.to_sparse()[0].data.reshape(-1, 5)
    rivals = {"NumPy": (lambda: rng.multinomial(1000, weights), 1)}
    race("Other calls, S=20,000", "sample", (lambda: fr.sample(mdp, 1000), 1), rivals, unit="calls")


def test_a_busy_core(race):
    P, R = garnet(100_000, 4, 10)
    mdp = fr.MDP.from_sparse(P, R, horizon=50)
    with subprocess.Popen([sys.executable, "-c", "for _ in range(10**10): pass"]) as hog:
        try:
            rivals = {"SciPy": (lambda: baselines.backward_induction(P, R, 50), 1)}
            race(
                "solve on other shapes",
                "one core busy",
                (lambda: fr.solve(mdp), 1),
                rivals,
                unit="solves",
            )
        finally:
            hog.kill()
