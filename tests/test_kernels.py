import gc
import os
import shutil
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import any_model, build
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastrl as fr
from fastrl import kernels
from fastrl.kernels import lanes, random, team, threads
from fastrl.kernels.sampling import alias_table
from fastrl.kernels.threads import parallel_map


@given(any_model)
def test_the_public_kernels_estimate_the_model(model):
    arrays, rng, h = build(model).arrays, np.random.default_rng(0), model.H - 1
    later, Q, tally = rng.random(model.S), np.empty((model.S, model.A)), kernels.new_tally(arrays)
    kernels.back_up(arrays, h, later, Q)
    assert_allclose(Q, model.R[h] + model.discount * model.P[h, ..., :-1] @ later)
    state = kernels.draw_start(arrays, rng)
    action, targets = kernels.greedy_action(Q[state], rng), []
    assert Q[state, action] == Q[state].max()
    for _ in range(20):
        step = kernels.draw_step(arrays, h, state, action, rng)
        possible = [outcome[1:] for outcome in model.outcomes[h, state, action]]
        assert (step.next_state, step.reward, step.terminated) in possible
        kernels.update_counts(tally, step)
        targets.append(
            step.reward + model.discount * later[step.next_state] * (not step.terminated)
        )
    expected = np.where(model.available[h], 0.0, -np.inf)
    expected[state, action] = np.mean(targets)
    kernels.back_up(tally, h, later, Q)
    assert_allclose(Q, expected, atol=1e-12)
    assert kernels.visits(tally, h)[state, action] == kernels.visits(tally, h).sum() == 20


def test_the_public_kernels_check_their_arguments():
    model = naive.random_model(3, 4, 3, 3, staged=True, masks=0.4)
    arrays, rng = build(model).arrays, np.random.default_rng(0)
    for place in ((3, 0, 0), (0, 4, 0), (0, 0, -1), np.argwhere(~model.available)[0]):
        with pytest.raises(ValueError, match=r"out of range|unavailable"):
            kernels.draw_step(arrays, *place, rng)
    with pytest.raises(ValueError, match="floats"):
        kernels.back_up(arrays, 0, np.zeros(4), np.zeros((4, 3), int))
    with pytest.raises(ValueError, match="shapes"):
        kernels.back_up(arrays, 0, np.zeros(3), np.zeros((4, 3)))


@given(st.lists(st.sampled_from([0, 1e-6, 0.1, 1 / 3, 1, 50]), min_size=1, max_size=30).filter(any))
def test_alias_tables_hold_their_probabilities(weights):
    p, n = np.divide(weights, sum(weights)), len(weights)
    table = alias_table(np.array([0, n], np.uint32), np.arange(n, dtype=np.uint32), p).reshape(n, 4)
    own = table[:, 0] / 2**32
    held = (own + np.bincount(table[:, 1], 1 - own, n)) / n
    assert_allclose(held, p, atol=2**-31)
    assert not held[p == 0].any()


@numba.njit
def logs(table):
    for i in range(table.size):
        table[i] = lanes.log(table[i])


def test_the_vector_log_is_accurate_and_the_same_at_every_width():
    x = np.concatenate([np.arange(1, 801), np.geomspace(1e-300, 1e300, 800)])
    narrow, wide = (lanes.LaneArray(1600 // w, w, x.reshape(-1, w)) for w in (1, 8))
    logs(narrow), logs(wide)
    assert_allclose(narrow.values.ravel(), np.log(x), rtol=5e-16)
    assert_array_equal(narrow.values.ravel(), wide.values.ravel())


@numba.njit
def draws(n, shape):
    bits = [random.random_bits(7, i) for i in range(n)]
    return np.array([random.gamma(b, shape) if shape else random.normal(b) for b in bits])


def test_random_variates_have_their_distributions():
    normals = draws(2_000_000, 0.0)
    assert stats.kstest(normals, "norm").pvalue > 1e-3
    assert (abs(normals) > 3.7).mean() == pytest.approx(2 * stats.norm.sf(3.7), rel=0.2)
    for shape in (1.0, 2.0, 1e4):
        assert stats.kstest(draws(200_000, shape), "gamma", (shape,)).pvalue > 1e-3


@numba.njit
def binomials(size, n, p):
    return np.array([random.binomial(random.random_bits(7, i), n, p, 1 - p) for i in range(size)])


@pytest.mark.parametrize(
    "n, p",
    [(1, 0.3), (7, 0.9), (19, 0.5), (20, 0.5), (101, 0.1), (300, 0.8), (10**4, 0.37)]
    + [(10**10, 3e-10), (10**10, 2e-9), (10**10, 0.2), (10**12, 1 - 2.0**-36)],
)
def test_binomials_have_their_distribution(n, p):
    drawn, law = binomials(500_000, float(n), p), stats.binom(n, p)
    assert (drawn == drawn.round()).all() and drawn.min() >= 0 and drawn.max() <= n
    edges = np.unique(law.ppf(stats.norm.cdf(np.linspace(-3.8, 3.8, 60))))[:-1]
    expected = np.diff(law.cdf(edges), prepend=0, append=1) * len(drawn)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, drawn)), expected).pvalue > 1e-3


def test_binomials_at_the_extremes():
    n = 2.0**53
    scores = (binomials(200_000, n, 0.25) - n / 4) / np.sqrt(n * 3 / 16)
    assert stats.kstest(scores, "norm").pvalue > 1e-3
    assert binomials(1, n, 0.0) == binomials(1, 0.0, 0.5) == 0 and binomials(1, n, 1.0) == n


@numba.njit(nogil=True)
def relay(table, crew):
    """Each cell is one more than the least of the whole stage before."""
    for _ in range(crew.quota):
        h, piece, first, last = team.take(crew)
        if piece < 0:
            return
        table[h, first:last] += table[h - 1].min() + 1
        team.hand_in(crew)


@pytest.mark.parametrize("pieces, workers", [(1, 1), (2, 2), (7, 3), (8, 8)])
@pytest.mark.parametrize("work", [10**3, 10**7])
def test_a_team_does_each_piece_once_and_after_the_stage_before(pieces, workers, work):
    table = np.zeros((3000, 50))
    team.over_stages(relay, (table,), range(1, 3000), 50, pieces, work, workers)
    assert (table == np.arange(3000)[:, None]).all()


@pytest.mark.parametrize("quitter", [0, 1])
def test_a_team_stops_when_a_worker_fails_with_a_piece_in_hand(quitter):
    take = numba.njit(lambda crew: team.take(crew))

    def work(crew):
        if crew.home == quitter and take(crew)[1] >= 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        team.over_stages(work, (), range(5), 50, 2, 10**7, 2)


def test_a_team_stops_on_ctrl_c_while_it_starts(monkeypatch):
    crews, working, pool = [], threading.Event(), ThreadPoolExecutor(1)

    def work(crew):
        crews.append(crew)
        working.set()

    def interrupted(*args):
        pool.submit(*args)
        working.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "_pool", lambda _: types.SimpleNamespace(submit=interrupted))
    with pytest.raises(KeyboardInterrupt):
        team.over_stages(work, (), range(5), 50, 2, 10**7, 2)
    try:
        pool.submit(int).result(timeout=30)  # the helper has come free
    finally:
        crews[0].counters[:] = 0


def test_shared_work_frees_its_arrays_without_the_cycle_collector(monkeypatch):
    array = np.zeros(4)
    watched = weakref.ref(array)
    gc.disable()
    try:
        with ThreadPoolExecutor(1) as pool:
            monkeypatch.setattr(threads, "_pool", lambda _: pool)
            parallel_map(array.item, range(4), 2)
        del array
        assert watched() is None
    finally:
        gc.enable()


def test_an_error_on_any_thread_reaches_the_caller():
    assert parallel_map(abs, range(-50, 0), 4) == list(range(50, 0, -1))
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda i: 1 / (i - 30), range(50), 4)


@pytest.fixture
def install(tmp_path):
    """A copy of the package, and a function that runs code on it in a new process."""
    shutil.copytree(
        Path(fr.__file__).parent, tmp_path / "fastrl", ignore=shutil.ignore_patterns("__pycache__")
    )

    def run(code, **variables):
        env = {
            key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))
        }
        command = [sys.executable, "-c", f"import fastrl as fr; {code}"]
        return subprocess.check_output(
            command, cwd=tmp_path, env=env | variables, text=True
        ).split()

    return tmp_path / "fastrl", run


SOLVE = (
    "value = fr.solve(fr.envs.river_swim()).value; from fastrl.kernels.backup import improve;"
    "print(round(value, 6), sum(improve.stats.cache_hits.values()))"
)


def test_editing_another_kernel_file_invalidates_the_cache(install):
    package, run = install
    assert (run(SOLVE), run(SOLVE)) == (["3.397264", "0"], ["3.397264", "1"])
    machine = package / "kernels" / "machine.py"
    machine.write_text(machine.read_text() + "\n# edited\n")
    assert run(SOLVE) == ["3.397264", "0"]


def test_it_runs_where_nothing_can_be_written(install):
    package, run = install
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()  # a file in its place stops even root
    assert run(SOLVE, HOME=str(package / "py.typed")) == ["3.397264", "0"]


def test_cached_agents_load_in_a_new_process_and_without_avx512(install):
    _, run = install
    code = (
        "mdp = fr.envs.garnet(9);"
        "print(*(fr.learn(mdp, fr.RMax(), 99, seeds=n, threads=1).regret[0, -1] for n in (1, 8)))"
    )
    generic = run(code, NUMBA_CPU_NAME="generic")
    assert generic[0] == generic[1]
    assert run(code, NUMBA_CPU_NAME="generic") == generic
