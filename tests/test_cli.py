import csv
import json
import os
import signal
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

import fastrl as fr
from fastrl.cli.specs import read_agent


def test_the_main_job_learns_frozen_lake(cli):
    result = json.loads(cli("run", "FrozenLake-v1", "--json").stdout)
    assert result["optimal_value"] == pytest.approx(0.744190, abs=1e-6)
    names = [(agent["name"], agent["guaranteed"]) for agent in result["agents"]]
    assert names == [("ucbvi", True), ("ucbvi:bonus=heuristic,scale=0.1", False)]
    assert all(0.70 <= agent["policy_value"] <= 0.7442 for agent in result["agents"])


def test_run_writes_the_curves_that_the_api_gives(cli, tmp_path):
    agents = "--agent", "rmax:m=5", "--agent", "ucrl2"
    output = cli(
        "run", "river-swim", *agents, "--episodes", "1e3", "--seeds", 2, "--out", tmp_path / "a"
    ).stdout
    run = fr.learn(fr.envs.river_swim(), fr.RMax(5), 1000, seeds=2)
    assert f"{run.regret[:, -1].mean():,.1f}" in output
    with open(tmp_path / "a" / "curves.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["agent"] == "rmax:m=5"]
    assert [float(row["regret"]) for row in rows] == run.regret.ravel().tolist()
    assert plt.imread(tmp_path / "a" / "regret.png").std() > 0


def test_run_learns_an_environment_with_no_model(cli, tmp_path):
    options = "--reward-bounds", "-1,1", "--agent", "rmax:m=10", "--episodes", 8000, "--seeds", 1
    result = json.loads(cli("run", "Blackjack-v1", *options, "--out", tmp_path, "--json").stdout)
    (agent,) = result["agents"]
    assert result["optimal_value"] is agent["regret"] is None
    assert agent["recent_return"] > -0.25  # random play loses 0.39


@pytest.mark.parametrize(
    "arguments, value",
    [
        ("river-swim", 3.397264),
        ("river_swim --discount 0.95 --method policy", 4.669300),
        ("river-swim --criterion average", 0.428622),
        ("river-swim:states=2 --horizon 1 --start 1", 1),
        ("FrozenLake8x8-v1 --discount 1", 1),
        ("Taxi-v4:is_rainy=true", 3.954575),
        ("CliffWalkingSlippery-v1 --horizon 100", -63.013373),
        ("gridworld:layout=4,slip=0.2 --discount 1", -7.403634),
        ("contextual-bandit:means=.2,.8/.6,.4", 0.7),
        ("combination-lock --horizon 5", 1),
    ],
)
def test_solve(cli, arguments, value):
    result = json.loads(cli("solve", *arguments.split(), "--json").stdout)
    assert result["value"] == pytest.approx(value, abs=1e-6)
    assert result["error_bound"] < 1e-7


def test_solve_writes_the_policy(cli, tmp_path):
    cli("solve", "gridworld:layout=S.G", "--discount", 0.5, "--out", tmp_path / "policy.csv")
    rows = (tmp_path / "policy.csv").read_text().split()
    assert rows == ["state,action,value", "0,2,0.5", "1,2,1.0", "2,,0.0"]


def test_bounds(cli):
    assert (
        cli(*["bounds", "effective-horizon", "--discount", ".99", "--eps", ".01"]).stdout == "922\n"
    )
    arguments = [
        "bounds",
        "hoeffding_radius",
        "--n",
        "100",
        "--k",
        "10",
        "--delta",
        ".05",
        "--one-sided",
        "--json",
    ]
    assert json.loads(cli(*arguments).stdout)["value"] == pytest.approx(0.162762, abs=1e-6)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("run riverswm", "did you mean river-swim"),
        ("run garnet", "needs states"),
        ("run garnet:size=3", "has no setting 'size'"),
        ("run river-swim --agent sarsa", "no agent 'sarsa'"),
        ("run river-swim --agent ucbvi:scale=big", "scale is 'big'"),
        ("run river-swim --agent ucbvi:bonus=nowhere:f", "cannot import"),
        ("run river-swim --episodes 0", "episodes is 0"),
        ("run river-swim --discount 0.9", "--horizon 47"),
        ("run Blackjack-v1", "--reward-bounds"),
        ("run CartPole-v1", "not discrete"),
        ("solve FrozenLake-v1:map_name=9x9", "check the options"),
        ("solve CliffWalking-v1", "no horizon"),
        ("solve river-swim --discount 1", "unbounded"),
        ("solve river-swim --start 9", "start names state 9"),
        ("solve garnet:states=1e12", "would need"),
        ("bounds l1-radius --n 1 --d 2 --delta 2", "delta is 2"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "agent",
    [
        fr.UCBVI(),
        fr.UCBVI("classic", 1e-7, known_rewards=True, pooled=False),
        fr.E3(3, 0.5),
        fr.QLearning(2),
    ],
)
def test_an_agents_name_reads_back(agent):
    assert read_agent(agent.name) == agent


def test_help_imports_nothing_heavy():
    code = "import sys, fastrl.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in modules
    assert not {"numba", "numpy", "rich", "matplotlib"} & set(modules)


def test_ctrl_c_ends_a_run_that_shows_progress():
    code = "from fastrl import *; learn(envs.river_swim(), UCBVI(), 1e12, seeds=16, progress=True)"
    env = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, env=env) as process:
        try:
            seen = b""
            while b"learning" not in seen and process.poll() is None:
                seen += process.stderr.read1()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_plot_draws_each_mean_and_keeps_names_as_text():
    runs = fr.compare(fr.envs.river_swim(), {r"_$\bad$": fr.RMax(), "b": fr.RMax(3)}, 50, seeds=2)
    ax = fr.plot(runs)
    ax.figure.canvas.draw()
    assert ax.lines[1].get_ydata().tolist() == runs["b"].regret.mean(axis=0).tolist()
    assert len(ax.get_legend().texts) == len(ax.collections) == 2
    assert fr.plot(runs["b"], ax) is ax
