"""Kills, full disks, rival processes and lost workers, with real processes."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import fastrl as fr
from fastrl.studies import scale, store

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

AGENT = fr.UCBVI("heuristic")
STUDY = "garnet", [8, 16, 32], AGENT, 3000
SEEDS = 64
SCRIPT = f"""
import sys, fastrl as fr
from fastrl.studies import scale
print(scale("garnet", [8, 16, 32], fr.UCBVI("heuristic"), 3000, seeds={SEEDS}, threads=1,
            out=sys.argv[1]).reused)
"""
FASTRL = sys.executable, "-c", "from fastrl.cli import main; main()"


@pytest.fixture(scope="module")
def expected():
    return scale(*STUDY, seeds=SEEDS).curves


def saved(folder):
    try:
        return fr.Study.load(folder).n_runs
    except ValueError as error:
        assert "finished run" in str(error)
        return 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def running(*words, **options):
    with subprocess.Popen([*map(str, words)], stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def resumes(folder, expected):
    kept, study = saved(folder), scale(*STUDY, seeds=SEEDS, out=folder)
    np.testing.assert_array_equal(study.curves, expected)
    assert study.reused == kept
    return kept


def test_kills_and_interrupts_lose_nothing(tmp_path, expected):
    seen = 0
    for blow in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        with running(sys.executable, "-c", SCRIPT, tmp_path) as process:
            wait_until(lambda seen=seen: saved(tmp_path) > seen)
            seen = saved(tmp_path)
            process.send_signal(blow)
            process.wait()
        assert saved(tmp_path) >= seen
        seen = saved(tmp_path)
    assert 0 < resumes(tmp_path, expected) < len(expected)


def test_a_full_disk_loses_nothing(tmp_path, expected, monkeypatch):
    open_database = store.Store._open

    def cramped(self):
        open_database(self)
        self._database.execute("PRAGMA max_page_count = 150")  # then it reports a full disk

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"disk is full.*resume"):
        patch.setattr(store.Store, "_open", cramped)
        scale(*STUDY, seeds=SEEDS, out=tmp_path)
    assert 0 < resumes(tmp_path, expected) < len(expected)


def test_two_processes_take_turns(tmp_path, expected):
    words = sys.executable, "-c", SCRIPT, tmp_path
    with running(*words) as first, running(*words) as second:
        reused = sorted(int(process.communicate()[0]) for process in (first, second))
    assert reused == [0, len(expected)]
    np.testing.assert_array_equal(fr.Study.load(tmp_path).curves, expected)


def test_threads_give_the_same_bits(expected):
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(scale(*STUDY, seeds=SEEDS, executor=pool).curves, expected)


def test_a_family_that_ignores_its_seed_is_caught():
    draws = iter(range(100))
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="two different models"):
        scale(lambda states: fr.envs.garnet(states, seed=next(draws)), [6], AGENT, 5, executor=pool)


def test_a_lost_process_loses_nothing(tmp_path, expected):
    def family(states):  # a closure, which plain pickle could not send
        if states == 8 and fr.studies.store.Store(tmp_path).cells:
            os._exit(1)
        return fr.envs.garnet(states)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool, pytest.raises(ConnectionError, match="resume"):
        scale(family, *STUDY[1:], seeds=SEEDS, out=tmp_path, executor=pool)
    assert 0 < resumes(tmp_path, expected) < len(expected)


def test_dask_with_a_lost_worker_and_no_shared_code(tmp_path, expected):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "only_here.py").write_text(
        "import fastrl as fr\n"
        "def family(states, actions, horizon, seed):\n"
        "    return fr.envs.garnet(states, actions, seed=seed, horizon=horizon)\n"
    )
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    words = f"scale only_here:family --states 8,16,32 --agent {AGENT.name} --episodes 3000"
    words += f" --seeds {SEEDS} --out out --scheduler"
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        running(*FASTRL, *words.split(), cluster.scheduler_address, cwd=tmp_path) as process,
    ):
        wait_until(lambda: saved(tmp_path / "out") or process.poll() is not None)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        process.communicate(timeout=120)
    assert process.returncode == 0
    np.testing.assert_array_equal(fr.Study.load(tmp_path / "out").curves, expected)
