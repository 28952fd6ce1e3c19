"""XGBoost and LightGBM, live and saved, against their own predictions."""

import json
import subprocess
import sys
from types import SimpleNamespace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import treerules as tr
from tests.converting import NUMBERS, TEXTS, as_categories, assert_converts, table, targets

pytestmark = pytest.mark.filterwarnings("ignore:.*booster=dart")

XGB = {"n_estimators": 4, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
LGB = {"n_estimators": 4, "num_leaves": 12, "n_jobs": 1, "verbose": -1, "min_child_samples": 5}
LGB |= {"min_data_per_group": 5, "cat_smooth": 1}
NATIVE_LGB = {"num_threads": 1, "verbose": -1, "num_leaves": 8, "min_data_per_group": 5}


def fitted(model, task, seed=0, **options):
    frame, signal = table(seed)
    frame = as_categories(frame)
    return model.fit(frame, targets(signal, task), **options), frame


def predicting(booster, **options):
    """An XGBoost Booster behind a predict() that takes frames."""
    return SimpleNamespace(
        predict=lambda rows: booster.predict(xgb.DMatrix(rows, enable_categorical=True, **options))
    )


@pytest.mark.parametrize(
    ("kind", "task", "options"),
    [
        (xgb.XGBClassifier, "binary", {}),
        (xgb.XGBClassifier, "binary", {"objective": "binary:hinge", "max_cat_to_onehot": 20}),
        (xgb.XGBClassifier, "binary", {"booster": "dart", "rate_drop": 0.5, "n_estimators": 8}),
        (xgb.XGBClassifier, "multi", {"grow_policy": "lossguide", "max_leaves": 9}),
        (
            xgb.XGBClassifier,
            "multi",
            {"objective": "multi:softmax", "num_parallel_tree": 2, "subsample": 0.7},
        ),
        (xgb.XGBRFClassifier, "multi", {}),
        (xgb.XGBRFRegressor, "number", {}),
        (xgb.XGBRegressor, "number", {"tree_method": "approx"}),
        (xgb.XGBRegressor, "number", {"objective": "reg:squaredlogerror"}),
        (xgb.XGBRegressor, "number", {"objective": "reg:absoluteerror"}),
        (xgb.XGBRegressor, "number", {"objective": "reg:pseudohubererror", "base_score": 4}),
        (xgb.XGBRegressor, "number", {"objective": "reg:quantileerror", "quantile_alpha": 0.3}),
        (xgb.XGBRegressor, "number", {"objective": "count:poisson"}),
        (xgb.XGBRegressor, "number", {"objective": "reg:gamma"}),
        (xgb.XGBRegressor, "number", {"objective": "reg:tweedie"}),
        (xgb.XGBRegressor, "number", {"objective": "survival:cox"}),
        (xgb.XGBRegressor, "share", {"objective": "reg:logistic"}),
        (xgb.XGBRegressor, "binary", {"objective": "binary:logistic"}),
        (xgb.XGBRegressor, "binary", {"objective": "binary:logitraw", "base_score": 0.3}),
    ],
)
def test_xgboost_wrappers_live_and_saved(kind, task, options, tmp_path):
    model, frame = fitted(kind(**XGB | options), task)
    rules = assert_converts(model, frame, tolerance=1e-5)
    for name in ("model.json", "model.ubj"):
        model.save_model(tmp_path / name)
        assert tr.convert(tmp_path / name) == rules


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {"objective": "binary:logistic"}),
        ("multi", {"objective": "multi:softprob", "num_class": 3}),
        ("binary", {"objective": "multi:softprob", "num_class": 2}),
        ("multi", {"objective": "rank:ndcg"}),
        ("number", {"objective": "survival:aft"}),
    ],
)
def test_xgboost_boosters(task, options):
    frame, signal = table(1)
    frame, y = as_categories(frame), targets(signal, task)
    matrix = xgb.DMatrix(frame, y, enable_categorical=True, label_lower_bound=y, label_upper_bound=y)
    booster = xgb.train({"max_depth": 3, "nthread": 1, **options}, matrix, 3)
    assert_converts(predicting(booster), frame, rules=tr.convert(booster), tolerance=1e-5)


def test_xgboost_with_pruned_nodes_and_labels_for_output():
    frame, signal = table()
    frame = frame[NUMBERS]
    options = {"tree_method": "exact", "gamma": 3, "objective": "multi:softmax", "num_class": 3, "nthread": 1}
    booster = xgb.train(options, xgb.DMatrix(frame, targets(signal, "multi")), 3)
    assert b'"num_deleted":"0"' not in booster.save_raw("json").split(b'"id":1')[0]
    assert tr.convert(booster).predict(frame).tolist() == booster.predict(xgb.DMatrix(frame)).tolist()


@pytest.mark.parametrize("missing", [-999.0, 0.0, 0.1])
def test_xgboost_marker_for_missing(missing, tmp_path):
    frame, signal = table()
    frame = frame[NUMBERS].fillna(missing)
    model = xgb.XGBRegressor(**XGB, missing=missing).fit(frame, signal)
    rules = assert_converts(model, frame, tolerance=1e-5)
    model.save_model(tmp_path / "model.json")
    assert tr.convert(tmp_path / "model.json", missing=missing) == rules
    assert tr.convert(model.get_booster(), missing=missing) == rules


def test_xgboost_category_codes():
    frame, signal = table()
    frame = frame[["tenths", "signed"]] + [0, 3]
    model = xgb.XGBRegressor(**XGB, feature_types=["q", "c"]).fit(frame.to_numpy(), signal)
    assert_converts(model, frame, prepare=lambda rows: rows.to_numpy(), tolerance=1e-5, features=list(frame))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_xgboost_integer_categories(dtype, tmp_path):
    extreme = min(np.iinfo(dtype).max, 2**40)
    frame = pd.DataFrame({"n": pd.Categorical(np.array([extreme, 3, 20] * 20, dtype))})
    model = xgb.XGBRegressor(**XGB).fit(frame, [5, 1, 3] * 20)
    rules = tr.convert(model)
    np.testing.assert_allclose(rules.predict(frame), model.predict(frame), rtol=1e-5)
    model.save_model(tmp_path / "model.ubj")
    assert tr.convert(tmp_path / "model.ubj") == rules


def test_xgboost_early_stopping(tmp_path):
    held_out, signal = table(9)
    stopping = {"n_estimators": 50, "early_stopping_rounds": 3, "learning_rate": 0.9, "num_parallel_tree": 2}
    held_out = held_out[NUMBERS], targets(signal, "multi")
    frame, signal = table()
    frame = frame[NUMBERS]
    model = xgb.XGBClassifier(**XGB | stopping)
    model.fit(frame, targets(signal, "multi"), eval_set=[held_out], verbose=False)
    rules = assert_converts(model, frame, tolerance=1e-5, exports=False)
    booster = model.get_booster()
    whole = assert_converts(
        predicting(booster), frame, rules=tr.convert(booster), tolerance=1e-5, exports=False
    )
    assert len(whole.lists) == len(rules.lists) + 3 * 3 * 2
    assert "every round" in str(whole)
    for saver, expected in ((model, rules), (booster, whole)):
        saver.save_model(tmp_path / "model.json")
        assert tr.convert(tmp_path / "model.json") == expected


def test_xgboost_names_that_are_not_ascii_are_right_or_refused():
    frame = pd.DataFrame({"town": pd.Categorical(["Zürich", "Bern", "北京"] * 20)})
    model = xgb.XGBRegressor(**XGB).fit(frame, [5, 1, 3] * 20)
    if json.loads(model.get_booster().save_raw("json"))["version"] < [3, 4]:
        with pytest.raises(tr.TreeRulesError, match="corrupt names"):
            tr.convert(model)
    else:
        assert set(assert_converts(model, frame, tolerance=1e-5).features[0].levels) == set(frame.town)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {}),
        ("binary", {"sigmoid": 0.7, "zero_as_missing": True}),
        ("binary", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("binary", {"objective": "cross_entropy", "use_missing": False}),
        ("binary", {"objective": "multiclass", "num_class": 2}),
        ("multi", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("multi", {"objective": "multiclassova", "sigmoid": 2}),
        ("multi", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("number", {"reg_sqrt": True}),
        ("number", {"boosting_type": "rf", "colsample_bytree": 0.6, "objective": "poisson"}),
        ("number", {"min_child_samples": 1000}),
        *(
            ("number", {"objective": name})
            for name in ("l1", "huber", "fair", "quantile", "mape", "gamma", "tweedie")
        ),
        ("share", {"objective": "cross_entropy"}),
        ("share", {"objective": "cross_entropy_lambda"}),
    ],
)
def test_lightgbm_wrappers_boosters_and_files(task, options, tmp_path):
    kind = lgb.LGBMClassifier if task in ("binary", "multi") else lgb.LGBMRegressor
    model, frame = fitted(kind(**LGB | options), task)
    rules = assert_converts(model, frame)
    model.booster_.save_model(tmp_path / "model.txt")
    saved = assert_converts(model.booster_, frame, rules=tr.convert(tmp_path / "model.txt"), exports=False)
    assert saved == tr.convert(model.booster_)
    assert saved.lists == rules.lists
    (tmp_path / "dump.json").write_text(json.dumps(model.booster_.dump_model()))
    assert tr.convert(tmp_path / "dump.json") == saved


def test_lightgbm_ranker_and_early_stopping():
    frame, signal = table()
    frame = frame[NUMBERS]
    assert_converts(lgb.LGBMRanker(**LGB).fit(frame, targets(signal, "multi"), group=[100, 200]), frame)
    booster = lgb.train(
        NATIVE_LGB | {"learning_rate": 0.9},
        lgb.Dataset(frame[:200], signal[:200]),
        valid_sets=[lgb.Dataset(frame[200:], signal[200:])],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert len(assert_converts(booster, frame).lists) == booster.best_iteration < booster.num_trees()


def test_lightgbm_category_codes_read_as_sets():
    frame, signal = table()
    frame = frame[["tenths", "signed"]] + [0, 3]
    model = lgb.LGBMRegressor(**LGB).fit(frame, signal, categorical_feature=["signed"])
    rules = assert_converts(model, frame)
    assert rules.schema["signed"].kind == "truncated"
    assert "signed in {" in str(rules)


def test_lightgbm_categories_with_codes_named_by_hand():
    frame, signal = table()
    frame = as_categories(frame[["signed", "job", "tenths"]]).assign(
        signed=lambda rows: 10 * (rows.signed + 3)
    )
    model = lgb.LGBMRegressor(**LGB).fit(frame, signal, categorical_feature=["signed", "job"])
    assert [feature.kind for feature in assert_converts(model, frame).features] == [
        "truncated",
        "text",
        "number",
    ]


def test_lightgbm_ordered_categories_are_placed_or_need_data():
    frame, signal = table()
    frame = as_categories(frame.drop(columns="owner"))
    frame["shop"] = frame.shop.cat.as_ordered()
    assert_converts(lgb.LGBMRegressor(**LGB).fit(frame, signal), frame)
    frame["children"] = frame.signed.abs()
    model = lgb.LGBMRegressor(**LGB).fit(frame, signal)
    with pytest.raises(tr.TreeRulesError, match="which columns its category names belong to"):
        tr.convert(model)
    assert_converts(model, frame, data=frame)


@pytest.mark.parametrize("saved", [False, True])
def test_lightgbm_categories_left_out_of_categorical_feature_need_data(saved, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": pd.Categorical(rng.choice([10, 20, 30, 40], 500)), "zone": rng.integers(0, 4, 500)}
    )
    model = lgb.LGBMRegressor(**LGB).fit(
        frame, frame["size"].cat.codes + frame.zone % 2, categorical_feature=["zone"]
    )
    model.booster_.save_model(tmp_path / "model.txt")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    source = tmp_path / "model.txt" if saved else model
    with pytest.raises(tr.TreeRulesError, match="rows as data"):
        tr.convert(source)
    for data in (frame, tmp_path / "rows.csv"):
        np.testing.assert_allclose(tr.convert(source, data=data).predict(frame), model.predict(frame))


def test_lightgbm_names_with_spaces_come_back_from_data():
    frame, signal = table()
    frame = frame[NUMBERS].rename(columns={"income": "net income"})
    model = lgb.LGBMRegressor(**LGB).fit(frame, signal)
    assert "net income" in assert_converts(model, frame, data=frame).schema
    unnamed = lgb.LGBMRegressor(**LGB).fit(frame.to_numpy(), signal)
    assert list(tr.convert(unnamed).schema) == ["x0", "x1", "x2", "x3"]


@pytest.mark.parametrize("model", [xgb.XGBRegressor(**XGB), lgb.LGBMRegressor(**LGB)], ids=["xgb", "lgb"])
def test_native_categories_pass_through_a_pipeline(model):
    columns = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    pipeline, frame = fitted(make_pipeline(columns.set_output(transform="pandas"), model), "number")
    assert_converts(pipeline, frame, tolerance=1e-5)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_splits_ordinal_codes_as_categories():
    frame, signal = table()
    pipeline = make_pipeline(
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), lgb.LGBMRegressor(**LGB)
    )
    pipeline.fit(frame[TEXTS], signal, lgbmregressor__categorical_feature=[0, 1])
    assert_converts(pipeline, frame[TEXTS])


def test_files_convert_without_their_libraries(tmp_path):
    first, _ = fitted(xgb.XGBClassifier(**XGB), "multi")
    second, _ = fitted(lgb.LGBMClassifier(**LGB), "multi")
    first.save_model(tmp_path / "model.json")
    first.save_model(tmp_path / "model.ubj")
    second.booster_.save_model(tmp_path / "model.txt")
    script = (
        "import sys; sys.modules.update(dict.fromkeys('xgboost lightgbm sklearn pandas numba'.split()));"
        "import treerules as tr; [tr.save(path, path + '.rules') for path in sys.argv[1:]]"
    )
    names = ["model.json", "model.ubj", "model.txt"]
    subprocess.run([sys.executable, "-c", script, *(tmp_path / name for name in names)], check=True)
    assert [tr.load(tmp_path / f"{name}.rules") for name in names] == list(
        map(tr.convert, (first, first, second))
    )
