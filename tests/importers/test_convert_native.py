"""`native_answers` against the libraries' own calls."""

import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

import treerules as tr
from tests.converting import NUMBERS, as_categories, table, targets
from treerules.importers.native import native_answers
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for

FRAME, SIGNAL = table()
LABELS = targets(SIGNAL, "multi")


def test_columns_are_picked_by_name_and_refused_rows_are_set_aside():
    filled = FRAME[NUMBERS].fillna(0)
    model = GradientBoostingClassifier(n_estimators=3).fit(filled, LABELS == 1)
    rules = tr.convert(model, classes=["z", "a"])
    native = native_answers(model, FRAME.iloc[:, ::-1], rules)
    assert (native.answered == FRAME.gappy.notna()).all()
    complete = filled[native.answered]
    assert (native.probabilities[native.answered] == model.predict_proba(complete)[:, ::-1]).all()
    assert (native.predictions[native.answered] == np.where(model.predict(complete), "a", "z")).all()
    assert not native.differing(rules, expected_answers(rules, read_for(rules, FRAME))).any()


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_model_file_answers_on_a_table_file_where_its_library_is_installed(library, tmp_path, monkeypatch):
    frame = as_categories(FRAME[["income", "shop", "grade"]])
    path = tmp_path / "model.json"
    if library == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(frame, LABELS)
        model.save_model(path)
    else:
        model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(frame, LABELS)
        model.booster_.save_model(path)
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    rules = tr.convert(path, classes=["c", "a", "b"])
    for data in (tmp_path / "rows.csv", FRAME, frame):
        native = native_answers(path, data, rules)
        assert (native.probabilities == model.predict_proba(frame)[:, [1, 2, 0]]).all()
    monkeypatch.setitem(sys.modules, library, None)
    assert native_answers(path, frame, rules) is None


def test_a_sparse_matrix_reaches_the_model_as_it_is():
    matrix = sparse.csr_matrix(FRAME[["tenths", "signed"]].to_numpy())
    model = xgboost.XGBRegressor(n_estimators=5).fit(matrix, SIGNAL)
    rules = tr.convert(model.get_booster(), missing=0)
    assert (native_answers(model, matrix, rules).predictions == model.predict(matrix)).all()


def test_rules_show_which_columns_became_dummies():
    frame = FRAME[["income", "shop"]]
    model = DecisionTreeRegressor(max_depth=5).fit(pd.get_dummies(frame), SIGNAL)
    native = native_answers(model, frame, tr.convert(model, dummies=["shop"]))
    assert (native.predictions == model.predict(pd.get_dummies(frame))).all()
