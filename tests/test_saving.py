"""Saved files: round trips, files of earlier releases, and damage."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastrl as fr

STORED = Path(__file__).parent / "stored"


def again(thing, tmp_path):
    fr.save(thing, tmp_path / "thing")
    return fr.load(tmp_path / "thing")


def assert_same_counts(a, b):
    for mine, theirs in zip(a.table(), b.table(), strict=True):
        assert_array_equal(mine, theirs)
    assert_array_equal(a.moments, b.moments)
    assert_array_equal(a.first_states, b.first_states)
    assert (a.names, a.stages, a.seed) == (b.names, b.stages, b.seed)
    np.testing.assert_equal(a.task, b.task)


MODELS = {
    "garnet": lambda: fr.envs.garnet(9, discount=0.9, available=np.eye(9, 4) == 0),
    "gridworld": lambda: fr.envs.gridworld("S.H\n..G", slip=0.2, discount=1),
    "labels": lambda: fr.envs.river_swim(3, state_labels=["7", 7, (1, "a")], terminal=[7]),
    "staged": lambda: fr.MDP.from_dense(np.full((3, 2, 1, 2), 0.5), np.arange(6).reshape(3, 2, 1)),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_and_counts_come_back_exactly(tmp_path, name):
    mdp = MODELS[name]()
    loaded = again(mdp, tmp_path)
    np.testing.assert_equal(loaded.to_dense(), mdp.to_dense())
    np.testing.assert_equal(loaded.keywords(), mdp.keywords())
    policy = fr.solve(mdp).policy
    assert_array_equal(
        *(fr.rollout(m, policy, 20, seed=1, max_steps=9).reward for m in (mdp, loaded))
    )
    counts = fr.sample(mdp, 50, seed=3)
    assert_same_counts(again(counts, tmp_path), counts)


def test_empty_counts(tmp_path):
    assert_same_counts(again(fr.Counts(2, 3), tmp_path), fr.Counts(2, 3))


def test_a_run_comes_back_exactly(tmp_path):
    run = fr.learn(fr.envs.river_swim(3, horizon=4), fr.UCBVI(), 30, seeds=[5, 2], record=True)
    loaded = again(again(run, tmp_path), tmp_path)
    for name in ("name", "seeds", "episodes", "regret", "returns", "seconds", "policy_values"):
        assert_array_equal(getattr(loaded, name), getattr(run, name))
    for i in range(2):
        assert_array_equal(loaded.policy(i), run.policy(i))
        assert_array_equal(loaded.Q(i), run.Q(i))
        assert_same_counts(loaded.counts(i), run.counts(i))
        np.testing.assert_equal(vars(loaded.transitions[i]), vars(run.transitions[i]))


def test_files_of_version_1_still_open():
    mdp, counts, run = (fr.load(STORED / f"{kind}-v1.npz") for kind in ("mdp", "counts", "run"))
    assert fr.solve(mdp).value == pytest.approx(3.397264, abs=1e-6)
    assert mdp.action_labels == ("left", "right")
    assert counts.visits.tolist() == [[100, 100]] * 6
    assert counts.to_mdp().horizon == 20
    assert (run.seeds, run.episodes[-1], run.policy(1).shape) == ([0, 1], 10, (4, 3))
    assert run.counts(1).total == len(run.transitions[1]) == 40


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.npz"
    fr.save(fr.envs.river_swim(), path)
    with pytest.raises(TypeError, match="cannot save the label"):
        fr.save(fr.envs.river_swim(2, state_labels=[object(), 1]), path)
    with pytest.raises(TypeError, match="cannot save a str"):
        fr.save("text", path)
    assert list(tmp_path.iterdir()) == [path]
    assert fr.load(path).n_states == 6


def edited(kind, path, edit):
    """A stored file, after ``edit`` has changed its header and its members."""
    with zipfile.ZipFile(STORED / f"{kind}-v1.npz") as file:
        members = {name: file.read(name) for name in file.namelist()}
    header = json.loads(members["fastrl.json"])
    edit(header, members)
    with zipfile.ZipFile(path, "w") as file:
        for name, data in (members | {"fastrl.json": json.dumps(header)}).items():
            file.writestr(name, data)
    return path


def array(field, change):
    def edit(header, members):
        name, buffer = header["content"][field], io.BytesIO()
        np.save(buffer, change(np.load(io.BytesIO(members[name]))))
        members[name] = buffer.getvalue()

    return edit


def claiming_more(header, members):
    name, buffer = header["content"]["probability"], io.BytesIO()
    form = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer, form)
    members[name] = buffer.getvalue()


@pytest.mark.parametrize(
    ("kind", "edit", "message"),
    [
        ("mdp", lambda h, _: h.update(version=2), "version 2.*upgrade"),
        ("mdp", lambda h, _: h.update(kind="agent"), "its kind"),
        ("mdp", lambda h, _: h["content"].pop("indptr"), "lacks 'indptr'"),
        ("mdp", lambda h, _: h["content"].update(n_states=10**12), "would need"),
        ("mdp", claiming_more, "claims shape"),
        ("mdp", array("next_state", lambda a: a + 5), "out of range"),
        ("mdp", array("indptr", lambda a: a[::-1]), "indptr"),
        ("mdp", array("probability", lambda a: a * 2), "sum to 2"),
        ("mdp", array("probability", lambda a: a.astype(object)), "damaged"),
        ("counts", array("row", lambda a: a + 1), "out of range"),
        ("counts", array("count", lambda a: a + 1), "disagree"),
        ("counts", array("moments", lambda a: a * [1, np.nan, 1, 1, 1]), "impossible"),
        ("run", array("regret", lambda a: a[:1]), "does not fit"),
    ],
)
def test_wrong_content_is_refused(tmp_path, kind, edit, message):
    with pytest.raises(ValueError, match=message):
        fr.load(edited(kind, tmp_path / "edited", edit))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_or_harmless(tmp_path_factory, share, flip):
    data = bytearray((STORED / "counts-v1.npz").read_bytes())
    at, path = int(share * len(data)), tmp_path_factory.getbasetemp() / "damaged"
    data[at] ^= flip
    path.write_bytes(data if flip else data[:at])
    try:
        loaded = fr.load(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert_same_counts(loaded, fr.load(STORED / "counts-v1.npz"))
