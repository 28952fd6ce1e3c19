"""Trees and forests on rare events: pruning, class weights, copies, budgets and what `fit` says."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import treerules as tr
from tests.agreement import assert_exports_agree
from tests.learn.test_folds import noise
from tests.learn.test_requirements import loans
from treerules.learn.learners import make_grower
from treerules.learn.options import Options
from treerules.learn.preparing import prepare
from treerules.learn.pruning import error_based
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read

FOREST = {"algorithm": "forest", "n_trees": 30}
TREES = [{}, {"max_depth": 3, "prune": "none"}, {"algorithm": "c45", "missing": "common", "min_leaf": 40}]


def noted(rules):
    """The score, its baseline, and for two classes the AUC."""
    return [float(number) for number in re.findall(r"-?\d+\.\d+", rules.notes[-1])][:3]


def assert_own_counts(rules, frame, target):
    reached = Outputs(rules, read(frame, rules.used_features)).leaves()[:, 0]
    for index, rule in enumerate(rules.lists[0].leaves()):
        answers = frame[target][reached == index]
        assert rule.support.rows == len(answers)
        if rules.is_classifier:
            assert rule.support.counts == tuple((answers == label).sum() for label in rules.classes)
        else:
            assert rule.outcome == pytest.approx(answers.mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_split_between_two_low_risks_stays(seed, caplog):
    frame = noise(3000, seed)
    frame["y"] = np.random.default_rng(seed + 9).random(3000) < np.where(frame.a > 1, 0.3, 0.02)
    with caplog.at_level(logging.INFO, "treerules"):
        rules = tr.fit(frame, "y", min_leaf=30)
    risks = rules.predict_proba({"a": [0, 2], "b": [0, 0], "c": [0, 0]})[:, 1]
    assert risks == pytest.approx([0.02, 0.3], abs=0.05) and rules.size.rules <= 3
    assert "Every rule has the same label" in caplog.text


@pytest.mark.parametrize("options", [{}, FOREST])
def test_the_noted_scores_are_those_of_new_rows(options):
    rules, new = tr.fit(loans(), "status", threshold=0.2, **options), loans(20_000, seed=1)
    accuracy, baseline, auc = noted(rules)
    assert accuracy == pytest.approx((rules.predict(new) == new.status).mean(), abs=0.03)
    assert baseline == pytest.approx((loans().status == "good").mean(), abs=1e-4)
    assert auc == pytest.approx(roc_auc_score(new.status == "bad", rules.predict_proba(new)[:, 0]), abs=0.05)


def test_one_rule_says_why():
    rules = tr.fit(noise(400).assign(y=np.arange(400) % 10 == 0), "y")
    assert rules.size.rules == 1 and "only one rule" in rules.notes[0] and "--prune none" in rules.notes[0]
    assert noted(rules) == [0.9, 0.9, 0.5]
    assert "same answer" in tr.fit(noise(20).assign(y="a"), "y").notes[0]
    assert "min_leaf" in tr.fit(noise(20), "y", prune="none", min_leaf=15).notes[0]


@pytest.mark.parametrize("options", TREES)
def test_class_weights_set_the_threshold_and_leave_the_counts(options):
    frame = loans()
    rules = tr.fit(frame, "status", class_weight={"bad": 4}, **options)
    assert (rules.positive, rules.threshold) == ("bad", 0.2)
    assert_own_counts(rules, frame, "status")
    for rule in rules.lists[0].leaves():
        assert (rule.outcome == "bad") == (4 * rule.support.counts[0] >= rule.support.counts[1])
    assert not [finding for finding in tr.check(rules) if finding.kind == "label"]


@pytest.mark.parametrize("options", [FOREST, FOREST | {"combine": "mean"}, {"algorithm": "c45"}])
def test_class_weights_leave_mixed_probabilities_true(options):
    frame = loans(1000)
    frame.loc[::7, "debt"] = np.nan
    rules, rate = tr.fit(frame, "status", class_weight="balanced", **options), (frame.status == "bad").mean()
    assert rules.threshold == pytest.approx(rate)
    assert rules.predict_proba(frame)[:, 0].mean() == pytest.approx(rate, abs=0.01)
    assert_exports_agree(replace(rules, lists=rules.lists[:3]), frame[:100])


@pytest.mark.parametrize("options", TREES)
def test_class_weights_choose_among_more_classes(options):
    frame = loans().assign(status=lambda own: own.status.where(own.index % 3 > 0, "closed"))
    rules = tr.fit(frame, "status", class_weight={"bad": 7.1}, **options)
    assert_own_counts(rules, frame, "status")
    for rule in rules.lists[0].leaves():
        weighted = dict(zip(rules.classes, np.multiply(rule.support.counts, [7.1, 1, 1]), strict=True))
        assert weighted[rule.outcome] == max(weighted.values())
    assert not [finding for finding in tr.check(rules) if finding.kind == "label"]


@pytest.mark.parametrize("options", [FOREST, FOREST | {"combine": "mean"}, {"algorithm": "c45"}])
def test_class_weights_leave_mixed_probabilities_of_more_classes_true(options):
    frame = loans(900).assign(status=lambda own: own.status.where(own.index % 3 > 0, "closed"))
    frame.loc[::7, "debt"] = np.nan
    rules = tr.fit(frame, "status", class_weight={"bad": 7.5}, min_leaf=10, **options)
    shares, labels = rules.predict_proba(frame), rules.predict(frame)
    rates = frame.status.value_counts(normalize=True).sort_index().to_numpy()
    if options != FOREST:  # a share of votes is no estimate of a rate
        assert shares.mean(axis=0) == pytest.approx(rates, abs=0.02)
    counts = np.sum([leaf.support.counts for block in rules.lists for leaf in block.leaves()], axis=0)
    assert counts / counts.sum() == pytest.approx(rates, abs=0.02)
    weighted, chosen = shares * [7.5, 1, 1], np.searchsorted(rules.classes, labels)
    assert (weighted[np.arange(900), chosen] == weighted.max(axis=1)).all()
    plain = replace(rules, class_weights=())
    assert (labels == "bad").sum() > 2 * (plain.predict(frame) == "bad").sum()
    assert 'class_weight ("bad"=7.5, "closed"=1, "good"=1)' in str(rules) and tr.parse(str(rules)) == rules
    assert tr.diff(plain, rules).changes
    assert_exports_agree(replace(rules, lists=rules.lists[:3]), frame[:100])


@pytest.mark.parametrize(
    ("classes", "lines", "message"),
    [
        ('"a", "b"', 'combine vote\nclass_weight ("a"=2, "b"=1)', "three classes or more"),
        ('"a", "b", "c"', 'combine vote\nclass_weight ("a"=2, "b"=1)', "every class a weight"),
        ('"a", "b", "c"', 'combine first\nclass_weight ("a"=2, "b"=1, "c"=1)', "need `combine vote`"),
    ],
)
def test_class_weights_in_a_file_are_checked(classes, lines, message):
    with pytest.raises(tr.TreeRulesError, match=f"(?s)line 3.*{message}"):
        tr.parse(f'target y: {classes}\n{lines}\ntree {{ if x > 1 then "a" else "b" }}')


def test_to_an_estimator_class_weights_are_sample_weights():
    frame = loans(500)
    model = tr.TreeClassifier(max_depth=0, class_weight="balanced").fit(frame[["debt"]], frame.status)
    assert model.predict_proba(frame[["debt"]])[0] == pytest.approx([0.5, 0.5])


def test_sample_weights_are_noted_and_their_scale_plays_no_part():
    frame, weights = loans(), np.random.default_rng(0).random(3000) + 0.5
    light, heavy = (tr.fit(frame, "status", sample_weight=weights * scale) for scale in (2**-10, 2**10))
    assert "sample weights" in light.notes[0] and "weighted accuracy" in light.notes[1]
    assert light.size == heavy.size and light.size.rules > 1


@pytest.mark.parametrize("number", [False, True])
def test_copies_are_no_evidence_but_are_counted(number):
    frame = noise(600)
    frame["y"] = frame.a + frame.pop("c") if number else frame.a + frame.pop("c") > 0
    frame = frame[[*"aby"]]
    copied = pd.concat([frame, frame[:200], frame[:100]])
    once, rules = tr.fit(frame, "y"), tr.fit(copied, "y")
    assert (rules.size, rules.notes) == (once.size, once.notes)
    assert_own_counts(rules, copied, "y")


def test_a_copy_is_not_out_of_the_bag():
    assert noted(tr.fit(pd.concat([noise(300)] * 4), "y", **FOREST))[2] < 0.62


@pytest.mark.parametrize("options", [{}, FOREST, FOREST | {"combine": "mean", "min_leaf": 5}])
def test_a_budget_is_about_kept_on_new_rows(options):
    rules = tr.fit(loans(), "status", flag_at_most=0.1, **options)
    assert 0.03 < (rules.predict(loans(10_000, seed=1)) == "bad").mean() < 0.115


@pytest.mark.parametrize("algorithm", ["c45", "id3"])
@pytest.mark.parametrize("event", [{"flag_at_most": 0.05}, {"threshold": 0.1}, {"positive": True}])
def test_textbook_trees_rank_a_stated_event(algorithm, event):
    def table(seed):
        rng = np.random.default_rng(seed)
        frame = noise(5000, seed + 1).assign(shop=rng.integers(60, size=5000).astype(str))
        return frame.assign(y=rng.random(5000) < np.where(frame.a > 1.8, 0.25, 0.02))

    rules, new = tr.fit(table(10), "y", algorithm=algorithm, **event), table(20)
    assert roc_auc_score(new.y, rules.predict_proba(new)[:, 1]) > roc_auc_score(new.y, new.a > 1.8) - 0.02
    if "positive" not in event:
        assert 0.025 < rules.predict(new).mean() < 0.055
    assert tr.fit(table(10), "y", algorithm="c45", prune="error_based", **event).size.rules == 1


def test_a_raised_subtree_has_one_parent_to_take_counts_from():
    grower = make_grower(prepare(loans(), "status", class_weight="balanced"), Options("c45").resolved(True))
    grown, order = grower.grow_with_order()
    pruned = error_based(grown, grower, order, 0.25, raising=True)
    assert (pruned.nodes["first_child"] != grown.nodes["first_child"]).any()
    assert np.bincount(pruned.edges()[1]).max() == 1


def test_a_leaf_too_large_for_the_budget_is_divided():
    frame = loans().assign(debt=lambda own: own.debt > 0.8)
    rules = tr.fit(frame, "status", flag_at_most=0.1)
    flagged = rules.predict(frame) == "bad"
    assert 0.04 < flagged.mean() <= 0.1 and frame.debt[flagged].all()


def test_a_budget_needs_rows_out_of_the_bag():
    with pytest.raises(tr.TreeRulesError, match="Use bootstrap"):
        tr.fit(loans(100), "status", flag_at_most=0.1, bootstrap=False, **FOREST)
