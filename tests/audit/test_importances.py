import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treerules as tr
from tests import generate, reference
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.compile.outline import outline
from treerules.model.conditions import holds


@pytest.mark.parametrize(
    ("model", "criterion"),
    [
        (DecisionTreeClassifier(random_state=0), "gini"),
        (DecisionTreeClassifier(criterion="entropy", random_state=0), "entropy"),
        (DecisionTreeClassifier(class_weight="balanced", max_depth=6, random_state=0), "gini"),
        (DecisionTreeRegressor(random_state=0), "gini"),
        (RandomForestClassifier(5, max_depth=6, random_state=0), "gini"),
        (GradientBoostingRegressor(n_estimators=8, random_state=0), "gini"),
    ],
)
def test_match_scikit_learn_after_a_trip_through_text(model, criterion):
    # Few distinct values make sibling nodes split alike, so that their tests could swap places unnoticed.
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers(0, 3, (600, 5)), columns=list("abcde"))
    model.fit(x, (x.a + x.b * x.c + rng.integers(0, 2, 600)) % 3)
    shares = tr.importances(generate.reread(tr.convert(model)), criterion=criterion)
    np.testing.assert_allclose(shares[x.columns], model.feature_importances_, atol=1e-7)


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_cover_every_feature_largest_first(kind):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        shares = tr.importances(rules)
        assert set(shares.index) == set(rules.schema)
        assert shares.is_monotonic_decreasing and shares.min() >= 0
        assert shares.sum() == pytest.approx(1) or not shares.any()


def test_data_gives_the_figures_that_a_file_lacks():
    rules = tr.parse('if a > 0 and b > 0 then "x"\nif c > 0 then "x"\nelse "y"')
    data = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 1, 0, 0], "c": [0, 0, 1, 0], "t": list("xxyy")})
    with pytest.raises(tr.TreeRulesError, match="Give a table"):
        tr.importances(rules)
    assert tr.importances(rules, data, target="t").to_dict() == {"a": 0.5, "b": 0.5, "c": 0}
    # With no target the rules' own labels are the classes: Gini falls by 1/8, and then by 1/4.
    assert tr.importances(rules, data).to_dict() == pytest.approx({"c": 2 / 3, "a": 1 / 6, "b": 1 / 6})


def test_training_data_gives_the_stored_importances():
    rules = tr.fit(PENGUINS_CSV, target="species")
    pd.testing.assert_series_equal(tr.importances(rules, PENGUINS_CSV), tr.importances(rules))


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_outline_holds_each_rule_once_under_conditions_that_its_rows_meet(kind):
    for seed in seeds(25):
        rules = generate.model(kind, seed)
        shape = outline(rules)
        assert sorted(node.leaf.id for node in shape.nodes if node.leaf) == sorted(
            rule.id for rule in rules.lists[0].leaves()
        )
        assert not (kind == "tree" and shape.is_list)
        for row in generate.rows(rules, 30):
            rule, _ = reference.fire(rules, rules.lists[0], row)
            assert rule is None or all(holds(test, row) for test in shape.path(shape.by_id[rule.id]))
