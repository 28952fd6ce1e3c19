"""The smallest change within some columns and directions, in each column's own precision."""

import itertools
import random

import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.seeds import seeds

LOANS = tr.parse("""
feature income: float32
feature rate: number
feature job: text {"none", "clerk"}
if income >= 27000 and rate > 0.12345 and job = "none" then "bad"
else "good"
""")
TABLE = pd.DataFrame({"income": [27500, 9000], "rate": [0.3, 0.125], "job": "none"})


def edits(rules, data, **options):
    return {edit.feature: edit.words for edit in tr.explain(rules, data, **options).change.edits}


def test_a_change_has_the_precision_of_its_column():
    assert edits(LOANS, TABLE, row=1) == {"income": "26999"}
    assert edits(LOANS, TABLE.assign(income=[27500, 9000.5]), row=1) == {"income": "26999.9"}
    assert edits(LOANS, TABLE.astype({"rate": "float32"}), row=1, vary="rate") == {"rate": "0.123"}
    assert tr.explain(LOANS, TABLE, vary=["rate"])[0].change.edits[0].new == 0.123
    assert edits(LOANS, {"income": 27500.0, "rate": 1, "job": "none"}) == {"income": "26999.99"}


def test_a_finer_value_is_the_last_resort():
    rules = tr.parse('if 2.2 < visits < 2.7 then "odd"\nif visits > 90 then "odd"\nelse "usual"')
    assert edits(rules, {"visits": 2}) == {"visits": "91"}
    assert edits(rules, {"visits": 3}, vary={"visits": -1}) == {"visits": "just below 2.7"}


def test_columns_and_directions():
    assert edits(LOANS, TABLE, row=1, vary={"income": 1, "job": 0}) == {"job": '"clerk"'}
    change = tr.explain(LOANS, TABLE, row=1, vary={"income": 1, "rate": 1}).change
    assert str(change) == "No allowed change gives another outcome."


def test_derived_features_change_through_the_allowed_columns():
    rules, row = tr.parse('if debt / income > 0.4 then "bad"\nelse "good"'), {"debt": 501, "income": 1000}
    assert edits(rules, row, vary={"income": 1}) == {"income": "1253"}
    assert edits(rules, row, vary={"debt": -1}) == {"debt": "400"}
    assert edits(rules, row, vary={"debt": 1}) == {}


@pytest.mark.parametrize("kind", ["tree", "surrogates", "list", "boosted", "scorecard"])
def test_a_change_is_allowed_and_a_proven_one_has_no_smaller_rival_among_whole_numbers(kind):
    features, values = generate.FEATURES[:3], range(-3, 5)
    names = [feature.name for feature in features]
    grid = pd.DataFrame(itertools.product(values, repeat=3), columns=names)
    for seed in seeds(12):
        rules, rng = generate.model(kind, seed, features), random.Random(seed)
        row = {name: rng.choice(values[1:-1]) for name in names}
        vary = {name: rng.choice([1, -1]) for name in rng.sample(names, rng.randint(1, 3))}
        why = tr.explain(rules, row, vary=vary)
        change = why.change
        assert all(vary[edit.feature] * (edit.new - edit.old) > 0 for edit in change.edits)
        changed = row | {edit.feature: edit.new for edit in change.edits}
        assert rules.predict(pd.DataFrame([changed]))[0] == change.prediction
        assert (change.prediction != why.prediction) == bool(change.edits)
        moved = grid - pd.Series(row)
        allowed = ((moved * pd.Series(vary).reindex(names) > 0) | (moved == 0)).all(axis=1)
        rivals = moved[allowed & (rules.predict(grid) != why.prediction)]
        if change.proven and len(rivals):
            assert len(change.edits) == (rivals != 0).sum(axis=1).min()
            assert all(edit.new % 1 == 0 for edit in change.edits)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["incme"], "no column 'incme'"),
        ({"job": 1}, "has no order"),
        ({"rate": 2}, "not 2"),
    ],
)
def test_refusals(vary, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.explain(LOANS, TABLE, vary=vary)


def test_command(cli, tmp_path):
    tr.save(LOANS, tmp_path / "m.rules")
    done = cli(
        "explain", "m.rules", "-", "--row", 1, "--vary", "income=1,rate", stdin=TABLE.to_csv(index=False)
    )
    assert done.stdout.endswith('Smallest allowed change that gives "good":\n  rate: from 0.3 to 0.123\n')
