import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import treerules as tr
from tests import generate, reference
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.audit.metrics import from_rows
from treerules.tables.reading import read_labelled

TYPED = (
    "\ufeff# Loans, reviewed\r\n"
    'IF   income <= 10\r\n  then "bad"   # the floor\r\n'
    'if job = "none" then {\r\n'
    '  if income > 50 then "good" [1 row: "good"=1]\r\n  else "bad"}\r\n'
    'else "good"'
)
LOANS = pd.DataFrame(
    {
        "income": [5, 5, 60, 20, 30, None],
        "job": ["a", "none", "none", "a", "a", "a"],
        "status": ["bad", "good", "good", "good", "good", "bad"],
    }
)


def labelled_rows(rules, count=150):
    rng, rows = random.Random(0), generate.rows(rules, count)
    return [row | {"y": rng.choice(rules.classes) if rules.classes else rng.gauss(0, 2)} for row in rows]


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_overall_figures_match_scikit_learn(kind):
    for seed in seeds(6):
        rules = generate.model(kind, seed)
        data = generate.frame(labelled_rows(rules))
        found, said = tr.evaluate(rules, data), rules.predict(data).tolist()
        if rules.is_classifier:
            assert found.accuracy == pytest.approx(metrics.accuracy_score(data.y, said))
            assert found.confusion == metrics.confusion_matrix(data.y, said, labels=rules.classes).tolist()
            recalls = metrics.recall_score(data.y, said, labels=rules.classes, average=None)
            assert [part.recall for part in found.classes] == pytest.approx(recalls)
        else:
            assert found.mae == pytest.approx(metrics.mean_absolute_error(data.y, said))
            assert found.rmse == pytest.approx(metrics.root_mean_squared_error(data.y, said))
            assert found.r2 == pytest.approx(metrics.r2_score(data.y, said))
        if not rules.terms:  # a row need meet no rule of a scorecard
            assert sum(rule.rows for rule in found.rules) == pytest.approx(len(data) * len(rules.lists))
        assert f"{len(data)} rows" in str(found)


@pytest.mark.parametrize("kind", ["tree", "list", "surrogates", "vote"])
def test_figures_of_each_rule_match_a_plain_count(kind):
    for seed in seeds(4):
        rules = generate.model(kind, seed)
        rows = labelled_rows(rules)
        found, classes = tr.evaluate(rules, generate.frame(rows)), Counter(row["y"] for row in rows)
        fired = [[reference.fire(rules, block, row)[0].id for row in rows] for block in rules.lists]
        for rule in found.rules:
            truths = [row["y"] for row, id in zip(rows, fired[rule.tree - 1], strict=True) if id == rule.id]
            assert rule.rows == len(truths)
            assert ((rule.tree, rule.id) in found.never_fired) == (not truths)
            if truths and rules.is_classifier:
                test = binomtest(truths.count(rule.outcome), len(truths))
                assert rule.precision == pytest.approx(test.statistic)
                assert rule.interval == pytest.approx(tuple(test.proportion_ci(method="wilson")))
                assert rule.lift == pytest.approx(test.statistic * len(rows) / classes[rule.outcome])
            elif truths:
                assert rule.mean == pytest.approx(np.mean(truths))
                assert rule.mae == pytest.approx(np.mean(np.abs(np.array(truths) - rule.outcome)))


@pytest.mark.parametrize(("kind", "seed"), [("blend", 0), ("blend", 1), ("list", 2), ("boosted", 3)])
def test_a_table_in_parts_gives_the_same_figures(kind, seed, monkeypatch):
    rules = generate.model(kind, seed)
    data = generate.frame(labelled_rows(rules))
    whole = tr.evaluate(rules, data)
    parts = [read_labelled(rules, data[start : start + 40])[0] for start in range(0, len(data), 40)]
    monkeypatch.setattr(from_rows, "chunks", lambda *_, names: parts)
    assert str(tr.evaluate(rules, data)) == str(whole)


def test_drift_shows_only_where_the_data_has_moved():
    rules = tr.parse(
        "target y: 0, 1\nif x > 0 then 1 [90% of 500 rows: 0=50, 1=450]\nelse 0 [500 rows: 0=400, 1=100]"
    )

    def drifts(*counts):
        rows = np.repeat([[1, 0], [1, 1], [0, 0], [0, 1]], counts, axis=0)
        return [rule.drift for rule in tr.evaluate(rules, pd.DataFrame(rows, columns=["x", "y"])).rules]

    assert drifts(12, 88, 78, 22) == [(), ()]
    assert drifts(40, 60, 80, 20) == [("precision",), ()]
    assert drifts(18, 162, 16, 4) == [("share",), ("share",)]


def test_gaps_and_strange_labels_are_counted():
    rules = tr.parse('target y: "n", "y"\nfeature job: text {"a", "b"}\nif job = "a" then "y"\nelse "n"')
    data = pd.DataFrame({"job": ["a", "z", "z", "q", None], "y": [None, "n", "maybe", "y", "n"]})
    found = tr.evaluate(rules, data)
    assert (found.rows, found.unlabelled, found.unknown_labels, found.accuracy) == (5, 1, 1, 0.5)
    assert found.columns == [("job", 1, 3, ["z", "q"])]
    assert found.never_fired == []
    with pytest.raises(tr.TreeRulesError, match="in 1 row, 'y' is none of the classes"):
        tr.evaluate(rules, data, recount=True)
    with pytest.raises(tr.TreeRulesError, match="no row with a value"):
        tr.evaluate(rules, data[:1], "y")


def test_r2_keeps_its_digits_far_from_zero():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": 1e9 + np.array([0, 1, 2, 3])})
    found = tr.evaluate(tr.parse("if x > 0 then 1000000002.5\nelse 1000000000.5"), data, "y")
    assert found.r2 == pytest.approx(0.8)


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_recounted_text_decides_alike_and_holds_the_new_rows(kind):
    rules = generate.reread(generate.model(kind, 1))
    data = generate.frame(labelled_rows(rules))
    found = tr.evaluate(rules, data, recount=True)
    again = tr.parse(found.recounted)
    assert again.predict(data).tolist() == rules.predict(data).tolist()
    assert tr.to_frame(again).rows.tolist() == pytest.approx([rule.rows for rule in found.rules])


def test_write_changes_the_figures_and_no_other_byte(cli, tmp_path):
    (tmp_path / "m.rules").write_bytes(TYPED.encode())
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    done = cli("evaluate", "m.rules", "loans.csv", "--target", "status", "--write", "--json")
    assert json.loads(done.stdout)["accuracy"] == pytest.approx(4 / 6)
    expected = (
        TYPED.replace('"bad"   #', '"bad"  [50% of 2 rows: "bad"=1, "good"=1]   #')
        .replace("[1 row", "[100% of 1 row")
        .replace('"bad"}', '"bad"  [0 rows: "bad"=1]}')
        .replace('else "good"', 'else "good"  [67% of 3 rows: "bad"=1, "good"=2]')
    )
    assert (tmp_path / "m.rules").read_bytes().decode() == expected
    assert "destroy" in cli("evaluate", "m.rules", "loans.csv", "-o", "m.rules").stderr
    failed = cli("evaluate", "m.rules", "loans.csv", "--target", "state", "--write")
    assert failed.returncode == 2 and "status" in failed.stderr
    assert (tmp_path / "m.rules").read_bytes().decode() == expected


def test_importances_command(cli, tmp_path):
    rules = tr.fit(PENGUINS_CSV, target="species")
    tr.save(rules, tmp_path / "m.rules")
    assert json.loads(cli("importances", "m.rules", "--json").stdout) == pytest.approx(
        tr.importances(rules).to_dict()
    )
    assert (
        tr.importances(rules).index[0] in cli("importances", "m.rules", PENGUINS_CSV).stdout.splitlines()[2]
    )
