"""What a compact list can be asked to keep to: a cut-off, a budget, rule sizes and monotone columns."""

import itertools

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.learn.test_compact import PLANTED, held_out, noisy, rare_table, recall, table
from treerules.util.errors import OptionError

pytestmark = pytest.mark.usefixtures("short_search")


def rules_of(rules):
    return rules.lists[0].rules


def label_findings(rules):
    return [finding for finding in tr.check(rules) if finding.kind == "label"]


@pytest.mark.parametrize("budget", [0.02, 0.06])
def test_a_budget_is_kept_and_spent_on_the_riskiest(budget):
    frame, fresh = rare_table(4000, 0), rare_table(20000, 1)
    rules = tr.fit(frame, "y", compact=True, flag_at_most=budget)
    assert 0.8 * budget < np.mean(rules.predict(frame) == "fraud") <= budget
    assert recall(rules, fresh) > 0.7 * 0.88 * budget / 0.06  # the corner has 6% of rows and 88% of the fraud
    risks = [rule.support.probabilities[1] for rule in rules_of(rules)]
    assert risks == sorted(risks, reverse=True) and risks[-2] >= rules.threshold > risks[-1]
    assert rules.size.conditions <= 12 and not label_findings(rules) and generate.reread(rules) == rules
    assert held_out(rules, "recall") == pytest.approx(recall(rules, fresh), abs=0.2)


def test_a_budget_holds_on_categories_and_weights():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(20, size=2000), rng.integers(1, 4, size=2000)
    frame = pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": rng.random(2000) < 0.6 / (1 + codes)})
    rules = tr.fit(frame, "y", compact=True, flag_at_most=0.12, sample_weight=weights)
    assert set(frame.shop[rules.predict(frame).astype(bool)]) == {"s0", "s1"}


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"threshold": 0.1}])
def test_counts_are_the_rows_own_and_the_file_states_its_cutoff(options):
    frame = rare_table(3000, 0)
    rules = tr.fit(frame, "y", compact=True, **options)
    counts = np.sum([rule.support.counts for rule in rules_of(rules)], axis=0)
    assert counts == pytest.approx(frame.y.value_counts()[rules.classes].to_numpy())
    assert rules.positive == "fraud" and rules.threshold == options.get("threshold", rules.threshold) < 0.5
    assert 0 < rules.size.conditions <= 6 and not label_findings(rules)
    assert held_out(rules, "AUC") > 0.55 and "baseline" in rules.notes[-1]


@pytest.mark.parametrize("seed", range(6))
def test_min_leaf_and_monotone_hold_for_every_row(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(6, size=(400, 3)).astype(float), columns=list("abc"))
    score = frame.a - frame.b + 3 * np.sin(2 * frame.a) * (frame.c > 2) + rng.normal(size=400)
    frame = frame.mask(rng.random(frame.shape) < 0.08).assign(y=score if seed % 3 == 0 else score > 1)
    least, extra = int(rng.integers(5, 60)), [{}, {"positive": True}, {"flag_at_most": 0.3}][seed % 3]
    rules = tr.fit(frame, "y", compact=True, min_leaf=least, monotone={"a": 1, "b": -1}, penalty=0.3, **extra)
    assert rules.size.rules > 1 and min(rows_taken(rules, frame)) >= least
    grid = pd.DataFrame(itertools.product([*range(6), np.nan], repeat=3), columns=list("abc"))
    heights = (rules.predict_proba(grid)[:, 1] if rules.classes else rules.predict(grid)).reshape(7, 7, 7)
    assert (np.diff(heights[:6], axis=0) >= 0).all() and (np.diff(heights[:, :6], axis=1) <= 0).all()


def rows_taken(rules, frame):
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for rule in rules_of(rules):
        left = [row for row in rows if not all(test.holds(row[test.feature]) for test in rule.conditions)]
        yield len(rows) - len(left)
        rows = left


@pytest.mark.parametrize("least", [30, 120, 400])
def test_min_leaf_holds_for_many_classes(least):
    frame = noisy(table(500), 0.3)
    rules = tr.compact(PLANTED, frame, "y", min_leaf=least, penalty=0.1)
    assert min(rows_taken(rules, frame)) >= least
    assert (rules.size.rules == 1) == (least == 400) == any("lower min_leaf" in note for note in rules.notes)


def test_weighted_labels_of_many_classes_are_no_finding():
    frame = noisy(table(400), 0.6)
    rules = tr.compact(PLANTED, frame, "y", class_weight={"b": 4})
    assert all(sum(rule.support.counts) == rule.support.rows for rule in rules_of(rules))
    assert not label_findings(rules)


def test_near_unique_text_that_a_model_reads_gets_no_rule():
    frame = noisy(table(400), 0.5).assign(job=[f"j{row // 2}" for row in range(400)])
    rules = tr.compact(tr.fit(frame, "y", features=["job", "x1"], prune="none"), frame, "y")
    assert [feature.name for feature in rules.features] == ["x1"] and "job" in rules.notes[0]


def test_copies_of_a_row_do_not_pass_for_skill():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 4))).add_prefix("x").assign(y=rng.integers(2, size=80))
    assert held_out(tr.fit(pd.concat([frame] * 5), "y", compact=True), "accuracy") < 0.68


def test_the_command_takes_a_budget_but_only_with_a_target(cli, tmp_path):
    frame = rare_table(1500, 0)
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = tr.fit(frame, "y", prune="none")
    tr.save(model, tmp_path / "m.rules")
    options = "--target y --positive fraud --flag-at-most 0.05 --monotone x0=1 --min-leaf 20"
    rules = tr.parse(cli("compact", "m.rules", "t.csv", *options.split()).stdout)
    assert 0 < np.mean(rules.predict(frame) == "fraud") <= 0.05
    with pytest.raises(OptionError, match="Give target"):
        tr.compact(model, frame, threshold=0.2)
