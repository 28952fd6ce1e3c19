"""The exported Python module against m2cgen's, from a raw record to an answer.

Both export the same scikit-learn model, and a record is a dict. m2cgen's `score` takes a list of numbers
and gives a list of shares, so it needs glue that looks up and one-hot encodes the values, and an argmax.
That is timed twice: as the usual list comprehension, and unrolled into one expression, the fastest there
is. Neither checks types or missing values, as our module does. Answers are checked against scikit-learn's.
Probabilities need no argmax. Import time is that of compiling and running the source; later imports read a
.pyc, also timed. Neither includes the first call, in which an ensemble builds its masks.
"""

import marshal
import sys
import time
from pathlib import Path

import m2cgen
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treerules as tr
from benchmarks.timing import best_time, print_table, synthetic

CREDIT = Path(__file__).parents[1] / "tests" / "data" / "credit.csv"
RECORDS = 1000


def loaded(code):
    """A module's names. Source goes through the form of a .pyc, as it does when it is imported."""
    if isinstance(code, str):
        code = marshal.loads(marshal.dumps(compile(code, "exported", "exec")))
    names = {"__name__": "exported"}
    exec(code, names)
    return names


def m2cgen_predictors(model, levels, numbers, labels):
    names = loaded(m2cgen.export_to_python(model)) | {"levels": levels, "numbers": numbers}
    usual = (
        "[row[name] == level for name, level in levels] + " * bool(levels) + "[row[name] for name in numbers]"
    )
    unrolled = [f"row[{name!r}] == {level!r}" for name, level in levels] + [
        f"row[{name!r}]" for name in numbers
    ]
    for values in (usual, f"[{', '.join(unrolled)}]"):
        answer = f"score({values})"
        if labels:
            names["classes"] = model.classes_.tolist()
            answer = f"shares = {answer}\n return classes[shares.index(max(shares))]"
        exec(f"def predict(row):\n {answer if 'return' in answer else f'return {answer}'}", names)
        yield names["predict"]


def compare(name, model, x, y):
    text = [column for column in x if not pd.api.types.is_numeric_dtype(x[column])]
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), text), remainder="passthrough")
    pipeline = make_pipeline(encoder, model).fit(x[RECORDS:], y[RECORDS:])
    levels = [(column, level) for column in text for level in sorted(set(x[column][RECORDS:]))]
    numbers = [column for column in x if column not in text]
    module, function = (
        loaded(tr.to_python(pipeline)),
        "predict_proba" if "probabilities" in name else "predict",
    )
    labels = hasattr(model, "classes_") and function == "predict"
    predictors = [module[function], *m2cgen_predictors(model, levels, numbers, labels)]
    records = x[:RECORDS].to_dict("records")
    assert list(map(module["predict"], records)) == pipeline.predict(x[:RECORDS]).tolist()
    times = [[best_time(lambda f=f: list(map(f, records)), 2) for f in predictors] for _ in range(3)]
    ours, usual, unrolled = (1e6 * min(column) / RECORDS for column in zip(*times, strict=True))
    return name, ours, usual, usual / ours, unrolled / ours


def single_records():
    credit = pd.read_csv(CREDIT).dropna()
    unpriced, price = credit.drop(columns="Price"), credit["Price"]
    tables = {
        "credit (13 mixed columns, 2 classes)": (credit.drop(columns="Status"), credit["Status"]),
        **{f"20 floats, {count} classes": synthetic(5000, classes=count) for count in (2, 5, 20)},
        "20 floats, regression": synthetic(5000, classes=0),
        "credit, regression": (unpriced, price),
        "20 floats, probabilities of 3 classes": synthetic(5000, classes=3),
        "credit, probabilities of 3 classes": (unpriced, pd.qcut(price, 3, labels=False)),
    }
    for title, (x, y) in tables.items():
        regression = "regression" in title
        tree = DecisionTreeRegressor if regression else DecisionTreeClassifier
        forest = RandomForestRegressor if regression else RandomForestClassifier
        yield compare(f"Tree of depth 8; {title}", tree(max_depth=8, random_state=0), x, y)
        model = forest(100, max_depth=6, max_features=4, random_state=0)
        yield compare(f"100 trees of depth 6; {title}", model, x, y)
    boosted = LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1)
    yield compare("LightGBM, 300 trees of 31 leaves; 30 floats", boosted, *synthetic(5000, 30, classes=0))


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def large_models():
    x, y = synthetic(20_000, classes=0)
    for name, trees, depth in (("400 trees of depth 6", 400, 6), ("3,000 stumps", 3000, 1)):
        options = {"max_depth": depth, "num_leaves": 2**depth, "min_child_samples": 2, "verbose": -1}
        model = LGBMRegressor(n_estimators=trees, n_jobs=1, **options).fit(x, y)
        exports = {
            "treerules": lambda model=model: tr.to_python(model),
            "treerules, NumPy": lambda model=model: tr.to_python(model, numpy=True),
            "m2cgen": lambda model=model: m2cgen.export_to_python(model),
        }
        for tool, export in exports.items():
            try:
                source, emit = timed(export)
                code, compiling = timed(lambda source=source: compile(source, "exported", "exec"))
            except RecursionError:
                yield name, tool, "RecursionError", "", "", ""
                continue
            saved = marshal.dumps(code)
            cached = best_time(lambda saved=saved: loaded(marshal.loads(saved)))
            yield name, tool, len(source.encode()) / 1e6, emit, compiling + cached, cached


def batches():
    x, y = synthetic(200_000)
    for name, model in (
        ("Tree of depth 8", DecisionTreeClassifier(max_depth=8, random_state=0)),
        ("100 trees of depth 6", RandomForestClassifier(100, max_depth=6, random_state=0)),
    ):
        predict = loaded(tr.to_python(model.fit(x[:5000], y[:5000]), numpy=True))["predict"]
        assert (predict(x) == model.predict(x)).all()
        yield name, *(1e6 * best_time(lambda f=f: f(x), 2) / len(x) for f in (predict, model.predict))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["records", "large", "batches"]
    if "records" in parts:
        print_table(
            ["One record", "treerules, µs", "m2cgen, µs", "Ratio", "Ratio, unrolled glue"], single_records()
        )
    if "large" in parts:
        print_table(["Model", "Export", "MB", "Emit, s", "First import, s", "Later, s"], large_models())
    if "batches" in parts:
        print_table(["200,000 rows", "NumPy module, µs a row", "scikit-learn, µs a row"], batches())
