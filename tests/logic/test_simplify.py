import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.paths import DATA
from tests.seeds import seeds
from tests.small_models import small_model, tangled
from treerules.logic.probes import probe_rows
from treerules.runtime.counting import recount
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for

PAIRS = [pair.split("==>\n") for pair in (DATA / "simplify.txt").read_text("utf-8").split("---\n")]
TWO_LEAVES = """
target y: "no", "yes"
if x <= 1 then "no" [100 rows: "no"=98, "yes"=2]
if x <= 2 then "no" [100 rows: "no"=60, "yes"=40]
if x <= 3 then "no" [10 rows: "no"=6, "yes"=4]
else "yes" [10 rows: "yes"=10]
"""


def assert_simplified(rules, short, **options):
    for row in generate.every_row(rules):
        assert reference.predict(short, row) == reference.predict(rules, row)
    assert short.size.rules <= rules.size.rules and short.size.conditions <= rules.size.conditions
    assert generate.reread(short) == short
    assert tr.simplify(generate.reread(short), **options) == short


@pytest.mark.parametrize(("before", "after"), PAIRS, ids=range(len(PAIRS)))
def test_before_and_after(before, after):
    assert tr.simplify(tr.parse(before)).lists == tr.parse(after).lists


@pytest.mark.parametrize("keep", ["decisions", "probabilities"])
@pytest.mark.parametrize("kind", generate.MAKERS)
def test_equivalent_idempotent_and_never_longer(kind, keep):
    for seed in seeds(range(keep == "decisions", 24, 3)):
        rules = small_model(kind, seed)
        short = tr.simplify(rules, keep=keep)
        assert_simplified(rules, short, keep=keep)
        if keep == "probabilities" or rules.combine != "first":
            table = read_for(rules, generate.frame(generate.every_row(rules)))
            assert np.array_equal(Outputs(short, table).scores(), Outputs(rules, table).scores()), seed


@pytest.mark.parametrize("kind", ["tree", "nested", "list", "vote"])
def test_support_that_remains_is_true(kind):
    for seed in seeds(12):
        rules = small_model(kind, seed)
        table = read_for(rules, generate.frame(generate.every_row(rules)))
        # Pure leaves of one class have equal probabilities, so they merge.
        outcomes = Outputs(rules, table).classes() * 1.0 if rules.classes else np.zeros(table.rows)
        short = tr.simplify(recount(rules, table, outcomes), keep="probabilities")
        for (_, kept), (_, true) in zip(short.walk(), recount(short, table, outcomes).walk(), strict=True):
            assert kept.support is None or kept.support.rows is None or kept.support == true.support


@pytest.mark.parametrize("premise", ["", "x > 0 and "])
def test_a_long_look_up_becomes_one_rule_for_each_outcome(premise):
    rules = tr.parse("".join(f'if {premise}zip = "{n}" then {n % 7}\n' for n in range(300)) + "else 0")
    short = tr.simplify(rules)
    assert_simplified(rules, short)
    assert short.size.rules <= 8


def test_tangled_lists():
    for seed in seeds(30):
        rules = tangled(seed)
        short = tr.simplify(rules)
        assert_simplified(rules, short)


@pytest.mark.parametrize(
    "limits",
    [
        {"shortener.reordered": lambda space, clauses, *_: clauses},
        {"partition._SPARE_CELLS": -6, "partition._WORK_PER_CELL": 1000},
        {"polish._WORK_FOR_ONE_RULE": 12, "partition._WORK_PER_CELL": 0},
        {"shortener.RULES_AT_ONCE": 4},
    ],
)
def test_a_search_that_backs_off_stays_exact(limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(f"treerules.logic.simplify.{name}", value)
    for seed in seeds(20):
        rules = small_model("list" if seed % 4 < 2 else "tree", seed)
        short = tr.simplify(rules)
        assert_simplified(rules, short)


@pytest.mark.parametrize("name", ["credit", "soybean"])
def test_a_deep_tree_loses_over_half_its_conditions(name):
    frame = pd.read_csv(DATA / f"{name}.csv")
    rules = tr.fit(frame, target=frame.columns[-1], max_depth=7, prune="none", standalone=True)
    short = tr.simplify(rules)
    assert short.size.conditions < rules.size.conditions / 2
    for rows in (frame, probe_rows(rules)):
        assert np.array_equal(short.predict(rows), rules.predict(rows))


def test_a_blended_tree_keeps_its_scores_where_the_root_is_missing():
    frame = pd.read_csv(DATA / "credit.csv").head(400)
    rules = tr.fit(frame, target=frame.columns[-1], algorithm="c45", prune="none")
    blanked = frame.assign(**{rules.lists[0].rules[0].conditions[0].feature: None})
    assert rules.blend and np.array_equal(
        tr.simplify(rules).predict_proba(blanked), rules.predict_proba(blanked)
    )


def test_a_blended_split_too_long_to_search_keeps_its_shares(monkeypatch):
    monkeypatch.setattr("treerules.logic.simplify.shortener.RULES_AT_ONCE", 2)
    rules = tr.parse("""
        combine mean
        missing blend
        if x = "a" share 1 then 1.0
        if x = "a" share 0 then 9.0
        if x = "b" share 1 then 0.0
        if x = "c" share 1 then 5.0
        else share 1 0.0
    """)
    assert tr.simplify(rules).predict({"x": ["a", "b", None]}).tolist() == pytest.approx([1, 0, 1.5])


def test_probabilities_are_dropped_aloud():
    short = tr.simplify(tr.parse(TWO_LEAVES))
    assert short.size == (2, 1) and "labels only" in tr.to_text(short)
    with pytest.raises(tr.TreeRulesError, match="no probabilities"):
        short.predict_proba({"x": [0]})


def test_probabilities_are_kept():
    short = tr.simplify(tr.parse(TWO_LEAVES), keep="probabilities")
    assert short.predict_proba({"x": [1, 2, 3, 4, None]})[:, 1].tolist() == [0.02, 0.4, 0.4, 1, 1]
    assert sorted(rule.support.rows for rule in short.lists[0].rules) == [10, 100, 110]


def test_probabilities_are_recounted():
    data = {"x": [1, 2, 3, 3, 4], "y": ["no", "no", "no", "yes", "yes"]}
    for rules in (tr.parse(TWO_LEAVES), tr.simplify(tr.parse(TWO_LEAVES))):
        short = tr.simplify(rules, data)
        assert short.predict_proba({"x": [0, 9]})[:, 1].tolist() == [0.25, 1] and not short.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "probability"}, "Did you mean 'probabilities'"),
        ({"keep": "probabilities", "data": {"x": [1], "y": ["no"]}}, "not both"),
        ({"target": "y"}, "Give the data too"),
        ({"data": {"x": [1], "y": ["other"]}}, "No row"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.simplify(tr.parse(TWO_LEAVES), **options)


def test_a_very_deep_tree():
    opening = "".join(f"if x{depth % 5} > {depth} then {{\n" for depth in range(1500))
    rules = tr.parse(opening + "if x0 > 3 then 1 else 2" + "} else 2" * 1499 + "} else 2")
    short = tr.simplify(rules)
    assert short.size.conditions <= 1500
    assert tr.diff(rules, short).same and [f.kind for f in tr.check(rules)] == ["redundant", "unreachable"]


def test_the_command(cli, tmp_path):
    (tmp_path / "m.rules").write_text(TWO_LEAVES)
    (tmp_path / "d.csv").write_text("x;y\n1;no\n2,5;yes\n4;yes\n")
    done = cli("simplify", "m.rules")
    assert "Before: 4 rules, 3 conditions. After: 2 rules, 1 condition." in done.stderr
    assert "labels only" in done.stderr and tr.parse(done.stdout) == tr.simplify(tr.parse(TWO_LEAVES))
    assert cli("simplify", "m.rules", "--data", "d.csv", "-o", "m.rules").returncode == 0
    assert tr.load(tmp_path / "m.rules").predict_proba({"x": [0]}).tolist() == [[0.5, 0.5]]
    refused = cli("simplify", "m.rules", "--data", "d.csv", "--to", "text", "-o", "d.csv")
    assert refused.returncode == 2 and "destroy" in refused.stderr


def test_a_rule_that_no_row_reaches_keeps_the_evidence_for_its_label():
    rules = tr.parse("""
        target y: "a", "b"
        if x > 9 then "a" [10 rows: "a"=6, "b"=4]
        if x > 5 then "a" [10 rows: "a"=8, "b"=2]
        else "b" [10 rows: "b"=10]
    """)
    short = tr.simplify(rules, {"x": [1, 2], "y": ["b", "b"]})
    assert (short.size.rules, short.predict_proba({"x": [7]}).tolist()) == (2, [[0.7, 0.3]])
