"""Given a fitted model, `verify` and `diff` ask the model itself, and every function takes `data`."""

import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from treerules.targets.text.writer import rules_hash

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 60, (600, 3)) / 10 + 100, columns=["a", "b", "c"]).astype("float32")
Y = (X["a"] + X["b"] + RNG.normal(size=600) > 206).astype(int)
SPARSE = sparse.csr_matrix(X.where(X > 103, 0))


@pytest.fixture(scope="module")
def pipeline():
    """XGBoost's thresholds lie on values of the data, where the scaler's float32 rounding matters."""
    return make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=10, max_depth=3)).fit(X, Y)


@pytest.fixture(scope="module")
def as_if_float64(pipeline):
    rules = tr.convert(pipeline, data=X.astype("float64"))
    assert (rules.predict(X) != pipeline.predict(X)).any()
    return rules


def test_exports_for_the_wrong_input_type_fail(pipeline, as_if_float64, tmp_path):
    files = [tmp_path / name for name in ("right.sql", "wrong.sql", "wrong.rules")]
    files[0].write_text(tr.to_sql(pipeline, data=X))
    files[1].write_text(tr.to_sql(as_if_float64))
    tr.save(as_if_float64, files[2])
    right, *wrong = tr.verify(pipeline, X, files=files).checks
    flipped = set(np.flatnonzero(as_if_float64.predict(X) != pipeline.predict(X)) + 1)
    assert right.ok
    for check in wrong:
        assert {
            m.row for m in check.mismatches if "rows" not in m.table and m.output == "prediction"
        } == flipped


def test_diff_counts_the_rows_that_flip_against_the_model(pipeline, as_if_float64):
    found = tr.diff(pipeline, as_if_float64, X)
    assert not found.same and found.flipped == (as_if_float64.predict(X) != pipeline.predict(X)).sum()
    right = tr.diff(pipeline, tr.convert(pipeline, data=X), X)
    assert right.same and right.proved and right.flipped == 0


def test_a_wrong_conversion_is_not_compared_with_itself(pipeline, as_if_float64, monkeypatch):
    monkeypatch.setattr("treerules.api.models.as_rules", lambda model, data: as_if_float64)
    result = tr.verify(pipeline, X)
    assert not any(check.ok for check in [*result.checks, result.evaluator])
    assert "The rules differ from the model on" in str(result)
    found = tr.diff(pipeline, as_if_float64, X)
    assert not found.same and not found.proved
    assert found.flipped == (as_if_float64.predict(X) != pipeline.predict(X)).sum()


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (RandomForestRegressor(3, max_depth=3), X.to_numpy()),
        (GradientBoostingClassifier(n_estimators=3), X),
        (lightgbm.LGBMClassifier(n_estimators=3, verbose=-1), X),
        (xgboost.XGBRegressor(n_estimators=3), X),
        (DecisionTreeClassifier(max_depth=3), SPARSE),
        (xgboost.XGBClassifier(n_estimators=3), SPARSE),
    ],
)
def test_the_model_is_asked_about_the_rows_as_given(model, data, monkeypatch):
    model.fit(data, Y)
    asked, predict = [], type(model).predict
    monkeypatch.setattr(
        type(model), "predict", lambda self, rows, **more: asked.append(rows) or predict(self, rows, **more)
    )
    result = tr.verify(model, data)
    assert result.ok and result.data_rows == 600 and "model's own predict" in str(result)
    assert asked[-1].shape == data.shape and type(asked[-1]) is type(data)
    assert str(getattr(asked[-1], "dtype", None) or asked[-1].dtypes.iloc[0]) == "float32"


def test_diff_reads_a_sparse_matrix_as_the_models_do():
    booster = xgboost.XGBClassifier(n_estimators=3).fit(SPARSE, Y)
    found = tr.diff(booster, tr.convert(booster, data=SPARSE), SPARSE)
    assert found.same and found.proved
    rules, tree = tr.convert(booster), DecisionTreeClassifier(max_depth=2).fit(SPARSE, Y)
    assert tr.diff(booster, rules, SPARSE).flipped == 0
    assert tr.diff(tree, rules, SPARSE).flipped == (tree.predict(SPARSE) != booster.predict(SPARSE)).sum()
    assert tr.verify(rules, SPARSE)


def test_notes_say_where_the_model_was_not_asked(tmp_path, monkeypatch):
    jobs = pd.DataFrame({"job": ["a", "b"] * 5})
    strict = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(jobs, [0, 1] * 5)
    assert "since no data was given" in str(tr.verify(strict))
    assert "refuses 1 row of the data" in str(tr.diff(strict, strict, pd.DataFrame({"job": ["a", "new"]})))
    lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(X, Y).booster_.save_model(tmp_path / "m.txt")
    assert "model's own predict" in str(tr.verify(tmp_path / "m.txt", X))
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "no installed library" in str(tr.verify(tmp_path / "m.txt", X))


def test_the_commands_take_a_model_file(cli, tmp_path):
    model = DecisionTreeClassifier(max_depth=2).fit(X, Y)
    joblib.dump(model, tmp_path / "m.pkl")
    tr.save(tr.parse("target y: 0, 1 else 0"), tmp_path / "never.txt")
    refused = cli("verify", "m.pkl")
    assert refused.returncode == 2 and "--allow-pickle" in refused.stderr
    passed = cli("verify", "m.pkl", "--allow-pickle", "--data", "-", stdin=X.to_csv(index=False))
    assert passed.returncode == 0 and "600 data rows" in passed.stdout and "own predict" in passed.stdout
    X.to_parquet(tmp_path / "x.parquet")
    found = cli("diff", "m.pkl", "never.txt", "--allow-pickle", "--data", "x.parquet")
    assert found.returncode == 1 and f"{model.predict(X).sum()} of 600 rows flip" in found.stdout


@pytest.mark.usefixtures("short_search")
def test_every_function_converts_for_the_data(pipeline, tmp_path):
    rules, labelled = tr.convert(pipeline, data=X), X.assign(y=Y)
    for function in (tr.to_text, tr.to_sql, tr.to_python, tr.check):
        assert function(pipeline, data=X) == function(rules)
    assert tr.to_frame(pipeline, data=X).equals(tr.to_frame(rules))
    tr.save(pipeline, tmp_path / "m.rules", data=X)
    assert tr.load(tmp_path / "m.rules") == rules
    for function in (tr.to_dot, tr.to_markdown):
        assert rules_hash(rules) in function(pipeline, data=labelled, target="y")
    assert [one.prediction for one in tr.explain(pipeline, X)] == pipeline.predict(X).tolist()
    assert tr.evaluate(pipeline, labelled, "y").accuracy == pytest.approx(pipeline.score(X, Y))
    assert tr.importances(pipeline, labelled, target="y").equals(tr.importances(rules, labelled, target="y"))
    assert (tr.simplify(pipeline, labelled, target="y").predict(X) == pipeline.predict(X)).all()
    assert tr.compact(pipeline, X) == tr.compact(rules, X)


def test_a_model_without_names_finds_its_columns_beside_the_target():
    model = DecisionTreeClassifier(max_depth=2).fit(X.to_numpy(), Y)
    by_position = X.set_axis(["x0", "x1", "x2"], axis=1).assign(id=range(600), y=Y)
    for data in (X.assign(y=Y), by_position, np.column_stack([X, Y])):
        assert tr.evaluate(model, data, "y").accuracy == pytest.approx(model.score(X.to_numpy(), Y))
