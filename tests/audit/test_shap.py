import random
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treerules as tr
from tests import generate, policies, reference
from tests.seeds import seeds
from tests.shapley import brute_force
from treerules.compile.shapley import gauss_points

pytestmark = pytest.mark.filterwarnings("ignore:These rules lack counts")


def table(classes, rows=400):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde")).mask(rng.random((rows, 5)) < 0.1)
    x["job"] = pd.Categorical(rng.choice(list("pqrs"), rows))
    y = x.a.fillna(0) + x.b.fillna(1) * x.c.fillna(0) + (x.job == "q") + rng.normal(size=rows)
    return x, y.rank().astype(int) * classes // (rows + 1) if classes else y


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_values_are_the_librarys_own(library, classes):
    x, y = table(classes)
    weights = np.random.default_rng(1).uniform(0.5, 3, len(x))
    if library == "lightgbm":
        kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
        model = kind(n_estimators=8, min_child_samples=5, n_jobs=1, verbose=-1).fit(x, y, weights)
        theirs, tolerance = model.predict(x, pred_contrib=True), 1e-12
    else:
        kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
        model = kind(n_estimators=8, n_jobs=1, enable_categorical=True).fit(x, y, sample_weight=weights)
        matrix = xgboost.DMatrix(x, enable_categorical=True)
        theirs, tolerance = model.get_booster().predict(matrix, pred_contribs=True), 1e-5
    theirs, rules = theirs.reshape(len(x), -1, x.shape[1] + 1), generate.reread(tr.convert(model))
    for column, toward in enumerate(range(3) if classes == 3 else [None]):
        ours = tr.shap_values(rules, x, toward=toward)
        assert list(ours) == [*x, "base"]
        np.testing.assert_allclose(ours, theirs[:, column], atol=tolerance)
    explained = tr.explain(rules, x).to_frame()[[*x, "average"]]
    columns = model.predict(x) if classes == 3 else 0
    np.testing.assert_allclose(explained, theirs[np.arange(len(x)), columns], atol=tolerance)


MODELS = {
    **{kind: generate.MAKERS[kind] for kind in ("nested", "blend", "vote", "mean", "boosted", "scorecard")},
    "surrogates": lambda rng: generate.single_tree(rng, flat=False, surrogates=True),
}


def assert_brute_force(rules, rows):
    for column in range(rules.score_count):
        toward = rules.classes[column] if rules.score_count > 1 else None
        found = tr.shap_values(rules, generate.frame(rows), toward=toward)
        for row, ours in zip(rows, found.to_dict("records"), strict=True):
            expected = brute_force(rules, row, column)
            assert ours == pytest.approx({name: expected[name] for name in ours}, abs=1e-12)
            assert sum(ours.values()) == pytest.approx(reference.scores(rules, row)[column], abs=1e-12)


@pytest.mark.parametrize("kind", MODELS)
def test_values_are_those_of_brute_force(kind):
    for seed in seeds(5):
        rules = MODELS[kind](random.Random(seed))
        assert_brute_force(rules, generate.rows(rules, 3))


def test_a_rule_on_several_features_is_one_player():
    rules = tr.parse("""
    if x > 0 and job = "a" then 3.0 [5 rows]
    if x < -1 or owner then -1.0 [20 rows]
    if code > 1 then 0.5 [9 rows]
    if x > 1 and code < 0 and not owner then 7.0 [1 row]
    else 0.0 [30 rows]
    """)
    assert_brute_force(rules, generate.rows(rules, 20))


@pytest.mark.parametrize("kind", ["tree", "ordered", "surrogates", "list", "cutoff"])
def test_values_add_up_and_survive_the_file(kind):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        rows, toward = generate.rows(rules, 20), rules.classes[-1] if rules.score_count > 1 else None
        found = tr.shap_values(rules, generate.frame(rows), toward=toward)
        assert found.sum(axis=1).tolist() == pytest.approx([reference.scores(rules, r)[-1] for r in rows])
        again = tr.shap_values(generate.reread(rules), generate.frame(rows), toward=toward)
        pd.testing.assert_frame_equal(found, again, check_exact=True)


def test_a_flat_tree_has_the_values_of_its_nested_form():
    x, y = table(0)
    flat = tr.fit(x.assign(y=y), "y", max_depth=4, prune="none")
    forms = [tr.shap_values(tr.parse(tr.to_text(flat, flat=form)), x) for form in (True, False)]
    np.testing.assert_allclose(*forms, atol=1e-12)


def test_one_hot_inputs_are_one_column_and_a_mean_of_models_is_exact():
    x, y = table(0)
    x = x[["a", "job"]].fillna({"a": 0}).set_index(x.index + 7)
    forests = [(str(seed), RandomForestRegressor(3, max_depth=3, random_state=seed)) for seed in (0, 1)]
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, VotingRegressor(forests, weights=[1, 3])).fit(x, y)
    rules = tr.convert(model, data=x)
    found, row = tr.shap_values(rules, x), x.iloc[0].to_dict()
    assert list(found) == ["a", "job", "base"] and found.index.equals(x.index)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(x), atol=1e-12)
    first, second = (brute_force(own, row, 0) for own in rules.models)
    assert found.iloc[0].tolist() == pytest.approx([(first[name] + 3 * second[name]) / 4 for name in found])


def test_a_pool_is_exact_or_refused():
    refused = 0
    for seed in seeds(30):
        rules = replace(generate.model("pool", seed), calibration=())
        rows = generate.rows(rules, 5)
        try:
            found = tr.shap_values(rules, generate.frame(rows), toward=(rules.classes or [None])[0])
        except tr.TreeRulesError as error:
            assert "rules.models" in str(error)
            refused += 1
            continue
        scores = [abs(reference.scores(rules, row)[0]) for row in rows]
        assert found.sum(axis=1).abs().tolist() == pytest.approx(scores)
    assert refused


def test_toward_the_other_class_turns_the_sign():
    x, y = table(2)
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(x, y)
    usual = tr.shap_values(model, x)
    assert usual.equals(tr.shap_values(model, x, toward=1))
    assert usual.equals(-tr.shap_values(model, x, toward=0))
    with pytest.raises(tr.TreeRulesError, match="no class 'bad'"):
        tr.shap_values(model, x, toward="bad")
    with pytest.raises(tr.TreeRulesError, match="Name one with toward"):
        tr.shap_values(tr.parse('if a > 0 then "p"\nif b > 0 then "q"\nelse "r"'), x)


def test_derived_features_and_rules_without_counts():
    rules = tr.parse("""
    let dti = debt / income
    if dti > 0.4 then add 2
    if month(opened) = 1 then add 1
    if debt - limit > 0 then add 4
    """)
    data = {"debt": [50, 10], "income": [100, 100], "opened": ["2024-01-05", "2024-02-05"], "limit": [9, 9]}
    expected = {"opened": [0.5, -0.5], "dti": [1, -1], "debt - limit": [0, 0], "base": [5.5, 5.5]}
    found = tr.shap_values(rules, data)
    assert list(found) == list(expected)
    np.testing.assert_allclose(found, pd.DataFrame(expected), atol=1e-12)
    with pytest.raises(tr.TreeRulesError, match="evaluate RULES DATA --write"):
        tr.shap_values(rules, {name: cells[0] for name, cells in data.items()})


def test_policies_add_up_to_their_answer():
    data = policies.frame(policies.rows(40))
    for seed in range(10):
        rules = tr.parse(policies.policy(seed)[0])
        if rules.is_classifier:
            found = tr.shap_values(rules, data, toward=rules.classes[0]).sum(axis=1)
            np.testing.assert_allclose(found, rules.predict(data) == rules.classes[0], atol=1e-12)


def test_command(cli, tmp_path):
    (tmp_path / "m.rules").write_text('if base > 1 then "bad" [1 row]\nelse "good" [3 rows]')
    done = cli("explain", "m.rules", "-", "--shap", "--toward", "bad", stdin="base\n2\n0\n")
    assert done.stdout.splitlines() == ["base,base_", "0.75,0.25", "-0.25,0.25"]
    assert "neither --row" in cli("explain", "m.rules", "-", "--shap", "--row", 1, stdin="").stderr


def test_edge_cases():
    assert tr.shap_values(tr.parse("else 2.5 [3 rows]"), {"x": [1, 2]}).to_dict("list") == {"base": [2.5] * 2}
    assert tr.shap_values(tr.parse("if x > 0 then 1.0\nelse 0.0"), pd.DataFrame({"x": []})).shape == (0, 2)
    with pytest.raises(tr.TreeRulesError, match="answers `missing`"):
        tr.shap_values(tr.parse("if x > 0 then missing\nelse 0.5"), {"x": [1, 2]})
    long = tr.parse("".join(f"if x{i} > 0 then {i}.0 [1 row]\n" for i in range(257)) + "else 0.0 [1 row]")
    with pytest.raises(tr.TreeRulesError, match="over 256 different features"):
        tr.shap_values(long, {f"x{i}": [0, 1] for i in range(257)})


@pytest.mark.parametrize("count", [1, 2, 7, 128])
def test_points_are_numpys(count):
    roots, weights = np.polynomial.legendre.leggauss(count)
    np.testing.assert_allclose(gauss_points(count), np.column_stack([roots + 1, weights]) / 2, atol=1e-14)
