"""`check(monotone=...)` against every pair of rows that could differ."""

import itertools
import json

import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV

import treerules as tr
from tests import generate, reference
from tests.commands import run
from tests.paths import DATA
from tests.seeds import seeds
from treerules.logic import monotone
from treerules.model.schema import Feature, Kind

FEATURES = (Feature("x", Kind.NUMBER), Feature("z", Kind.NUMBER), Feature("flag", Kind.BOOLEAN))
TEXT = next(feature for feature in generate.FEATURES if feature.kind is Kind.TEXT)
LIST = 'if income < 10 then "bad"\nif income > 50 and age < 30 then "bad"\nelse "good"'


def measure(rules, row):
    if not rules.is_classifier:
        return reference.predict(rules, row)
    if not rules.has_probabilities:
        return float(reference.predict(rules, row) == rules.classes[0])
    return reference.predict_proba(rules, row)[0]


def is_monotone(rules, column, direction):
    lines = {}
    for row in generate.every_row(rules):
        if row[column] is not None:
            others = tuple(value for name, value in row.items() if name != column)
            lines.setdefault(others, []).append((row[column], direction * measure(rules, row)))
    return all(b[1] >= a[1] - 1e-12 for line in lines.values() for a, b in itertools.pairwise(sorted(line)))


@pytest.mark.parametrize("kind", ["tree", "nested", "list", "surrogates", "scorecard"])
def test_the_verdict_is_that_of_brute_force(kind):
    verdicts = set()
    for seed in seeds(40):
        rules = generate.model(kind, seed, (*FEATURES[:2], TEXT) if seed % 2 else FEATURES)
        for column, direction in itertools.product(["x"] if seed % 2 else ["x", "flag"], (1, -1)):
            positive = rules.classes[0] if rules.classes else None
            found = tr.check(rules, monotone={column: direction}, positive=positive)
            found = [finding for finding in found if finding.kind in ("monotone", "unproved")]
            assert (not found) == is_monotone(rules, column, direction), (seed, column, direction)
            verdicts.add(not found)
            for low, high in (finding.rows for finding in found):
                assert low[column] < high[column] and low == high | {column: low[column]}
                assert direction * measure(rules, high) < direction * measure(rules, low)
    assert verdicts == {True, False}


@pytest.mark.parametrize("kind", ["vote", "mean", "boosted", "staged", "pool"])
def test_an_ensemble_is_proved_or_refuted_only_rightly(kind):
    verdicts = set()
    for seed, direction in itertools.product(range(25), (1, -1)):
        rules = generate.model(kind, seed, FEATURES)
        if rules.blend or rules.terms:
            continue
        positive = rules.classes[0] if rules.classes else None
        found = tr.check(rules, monotone={"flag": direction}, positive=positive)
        found = [finding for finding in found if finding.kind in ("monotone", "unproved")]
        verdicts.add(found[0].kind if found else "proved")
        assert found or is_monotone(rules, "flag", direction), (seed, direction)
        for low, high in (finding.rows for finding in found if finding.rows):
            assert low["flag"] < high["flag"] and low == high | {"flag": low["flag"]}
            assert direction * measure(rules, high) < direction * measure(rules, low)
    assert verdicts >= {"monotone", "unproved" if kind == "pool" else "proved"}


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_booster_trained_with_constraints_is_proved(is_calibrated):
    frame = pd.read_csv(DATA / "credit.csv")
    columns, bad = frame[["Income", "Amount", "Age"]], frame.Status == "bad"
    model = LGBMClassifier(n_estimators=10, monotone_constraints=[-1, 1, 0], n_jobs=1, verbose=-1)
    model = CalibratedClassifierCV(model, cv=2) if is_calibrated else model
    found = tr.check(model.fit(columns, bad), monotone={"Income": -1, "Amount": 1, "Age": -1})
    (finding,) = (finding for finding in found if finding.kind in ("monotone", "unproved"))
    low, high = model.predict_proba(pd.DataFrame(finding.rows, columns=columns.columns, dtype=float))[:, 1]
    assert finding.rows[0]["Age"] < finding.rows[1]["Age"] and low < high


@pytest.mark.parametrize(("line", "second"), [("", "-3.5"), ("transform multiply -1\n", "0.5")])
def test_trees_that_may_be_outweighed_or_turned_round_are_unproved(line, second):
    trees = f"tree {{ if a > 1 then 4.5 else 0.5 }}\ntree {{ if a > 1 then {second} else 0.25 }}"
    assert [f.kind for f in tr.check(tr.parse(f"combine sum\n{line}{trees}"), monotone={"a": 1})] == [
        "unproved"
    ]


def test_a_loss_is_covered_only_where_a_gain_holds_too():
    card = "target y: number\nif x > 1 and z > 5 then add -0.3\nif x > 1 then add 0.1\n"
    card += "if x > 1 and z > {} then add 0.2"
    assert tr.check(tr.parse(card.format(4)), monotone={"x": 1}) == []
    (finding,) = tr.check(tr.parse(card.format(6)), monotone={"x": 1})
    assert finding.line == 2 and 5 < finding.rows[0]["z"] <= 6


def test_the_command_shows_two_rows(tmp_path):
    (path := tmp_path / "a.rules").write_text(LIST)
    options = "check", path, "--positive", "bad", "--monotone"
    assert run(*options, "age=-1") == "No findings.\n"
    assert ' to 51, the answer goes from "good" to "bad"' in run(*options, "age=-1,income=-1")
    (finding,) = json.loads(run(*options, "income=-1", "--json"))
    assert tr.parse(LIST).predict(generate.frame(finding["rows"])).tolist() == ["good", "bad"]
    with pytest.raises(tr.TreeRulesError, match="COLUMN=1"):
        run(*options, "income")


def test_an_exhausted_budget_is_a_finding(monkeypatch):
    monkeypatch.setattr(monotone, "_WORK", 0)
    assert [f.kind for f in tr.check(tr.parse(LIST), monotone={"age": -1}, positive="bad")] == ["unproved"]


@pytest.mark.parametrize(
    ("rules", "options", "message"),
    [
        (LIST, {"monotone": {"age": 1}}, "Name it with --positive"),
        (LIST, {"monotone": {"aeg": 1}, "positive": "bad"}, "no column 'aeg'"),
        (LIST, {"monotone": {"age": 2}, "positive": "bad"}, "1 for rising"),
        (LIST, {"positive": "bad"}, "Give monotone too"),
        ('if a = "b" then 1.5\nelse 2.5', {"monotone": {"a": 1}}, "holds text"),
    ],
)
def test_what_cannot_be_proved_is_refused(rules, options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.check(tr.parse(rules), **options)
