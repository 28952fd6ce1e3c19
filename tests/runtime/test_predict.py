"""`treerules predict`: what it writes, and how it ends when something goes wrong."""

import csv
import gzip
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treerules as tr
from tests import generate, reference
from tests.seeds import seeds
from treerules.runtime.scoring import predict_file
from treerules.tables import streams
from treerules.util.cell_conventions import FORMULA
from treerules.util.table_file import TableFile

RULES = 'if x <= 1 then "low"\nelse "high, or none"\n'
COMMAND = [sys.executable, "-m", "treerules", "predict", "m.rules"]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and devices")

pytestmark = pytest.mark.filterwarnings("ignore::treerules.TreeRulesWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.rules").write_text(RULES)
    (tmp_path / "data.csv").write_text("id,x\n007,1\n 8 ,2.50\n")
    (tmp_path / "old.csv").write_text("precious")


def assert_nothing_lost(tmp_path):
    assert (tmp_path / "old.csv").read_text() == "precious"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("kind", generate.MAKERS)
@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.parquet"])
def test_files_of_predictions_agree_with_the_naive_reading(monkeypatch, kind, output):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    for seed in seeds(3):
        rules = generate.model(kind, seed)
        records = [row for row in generate.rows(rules, 60, seed) if row["job"] != ""]  # CSV has no such text
        source = "data.parquet" if seed == 2 else "data.csv"
        frame = generate.frame(records).rename_axis("id").reset_index()
        getattr(frame, f"to_{source[5:]}")(source)
        predict_file(
            rules, TableFile(source), output, keep=["id"], probabilities=rules.is_classifier, rule=True
        )
        sep = "\t" if output == "out.tsv" else ","
        found = pd.read_parquet(output) if output == "out.parquet" else pd.read_csv(output, sep=sep)
        assert found["id"].astype(int).tolist() == list(range(len(records)))
        expected = [reference.predict(rules, row) for row in records]
        assert found["prediction"].tolist() == (expected if rules.is_classifier else pytest.approx(expected))
        if rules.is_classifier:
            shares = [reference.predict_proba(rules, row) for row in records]
            np.testing.assert_allclose(found.filter(like="probability_"), shares, atol=1e-12)
        fired = [[reference.fire(rules, block, row)[0] for block in rules.lists] for row in records]
        ids = [[rule.id if rule else 0 for rule in row] for row in fired]
        assert found.filter(like="rule").fillna(0).to_numpy().tolist() == ids


def test_kept_columns_are_copied_as_written(cli):
    done = cli("predict", "m.rules", "data.csv", "--keep", "id", "--keep", "x", "--rule")
    assert done.stdout == 'id,x,prediction,rule\n007,1,low,1\n 8 ,2.50,"high, or none",2\n'
    assert (done.returncode, done.stderr) == (0, "")


def test_every_command_takes_the_table_options_and_remarks_once(cli, tmp_path):
    rows = [f"{n:04};{n % 2},5;{n % 3},5;{'-999' if n < 9 else n};{'ab'[n > 20]}" for n in range(40)]
    (tmp_path / "data.csv").write_text("\n".join(rows) + "\n\n")
    form = ["--names", "amount,u,v", "--names", "x,y", "--missing-values", "-999,none"]
    done = cli("fit", "data.csv", "-t", "y", *form, "--number", "amount,u", "--ignore", "x", "--to", "text")
    assert "amount > 20 " in done.stdout
    assert done.stderr.splitlines()[:3] == [
        "data.csv: the separator is ';'.",
        "data.csv: skipped 1 empty row.",
        "data.csv: the decimal mark is a comma.",
    ]
    assert done.stderr.count("decimal mark") == 1
    done = cli("predict", "m.rules", "data.csv", *form)
    assert done.stdout.splitlines()[1:] == ['"high, or none"'] * 40  # -999 would be low


def test_the_output_lines_up_with_the_rows_that_pandas_wrote():
    frame = pd.DataFrame({"id": ["a", None, "c"], "x": [1, None, 0]})
    frame.to_csv("data.csv", index=False)
    predict_file(tr.parse(RULES), TableFile("data.csv"), "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["low", "high, or none", "low"]


def test_a_last_row_of_a_category_named_total_is_scored(tmp_path, capfd):
    (tmp_path / "data.csv").write_text("cover,x\nFire,1\nTheft,1\nFlood,1\nTotal,3\n")
    assert tr.parse('if cover = "Total" then 1 else 0').predict("data.csv").tolist() == [0, 0, 0, 1]
    with pytest.raises(tr.TreeRulesError, match="row 5 looks like a row of totals"):
        predict_file(tr.parse(RULES), TableFile("data.csv"), None)
    assert capfd.readouterr().out == ""


def test_a_bare_na_is_kept_as_written(tmp_path):
    (tmp_path / "data.csv").write_text('"id","x"\nNA,NA\n"b",1\n')
    predict_file(tr.parse("if x <= 1 then 1 else 0"), TableFile("data.csv"), "out.csv", keep=["id", "x"])
    assert (tmp_path / "out.csv").read_text() == "id,x,prediction\nNA,NA,0\nb,1,1\n"


@pytest.mark.parametrize("cell", ["1,234.5", "1,5", "$5", "5%", "1 234"])
def test_the_exported_script_refuses_a_number_that_only_the_command_reads(tmp_path, cell):
    (tmp_path / "model.py").write_text(tr.to_python(tr.parse(RULES)))
    (tmp_path / "data.csv").write_text(f'id,x\n1,"{cell}"\n')
    done = subprocess.run([sys.executable, "model.py", "data.csv"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "prediction\n")
    assert done.stderr == f"Error: line 2: Column 'x' takes number values, not {cell!r}.\n"
    assert tr.parse(RULES).predict("data.csv").tolist() == ["high, or none"]


def test_standard_input_may_be_compressed_or_parquet(program):
    for content in (gzip.compress(b"x\n1\n"), pd.DataFrame({"x": [1]}).to_parquet()):
        done = subprocess.run(
            [program, "predict", "m.rules", "-"], input=content, capture_output=True, check=True
        )
        assert done.stdout == b"prediction\nlow\n"


def test_a_text_file_is_scored_without_pandas():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "data.csv"], capture_output=True)
    assert b"pyarrow" in done.stderr
    assert not re.search(rb"\| +pandas\b", done.stderr)


def test_no_rows_give_the_header_alone(tmp_path):
    (tmp_path / "data.csv").write_text("id,x\n")
    pd.DataFrame({"id": ["a"], "x": [1]})[:0].to_parquet("data.parquet")
    for source in ("data.csv", "data.parquet"):
        predict_file(tr.parse(RULES), TableFile(source), "out.csv", keep=["id"])
        assert (tmp_path / "out.csv").read_text() == "id,prediction\n"


def test_only_text_that_a_spreadsheet_would_run_gets_an_apostrophe(tmp_path):
    active = ["=1+1", "=A1", " =cmd|' /C calc'!A0", "@SUM(A1)", "+1+1", "-2+3", '-HYPERLINK("x")', "=(\n1)"]
    active += [
        "+A1",
        "-A1",
        "-$b$2",
        "@A1",
        "--A1",
        "- (AB12)",
        "+A1:B2",
        "-A:A",
        "-1-A1",
        "+R1C1",
        "-Sales[Q]",
    ]
    inert = [
        "-1.e3",
        "-inf",
        "- see v2",
        "-1",
        "-1.5e+3",
        "+",
        "-",
        "=",
        "+/-",
        "-ve",
        "<=50K",
        "@name",
        "+44 20 7946",
        "- great!",
        'a"\nb',
    ]
    cells = active + inert
    assert [cell for cell in cells if re.match(FORMULA, cell)] == active
    pd.DataFrame({"=id": cells, "x": 1}).to_csv("data.csv", index=False)
    rules = tr.parse('if x > 0 then "=B2" else "b"')
    for verbatim, mark in ((False, "'"), (True, "")):
        predict_file(rules, TableFile("data.csv"), "out.csv", keep=["=id"], verbatim=verbatim)
        with open("out.csv", newline="") as file:
            header, *rows = csv.reader(file)
        assert header == [f"{mark}=id", "prediction"]
        assert rows == [[cell, f"{mark}=B2"] for cell in [mark + cell for cell in active] + inert]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["ident"]}, "no column 'ident'"),
        ({"keep": ["id", "id"]}, "two columns named 'id'"),
        ({"probabilities": True}, "no probabilities"),
        ({"output": "out.xlsx"}, "cannot be written as .xlsx"),
        ({"data": TableFile("absent.csv")}, "Cannot read absent.csv"),
        ({"data": TableFile("late.csv")}, "row 1,002, column 'x': 'oops'"),
        ({"data": TableFile("lists.parquet"), "keep": ["id"]}, "no form as text"),
    ],
)
def test_a_failure_leaves_the_earlier_output_whole(tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    (tmp_path / "late.csv").write_text("x\n" + "1\n" * 1000 + "oops\n")
    pa.table({"x": [1], "id": [[1]]}).to_pandas().to_parquet("lists.parquet")
    with pytest.raises(tr.TreeRulesError, match=message):
        predict_file(tr.parse(RULES), **{"data": TableFile("data.csv"), "output": "old.csv", **options})
    assert_nothing_lost(tmp_path)


def test_the_output_may_not_replace_the_data(cli):
    done = cli("predict", "m.rules", "old.csv", "-o", "old.csv")
    assert done.returncode == 2
    assert "destroy" in done.stderr


@posix
def test_ctrl_c_ends_cleanly(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "-", "-o", "old.csv"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        job.stdin.write(b"x\n" + b"1.2345678901234\n" * 1_000_000)  # returns once the job is reading
        job.stdin.flush()
        job.send_signal(signal.SIGINT)
        job.stdin.close()
        assert job.wait(60) == 130
        assert not job.stderr.read().strip()
    assert_nothing_lost(tmp_path)


@posix
def test_a_closed_pipe_ends_quietly(tmp_path):
    (tmp_path / "data.csv").write_text("x\n" + "1\n" * 200_000)
    with subprocess.Popen([*COMMAND, "data.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"prediction\n"
        job.stdout.close()
        assert job.stderr.read() == b""


@posix
@pytest.mark.parametrize("arguments", [[], ["-o", "/dev/full"], ["-o", "full.parquet"]])
def test_a_full_disk_is_one_line_of_error(arguments):
    os.symlink("/dev/full", "full.parquet")
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [*COMMAND, "data.csv", *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 2
    assert re.fullmatch(r"Error: .*No space left on device.\n", done.stderr)


@posix
def test_a_terminal_shows_progress():
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([*COMMAND, "data.csv", "-o", "out.csv"], stderr=terminal, env=environment, check=True)
    assert b"Reading data.csv" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
