"""The command line on users' files."""

import csv
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastrl as fr
from fastrl.cli import commands

MODEL = "from,move,to,p,r,fit\n1,go,2,1,1,a\n2,go,3,1,2,a\n1,go,2,1,5,b\n2,go,3,1,2,b\n"
LOG = "episode,bed,action,reward,next_state\n" + "".join(
    f"{i},=1+1,{action},{reward},007\n"
    for i in range(400)
    for action, reward in (("@dose", 1), ("wait", 0))
)
OFFLINE = "offline log.csv --column state=bed --horizon 1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.csv").write_text(MODEL)
    Path("log.csv").write_text(LOG)
    fr.save(fr.envs.river_swim(horizon=20), "river.npz")
    fr.save(fr.Counts(1, 1), "counts.npz")


def fastrl(line):
    return CliRunner().invoke(commands, line.split(), catch_exceptions=False)


def result(line):
    return json.loads(fastrl(line + " --json").stdout)


def test_solve_a_table():
    line = "solve model.csv --column action=move --discount 1 --terminal 3 --where fit=b"
    assert result(line)["value"] == 7
    assert result(line + " --start 2")["value"] == 2


def test_solve_a_saved_model():
    assert result("solve river.npz")["value"] == pytest.approx(3.397264, abs=1e-6)
    assert result("solve river.npz --discount 0.95")["value"] == pytest.approx(4.6693, abs=1e-6)


def test_offline():
    found = result(f"{OFFLINE} --dead-ends end --reward-bounds 0,1 --start =1+1 --out policy.csv")
    assert (found["value"], found["transitions"], found["states"]) == (1, 800, 2)
    assert 0.95 < found["lower_bound"] < 1
    with open("policy.csv", newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["0", "007", "", "0.0"],
            ["0", "'=1+1", "'@dose", "1.0"],
        ]
    report = fastrl(f"{OFFLINE} --dead-ends worst").stdout
    assert "held-out estimate 1.000000\nno lower bound" in report


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (OFFLINE, "--dead-ends end"),
        (f"{OFFLINE} --out log.csv", "is the input file"),
        (f"{OFFLINE} --dead-ends end --start nowhere", "names state 'nowhere'"),
        ("offline log.csv --horizon 1", "--column state=NAME"),
        ("offline log.csv", "no horizon and no discount"),
        ("offline absent.csv --horizon 1", "there is no file absent.csv"),
        ("solve absent.csv --horizon 1", "absent.csv"),
        ("solve model.csv --column action=move --horizon 2", "--where fit=a"),
        ("solve counts.npz", "holds a saved Counts"),
        ("solve river.npz --where a=1", "are for tables"),
    ],
)
def test_refusals(line, message):
    refused = fastrl(line)
    assert refused.exit_code == 1
    assert message in refused.stderr


def test_a_missing_model_file_is_named():
    result = CliRunner().invoke(commands, ["solve", "absent.csv"])
    assert result.exit_code == 1
    assert "there is no file absent.csv" in result.output
