"""Converting models, against orbital and at growing sizes.

    python -m benchmarks.convert

Against orbital: each tool goes from one fitted scikit-learn pipeline to DuckDB SQL. Ours includes its
check against the live model, and both have exported a small model first, so imports are not timed.

Growth: XGBoost trees of depth 8, and scikit-learn's default forest, on 20,000 synthetic rows; the
smaller models are the first trees of the larger. Each step is timed once, in a process forked before any
model was made, so that it finds no cache and no freed memory. Memory is that process's growth to its
peak resident size, the step's input included.
`to_dot` draws one tree, and `to_html` stands for `to_markdown` too. Needs Linux.
"""

import copy
import multiprocessing
import os
import pickle
import re
import tempfile
import time
from functools import partial
from pathlib import Path

import orbital
import orbital.types
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from benchmarks.timing import best_time, print_table, synthetic
from treerules.model.bounds import bound
from treerules.util.allocation import bulk_allocation

EXPORTS = {
    "to_sql": tr.to_sql,
    "to_python": tr.to_python,
    "to_dot": partial(tr.to_dot, tree=1),
    "to_html": tr.to_html,
}


def with_treerules(pipeline):
    bound.cache_clear()  # so that a repeat spells its thresholds afresh
    return tr.to_sql(tr.convert(pipeline), dialect="duckdb")


def with_orbital(pipeline, columns):
    features = {name: orbital.types.DoubleColumnType() for name in columns}
    return orbital.export_sql("data", orbital.parse_pipeline(pipeline, features), dialect="duckdb")


def against_orbital():
    rows, labels = synthetic(5_000)
    _, values = synthetic(5_000, classes=0)
    models = {
        None: (DecisionTreeClassifier(max_depth=1), labels),
        "one tree of depth 6": (DecisionTreeClassifier(max_depth=6), labels),
        "forest, 30 trees of depth 6": (RandomForestClassifier(30, max_depth=6), labels),
        "boosting, 30 trees of depth 6": (
            GradientBoostingRegressor(n_estimators=30, max_depth=6, max_features=4),
            values,
        ),
    }
    for name, (model, target) in models.items():
        scaler = make_column_transformer((StandardScaler(), list(rows)))
        pipeline = make_pipeline(scaler, model.set_params(random_state=0)).fit(rows, target)
        ours = best_time(partial(with_treerules, pipeline), repeats=5)
        theirs = best_time(partial(with_orbital, pipeline, rows.columns), budget=3)
        if name:
            yield name, ours, theirs, theirs / ours


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measured(step, argument, result=None):
    """The seconds and megabytes that a step takes. Its argument and its result are kept in pickles."""
    before = kilobytes("VmRSS")
    with bulk_allocation():
        given = pickle.loads(argument.read_bytes())
    start = time.perf_counter()
    made = step(given)
    figures = time.perf_counter() - start, (kilobytes("VmHWM") - before) / 1000
    if result:
        result.write_bytes(pickle.dumps(made))
    return figures


def alone(*job):
    """`measured`, in a forked process."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            os.write(writing, pickle.dumps(measured(*job)))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        os.wait()
        return pickle.load(pipe)


def growing_models():
    rows, labels = synthetic(20_000)
    options = {"max_depth": 8, "eta": 0.01, "objective": "binary:logistic", "nthread": 1, "max_bin": 64}
    booster = xgboost.train(options, xgboost.DMatrix(rows, labels, nthread=1), 1_000)
    for trees in (100, 1_000):
        yield f"XGBoost, {trees:,} trees", booster[:trees]
    rows, labels = make_classification(20_000, n_informative=10, random_state=0)
    forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(rows, labels).set_params(n_jobs=None)
    for trees in (10, 100):
        part = copy.copy(forest)
        part.estimators_ = forest.estimators_[:trees]
        yield f"forest, {trees} trees", part


def growth(folder, unused_process):
    model_file, rules_file, path_file, text = (folder / name for name in ("model", "rules", "path", "text"))
    path_file.write_bytes(pickle.dumps(text))
    jobs = {
        "convert": (tr.convert, model_file, rules_file),
        "save": (partial(tr.save, path=text), rules_file),
        "load": (tr.load, path_file),
        **{name: (export, rules_file) for name, export in EXPORTS.items()},
    }
    for name, model in growing_models():
        model_file.write_bytes(pickle.dumps(model))
        figures = {step: unused_process.apply(alone, job) for step, job in jobs.items()}
        leaves = pickle.loads(rules_file.read_bytes()).size.rules
        yield name, leaves, *(f"{seconds:.2g} s, {mb:.0f} MB" for seconds, mb in figures.values())


def main():
    small = DecisionTreeClassifier(max_depth=2).fit(*synthetic(100))
    for export in EXPORTS.values():
        export(tr.parse(tr.to_text(small)))
    with (
        multiprocessing.get_context("fork").Pool(1) as unused_process,
        tempfile.TemporaryDirectory() as folder,
    ):
        print_table(["Model", "treerules (s)", "orbital (s)", "Times faster"], against_orbital())
        header = ["Model", "Leaves", "convert", "save", "load", *EXPORTS]
        print_table(header, growth(Path(folder), unused_process))


if __name__ == "__main__":
    main()
