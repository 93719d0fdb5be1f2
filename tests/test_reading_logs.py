"""Logs from tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrl as fr
from fastrl.storage import steps, table, text_table


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text.replace(" ", "\n") + "\n")
    return fr.read_log(tmp_path / "log.csv", **options)


def outcomes(counts):
    """{(state, action, next state or None if terminated): count}, by label."""
    states = counts.state_labels or range(counts.n_states)
    actions = counts.action_labels or range(counts.n_actions)
    found = {}
    for row, successor, ends, count in zip(*counts.table(), strict=True):
        state, action = divmod(row, counts.n_actions)
        key = states[state], actions[action], None if ends else states[successor]
        found[key] = found.get(key, 0) + count
    return found


def first_states(counts):
    states = counts.state_labels or range(counts.n_states)
    return {state: n for state, n in zip(states, counts.first_states, strict=True) if n}


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 99), st.sampled_from([7, 64]), st.booleans(), st.booleans())
def test_a_file_gives_the_halves_of_its_rollout(tmp_path_factory, seed, batch, shuffled, implied):
    mdp = fr.envs.garnet(12, 3, 3, seed=seed, horizon=6, terminal=[11], start=seed % 11)
    played = fr.rollout(mdp, np.full((12, 3), 1 / 3), 25, seed=seed)
    names = "episode", "stage", "state", "action", "reward", "next_state", "terminated"
    frame = pd.DataFrame({name: getattr(played, name) for name in names})
    used = frame[frame.terminated | (frame.stage < 5)] if implied else frame
    expected = fr.Log.from_transitions(
        fr.Transitions(*(used[name].to_numpy() for name in names), played.returns)
    )
    frame = frame.sample(frac=1, random_state=seed) if shuffled else frame
    path = tmp_path_factory.mktemp("log") / "log.csv"
    frame.drop(columns=["next_state"] * implied).to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        for module in (table, text_table, steps):
            patch.setattr(module, "BATCH_ROWS", batch)
        log = fr.read_log(path)
    assert log.rows_without_successor == len(frame) - len(used)
    for half, right in zip(log.halves, expected.halves, strict=True):
        assert outcomes(half) == outcomes(right)
        assert first_states(half) == first_states(right)
    rewards = used.groupby(["state", "action"]).reward.mean()
    np.testing.assert_allclose(log.counts.reward_mean[log.counts.visits > 0], rewards)


def test_long_and_numerous_labels():
    size = 40_000
    states = [f"s{i}" for i in range(size)]
    columns = {"s": states, "a": "a long action", "r": np.arange(size).astype(str)}
    log = fr.read_log(pd.DataFrame(columns | {"next_state": np.roll(states, -1)}))
    assert log.counts.visits.tolist() == [[1]] * size
    assert log.counts.reward_mean[:, 0].tolist() == [int(s[1:]) for s in sorted(states)]
    assert [half.total for half in log.halves] == [size // 2] * 2


def test_continuous_columns_are_refused():
    values = np.random.default_rng(0).random(200_000)
    with pytest.raises(ValueError, match="bin any that are continuous"):
        fr.read_log(dict.fromkeys(("s", "a", "r", "next_state"), values))


def test_truncation_is_not_termination_and_termination_wins(tmp_path):
    text = "obs,action,reward,next_obs,terminated,truncated a,x,1,b,0,1 b,x,1,c,1,1 c,x,1,a,0,0"
    counts = read(tmp_path, text).counts
    assert outcomes(counts) == {("a", "x", "b"): 1, ("b", "x", None): 1, ("c", "x", "a"): 1}
    assert first_states(counts) == {"a": 1, "b": 1, "c": 1}
    assert outcomes(read(tmp_path, text.replace("terminated", "done")).counts) == outcomes(counts)
    either = read(tmp_path, "s,a,r,next_state,done,timeouts a,x,1,b,1,1 b,x,1,c,1,0").counts
    assert outcomes(either) == {("a", "x", "b"): 1, ("b", "x", None): 1}


@pytest.mark.parametrize("batch", [2, 100])
def test_a_lone_done_at_a_common_length_is_a_question(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(text_table, "BATCH_ROWS", batch)
    text = "s,a,r,next_state,done" + (" s,a,1,s,0" * 4 + " s,a,1,s,1") * 4
    with pytest.raises(ValueError, match=r"'done' is set at step 5 in 4 episodes.*time_limit=5"):
        read(tmp_path, text)
    for options, value in (
        ({"time_limit": 5}, 10),
        ({"columns": {"truncated": "done"}}, 10),
        ({"columns": {"terminated": "done"}}, 3.571429),
    ):
        solution = fr.solve_offline(read(tmp_path, text, **options), discount=0.9, holdout=False)
        assert solution.value == pytest.approx(value, abs=1e-6)
    assert outcomes(read(tmp_path, text + " s,a,1,s,1", time_limit=5).counts)["s", "a", None] == 1
    with pytest.raises(ValueError, match="an episode of 5 steps"):
        read(tmp_path, text, time_limit=4)


def test_a_lone_done_at_varied_lengths_is_termination(tmp_path):
    log = read(tmp_path, "s,a,r,done s,a,1,1 s,a,1,0 t,a,1,1")
    assert outcomes(log.counts) == {("s", "a", None): 1, ("s", "a", "t"): 1, ("t", "a", None): 1}


def test_successors_from_interleaved_rows(tmp_path):
    text = "episode,s,a,r q,a,x,1 p,c,x,1 q,b,x,1 p,a,x,1 q,c,x,5"
    log = read(tmp_path, text)
    assert outcomes(log.counts) == {("a", "x", "b"): 1, ("b", "x", "c"): 1, ("c", "x", "a"): 1}
    assert (log.rows_without_successor, first_states(log.counts)) == (2, {"a": 1, "c": 1})
    assert "2 last rows have no successor" in str(fr.solve_offline(log, discount=0.5))
    ended = read(tmp_path, text, last_rows="end")
    assert (ended.rows_without_successor, outcomes(ended.counts)["c", "x", None]) == (0, 1)


def test_a_late_line_of_spaces_loses_and_repeats_nothing(tmp_path):
    rows = "".join(f"0,0,{i},0\n" for i in range(700_000))
    (tmp_path / "log.csv").write_text(f"s,a,r,next_state\n{rows} \n{rows}")
    counts = fr.read_log(tmp_path / "log.csv").counts
    assert (counts.total, counts.reward_mean.item()) == (1_400_000, pytest.approx(349_999.5))


def test_labels_that_look_alike(tmp_path):
    (tmp_path / "log.csv").write_bytes(
        "s,a,r,to\n\u00e9,Go,1,e\u0301\n\u00e9,go,1,\u00e9\n".encode()
    )
    log = fr.read_log(tmp_path / "log.csv")
    assert log.names.state_labels == ("\u00e9",)
    assert "'Go' and 'go' are counted as different" in str(fr.solve_offline(log, horizon=1))


def test_logs_add_by_label(tmp_path):
    one = read(tmp_path, "s,a,r,next_state 007,x,1,NA").counts
    both = one + read(tmp_path, "s,a,r,next_state 7,y,1,007").counts
    assert outcomes(both) == {("007", "x", "NA"): 1, ("7", "y", "007"): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,a,r a,x,1", "no next_state column"),
        ("s,a,r,next_state", "no rows"),
        ("ep,s,a,r 1,a,x,1 2,a,x,1", "no row .* has a successor"),
        ("s,a,r,next_state a,x,1,b a,x,1, a,x,1,b", "row 2 .*'next_state': the cell is empty"),
        ("s,a,r,next_state a,x,1,b a,x,inf,b", "row 2 .*'r': found 'inf'"),
        ("s,a,r,terminated a,x,1,0 a,x,1,maybe", "row 2 .*'terminated': found 'maybe'"),
        ("ep,s,a,r 1,a,x,1 ,a,x,1", "row 2 .*'ep': the cell is empty"),
        ("ep,s,a,r,terminated 1,a,x,1,1 1,a,x,1,0", "row 1 .*later rows have the same id"),
        ("ep,t,s,a,r 1,0,a,x,1 2,0,a,x,1 1,0,a,x,1", "row 3 .*'t': .*this step twice"),
        ("ep,t,s,a,r 1,0,a,x,1 1,2,a,x,1", "row 2 .*the step before this one is missing"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_frames_with_gaps_and_tuples():
    frame = pd.DataFrame({"s": [1, 10**12], "a": [(0, 1), (0, 1)], "r": [1.0, 2.0]})
    frame = frame.assign(next_state=[10**12, np.nan], terminated=[False, True])
    expected = {(1, "(0, 1)", 10**12): 1, (10**12, "(0, 1)", None): 1}
    assert outcomes(fr.read_log(frame).counts) == expected
    with pytest.raises(ValueError, match="row 2, column 'r': the cell is empty"):
        fr.read_log(frame.assign(r=[1, np.nan]))
    with pytest.raises(TypeError, match="cannot read a list"):
        fr.read_log([1])


@pytest.mark.parametrize("batch", [1, 2, 64])
def test_steps_expose_episodes_that_no_column_marks(monkeypatch, batch):
    monkeypatch.setattr(table, "BATCH_ROWS", batch)
    log = {"t": [0, 1, 0, 1], "state": list("abab"), "action": [0] * 4, "reward": [0] * 4}
    with pytest.raises(ValueError, match="row 3, column 't': the step does not rise"):
        fr.read_log(log | {"terminated": [0, 0, 0, 1]})
    marked = fr.read_log(log | {"terminated": [0, 1, 0, 1]})
    assert outcomes(marked.counts) == {("a", 0, "b"): 2, ("b", 0, None): 2}
    by_row = fr.read_log(log | {"terminated": [0, 0, 0, 1]}, columns={"step": None})
    assert outcomes(by_row.counts) == {("a", 0, "b"): 2, ("b", 0, "a"): 1, ("b", 0, None): 1}
