import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import treerules as tr
from tests.paths import PENGUINS_CSV

PENGUINS = pd.read_csv(PENGUINS_CSV)
X, Y = PENGUINS.drop(columns="species"), PENGUINS.species


@pytest.mark.parametrize(
    "estimator",
    [tr.TreeClassifier(), tr.TreeRegressor(), tr.ForestClassifier(8), tr.ForestRegressor(8)],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_grid_search_on_a_raw_table():
    search = GridSearchCV(tr.TreeClassifier(), {"algorithm": ["cart", "c45"], "max_depth": [1, 4]}, cv=3).fit(
        X, Y
    )
    assert search.best_params_["max_depth"] == 4
    assert search.best_score_ > 0.93
    rules = search.best_estimator_.rules_
    assert rules.target.name == "species"
    assert (rules.predict(X) == search.predict(X)).all()
    assert tr.to_text(search.best_estimator_) == tr.to_text(rules)


def test_pipeline_and_importances_match_scikit_learn():
    numbers, weights = X.select_dtypes("number"), np.random.default_rng(0).uniform(1, 2, len(X))
    ours = make_pipeline(SimpleImputer(), tr.TreeClassifier(prune="none", max_depth=2, min_leaf=15))
    theirs = make_pipeline(SimpleImputer(), DecisionTreeClassifier(max_depth=2, min_samples_leaf=15))
    ours.fit(numbers, Y, treeclassifier__sample_weight=weights)
    theirs.fit(numbers, Y, decisiontreeclassifier__sample_weight=weights)
    assert ours[-1].feature_importances_.max() == pytest.approx(theirs[-1].feature_importances_.max())
    assert (ours.predict(numbers) == theirs.predict(numbers)).all()


def test_a_regression_forest_scores_itself_out_of_bag():
    known = PENGUINS.dropna(subset="body_mass_g")
    forest = tr.ForestRegressor(30).fit(known.drop(columns="body_mass_g"), known.body_mass_g)
    assert 0.8 < forest.oob_score_ < forest.score(known.drop(columns="body_mass_g"), known.body_mass_g)
