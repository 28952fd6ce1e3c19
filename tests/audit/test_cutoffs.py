"""A threshold, and a score for the first class, in every audit."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import precision_score, recall_score
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import treerules as tr
from tests import generate, reference
from tests.commands import run
from tests.seeds import seeds
from treerules.importers.foreign import ForeignModel
from treerules.model.cutoff import with_threshold

LIST = """threshold 0.2 for "bad"
1: if x > 1 then "bad" [100 rows: "bad"=20, "good"=80]
2: else "good" [100 rows: "bad"=19, "good"=81]
"""
BOOSTED = 'target y: "bad", "good"\ncombine sum\nscore for "bad"\nbase -4\nlink logistic\nthreshold 0.1\n'
BOOSTED += "".join(f"tree {{ if x{i} > 0 then {0.3 + i / 50:.2f} else -0.01 }}\n" for i in range(8))


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    return columns, (columns["a"] + rng.normal(size=400) > 1.2).astype(int)


def test_labels_are_held_against_the_cutoff():
    assert tr.check(tr.parse(LIST)) == []
    (finding,) = tr.check(tr.parse(LIST.replace("0.2 for", "0.19 for")))
    assert (
        finding.message
        == 'Rule 2 says "good", but its counts give "bad" 19%, at or above the cut-off of 19%.'
    )


@pytest.mark.parametrize("seed", seeds(20))
def test_audits_follow_the_cutoff(seed):
    rules = generate.model("cutoff", seed)
    rows, event = generate.rows(rules, 40, seed), rules.classes.index(rules.positive)
    truth = [rules.classes[index % 2] for index in range(len(rows))]
    flags = [reference.predict(rules, row) == rules.positive for row in rows]
    found, actual = (
        tr.evaluate(rules, generate.frame(rows).assign(y=truth), "y"),
        np.equal(truth, rules.positive),
    )
    assert (found.threshold, found.flagged) == (rules.threshold, np.mean(flags))
    assert found.recall == recall_score(actual, flags)
    assert (found.precision or 0) == precision_score(actual, flags, zero_division=0)
    why = tr.explain(rules, rows[0])
    assert why.cutoff.probability == pytest.approx(reference.predict_proba(rules, rows[0])[event])
    if why.change.edits:
        assert (
            reference.predict(rules, rows[0] | {e.feature: e.new for e in why.change.edits}) != why.prediction
        )
    short = tr.simplify(rules)
    assert (short.threshold, short.positive) == (rules.threshold, rules.positive)
    assert [reference.predict(short, row) == rules.positive for row in rows] == flags
    assert all("Cut-off" in export(rules) for export in (tr.to_dot, tr.to_sql, tr.to_python, tr.to_markdown))
    other = with_threshold(rules, 0.6, rules.positive)
    changed = tr.diff(rules, other)
    assert changed.settings == (("threshold", rules.threshold, 0.6),) and not changed.same
    if [reference.predict(other, row) == rules.positive for row in rows] != flags:
        assert changed.changes


def test_a_change_of_several_values_climbs_towards_the_cutoff():
    rules, row = tr.parse(BOOSTED.replace("threshold 0.1", "threshold 0.05")), {f"x{i}": 1 for i in range(8)}
    why = tr.explain(rules, row)
    assert why.prediction == why.contributions.label == "bad" and why.contributions.score < 0
    assert why.change.prediction == "good" and len(why.change.edits) == 5


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("threshold 0.1", "threshold 0.102", ["threshold"]),
        ("threshold 0.1", 'threshold 0.1 for "good"', ["positive class"]),
        ('score for "bad"', 'score for "good"', ["positive class", "score class"]),
        ("link logistic", "link logistic scale 2", ["link"]),
    ],
)
def test_diff_finds_a_row_for_a_changed_setting(old, new, names):
    sides = tr.parse(BOOSTED), tr.parse(BOOSTED.replace(old, new))
    found = tr.diff(*sides)
    assert [setting.name for setting in found.settings] == names and not found.proved
    assert len({reference.predict(side, found.changes[0].example) for side in sides}) == 2


@pytest.mark.parametrize("suffix", ["py", "sql", "rules"])
def test_verify_catches_a_file_with_another_threshold(tmp_path, suffix):
    rules, path = tr.parse(BOOSTED), tmp_path / f"old.{suffix}"
    export = {"py": tr.to_python, "rules": str, "sql": lambda r: tr.to_sql(r, "sqlite", probabilities=True)}
    path.write_text(export[suffix](rules))
    assert tr.verify(rules, files=path).ok
    assert "Its cut-off is" in tr.verify(replace(rules, threshold=0.1000001), files=path).checks[0].error


def test_verify_catches_a_cutoff_edited_in_the_code(tmp_path):
    rules, path = tr.parse(BOOSTED), tmp_path / "edited.py"
    path.write_text(re.sub(r"-2\.197\d+", "-2.17", tr.to_python(rules)))
    assert tr.verify(rules, files=path).mismatches


def test_verify_allows_for_the_last_bit_at_the_cutoff():
    for score in np.linspace(-3, 3, 12).tolist():
        card = (
            f"target y: 0, 1\nlink logistic\nthreshold {1 / (1 + np.exp(-score))}\nif x > 0 then add {score}"
        )
        assert tr.verify(tr.parse(card), database="sqlite://").ok


def test_a_label_cannot_break_out_of_a_header():
    label = '"a\\"\\"\\"\\n{{ b }} :c"'
    rules = tr.parse(LIST.replace('"bad"', label))
    assert "-- Cut-off: the first class" in tr.to_sql(rules) and tr.verify(rules).ok


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3, random_state=0),
        RandomForestClassifier(5, max_depth=3, random_state=0),
        GradientBoostingClassifier(n_estimators=10, random_state=0),
        XGBClassifier(n_estimators=5, n_jobs=1),
        LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_convert_cuts_the_models_own_probabilities(model, events):
    columns, target = events
    shares = model.fit(columns, target).predict_proba(columns)
    assert (tr.convert(model, threshold=0.23).predict(columns) == (shares[:, 1] >= 0.23)).all()
    rules = tr.convert(tr.convert(model), threshold=0.87, positive=0)
    assert (rules.predict(columns) == (shares[:, 0] < 0.87)).all()
    assert rules == tr.convert(model, threshold=0.87, positive=0, data=columns)


def test_convert_refuses_labels_that_the_models_probabilities_deny(events, monkeypatch):
    monkeypatch.setattr(ForeignModel, "with_threshold", lambda model, cut, _: replace(model, threshold=cut))
    with pytest.raises(tr.TreeRulesError, match="differ from the model"):
        tr.convert(DecisionTreeClassifier(max_depth=3, random_state=0).fit(*events), threshold=0.05)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LIST, {"threshold": 20}, "between 0 and 1"),
        (LIST, {"positive": "bad"}, "Give a threshold"),
        ("else 1.5", {"threshold": 0.2}, "two classes"),
        ('if x > 1 then "a"\nelse "b"', {"threshold": 0.2, "positive": "a"}, "no class counts"),
        ("target y: 0, 1\nif x > 1 then add 2", {"threshold": 0.2}, "no probabilities"),
    ],
)
def test_convert_refuses_a_threshold_that_means_nothing(text, options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.convert(tr.parse(text), **options)


def test_the_commands_take_a_cutoff(events, tmp_path):
    columns, target = events
    columns.assign(y=target).to_csv(data := tmp_path / "events.csv", index=False)
    run("fit", data, "-t", "y", "--max-depth", 3, "--flag-at-most", 0.2, "-o", path := tmp_path / "a.rules")
    assert 0 < tr.load(path).predict(columns).mean() <= 0.2
    moved = tr.parse(run("convert", path, "--threshold", 0.9, "--positive", 0))
    assert (moved.predict(columns) == (tr.load(path).predict_proba(columns)[:, 0] < 0.9)).all()
