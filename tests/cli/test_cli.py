"""The command line as a whole: the main job, exit statuses, start-up, and outputs left whole."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import treerules as tr
from benchmarks.timing import synthetic
from tests.paths import PENGUINS_CSV


def test_the_main_job(cli, tmp_path):
    fitted = cli("fit", PENGUINS_CSV, "--target", "species", "-o", "m.rules", env={})
    assert (fitted.returncode, fitted.stdout) == (0, "")
    assert "Task: classification with 3 classes" in fitted.stderr
    rules = tr.load(tmp_path / "m.rules")
    assert rules == tr.fit(pd.read_csv(PENGUINS_CSV), target="species")
    piped = cli("fit", "-", "--target", "species", "--to", "sql", stdin=PENGUINS_CSV.read_text())
    assert piped.stdout == cli("export", "m.rules", "--to", "sql").stdout == tr.to_sql(rules)
    predicted = cli("predict", "m.rules", PENGUINS_CSV, "-o", "out.csv")
    assert predicted.returncode == 0
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == rules.predict(PENGUINS_CSV).tolist()


def test_flags_are_the_options_of_fit(cli):
    flags = "--algorithm forest --n-trees 3 --max-features 0.5 --class-weight Adelie=2 --ignore sex --seed 7"
    options = {"n_trees": 3, "max_features": 0.5, "class_weight": {"Adelie": 2}, "ignore": ["sex"], "seed": 7}
    written = cli("fit", PENGUINS_CSV, "-t", "species", *flags.split()).stdout
    assert tr.parse(written) == tr.fit(PENGUINS_CSV, "species", algorithm="forest", **options)


def test_splits_as_json(cli):
    found = json.loads(
        cli("splits", PENGUINS_CSV, "-t", "species", "--where", "body_mass_g > 4000", "--json").stdout
    )
    assert found["rows"] == (pd.read_csv(PENGUINS_CSV).body_mass_g > 4000).sum()
    assert (found["columns"][0]["column"], found["columns"][0]["threshold"]) == ("island", None)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["fit", PENGUINS_CSV, "-t", "specis"], "Did you mean 'species'"),
        (["fit", "absent.csv", "-t", "species"], "absent.csv"),
        (["fit", PENGUINS_CSV, "-t", "species", "--dialect", "sqlite"], "change --to"),
        (["fit", PENGUINS_CSV, "-t", "species", "--class-weight", "Adelie"], "CLASS=NUMBER"),
        (["fit", PENGUINS_CSV, "-t", "species", "--algorithm", "c45", "--flat"], "no flat form"),
        (["fit", "kept.rules", "-t", "species"], "would destroy that input"),
        (["export", "kept.rules", "--to", "sql"], "would destroy that input"),
        (["compact", "kept.rules", PENGUINS_CSV, "--to", "python"], "would destroy that input"),
        (["simplify", "-", "--data", "-"], "Only one input"),
        (["splits", PENGUINS_CSV, "-t", "species", "--where", "iland = 1"], "Did you mean 'island'"),
        (["export", PENGUINS_CSV], "penguins.csv, line 1"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_output_whole(cli, tmp_path, arguments, cure):
    (tmp_path / "kept.rules").write_text("else 1\n")
    done = cli(*arguments, "-o", "kept.rules")
    assert (done.returncode, cure in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.rules", "else 1\n")]


def test_every_output_is_utf8_whatever_the_locale(cli, tmp_path):
    (tmp_path / "m.rules").write_text('if 收入 > 1 and größe = "groß" then "承認" else "no"', "utf-8")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
    for form in ("text", "sql", "python", "dot", "markdown", "html"):
        assert cli("export", "m.rules", "--to", form, "-o", "out", env=plain).returncode == 0
        assert "承認" in (tmp_path / "out").read_text("utf-8")
    assert tr.parse(cli("export", "m.rules", env=plain).stdout) == tr.load(tmp_path / "m.rules")


@pytest.mark.parametrize("form", ["text", "sql", "python", "dot"])
def test_export_loads_no_heavy_library(cli, tmp_path, form):
    (tmp_path / "m.rules").write_text("if x > 1 and y > 2 then 1 if z > 1 then 2 else 0")
    imports = cli("export", "m.rules", "--to", form, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "lark" in loaded
    assert not loaded & {"numpy", "pandas", "numba", "sklearn", "pyarrow"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_plain_error(cli, tmp_path):
    (tmp_path / "m.rules").write_text("else 1")
    done = cli("export", "m.rules", "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (2, "Error: Cannot write /dev/full: No space left on device.\n")


def start(*arguments):
    command = [sys.executable, "-m", "treerules", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_closed_pipe_ends_quietly(tmp_path):
    (tmp_path / "m.rules").write_text(f'else "{"more than a pipe holds " * 9000}"')
    with start("export", tmp_path / "m.rules") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_while_learning_leaves_the_output_whole(tmp_path):
    x, y = synthetic(20_000)
    x.assign(y=y).to_parquet(tmp_path / "large.parquet")
    (tmp_path / "m.rules").write_text("else 1\n")
    flags = ["-t", "y", "--algorithm", "forest", "--n-trees", 5000, "-o", tmp_path / "m.rules"]
    with start("fit", tmp_path / "large.parquet", *flags) as process:
        assert process.stderr.readline().startswith("Task")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, (tmp_path / "m.rules").read_text()) == (130, "else 1\n")
