"""CatBoost's models against their own answers: categories, counters, losses, files and refusals."""

import itertools
import json
import os
import random
import sys

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool, sum_models

import treerules as tr
from tests.commands import run
from tests.converting import table, targets
from tests.importers.harness import Case, Scored, in_evaluator
from tests.importers.matrix.catboost_models import COMBINING, SMALL, as_integers
from tests.seeds import seeds
from treerules.importers.catboost import categories, trees
from treerules.importers.catboost.hashing import category_hash
from treerules.model.conditions import AnyOf
from treerules.util.errors import ConversionError, TreeRulesError

FRAME, SIGNAL = table()
FRAME = FRAME.fillna({"job": "unknown"})
CATEGORIES = ["job", "shop", "grade", "owner"]
BINARY, MULTI = targets(SIGNAL, "binary"), targets(SIGNAL, "multi")
PREPARE = as_integers("grade", "owner")


def fitted(kind=CatBoostClassifier, y=BINARY, frame=FRAME, **options):
    options = SMALL | {"cat_features": [name for name in CATEGORIES if name in frame]} | options
    return (CatBoost(options) if kind is CatBoost else kind(**options)).fit(frame, y)


def assert_converts(model, **options):
    scored = Scored.of(Case(model, FRAME, prepare=PREPARE, **options))
    scored.assert_matches(*in_evaluator(scored))
    return scored.rules


def saved(model, folder, **options):
    model.save_model(str(folder / "model.json"), format="json", **options)
    return folder / "model.json"


@pytest.fixture(scope="module")
def combining():
    return fitted(**COMBINING)


def test_the_hash_is_catboosts_at_every_length(tmp_path):
    rng = random.Random(0)
    names = ["".join(rng.choices(letters, k=size)) for size in range(200) for letters in ("ab 1", "é字😀z")]
    pool = Pool([[name, size % 2] for size, name in enumerate(names)], [0, 1] * 200, cat_features=[0])
    model = CatBoostClassifier(**SMALL | {"iterations": 1}).fit(pool)
    stored = json.loads(saved(model, tmp_path, pool=pool).read_bytes())["features_info"]["cat_features_hash"]
    assert {name: category_hash(name) % 2**32 for name in names} == {e["value"]: e["hash"] for e in stored}


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_each_shape_of_tree_with_each_place_for_missing_numbers(policy, nan_mode):
    assert_converts(fitted(grow_policy=policy, nan_mode=nan_mode, **COMBINING))


def test_a_missing_number_is_low_if_training_had_none():
    assert_converts(fitted(frame=FRAME.fillna(0), nan_mode="Forbidden"))
    assert_converts(fitted(frame=FRAME.fillna(0), nan_mode="Max"))


@pytest.mark.parametrize(
    "counter",
    [
        "Borders:TargetBorderCount=3:Prior=0.3:Prior=-1",
        "Buckets:TargetBorderCount=2",
        "BinarizedTargetMeanValue:TargetBorderCount=4",
        "Counter:CtrBorderCount=50:Prior=1",
    ],
)
def test_each_type_of_counter(counter, tmp_path):
    model = fitted(CatBoostRegressor, SIGNAL, simple_ctr=counter, combinations_ctr=counter, **COMBINING)
    rules = assert_converts(model)
    assert {"job", "shop"} <= {feature.name for feature in rules.used_features}
    assert tr.convert(saved(model, tmp_path), data=FRAME) == rules


@pytest.mark.parametrize("seed", range(5))
def test_every_combination_of_categories_seen_or_not(seed):
    rng = np.random.default_rng(seed)
    levels = {"a": list("pqrs"), "b": list("tuvwx"), "c": list("klm"), "d": list("yz"), "n": [0.0, 1.0, 2.0]}
    frame = pd.DataFrame({name: rng.choice(values, 400) for name, values in levels.items()})
    y = sum(
        rng.normal(size=400)[frame.groupby(list(columns)).ngroup()] for columns in ("ab", "abc", "bdn", "acn")
    )
    options = {
        "ctr_leaf_count_limit": 12 if seed == 3 else None,
        "one_hot_max_size": 2 + seed // 4,
    }
    model = fitted(CatBoostRegressor, y, frame, cat_features=list("abcd"), **COMBINING | options)
    rules = tr.convert(model, data=frame)
    assert any(isinstance(condition, AnyOf) for condition in rules.conditions())
    odd = [[*values, np.nan if name == "n" else "new"] for name, values in levels.items()]
    rows = pd.DataFrame(itertools.product(*odd), columns=list(levels))
    np.testing.assert_allclose(rules.predict(rows), model.predict(rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "loss",
    ["RMSE", "MAE", "Quantile:alpha=0.8", "Huber:delta=1", "Poisson", "Tweedie:variance_power=1.3", "Cox"],
)
def test_regression_losses(loss, tmp_path):
    model = fitted(CatBoostRegressor, SIGNAL / 4, loss_function=loss)
    rules = assert_converts(model)
    assert rules.link == ("exp" if loss.startswith(("Poisson", "Tweedie")) else "identity")
    path = saved(model, tmp_path)
    assert tr.convert(path, data=FRAME) == rules
    assert_converts(CatBoostRegressor().load_model(str(path), format="json"))


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (BINARY == 1, {}),
        (BINARY * 2.0, {"auto_class_weights": "Balanced"}),
        (SIGNAL, {"target_border": 4}),
        (SIGNAL / SIGNAL.max(), {"loss_function": "CrossEntropy"}),
        (BINARY, {"loss_function": "Focal:focal_alpha=0.5;focal_gamma=2"}),
        (BINARY, {"loss_function": "MultiClass"}),
        (np.array(["low", "mid", "top"])[MULTI], COMBINING),
        (MULTI, {"loss_function": "MultiClassOneVsAll", "grow_policy": "Lossguide"}),
        (MULTI * 2, {"loss_function": "MultiClass", "classes_count": 6}),
    ],
)
def test_classifiers(y, options):
    assert_converts(fitted(y=y, **options))


@pytest.mark.parametrize("names", [["z", "a"], ["z", "a", "m"]])
def test_classes_that_are_not_in_sorted_order(names):
    model = fitted(y=np.array(names)[MULTI if len(names) == 3 else BINARY], class_names=names)
    model.set_scale_and_bias(0.7, [0.3, -0.2, 0.1] if len(names) == 3 else 0.3)
    if len(names) == 2:
        model.set_probability_threshold(0.8)
    rules = tr.convert(model, data=FRAME)
    assert rules.predict(FRAME).tolist() == model.predict(FRAME).ravel().tolist()
    np.testing.assert_allclose(rules.predict_proba(FRAME), model.predict_proba(FRAME)[:, np.argsort(names)])


def test_a_threshold_travels_in_the_file_and_gives_way_to_the_users(tmp_path):
    model = fitted()
    model.set_probability_threshold(0.85)
    rules = tr.convert(saved(model, tmp_path), data=FRAME)
    assert (rules.threshold, rules.positive) == (0.85, 1)
    assert rules.predict(FRAME).tolist() == model.predict(FRAME).tolist()
    lowered = tr.convert(model, data=FRAME, threshold=0.1)
    assert lowered.predict(FRAME).tolist() == (model.predict_proba(FRAME)[:, 1] >= 0.1).tolist()


@pytest.mark.parametrize("names", [["a", "z"], ["z", "a"]])
def test_a_row_on_the_threshold_gets_catboosts_label(names):
    model = fitted(y=np.array(names)[BINARY], class_names=names, iterations=9, ignored_features=CATEGORIES)
    for probability in model.predict_proba(FRAME)[:20, 1].tolist():
        model.set_probability_threshold(probability)
        assert tr.convert(model).predict(FRAME).tolist() == model.predict(FRAME).tolist()
    assert tr.convert(model, threshold=0.3, positive="z").threshold == 0.3


def test_scale_bias_early_stopping_and_trees_without_splits():
    model = CatBoostRegressor(cat_features=CATEGORIES, **SMALL | {"iterations": 60, "learning_rate": 1})
    model.fit(FRAME[:200], SIGNAL[:200], eval_set=(FRAME[200:], SIGNAL[200:]))
    model.set_scale_and_bias(-2.5, 7.0)
    assert len(assert_converts(model).lists) == model.tree_count_ < 60
    stumps = fitted(CatBoostRegressor, SIGNAL, depth=0, boost_from_average=False)
    np.testing.assert_allclose(tr.convert(stumps).predict(FRAME), stumps.predict(FRAME))


def test_the_plain_class_a_ranker_and_a_sum():
    counts = fitted(CatBoost, SIGNAL / 4, loss_function="Poisson")
    assert assert_converts(counts).link == "identity"
    ranker = CatBoostRanker(cat_features=CATEGORIES, **SMALL)
    assert_converts(ranker.fit(FRAME, MULTI, group_id=np.arange(len(FRAME)) // 10))
    both = sum_models([fitted(), fitted(random_seed=1)], [0.3, 0.7])
    for model in (fitted(CatBoost, loss_function="Logloss"), both):
        rules = tr.convert(model, data=FRAME)
        np.testing.assert_allclose(rules.predict_proba(FRAME), model.predict(FRAME, "Probability"))


def test_arrays_pandas_categories_and_ignored_columns():
    array = FRAME.to_numpy()
    model = fitted(frame=array, cat_features=[1, 4, 6, 7], ignored_features=[2, 6])
    np.testing.assert_allclose(tr.convert(model, data=array).predict_proba(array), model.predict_proba(array))
    typed = FRAME.astype(dict.fromkeys(CATEGORIES, "category"))
    model = fitted(frame=typed)
    np.testing.assert_allclose(tr.convert(model, data=typed).predict_proba(typed), model.predict_proba(typed))


def test_numbers_alone_need_no_data():
    assert_converts(fitted(ignored_features=CATEGORIES), options={"data": None})


def test_no_branch_is_written_that_no_row_can_reach():
    model = fitted(CatBoostRegressor, SIGNAL, FRAME[["tenths"]], depth=6)
    rules = tr.convert(model)
    assert max(len(block.answers.ids) for block in rules.lists) <= 7
    np.testing.assert_allclose(rules.predict(FRAME), model.predict(FRAME[["tenths"]]))


def test_categories_need_data(combining):
    with pytest.raises(ConversionError, match=r"categories of '\w+' as hashes.*--data"):
        tr.convert(combining)


@pytest.mark.parametrize("options", [{}, COMBINING, {"one_hot_max_size": 10}, {"iterations": 2}])
def test_a_category_that_the_data_lacks_is_refused_unless_it_makes_no_difference(options, tmp_path):
    model, outcomes = fitted(**options), set()
    path = saved(model, tmp_path)
    for name in CATEGORIES:
        for lacking in FRAME[name].unique():
            try:
                rules = tr.convert(path, data=FRAME[FRAME[name] != lacking])
            except ConversionError as error:
                assert f"'{name}'" in str(error) and "that the data lacks" in str(error)
                outcomes.add("refused")
            else:
                np.testing.assert_allclose(rules.predict_proba(FRAME), model.predict_proba(FRAME))
                outcomes.add("converted")
    assert outcomes == {"refused", "converted"}


def test_gaps_in_the_data_do_not_pass_for_the_word_that_filled_them(combining):
    with pytest.raises(ConversionError, match=r"'job'.*in place of a missing value"):
        tr.convert(combining, data=FRAME.replace({"job": {"unknown": None}}))


def test_declared_categories_count_although_no_row_has_them(combining):
    typed = FRAME.astype({"job": "category"})
    rules = tr.convert(combining, data=typed[typed.job == "fixed"])
    np.testing.assert_allclose(rules.predict_proba(FRAME), combining.predict_proba(FRAME))


def test_a_file_saved_with_its_pool_needs_no_data(combining, tmp_path):
    path = saved(combining, tmp_path, pool=Pool(FRAME, cat_features=CATEGORIES))
    for data in (None, FRAME.head(2)):
        rules = tr.convert(path, data=data)
        assert set(rules.schema["job"].levels) == set(FRAME.job)
        assert rules.schema["grade"].kind == "number"
        np.testing.assert_allclose(rules.predict_proba(FRAME), combining.predict_proba(FRAME))


def test_words_that_the_csv_reader_would_tidy_or_take_for_missing(tmp_path):
    frame = FRAME.replace({"job": {"": "NA", "fixed": " fixed", "unknown": "None"}})
    model = fitted(frame=frame)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    rules = tr.convert(model, data=tmp_path / "rows.csv")
    for rows in (frame, tmp_path / "rows.csv"):
        np.testing.assert_allclose(rules.predict_proba(rows), model.predict_proba(frame))


def test_json_converts_without_the_library(combining, tmp_path, monkeypatch):
    rules, path = tr.convert(combining, data=FRAME), saved(combining, tmp_path)
    combining.save_model(str(tmp_path / "model.cbm"))
    FRAME.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.chdir(tmp_path)
    assert tr.convert("model.cbm", data=FRAME) == rules
    assert tr.verify("model.cbm", FRAME, max_rows=100).ok
    monkeypatch.setitem(sys.modules, "catboost", None)
    run("convert", path, "--data", "rows.parquet", "-o", "model.rules")
    assert tr.load("model.rules") == rules
    with pytest.raises(ConversionError, match=r"needs the package catboost.*format='json'"):
        tr.convert("model.cbm", data=FRAME)
    assert sorted(os.listdir()) == ["model.cbm", "model.json", "model.rules", "rows.parquet"]


def test_combinations_past_the_limit_are_refused_and_the_recipe_converts():
    model = fitted(**COMBINING | {"iterations": 30})
    many = {name: [*FRAME[name].unique(), *map(str, range(2500))] for name in ("job", "shop")}
    wide = FRAME.astype({name: pd.CategoricalDtype(levels) for name, levels in many.items()})
    with pytest.raises(ConversionError, match=rf"combines 'job' and 'shop'.*{categories.MAX_COMBINATIONS:,}"):
        tr.convert(model, data=wide)
    simple = fitted(iterations=30, max_ctr_complexity=1)
    np.testing.assert_allclose(
        tr.convert(simple, data=wide).predict_proba(FRAME), simple.predict_proba(FRAME)
    )


def test_rules_that_would_be_too_long_are_refused(combining, monkeypatch):
    monkeypatch.setattr(trees, "MAX_LISTED", 20)
    with pytest.raises(ConversionError, match=r"more than 20 times.*max_ctr_complexity=1.*of 'job'"):
        tr.convert(combining, data=FRAME)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (CatBoostClassifier, "not fitted"),
        (
            lambda: fitted(frame=FRAME.assign(note=FRAME.job + " at " + FRAME.shop), text_features=["note"]),
            r"text features \('note'\), which are impossible",
        ),
        (
            lambda: fitted(frame=FRAME.assign(v=[[s, s % 1] for s in SIGNAL]), embedding_features=["v"]),
            r"embedding features \('v'\), which are impossible",
        ),
        (lambda: fitted(CatBoostRegressor, SIGNAL, loss_function="RMSEWithUncertainty"), "multi-output"),
        (lambda: fitted(y=np.c_[BINARY, MULTI > 0], loss_function="MultiLogloss"), "multi-output"),
        (
            lambda: fitted(CatBoostRegressor, SIGNAL, simple_ctr=["Borders", "Borders:TargetBorderCount=3"]),
            "one TargetBorderCount",
        ),
    ],
)
def test_refusals(make, reason):
    with pytest.raises(ConversionError, match=reason):
        tr.convert(make(), data=FRAME)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_a_damaged_file_gets_an_error_or_valid_rules(policy, tmp_path, monkeypatch):
    path = saved(fitted(iterations=3, grow_policy=policy, **COMBINING), tmp_path)
    whole, rng, refused = json.loads(path.read_bytes()), random.Random(0), 0
    whole["model_info"] = {"class_params": whole["model_info"]["class_params"]}
    monkeypatch.setitem(sys.modules, "catboost", None)
    for _ in seeds(150):
        model = part = json.loads(json.dumps(whole))
        while isinstance(part, dict | list) and part:
            parent, key = part, rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
            part = part[key] if rng.random() < 0.9 else None
        parent[key] = rng.choice([None, -1, 10**12, 1e400, float("nan"), "x", [], {}])
        path.write_text(json.dumps(model))
        try:
            rules = tr.convert(path, data=FRAME)
        except TreeRulesError as error:
            refused += "model.json" in str(error)
        else:
            assert tr.parse(tr.to_text(rules)) == rules
    assert refused > len(seeds(150)) / 3
