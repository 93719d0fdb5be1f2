"""Models from tables."""

import gzip
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastrl as fr

HEADER = "state,action,next_state,probability,reward\n"
TABLE = HEADER + "0,0,0,0.25,1.5\n0,0,1,0.75,-2\n0,1,0,1,0.125\n1,0,1,1,4\n"
P, R = [[[0.25, 0.75], [1, 0]], [[0, 1], [0, 0]]], [[-1.125, 0.125], [4, -np.inf]]


def read(tmp_path, text, name="model.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return fr.read_mdp(tmp_path / name, **{"discount": 0.9, **options})


def assert_is_the_model(mdp):
    np.testing.assert_array_equal(mdp.to_dense()[0], P)
    np.testing.assert_array_equal(mdp.to_dense()[1], R)
    assert mdp.state_labels is None


@pytest.mark.parametrize(
    ("name", "where", "shape", "values"),
    [
        ("craam2_riverswim.csv", None, (6, 2), (1530.963998, 56687.648917)),
        ("craam2_machine_replacement.csv", None, (10, 2), (-5.338297, -69.564175)),
        ("mdpsjl_inventory.arr", None, (21, 11), (219.401983, 2313.274797)),
        ("mdpsjl_population.arr", None, (51, 5), (3555.991723, 18802.400453)),
        ("mdpsjl_riverswim.csv", {"idoutcome": 0}, (20, 2), (50, 3758.116805)),
        ("mdpsjl_riverswim.csv", {"idoutcome": "1"}, (20, 2), (70.507727, 6430.195517)),
    ],
)
def test_public_tables(public_data, name, where, shape, values):
    for discount, value in zip((0.9, 0.99), values, strict=True):
        mdp = fr.read_mdp(public_data / name, where=where, discount=discount)
        assert (mdp.n_states, mdp.n_actions) == shape
        assert fr.solve(mdp).value == pytest.approx(value, abs=1e-6)


def test_details_of_public_tables(public_data):
    def solve(name, **options):
        return fr.solve(fr.read_mdp(public_data / name, discount=0.9, **options))

    assert solve("craam2_riverswim.csv").policy.tolist() == [1] * 6
    assert solve("craam2_machine_replacement.csv").policy.tolist() == [0] * 4 + [1] * 5 + [0]
    assert solve("mdpsjl_population.arr").V[50] == pytest.approx(-15000)
    for model, value in enumerate((602.146338, 823.548168)):
        V = solve("mdpsjl_riverswim.csv", where={"idoutcome": model}).V
        assert V[19] == pytest.approx(value, abs=1e-6)
    with pytest.raises(ValueError, match=r"100 models.*'idoutcome'"):
        solve("mdpsjl_riverswim.csv")


SPELLINGS = {
    "clean": TABLE,
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "tabs and decimal commas": TABLE.replace(",", "\t").replace(".", ","),
    "byte-order mark": "\ufeff" + TABLE,
    "windows": TABLE.replace("\n", "\r\n"),
    "title rows": "My model, v2\n\n" + TABLE,
    "title naming columns": "# columns: id, state, action, next_state, probability, reward\n"
    + TABLE,
    "title of two lines": '"Columns:\nstate, action, next_state, probability, reward, no more"\n'
    + TABLE,
    "title with an open quote": '"My model, 2027\n' + TABLE,
    "header of two lines": TABLE.replace("next_state", '"next\nstate"'),
    "joined, with a byte-order mark": TABLE.replace("1,0,1,1,4", "\ufeff1,0,1,1,4"),
    "padded title": "My model,,,,\n,,,,\n" + TABLE,
    "blank rows": TABLE.replace("\n", "\n\n,,,,\n"),
    "lines of spaces": TABLE.replace("\n", "\n  \n,\n"),
    "spaces": TABLE.replace(",", " , "),
    "trailing delimiters": TABLE.replace("\n", ",\n"),
    "no last newline": TABLE.strip(),
    "other names": TABLE.replace(HEADER, '"idStateFrom",IDACTION,Next State,Prob,Rewards\n'),
    "ids as floats": TABLE.replace("\n1,", "\n1.0,"),
    "gzip": gzip.compress(TABLE.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_everyday_spellings(tmp_path, spelling):
    assert_is_the_model(read(tmp_path, SPELLINGS[spelling]))


def test_frames_and_binary_files(tmp_path):
    read(tmp_path, TABLE)
    frame = pd.read_csv(tmp_path / "model.csv")
    table = pa.table(frame)
    pq.write_table(table, tmp_path / "m.parquet")
    for name, new in (("m.arrow", pa.ipc.new_file), ("m.arrows", pa.ipc.new_stream)):
        with new(tmp_path / name, table.schema) as writer:
            writer.write(table)
    polars = pl.read_csv(tmp_path / "model.csv")
    files = [tmp_path / name for name in ("m.parquet", "m.arrow", "m.arrows")]
    frames = [frame, frame.astype("category"), frame.astype(float), frame.set_index("state"), table]
    frames += [polars, polars.cast(pl.String), polars.cast(pl.String).cast(pl.Categorical)]
    for source in (*files, *frames, frame.to_dict("list")):
        assert_is_the_model(fr.read_mdp(source, discount=0.9))
    for file in files:
        file.write_bytes(file.read_bytes()[:-30])
        with pytest.raises(ValueError, match="damaged, cut short"):
            fr.read_mdp(file, discount=0.9)


def test_paths_and_names_stay_text(tmp_path):
    (tmp_path / "reward=9").mkdir()
    (tmp_path / "reward=9" / "it's 1x.csv").write_text("not the file")
    text = TABLE.replace("state,", '"x""); drop --",', 1)
    name, columns = "reward=9/it's [1]*.csv", {"state": 'x"); drop --'}
    assert_is_the_model(read(tmp_path, text, name, columns=columns))
    with pytest.raises(FileNotFoundError, match="one local file"):
        fr.read_mdp(tmp_path / "reward=9" / "*.csv", discount=0.9)


def test_labels(tmp_path):
    text = HEADER + "NA,#go,007,1,1\n007,#go,7,1,2\n7,#go,NA,1,4\n"
    mdp = read(tmp_path, text, horizon=2, discount=1)
    assert (mdp.state_labels, mdp.action_labels) == (("007", "7", "NA"), ("#go",))
    assert fr.solve(mdp).value == 3
    mdp = read(tmp_path, HEADER + f"{10**12},3,5,1,1\n", terminal=[5])
    assert (mdp.state_labels, mdp.action_labels, fr.solve(mdp).value) == ((5, 10**12), (3,), 1)
    boards = read(tmp_path, HEADER + "X  ,a, X ,1,1\n X ,a,X  ,1,1\n")
    assert boards.state_labels == (" X ", "X  ")


def test_termination_and_stages(tmp_path):
    text = HEADER.replace("\n", ",done\n") + "a,x,a,0.5,1,no\na,x,,0.5,1,TRUE\n"
    assert fr.solve(read(tmp_path, text, discount=1)).value == pytest.approx(2)
    text = HEADER.replace("\n", ",stage\n") + "a,x,a,1,1,0\na,x,a,1,10,1\n"
    assert fr.solve(read(tmp_path, text)).value == pytest.approx(10)


def test_several_models_are_never_merged(tmp_path):
    text = HEADER.replace("\n", ",note,fit\n") + "0,0,0,1,1,x,it's\n0,0,0,1,2,x,2.0\n"
    text += "0,1,0,1,0,x,it's\n0,1,0,1,0,x,2.0\n"
    with pytest.raises(ValueError, match=r"2 models.*'fit'"):
        read(tmp_path, text)
    assert fr.solve(read(tmp_path, text, where={"fit": "it's"})).value == pytest.approx(10)
    assert fr.solve(read(tmp_path, text, where={"FIT": 2})).value == pytest.approx(20)
    with pytest.raises(ValueError, match="no rows with fit = 3"):
        read(tmp_path, text, where={"fit": 3})


ZIPPED = gzip.compress(TABLE.encode())
FAULTS = [
    (TABLE.replace("-2", ""), r"row 2 \(line 3\), column 'reward': the cell is empty"),
    ("T\n" + TABLE.replace("\n1,0,1,1,4", "\n\n1,0,1,1,n/a"), r"row 4 \(line 7\).*'n/a'"),
    (TABLE.replace("-2", "nan"), "row 2 .*'reward'.*'nan'"),
    (TABLE.replace("0.75", "-0.75"), "row 2 .*'probability'"),
    (TABLE.replace("\n0,1,", "\n0,,"), "row 3 .*'action': the cell is empty"),
    (HEADER + '0,0,0,1,"1,250"\n', "row 1 .*decimals or thousands"),
    (TABLE.replace(",", ";").replace("1.5", "1,5"), "also has '0.125'"),
    (HEADER.replace(",", ";") + "0;0;0;1;10.000\n", "'10.000' could mark decimals or thousands"),
    (TABLE.replace("reward", "gain"), "no reward column; its columns are .*'gain'"),
    (TABLE.replace("state,action", "state,State"), "could each be the state"),
    (TABLE[:-5], "line 5: the row ends before column 'probability'"),
    (TABLE + " \n1,1\n", "line 7: the row ends before column 'next_state'"),
    (TABLE + " \n1,1,1,1,x\n", r"row 5 \(line 7\)"),
    (TABLE + "1,1,1,1,1,1\n", "line 6: the row has more cells"),
    (TABLE + '1,"1,1,1,1\n', "line 6: a quote is never closed"),
    (TABLE.encode() + b"1,\xe9,1,1,1\n", "line 6: the text is not UTF-8"),
    (TABLE.encode("utf-16"), "not UTF-8"),
    (ZIPPED[:-12], "cut short"),
    (ZIPPED[:-8] + bytes(4) + ZIPPED[-4:], "damaged"),
    (HEADER, "no rows"),
    ("", "no rows"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_missing_extra_gives_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tables\]"'):
        read(tmp_path, TABLE)


@pytest.mark.parametrize("task", [{}, {"start": None}])
def test_the_default_start_among_text_labels(tmp_path, task):
    mixed = read(tmp_path, HEADER + "1,a,end,1,10\n0,a,1,1,100\n", terminal=["end"], **task)
    assert fr.solve(mixed).value == pytest.approx(109)
    words = read(tmp_path, HEADER + "new,a,end,1,10\n", terminal=["end"], **task)
    assert fr.solve(words).value == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2,0,2,1,9\n" + TABLE, "line 1: this looks like a row, but the header is on line 2"),
        ("bed,a,to,p,r\n2,0,2,1,9\n" + TABLE, "line 2: this looks like a row"),
        ("2,0,2,9\n3,0,3,9\n" + TABLE, "line 1: this looks like a row"),
        (TABLE + '1,1,1,1,"4', "line 6: a quote is never closed"),
        ("My model\n" + HEADER.strip(), "has no rows"),
        (TABLE.replace("state", "\xe9tat", 1).encode("latin-1"), "line 1: the text is not UTF-8"),
    ],
)
def test_rows_are_never_taken_for_titles_or_mended(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_need_not_be_utf8(tmp_path):
    name, parquet = os.fsdecode(b"caf\xe9"), pa.BufferOutputStream()
    assert_is_the_model(read(tmp_path, TABLE, name))
    pq.write_table(pl.read_csv(TABLE.encode()).to_arrow(), parquet)
    assert_is_the_model(read(tmp_path, parquet.getvalue().to_pybytes(), name))


def test_ctrl_c_while_arrow_imports_pandas_stops_the_reading(tmp_path):
    (tmp_path / "model.csv").write_text(TABLE)
    script = """
import sys, fastrl

class Interrupt:
    def find_spec(self, name, *_):
        if name == "pandas":
            sys.meta_path.remove(self)
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupt())
fastrl.read_mdp("model.csv", discount=0.9)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode and b"KeyboardInterrupt" in done.stderr
