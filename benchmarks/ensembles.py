"""Scoring a boosted ensemble: many rows, one record, and loading its file.

    python -m benchmarks.ensembles

The model is LightGBM's default, with 300 trees of 31 leaves, on 30 columns. LightGBM, tl2cgen (which
compiles it with gcc) and treerules run that very model. XGBoost and YDF each train one of the same size on
the same rows. Everyone gives probabilities, uses all cores for many rows, and gets the float64 values as a
frame or an array, whichever suits it. One record starts as a dict, and the peers get it on one thread.
Loading is timed in a process that has already scored once, and then as a whole new process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import tl2cgen
import treelite
import xgboost
import ydf
from sklearn.ensemble import RandomForestClassifier

import treerules as tr
from benchmarks.timing import best_time, print_table, synthetic

TREES, LEAVES, COLUMNS, ROWS = 300, 31, 30, 200_000
RECORDS = 200


def scorers(folder, frame, labels):
    """By library: a function of a table, given as a frame and as an array, and a function of a record."""
    light = lightgbm.LGBMClassifier(n_estimators=TREES, num_leaves=LEAVES, verbose=-1).fit(frame, labels)
    light.booster_.save_model(folder / "light.txt")
    tr.save(light, folder / "light.rules")
    rules = tr.load(folder / "light.rules")
    shape = {"n_estimators": TREES, "max_leaves": LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
    extreme = xgboost.XGBClassifier(**shape, learning_rate=0.1).fit(frame.to_numpy(), labels).get_booster()
    extreme_alone = extreme.copy()
    extreme_alone.set_param("nthread", 1)
    yggdrasil = ydf.GradientBoostedTreesLearner(
        label="y",
        num_trees=TREES,
        growing_strategy="BEST_FIRST_GLOBAL",
        max_num_nodes=LEAVES,
        max_depth=-1,
        early_stopping="NONE",
        validation_ratio=0.0,
    ).train(frame.assign(y=labels), verbose=0)
    library = str(folder / "compiled.so")
    imported = treelite.frontend.from_lightgbm(light.booster_)
    tl2cgen.export_lib(imported, "gcc", library, {"parallel_comp": 8, "quantize": 1})
    compiled, compiled_alone = tl2cgen.Predictor(library), tl2cgen.Predictor(library, nthread=1)

    def as_array(record):
        return np.array([[record[name] for name in names]])

    names = list(frame)
    return {
        "treerules": (lambda table, _: rules.predict_proba(table), rules.predict_proba),
        "YDF": (
            lambda table, _: yggdrasil.predict(table),
            lambda record: yggdrasil.predict(
                {name: np.array([record[name]]) for name in names}, num_threads=1
            ),
        ),
        "XGBoost": (
            lambda _, array: extreme.inplace_predict(array),
            lambda record: extreme_alone.inplace_predict(as_array(record)),
        ),
        "LightGBM": (
            lambda _, array: light.booster_.predict(array),
            lambda record: light.booster_.predict(as_array(record), num_threads=1),
        ),
        "tl2cgen": (
            lambda _, array: compiled.predict(tl2cgen.DMatrix(array)),
            lambda record: compiled_alone.predict(tl2cgen.DMatrix(as_array(record))),
        ),
    }


def scoring(functions):
    table, _ = synthetic(ROWS, COLUMNS, seed=1)
    array, records = np.ascontiguousarray(table.to_numpy()), table[:RECORDS].to_dict("records")
    ours = None
    for name, (of_table, of_record) in functions.items():
        of_table(table[:1000], array[:1000]), of_record(records[0])
        many = best_time(lambda of_table=of_table: of_table(table, array), repeats=7, budget=4)
        one = (
            best_time(lambda of_record=of_record: list(map(of_record, records)), repeats=15, budget=2)
            / RECORDS
        )
        ours = ours or (many, one)
        yield name, many, many / ours[0], one * 1e6, one / ours[1]


def loading(folder, frame, labels):
    deep = xgboost.XGBClassifier(n_estimators=940, max_depth=8, learning_rate=0.03).fit(frame, labels)
    tr.save(deep, folder / "deep.rules")
    tr.save(
        RandomForestClassifier(43, n_jobs=-1).fit(frame[:30_000], labels[:30_000]), folder / "forest.rules"
    )
    record = frame.iloc[0].to_dict()
    ours = f"import treerules as tr\nscore = lambda path: tr.load(path).predict_proba({record})"
    row = [list(record.values())]
    theirs = f"import lightgbm\nscore = lambda path: lightgbm.Booster(model_file=path).predict({row})"
    for title, name, program in (
        ("The same model", "light.rules", ours),
        ("The same model, by LightGBM", "light.txt", theirs),
        ("XGBoost, depth 8", "deep.rules", ours),
        ("scikit-learn's default forest", "forest.rules", ours),
    ):
        path, space = str(folder / name), {}
        exec(program, space)
        command = [sys.executable, "-c", f"{program}\nscore({path!r})"]
        leaves = tr.load(path).size.rules if name.endswith(".rules") else TREES * LEAVES
        warm = best_time(lambda space=space, path=path: space["score"](path), repeats=4)
        yield title, leaves, warm, best_time(lambda command=command: subprocess.run(command, check=True))


def main():
    frame, labels = synthetic(50_000, COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        functions = scorers(Path(name), frame, labels)
        print_table(
            ["Library", f"{ROWS:,} rows, s", "× ours", "One record, µs", "× ours"], scoring(functions)
        )
        print_table(
            ["Load and score a record", "Leaves", "Seconds", "New process, s"],
            loading(Path(name), frame, labels),
        )


if __name__ == "__main__":
    main()
