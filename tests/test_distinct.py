"""Numbering a column's cells, beside a Python dict."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrl as fr
from fastrl.kernels import interning
from fastrl.storage import table
from fastrl.storage.distinct import Distinct

CELLS = {
    pa.string(): st.text("a\0é", min_size=1, max_size=20),
    pa.binary(): st.sampled_from([b"\0", b"\0" * 8, b"\0" * 9, b"\xff" * 16, b"\xff" * 17]),
    pa.int8(): st.integers(-2, 2),
    pa.int64(): st.sampled_from([0, 1, 2**32, -(2**63)]),
    pa.float32(): st.sampled_from([0.0, 0.5, 1.0]),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(datetime.date(2020, 1, 1), datetime.date(2020, 1, 4)),
    pa.decimal128(30, 0): st.sampled_from([decimal.Decimal(n) for n in (0, 1, 2**64 + 1)]),
}


def check(column, batch):
    distinct, known = Distinct(), {}
    for first in range(0, len(column), batch):
        part, before = column[first : first + batch], len(known)
        expected = [known.setdefault(cell, len(known)) for cell in part.to_pylist()]
        firsts, numbers = distinct.number(part)
        assert numbers.tolist() == expected
        values, positions = np.unique(expected, return_index=True)
        assert firsts.tolist() == positions[values >= before].tolist()


@pytest.mark.parametrize("kind", CELLS, ids=str)
@given(data=st.data(), batch=st.integers(1, 12))
def test_cells_are_numbered_by_first_appearance(kind, data, batch):
    check(pa.array(data.draw(st.lists(CELLS[kind] | st.none(), max_size=40)), kind), batch)


@pytest.mark.parametrize("spelling", ["{}", "a label of several words, number {}"])
def test_the_table_grows(spelling):
    numbers = np.random.default_rng(0).integers(40_000, size=100_000)
    check(pa.array([spelling.format(number) for number in numbers]), 30_000)


def test_long_cells_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(interning, "make_keys", lambda offsets, words, keys: keys.fill(7))
    cells = ["x" * 20, "x" * 19 + "y", "y" + "x" * 19, "x" * 21, "x" * 9 + "y" + "x" * 10]
    check(pa.array(cells * 3), 4)


@pytest.mark.parametrize(
    "cells, kind, labels",
    [
        ([1, 2], pa.time64("ns"), ("00:00:00.000000001", "00:00:00.000000002")),
        ([0, 1], pa.date32(), ("1970-01-01", "1970-01-02")),
        ([0.1, 2], pa.float32(), ("0.1", "2")),
    ],
)
def test_typed_labels_keep_all_their_digits_and_no_more(cells, kind, labels):
    state = pa.array(cells, kind)
    log = {"state": state, "action": [0, 0], "reward": [0, 0], "next_state": state}
    assert fr.read_log(log).counts.state_labels == labels


def test_a_wrong_flag_in_a_later_batch_is_placed(monkeypatch):
    monkeypatch.setattr(table, "BATCH_ROWS", 3)
    log = {role: [0] * 6 for role in ("state", "action", "reward", "next_state")}
    with pytest.raises(ValueError, match="row 6, column 'terminated': found 'maybe'"):
        fr.read_log(log | {"terminated": ["0", "1", "0", "1", "no", "maybe"]})


def test_rewards_are_read_alike_before_and_after_they_prove_many(monkeypatch):
    monkeypatch.setattr(table, "BATCH_ROWS", 10_000)
    reward, zeros = np.random.default_rng(0).random(50_000), np.zeros(50_000, int)
    state = np.arange(50_000)
    log = {"state": state, "action": zeros, "reward": reward.astype(str), "next_state": zeros}
    assert np.array_equal(fr.read_log(log).counts.reward_mean[:, 0], reward)


def test_binary_labels_stay_apart():
    packed = [number.to_bytes(2, "little") for number in range(256)]
    state = pa.array([*packed, b"\xff", rb"\xff", b"\t", b"a", b"a ", "né".encode()])
    zeros = np.zeros(len(state), int)
    log = {"state": state, "action": zeros, "reward": zeros, "next_state": state}
    counts = fr.read_log(log).counts
    assert counts.visits.tolist() == [[1]] * len(state)
    assert {"a", "né", r"\x09\x00"} <= set(counts.state_labels)
