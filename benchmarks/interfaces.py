"""Every command and public function on a small and a large input, and the cost of starting.

    python -m benchmarks.interfaces [start] [small] [large] [booster]

Small is the penguins and their default tree. Large is 1,000,000 rows of 10 numbers and 10 text columns, and
an unpruned tree of depth 10 learnt from them. The booster is LightGBM's 300 trees of 31 leaves, with 50,000
such rows. A function gets a frame and freshly read rules; a command is a whole process that reads the files.
The first run compiles into an empty cache folder.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import duckdb
import lightgbm
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from benchmarks.timing import best_time, mixed, print_table
from treerules.api.names import TARGETS

PENGUINS = Path(__file__).parents[1].resolve() / "examples" / "penguins.csv"
DATABASE = "duckdb:///data.duckdb"


def fitting(flags="", **options):
    return lambda given: tr.fit(given.data, "y", **options), f"fit data.csv -t y {flags}"


# For each job: a function of what `inputs` prepares, and the command.
LEARNING = {
    "fit": fitting(),
    "fit, C4.5": fitting("--algorithm c45", algorithm="c45"),
    "fit, forest of 10": fitting(
        "--algorithm forest --n-trees 10 --max-depth 10", algorithm="forest", n_trees=10, max_depth=10
    ),
    "fit, compact": fitting("--compact", compact=True),
    "splits": (lambda given: tr.splits(given.data, "y"), "splits data.csv -t y"),
}
WITH_A_MODEL = {
    "convert": (lambda given: tr.convert(given.fitted), "convert model.pkl --allow-pickle"),
    "from_sql": (lambda given: tr.from_sql(given.sql, "postgres"), "convert m.sql --dialect postgres"),
    "load": (lambda given: tr.load("m.rules"), None),
    "save": (lambda given: tr.save(given.rules, "saved.rules"), None),
    "predict": (lambda given: given.rules.predict(given.data), "predict m.rules data.csv"),
    "predict_proba": (
        lambda given: given.rules.predict_proba(given.data),
        "predict m.rules data.csv --probabilities",
    ),
    "predict, 3 reasons": (
        lambda given: given.rules.predict(given.data, reasons=3, toward=given.rules.classes[0]),
        "predict m.rules data.csv --reasons 3 --toward {first}",
    ),
    "shap_values": (
        lambda given: tr.shap_values(given.rules, given.data, toward=given.rules.classes[0]),
        "explain m.rules data.csv --shap --toward {first}",
    ),
    "explain": (lambda given: tr.explain(given.rules, given.data).to_frame(), "explain m.rules data.csv"),
    "evaluate": (lambda given: tr.evaluate(given.rules, given.data, "y"), "evaluate m.rules data.csv -t y"),
    "evaluate, in DuckDB": (
        lambda given: tr.evaluate(given.rules, tr.in_database(DATABASE, "data"), "y"),
        f"evaluate m.rules data -t y --database {DATABASE}",
    ),
    "importances": (lambda given: tr.importances(given.rules), "importances m.rules"),
    "simplify": (lambda given: tr.simplify(given.rules), "simplify m.rules"),
    "compact": (lambda given: tr.compact(given.rules, given.data), "compact m.rules data.csv"),
    "compact_curve": (
        lambda given: tr.compact_curve(given.rules, given.data),
        "compact m.rules data.csv --curve",
    ),
    "check": (lambda given: tr.check(given.rules), "check m.rules"),
    "diff": (lambda given: tr.diff(given.rules, given.other), "diff m.rules other.rules"),
    "diff, on the table": (
        lambda given: tr.diff(given.rules, given.other, given.data),
        "diff m.rules other.rules --data data.csv",
    ),
    "verify": (lambda given: tr.verify(given.rules), "verify m.rules"),
    "to_frame": (lambda given: tr.to_frame(given.rules), None),
    **{
        f"to_{form}": (
            lambda given, form=form: getattr(tr, f"to_{form}")(given.rules),
            f"export m.rules --to {form} -o exported",
        )
        for form in TARGETS
    },
}


def run(command, **environment):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=variables | environment,
    )
    assert done.returncode < 2 and b"Traceback" not in done.stderr, done.stderr


def treerules(command, **environment):
    return lambda: run(["-m", "treerules", *command.split()], **environment)


def start():
    tr.save(tr.fit(PENGUINS, "species"), "m.rules")
    pandas = best_time(lambda: run(["-c", "import pandas"]), 7)
    commands = ["--help", *(f"export m.rules --to {form}" for form in ("sql", "python", "dot"))]
    times = [(f"`treerules {command}`", best_time(treerules(command), 7)) for command in commands]
    print_table(["Command", "Seconds", "× `import pandas`"], ((*row, pandas / row[1]) for row in times))

    def first_runs():
        for options in ("--compact", "--algorithm cart", "--algorithm c45", "--algorithm forest"):
            with tempfile.TemporaryDirectory() as cache:
                command = treerules(f"fit {PENGUINS} -t species {options}", NUMBA_CACHE_DIR=cache)
                yield f"`fit {options}`", best_time(command, 1), best_time(command, 2)

    print_table(["Penguins", "First run, s", "Later, s"], first_runs())


def timed(jobs, data, rules, other, fitted):
    """For each job, the seconds of the function and of the command. `other` is a model to compare with."""
    pl.from_pandas(data).write_csv("data.csv")
    Path("data.duckdb").unlink(missing_ok=True)
    with duckdb.connect("data.duckdb") as connection:
        connection.execute("CREATE TABLE data AS FROM 'data.csv'")
    Path("model.pkl").write_bytes(pickle.dumps(fitted))
    Path("m.sql").write_text(sql := tr.to_sql(rules, "postgres"), "utf-8")
    tr.save(rules, "m.rules")
    tr.save(other, "other.rules")
    for name, (function, command) in jobs.items():
        fresh = [
            SimpleNamespace(
                rules=tr.load("m.rules"), other=tr.load("other.rules"), data=data, fitted=fitted, sql=sql
            )
            for _ in range(2)
        ]
        try:
            in_python = best_time(lambda function=function, fresh=fresh: function(fresh.pop()), 2, 2)
        except tr.TreeRulesError:
            yield name, "refused", "refused"
            continue
        line = command and command.format(first=rules.classes[0])
        yield name, in_python, best_time(treerules(line), 2, 1) if line else "–"


def tree_jobs(title, data, **options):
    x = data.drop(columns="y")[:50_000]
    encoder = (OneHotEncoder(sparse_output=False), list(x.select_dtypes(exclude="number")))
    fitted = make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"), DecisionTreeClassifier(max_depth=10)
    ).fit(x, data.y[:50_000])
    rules, other = (tr.fit(rows, "y", **options) for rows in (data, data[::2]))
    jobs = LEARNING | WITH_A_MODEL
    if len(rules.classes) == 2:
        jobs = {"fit, scorecard": fitting("--algorithm scorecard", algorithm="scorecard")} | jobs
    print_table([title, "Function, s", "Command, s"], timed(jobs, data, rules, other, fitted))


def small():
    tree_jobs("The penguins", pd.read_csv(PENGUINS).rename(columns={"species": "y"}))


def large():
    x, y = mixed(1_000_000)
    tree_jobs("1,000,000 rows, 1,000 rules", x.assign(y=y), max_depth=10, prune="none")


def booster():
    x, y = mixed(50_000, seed=2)
    coded = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    learner = partial(lightgbm.LGBMClassifier, verbose=-1)
    fitted, other = learner(n_estimators=300).fit(coded, y), learner(n_estimators=100).fit(coded, y)
    rows = timed(WITH_A_MODEL, x.assign(y=y), tr.convert(fitted), tr.convert(other), fitted)
    print_table(["50,000 rows, 300 trees", "Function, s", "Command, s"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tr.TreeRulesWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for benchmark in (start, small, large, booster):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark()
