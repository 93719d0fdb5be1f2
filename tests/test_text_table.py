"""Delimited text gives exactly its rows, or an error, wherever a block happens to end."""

import gzip
import random

import pytest

from fastrl.storage import text_table

# As written, and as meant.
NOTES = {
    "x": "x",
    "": "",
    " x ": " x ",
    '"a,b"': "a,b",
    '"q""q"': 'q"q',
    ' "a, b" ': "a, b",
    ' "s"': "s",
    '"s " ': "s ",
    '5" pipe': '5" pipe',
    "\ufeffx": "x",
    '"two\nlines"': "two\nlines",
    '"like\n7,7,7\n8,8,8\nrows"': "like\n7,7,7\n8,8,8\nrows",
}
BLANKS = ["", " ", "\t ", ",", ",,", " , , ", ",,,,"]
FAULTS = {
    "1,2": "the row ends before column 'c'",
    "1,2,3,4": "the row has more cells",
    '1,"2,3': "a quote is never closed",
    '1,2,"3': "a quote is never closed",
    '1,"2"5,3': "a quote is never closed or misplaced",
    "1,2," + "3" * 1000 + "\0": "the text is not UTF-8, or is damaged",
    "1,2,\udce9": "the text is not UTF-8",
    "\udce9": "the text is not UTF-8",
}


def random_lines(rng):
    note, blank = rng.choice(list(NOTES)), rng.choice(BLANKS)
    note_rate, blank_rate, trailing_rate = (rng.choice([0, 0, 0.01, 0.3, 1]) for _ in range(3))
    lines, rows = [], []
    for i in range(rng.choice([20, 300])):
        cell = note if rng.random() < note_rate else "x"
        lines.append(f"{i},{i % 7},{cell}" + "," * (rng.random() < trailing_rate))
        rows.append((str(i), str(i % 7), NOTES[cell]))
        lines += [blank] * (rng.random() < blank_rate) * rng.choice([1, 3])
    return lines, rows


def read(rng, lines, path, monkeypatch):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", rng.choice([rng.randrange(40, 300), 2**16]))
    ends, zipped = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]]), rng.random() < 0.2
    text = "".join(line + rng.choice(ends) for line in ["A title", "", "a,b,c", *lines])
    data = text.encode(errors="surrogateescape")
    path.write_bytes(gzip.compress(data) if zipped else data)
    table = text_table.TextTable(path, zipped, lambda header: header == ["a", "b", "c"])
    batches = list(table.batches([0, 1, 2]))
    rows = [
        row
        for b in batches
        for row in zip(*(cells.to_pylist() for cells in b.columns), strict=True)
    ]
    assert [row for batch in batches for row in batch.rows] == list(range(len(rows)))
    return rows


def test_every_row_is_read_once(tmp_path, monkeypatch):
    for seed in range(600):
        rng = random.Random(seed)
        lines, rows = random_lines(rng)
        assert read(rng, lines, tmp_path / "t.csv", monkeypatch) == rows, seed


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: ascii(fault[:9]))
def test_a_faulty_row_is_refused_by_its_line(tmp_path, monkeypatch, fault):
    for seed in range(150):
        rng = random.Random(seed)
        lines = random_lines(rng)[0]
        lines.insert(at := rng.randrange(len(lines) + 1), fault)
        line = 4 + at + "".join(lines[:at]).count("\n")
        with pytest.raises(ValueError, match=f"line {line}: {FAULTS[fault]}"):
            read(rng, lines, tmp_path / "t.csv", monkeypatch)
