"""Small inputs of the kinds that have made other exporters give a wrong answer or crash."""

import html
import math
import re
import shutil
import sqlite3

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treerules as tr
from tests.agreement import assert_exports_agree
from tests.converting import assert_converts
from tests.python_exports import module_of
from tests.seeds import seeds
from treerules.model.conditions import Ranges

LGB = {"n_estimators": 3, "n_jobs": 1, "verbose": -1, "min_child_samples": 1, "min_data_in_bin": 1}
LGB_CATEGORIES = LGB | {"min_data_per_group": 1, "cat_smooth": 0}
XGB = {"n_estimators": 3, "n_jobs": 1, "min_child_weight": 0}
REGRESSORS = [
    DecisionTreeRegressor(),
    ensemble.ExtraTreesRegressor(2, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=2),
    ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1),
    xgb.XGBRegressor(**XGB),
    lgb.LGBMRegressor(**LGB),
]
each_regressor = pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)


def column(values):
    return pd.DataFrame({"x": np.array(values, float)})


def assert_scores(model, rows):
    """The same values on exactly these rows, through every export."""
    rules = tr.convert(model)
    np.testing.assert_allclose(rules.predict(rows), model.predict(rows), rtol=1e-6, atol=1e-7)
    assert_exports_agree(rules, rows)
    return rules


def in_sqlite(rules, frame):
    connection = sqlite3.connect(":memory:")
    frame.to_sql("data", connection, index=False)
    return pd.read_sql(tr.to_sql(rules, "sqlite", probabilities=rules.is_classifier), connection)


def test_lightgbm_without_missing_values_in_training_takes_nan_for_zero():
    x = np.arange(-9, 0)
    rules = assert_scores(lgb.LGBMRegressor(**LGB).fit(column(x), x), column([np.nan, 0, -9]))
    missing, zero, lowest = rules.predict(column([np.nan, 0, -9]))
    assert missing == zero > lowest


def test_lightgbm_zero_as_missing():
    x = np.arange(-3, 4).repeat(5)
    model = lgb.LGBMRegressor(**LGB, zero_as_missing=True).fit(column(x), 10.0 * np.isin(x, [0, 3]))
    rules = assert_scores(model, column([0, -0.0, np.nan, 1e-36, -1e-36, 1e-34, *x]))
    assert len(set(rules.predict(column([0, -0.0, np.nan, 3])))) == 1


def test_lightgbm_code_zero_is_not_missing():
    x = np.arange(3).repeat(20)
    model = lgb.LGBMRegressor(**LGB_CATEGORIES).fit(column(x), 5.0 * (x == 0), categorical_feature=["x"])
    rules = assert_scores(model, column([np.nan, 0, 1, 2, 3, -1, -0.5, 0.5]))
    assert len(set(rules.predict(column([np.nan, 0])))) == 2


def test_xgboost_fitted_on_a_sparse_one_hot_matrix():
    dense = np.eye(3)[np.arange(60) % 3]
    model = xgb.XGBRegressor(**XGB).fit(scipy.sparse.csr_array(dense), dense @ [1, 5, 9])
    colours = ["red", "green", "blue"]
    rules = tr.convert(model, features=colours)
    assert "or missing" in tr.to_text(rules, flat=True) and "sparse matrix leaves out is missing" in str(
        rules
    )
    for rows in (dense, np.where(dense == 0, np.nan, dense)):
        np.testing.assert_allclose(rules.predict(rows), model.predict(rows), rtol=1e-6)
    as_sparse = tr.convert(model.get_booster(), missing=0)
    np.testing.assert_allclose(
        as_sparse.predict(dense), model.predict(scipy.sparse.csr_array(dense)), rtol=1e-6
    )


@each_regressor
@pytest.mark.parametrize(
    "x", [np.arange(1, 10) / 10, [2, 4], np.arange(-6, 7)], ids=["tenths", "stump", "integers"]
)
def test_values_on_and_beside_each_threshold(model, x):
    x = np.repeat(x, 2).astype(float)
    model.fit(column(x), np.unique(x, return_inverse=True)[1] % 2)
    marks = np.concatenate([x, (x[1:] + x[:-1]) / 2, (x[1:].astype("f4") / 2.0 + x[:-1].astype("f4") / 2.0)])
    near = [
        np.nextafter(marks.astype(kind), kind(way)) for kind in (np.float32, np.float64) for way in (-9, 9)
    ]
    assert_scores(model, column(np.concatenate([marks, marks.astype("f4"), *near])))
    assert_converts(model, column(x), tolerance=1e-6, exports=False)


def test_printed_thresholds_agree_on_every_integer():
    rows = column(np.arange(-6, 7))
    model = DecisionTreeClassifier().fit(column([-3, -2, 2, 4]), ["low", "middle", "middle", "high"])
    text = str(tr.convert(model))
    assert "-2.5" in text and re.search(r"x (<=|>) 3\b(?!\.)", text)
    assert tr.simplify(tr.parse(text)).predict(rows).tolist() == model.predict(rows).tolist()


def test_base_scores_pass_through_their_link():
    rows, y = column(np.arange(100)), np.arange(100) >= 70
    options = XGB | {"max_depth": 1, "base_score": 0.15}
    logistic = xgb.XGBClassifier(**options).fit(rows, y)
    found = in_sqlite(tr.convert(logistic), rows)
    np.testing.assert_allclose(
        found[["probability_0", "probability_1"]], logistic.predict_proba(rows), atol=1e-6
    )
    poisson = xgb.XGBRegressor(**options, objective="count:poisson").fit(rows, 3 * y)
    np.testing.assert_allclose(
        in_sqlite(tr.convert(poisson), rows).prediction, poisson.predict(rows), atol=1e-6
    )


def test_an_estimated_base_score_live_and_saved(tmp_path):
    rows = column(np.arange(100))
    model = xgb.XGBClassifier(n_jobs=1).fit(rows, np.arange(100) >= 90)
    model.save_model(tmp_path / "model.json")
    for source in (model, tmp_path / "model.json"):
        np.testing.assert_allclose(
            tr.convert(source).predict_proba(rows), model.predict_proba(rows), atol=1e-6
        )


def test_both_probabilities_of_one_boosted_stump():
    rows = column(np.arange(20))
    model = ensemble.GradientBoostingClassifier(n_estimators=1, max_depth=1).fit(rows, np.arange(20) > 14)
    shares = in_sqlite(tr.convert(model), rows).filter(like="probability")
    np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-12)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


CATEGORICAL = [
    xgb.XGBRegressor(**XGB, enable_categorical=True),
    lgb.LGBMRegressor(**LGB_CATEGORIES),
    ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=1),
]


@pytest.mark.parametrize("model", CATEGORICAL, ids=lambda model: type(model).__name__)
def test_forty_shops_in_no_order_show_by_name(model):
    shops = [f"shop {number * 7 % 40}" for number in range(40)]
    frame = pd.DataFrame({"shop": pd.Categorical(shops * 12, shops)})
    model.fit(frame, 10.0 * (np.arange(480) % 40 % 3 == 0))
    first = next(assert_converts(model, frame, tolerance=1e-5).conditions())
    assert first.values in (set(shops[::3]), set(shops) - set(shops[::3]))


@pytest.mark.parametrize(
    "model",
    [*CATEGORICAL[1:], make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor())],
)
def test_a_new_size_before_and_after_simplifying(model):
    model.fit(pd.DataFrame({"size": pd.Categorical(list("SML") * 20)}), [5, 0, 0] * 20)
    rows = pd.DataFrame({"size": pd.Categorical(["S", "M", "L", "XL"])})
    np.testing.assert_allclose(tr.simplify(assert_scores(model, rows)).predict(rows), model.predict(rows))


@pytest.mark.parametrize(("trees", "depth"), [(200, 1), (1200, 1), (3000, 1), (400, 6)])
def test_many_trees(trees, depth):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    model = lgb.LGBMClassifier(**LGB | {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.005})
    rules = tr.convert(model.fit(frame, rng.random(60) < 0.5))
    assert len(rules.lists) == trees
    module = module_of(rules)
    found = [list(module.predict_proba(row).values()) for row in frame.to_dict("records")]
    np.testing.assert_allclose(found, model.predict_proba(frame), atol=1e-9)
    if depth == 1 and trees <= 1200:
        assert_exports_agree(rules, frame)
        plain, with_shares = (tr.to_sql(rules, "duckdb", probabilities=asked) for asked in (False, True))
        assert len(with_shares) < len(plain) + 1000


def test_a_path_prints_as_one_interval():
    ages = np.arange(100)
    labels = np.select([ages < 18, ages < 40, ages < 60], [0, 1, 2], 3)
    weights = np.select([ages >= 60, ages >= 40], [1000, 100], 1)
    rules = tr.convert(DecisionTreeClassifier().fit(pd.DataFrame({"age": ages}), labels, weights))
    assert "if 17.5 < age <= 39.5 " in str(rules).replace("(", "")


def test_simplifying_keeps_the_probabilities_of_leaves_with_one_label():
    rows = column([0, 1])
    model = DecisionTreeClassifier().fit(column([0] * 50 + [1] * 50), [1] + [0] * 49 + [1] * 20 + [0] * 30)
    assert tr.convert(model).predict_proba(rows)[:, 1].tolist() == [0.02, 0.4]
    assert not tr.simplify(tr.convert(model)).has_probabilities
    kept = tr.simplify(tr.convert(model), keep="probabilities")
    assert kept.predict_proba(rows)[:, 1].tolist() == [0.02, 0.4]


def test_awkward_text_stays_text():
    levels = ["Paris, TX", "a:b", "x and y", ""]
    frame = pd.DataFrame({"a<b>": levels * 3})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(
        frame, ["R&D", "<=50K", "c", "d"] * 3
    )
    assert assert_converts(model, frame).features[0].levels == tuple(sorted(levels))
    if not shutil.which("dot"):
        pytest.skip("Graphviz's dot is not installed")
    visible = html.unescape(re.sub("<[^>]*>", "", tr.to_svg(model)))
    assert all(text in visible for text in ("R&D", "<=50K", "a<b>"))


def test_a_forest_averages_and_does_not_vote():
    forest = ensemble.RandomForestClassifier(3).fit(column([0, 0]), ["A", "B"])
    for member, share in zip(forest.estimators_, (0.55, 0.55, 0.05), strict=True):
        member.tree_.value[0, 0] = share, 1 - share
    assert assert_converts(forest, column([0, 1])).predict(column([0])).tolist() == ["B"]


@pytest.mark.parametrize("y", [list("aabbab"), list("aaaaaa")], ids=["two classes", "one class"])
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), ensemble.RandomForestClassifier(2, random_state=0)]
)
def test_six_rows_in_every_format(model, y):
    rules = assert_converts(model.fit(column(range(6)), y), column(range(6)))
    for export in (tr.to_text, tr.to_sql, tr.to_python, tr.to_dot, tr.to_markdown, tr.to_html):
        assert export(model) == export(rules)


def test_names_in_other_scripts_under_an_ascii_locale(cli, tmp_path):
    frame = pd.DataFrame({"收入": np.arange(40.0), "größe": np.arange(40.0) % 5})
    model = xgb.XGBClassifier(**XGB).fit(frame, (frame.收入 > 9) & (frame.größe > 1))
    model.save_model(tmp_path / "model.json")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for name, export in {
        "m.rules": tr.to_text,
        "m.sql": tr.to_sql,
        "m.py": tr.to_python,
        "m.dot": tr.to_dot,
    }.items():
        assert cli("convert", "model.json", "-o", name, env=ascii_locale).returncode == 0
        assert (tmp_path / name).read_text("utf-8") == export(model)
    assert list(tr.load(tmp_path / "m.rules").schema) == ["收入", "größe"]


@pytest.mark.parametrize(
    "model", [REGRESSORS[index] for index in (0, 3, 5)], ids=lambda model: type(model).__name__
)
def test_an_infinite_threshold_is_a_test_for_missing(model):
    rows = column([-1, 0, 3, np.nan, np.nan, np.nan])
    rules = assert_scores(model.fit(rows, [0, 0, 0, 1, 1, 1]), rows)
    assert next(rules.conditions()) == Ranges("x", False, (), True)
    assert "x is missing" in str(rules) and "inf" not in str(rules)


def test_python_from_many_small_untidy_tables():
    for seed in seeds(200):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"n": rng.choice([0.1, 2, math.nan], 8), "same": 1.0, "gaps": math.nan})
        frame["flag"] = rng.random(8) < 0.5
        model = DecisionTreeClassifier(random_state=0).fit(frame, rng.choice(["a", "b", "c"], 8))
        module = module_of(model)
        assert list(map(module.predict, frame.to_dict("records"))) == model.predict(frame).tolist()


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), lgb.LGBMClassifier(**LGB)])
@pytest.mark.parametrize("seed", [0, 1])
def test_classes_are_sorted_whatever_order_they_came_in(model, seed):
    x = np.arange(30) % 3 if seed == 0 else np.random.default_rng(seed).permutation(np.arange(30) % 3)
    model.fit(column(x), np.array(["pear", "apple", "fig"])[x])
    assert assert_converts(model, column(x)).classes == ["apple", "fig", "pear"]


def test_a_weighted_bootstrap_forest_keeps_rows_apart_from_weights():
    rows = column(np.arange(60))
    forest = ensemble.RandomForestClassifier(3, max_depth=2, class_weight={0: 1, 1: 4.5}, random_state=0)
    rules = assert_converts(forest.fit(rows, (np.arange(60) % 7 < 2).astype(int)), rows)
    for block, member in zip(rules.lists, forest.estimators_, strict=True):
        supports = [leaf.support for leaf in block.leaves()]
        assert sum(support.rows for support in supports) == member.tree_.n_node_samples[0] < 60
        assert sum(support.mass for support in supports) == pytest.approx(
            member.tree_.weighted_n_node_samples[0]
        )


def test_a_very_deep_tree():
    rows = column(np.arange(1500))
    model = DecisionTreeClassifier().fit(rows, np.arange(1500) % 2)
    assert model.get_depth() > 1400
    assert tr.convert(model).predict(rows).tolist() == model.predict(rows).tolist()
