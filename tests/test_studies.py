"""Studies give what ``learn`` gives, reuse what they may, and refuse the rest."""

import csv
import functools
import json
import sqlite3
from concurrent.futures import Executor, Future
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import fastrl as fr
from fastrl import checks
from fastrl.cli import commands
from fastrl.studies import crews, estimate, scale
from fastrl.studies.hardness import episodic_hardness

AGENT = fr.UCBVI("heuristic")
SMALL = {"seeds": 2, "threads": 2}


def bonus_of(weight):
    return lambda c: weight / c.n


def one_larger(states, actions, horizon, seed):
    return fr.envs.garnet(states + 1, actions, seed=seed, horizon=horizon)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def played(monkeypatch):
    """The (states, seed) of every run that is really played."""
    runs, run_block = [], crews.run_block

    def spy(job, seeds, *rest):
        runs.extend((job.mdp.n_states, seed) for seed in seeds)
        return run_block(job, seeds, *rest)

    monkeypatch.setattr(crews, "run_block", spy)
    return runs


@pytest.mark.parametrize(
    "agent",
    [
        *(AGENT, fr.UCBVI(bonus_of(1.0)), fr.EpsilonGreedy(), fr.RMax(2), fr.E3(2)),
        *(fr.PSRL(), fr.RLSVI(), fr.QLearning(), fr.UCRL2()),
    ],
    ids=lambda agent: agent.name,
)
def test_every_agent_matches_learn(agent):
    study = scale(fr.envs.garnet, [6, 9], [agent], 60, **SMALL)
    direct = [fr.learn(fr.envs.garnet(S), agent, 60, **SMALL).regret for S in (6, 9)]
    np.testing.assert_array_equal(study.curves, np.concatenate(direct))
    assert study.results["states"].tolist() == [6, 6, 9, 9]
    assert study.sizes[0].unit == ("episodes" if agent.episodic else "steps")


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("river-swim", [(9, 2, 20), (15, 2, 20)]),
        ("combination-lock", [(9, 2, 9), (15, 2, 15)]),
        (fr.envs.deep_sea, [(9, 2, 3), (16, 2, 4)]),
        (functools.partial(fr.envs.gridworld, slip=0.1), [(9, 4, 20), (16, 4, 20)]),
        (one_larger, [(10, 4, 20), (16, 4, 20)]),
    ],
)
def test_families_report_their_actual_sizes(family, sizes):
    study = scale(family, [9, 15], AGENT, 5, **SMALL)
    assert [size[1:4] for size in study.sizes] == sizes
    assert [fit.quantity for fit in study.fits][-2:] == ["throughput", "memory"]


def test_grid_has_a_series_for_each_action_count_and_horizon():
    study = scale("garnet", [6, 9], AGENT, 20, actions=[4, 8], horizons=[3, 5], models=2, **SMALL)
    assert study.n_runs == 32
    assert [series[1:] for series in study.series] == [(4, 3), (4, 5), (8, 3), (8, 5)]
    last = fr.learn(fr.envs.garnet(9, 8, seed=1, horizon=5), AGENT, 20, seeds=[1])
    assert study.results["regret"][-1] == last.regret[0, -1]


def test_copies_of_one_model_do_not_narrow_the_interval():
    one, three = (scale("river-swim", [3, 4], AGENT, 50, models=n, **SMALL) for n in (1, 3))
    assert one.fits[0] == three.fits[0]


def test_only_missing_runs_are_played(tmp_path, played):
    scale("garnet", [6], AGENT, 30, out=tmp_path, **SMALL)
    played.clear()
    grown = scale("garnet", [6, 9], AGENT, 30, actions=[4], seeds=3, threads=3, out=tmp_path)
    assert sorted(played) == [(6, 2), (9, 0), (9, 1), (9, 2)]
    played.clear()
    part = scale(fr.envs.garnet, [9], AGENT, 30, seeds=[2], out=tmp_path)
    assert not played and (part.n_runs, part.reused, part.others) == (1, 1, 5)
    np.testing.assert_array_equal(part.curves, grown.curves[-1:])
    fresh = scale("garnet", [6, 9], AGENT, 30, seeds=3, threads=3)
    np.testing.assert_array_equal(fr.Study.load(tmp_path).curves, fresh.curves)


def test_conflicts_are_refused_by_name_and_change_nothing(tmp_path, monkeypatch):
    branching = 3

    def family(states, seed):
        return fr.envs.garnet(states, branching=branching, seed=seed)

    def run(states=6, weight=1.0, episodes=30):
        scale(family, [states], {"mine": fr.UCBVI(bonus_of(weight))}, episodes, out=tmp_path)

    run()
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="30 episodes"):
        run(episodes=31)
    with pytest.raises(ValueError, match="agent 'mine'"):
        run(weight=2.0)
    branching = 4
    for states in (6, 9):  # a changed family may not add other sizes either
        with pytest.raises(ValueError, match=r"states=6.*different model"):
            run(states)
    branching = 3
    monkeypatch.setattr(fr, "__version__", "9.9")
    with pytest.raises(ValueError, match="fastrl version"):
        run()
    assert snapshot(tmp_path) == before


def test_a_study_that_saved_nothing_leaves_no_conflict(tmp_path):
    with pytest.raises(ValueError, match="bonus returned nan"):
        scale("garnet", [6], {"mine": fr.UCBVI(bonus_of(np.nan))}, 30, out=tmp_path, **SMALL)
    assert scale("garnet", [6], {"mine": AGENT}, 20, out=tmp_path, **SMALL).n_runs == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE runs SET regret = zeroblob(240)", "checksum"),
        ("UPDATE runs SET seconds = 'soon'", "checksum"),
        ("UPDATE cells SET json = '{}'", "checksum"),
        ("DROP TABLE settings", "damaged"),
        ("PRAGMA user_version = 2", "format 2"),
    ],
)
def test_damage_is_found(tmp_path, damage, message):
    scale("garnet", [6], AGENT, 30, out=tmp_path, **SMALL)
    database = sqlite3.connect(tmp_path / "study.sqlite", isolation_level=None)
    database.execute(damage)
    database.close()
    with pytest.raises(ValueError, match=message):
        fr.Study.load(tmp_path)
    with pytest.raises(ValueError, match=message):
        scale("garnet", [6], AGENT, 30, out=tmp_path, **SMALL)


def test_foreign_files_are_not_replaced(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="another folder"):
        fr.scale("garnet", [6], AGENT, 5, out=tmp_path)
    assert snapshot(tmp_path) == {"results.csv": b"mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "bandit"}, "with a size"),
        ({"family": fr.envs.river_swim()}, "with a size"),
        ({"family": lambda states: 3}, "must return an MDP"),
        ({"family": lambda states: 1 / 0}, "states=6.*ZeroDivisionError"),
        ({"family": "river-swim", "actions": [3]}, "fixes its own actions"),
        ({"family": functools.partial(fr.envs.garnet, seed=1)}, "sets garnet's seed"),
        ({"family": lambda states: fr.envs.garnet(5, seed=states), "states": [6, 7]}, "same size"),
        ({"family": "deep-sea", "agents": fr.UCRL2()}, "termination"),
        ({"states": []}, "empty"),
        ({"states": [0]}, "at least 1"),
        ({"states": [6, 10**11]}, "memory|limit"),
        ({"horizons": [10**8], "states": [10**4]}, "memory"),
        ({"models": 10**9}, "past the limit"),
        ({"executor": 4}, "concurrent.futures.Executor"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message, played):
    with pytest.raises((ValueError, TypeError), match=message):
        scale(**{"family": "garnet", "states": [6], "agents": AGENT, "episodes": 5} | arguments)
    assert not played


def test_short_memory_narrows_the_lanes_and_keeps_the_regrets(monkeypatch):
    arguments = "garnet", [20_000], AGENT, 2
    roomy = scale(*arguments, seeds=16, threads=2)
    monkeypatch.setattr(checks, "available_memory", lambda: 3 * roomy.sizes[0].memory)
    assert estimate(*arguments, seeds=16, threads=2).memory < 3 * roomy.sizes[0].memory
    np.testing.assert_array_equal(scale(*arguments, seeds=16, threads=2).curves, roomy.curves)


def test_estimate_counts_what_is_left_and_writes_nothing(tmp_path):
    cost = estimate("garnet", [6], AGENT, 10**11, out=tmp_path / "new", **SMALL)
    assert cost.runs == 2 and cost.memory > 0 and not (tmp_path / "new").exists()
    scale("garnet", [6], AGENT, 30, out=tmp_path, **SMALL)
    before = snapshot(tmp_path)
    cost = estimate("garnet", [6, 9, 12], AGENT, 30, out=tmp_path, **SMALL)
    assert (cost.runs, cost.reused) == (4, 2) and snapshot(tmp_path) == before


def test_hardness_counts_only_what_can_be_reached():
    P = np.zeros((4, 2, 4))
    P[0, 0, 1] = P[0, 1, 2] = P[1, :, 1] = P[2, :, 2] = P[3, :, 3] = 1
    R = np.array([[0, 0], [1, 0.75], [0.5, 0], [9, 8.99]])
    assert episodic_hardness(fr.MDP.from_dense(P, R, layout="SAS", horizon=3)) == (2, 0.25, 1)


def test_sizes_that_have_not_bent_are_flagged_and_not_fitted():
    study = scale("garnet", [4, 8, 256], AGENT, 1500, **SMALL)
    assert [size.bent for size in study.sizes] == [True, True, False]
    fit = study.fits[0]
    assert (fit.states, fit.not_bent, fit.misleading) == ([4, 8], [256], False)
    early = scale("garnet", [128, 256], AGENT, 20, **SMALL)
    assert early.fits[0].misleading and "no scaling law" in repr(early)
    ax = fr.plot(early, Figure().subplots())
    assert ax.get_xscale() == ax.get_yscale() == "log"
    assert "no exponent yet" in ax.get_legend().get_texts()[0].get_text()


def test_names_stay_text(tmp_path):
    name = '=1+1,"<script>alert(1)</script>$\\oops$ {x}'
    fr.scale("garnet", [6, 9], {name: AGENT}, 20, out=tmp_path, **SMALL)
    for table in ("results.csv", "sizes.csv", "curves.csv"):
        with open(tmp_path / table, newline="") as file:
            assert {row["agent"] for row in csv.DictReader(file)} == {"'" + name}
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = texts.append
    page.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert name in texts and "script" not in dict(tags)
    assert [a["src"][:15] for _, a in tags if "src" in a] == ["data:image/png;"] * 2


def test_a_study_with_no_regret_still_has_a_report(tmp_path):
    study = fr.scale("gridworld", [16], AGENT, 1, horizons=[2], seeds=1, out=tmp_path)
    assert study.sizes[0].regret == 0 and not study.fits
    assert (tmp_path / "report.html").exists()


def test_command_line(tmp_path):
    def call(*words):
        return CliRunner().invoke(commands, [*map(str, words)])

    words = "scale garnet:branching=2 --states 6,9 --episodes 40 --seeds 2 --threads 2"
    words = [*words.split(), "--agent", AGENT.name, "--out", tmp_path]
    assert "4 runs to do" in call(*words, "--dry-run").stdout and not snapshot(tmp_path)
    fits = json.loads(call(*words, "--json").stdout)["fits"]
    assert [fit["quantity"] for fit in fits] == ["regret", "throughput", "memory"]
    table = (tmp_path / "results.csv").read_text()
    header, *rows = csv.reader(table.splitlines())
    assert ",".join(header) == "agent,states,actions,horizon,model,seed,episodes,regret,seconds"
    direct = fr.learn(fr.envs.garnet(9, branching=2), AGENT, 40, seeds=[1])
    assert float(rows[-1][7]) == direct.regret[0, -1]
    files = set(snapshot(tmp_path))
    for name in files - {"study.sqlite", ".lock"}:
        (tmp_path / name).unlink()
    assert json.loads(call("plot", tmp_path, "--json").stdout)["fits"] == fits
    assert set(snapshot(tmp_path)) == files and (tmp_path / "results.csv").read_text() == table
    assert (tmp_path / "scaling.pdf").read_bytes().startswith(b"%PDF")
    for bad in (["plot", tmp_path / "none"], ["scale", "garnit"], [*words, "--episodes", "41"]):
        result = call(*bad)
        assert result.exit_code == 1 and "Error: " in result.stderr


def test_requests_that_round_to_one_size_are_one_point(tmp_path):
    scale("deep-sea", [16, 36], AGENT, 20, out=tmp_path, **SMALL)
    resumed = scale("deep-sea", [15, 35], AGENT, 20, models=2, out=tmp_path, **SMALL)
    fresh = scale("deep-sea", [15, 35], AGENT, 20, models=2, **SMALL)
    assert [(size.states, size.runs) for size in resumed.sizes] == [(16, 4), (36, 4)]
    assert resumed.fits[0] == fresh.fits[0]


def test_a_later_sweep_keeps_the_line_whose_horizon_grows(tmp_path):
    def tall(states, horizon=None):
        return fr.envs.garnet(states, horizon=horizon or states)

    first = scale(tall, [6, 8], AGENT, 20, out=tmp_path, **SMALL)
    scale(tall, [6, 8], AGENT, 20, horizons=[3], out=tmp_path, **SMALL)
    both = fr.Study.load(tmp_path)
    assert [series.horizon for series in both.series] == [3, None]
    assert first.fits[0] in both.fits


def test_a_folder_of_another_family_is_named(tmp_path):
    scale("garnet", [6], AGENT, 20, actions=[2], out=tmp_path, **SMALL)
    with pytest.raises(ValueError, match="holds runs of garnet, with a model that cannot be built"):
        scale("river-swim", [6], AGENT, 20, out=tmp_path, **SMALL)


class Inline(Executor):
    """Runs tasks here, but is sent them as code, like any executor that is not of threads."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_a_bonus_that_travelled_to_workers_resumes(tmp_path):
    script = {"n": 3}  # a global that shares its name with a field of the context stays behind
    agents = {"mine": fr.UCBVI(eval("lambda c: 1 / c.n", script))}
    for reused in (0, 2):
        study = scale("garnet", [6], agents, 20, seeds=2, out=tmp_path, executor=Inline())
        assert study.reused == reused
