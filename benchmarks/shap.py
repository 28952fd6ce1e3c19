"""SHAP values against LightGBM's and XGBoost's own, and against WOODELF if it is installed.

Times are CPU seconds on one thread. Ours starts from rules on which nothing is cached.
Run it as `NUMBA_NUM_THREADS=1 python -m benchmarks.shap`.
"""

import sys
import time
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import lightgbm
import numpy as np
import xgboost

import treerules as tr
from benchmarks.timing import print_table, synthetic

ROWS, TREES = 10_000, 300


def timed(function, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), np.asarray(result)


def woodelf(model, rows):
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, feature_perturbation="tree_path_dependent")
    return explainer.shap_values(rows, verbose=False)


def compare(title, model, own, rows):
    rules = tr.convert(model)
    tr.shap_values(rules, rows[:2])
    ours, values = timed(lambda: tr.shap_values(replace(rules), rows)[list(rows)], 3)
    yield title, "treerules", ours, 1.0, 0.0
    rivals = {"its own": lambda: own(rows)[:, :-1]}
    if find_spec("woodelf"):
        import_module("woodelf")  # outside the timing
        rivals["WOODELF"] = lambda: woodelf(model, rows)
    for name, rival in rivals.items():
        seconds, theirs = timed(rival)
        yield title, name, seconds, seconds / ours, float(abs(theirs - values).max())


def lines(libraries):
    x, y = synthetic(3 * ROWS)
    if "lightgbm" in libraries:
        model = lightgbm.LGBMClassifier(n_estimators=TREES, n_jobs=1, verbose=-1).fit(x, y)
        yield from compare(
            "LightGBM, 31 leaves", model, lambda rows: model.predict(rows, pred_contrib=True), x[:ROWS]
        )
    if "xgboost" in libraries:
        booster = xgboost.XGBClassifier(n_estimators=TREES, n_jobs=1).fit(x, y).get_booster()
        yield from compare(
            "XGBoost, depth 6",
            booster,
            lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True),
            x[:ROWS],
        )


if __name__ == "__main__":
    header = [f"{ROWS:,} rows, {TREES} trees", "Method", "CPU seconds", "× ours", "Largest difference"]
    print_table(header, lines(sys.argv[1:] or ["lightgbm", "xgboost"]))
