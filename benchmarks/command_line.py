"""The command line against the equivalent pandas and scikit-learn script.

Each command is a fresh process, timed from start to exit with its caches warm; peak memory is its largest
resident size. Both sides grow an unpruned tree of depth 8. The script reads with `pandas.read_csv`, saves
with joblib, and encodes text as ordinal codes, which is its fastest way. One table has 20 floats of full
precision, the other 10 rounded numbers and 10 text columns. The long table is the second one ten times over.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.timing import mixed, print_table, synthetic

ROWS = 1_000_000
FIT = """
import joblib, pandas as pd
from sklearn.tree import DecisionTreeClassifier
x = pd.read_csv("data.csv")
y, model = x.pop("y"), DecisionTreeClassifier(max_depth=8)
if text := x.select_dtypes(exclude="number").columns.tolist():
    from sklearn import compose, pipeline, preprocessing
    encoder = compose.make_column_transformer((preprocessing.OrdinalEncoder(), text), remainder="passthrough")
    model = pipeline.make_pipeline(encoder, model)
joblib.dump(model.fit(x, y), "model.joblib")
"""
PREDICT = """
import joblib, pandas as pd
answers = joblib.load("model.joblib").predict(pd.read_csv("data.csv").drop(columns="y"))
pd.DataFrame({"prediction": answers}).to_csv("theirs.csv", index=False)
"""
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(*arguments, repeats=1):
    """The best seconds, and the peak memory in MiB."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-S", "-c", MEASURE, sys.executable, *arguments]
    runs = [subprocess.check_output(command, env=environment).split() for _ in range(repeats)]
    return min((float(seconds), float(memory)) for seconds, memory in runs)


def treerules(command, repeats):
    return run("-m", "treerules", *command.split(), repeats=repeats)


def tables():
    yield "20 floats", *synthetic(ROWS)
    yield "10 numbers, 10 text", *mixed(ROWS)


def commands(name, x, y):
    pl.from_pandas(x.assign(y=y)).write_csv("data.csv")
    fit = "fit data.csv --target y --max-depth 8 --prune none -o model.rules"
    for job, (ours, memory), (theirs, their_memory) in (
        ("fit", treerules(fit, 2), run("-c", FIT)),
        ("predict", treerules("predict model.rules data.csv -o ours.csv", 4), run("-c", PREDICT, repeats=3)),
    ):
        yield f"{job}, {name}", ours, theirs, theirs / ours, round(memory), round(their_memory)


def long_table():
    header, rows = Path("data.csv").read_bytes().split(b"\n", 1)
    with open("long.csv", "wb") as file:
        file.writelines([header + b"\n", *[rows] * 10])
    for count, path in ((ROWS, "data.csv"), (10 * ROWS, "long.csv")):
        seconds, memory = treerules(f"predict model.rules {path} -o ours.csv", 1)
        yield count, round(os.path.getsize(path) / 1e6), seconds, round(memory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print_table(
            ["1,000,000-row CSV", "treerules, s", "Script, s", "Ratio", "treerules, MiB", "Script, MiB"],
            (row for table in tables() for row in commands(*table)),
        )
        print_table(["`treerules predict`: rows", "MB", "Seconds", "Peak MiB"], long_table())
