"""A threshold or a budget, asked of `fit`."""

import re

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.agreement import assert_exports_agree
from treerules.learn.requirements import budget_threshold


def loans(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": rng.normal(size=rows).round(2), "age": rng.integers(18, 80, rows)})
    risk = 1 / (1 + np.exp(3.5 - 1.5 * frame.debt))
    return frame.assign(status=np.where(rng.random(rows) < risk, "bad", "good"))


@pytest.mark.parametrize("options", [{"max_leaves": 12, "prune": "none"}, {"algorithm": "c45"}])
def test_a_threshold_decides_the_labels(options):
    frame = loans()
    rules = tr.fit(frame, "status", threshold=0.2, **options)
    assert (rules.positive, rules.threshold) == ("bad", 0.2)
    assert ((rules.predict(frame) == "bad") == (rules.predict_proba(frame)[:, 0] >= 0.2)).all()
    assert_exports_agree(rules, frame)


def test_a_budget_is_kept_and_used():
    frame = loans()
    rules = tr.fit(frame, "status", positive="BAD", flag_at_most=0.05, max_leaves=30, prune="none")
    assert 0.02 < (rules.predict(frame) == "bad").mean() <= 0.05


@pytest.mark.parametrize("seed", range(20))
def test_no_lower_threshold_keeps_within_the_budget(seed):
    rng = np.random.default_rng(seed)
    probabilities, weights, share = rng.random(50).round(1) * 0.9, rng.integers(1, 5, 50), rng.random()
    flagged = probabilities >= budget_threshold(probabilities, weights, share)
    next_group = probabilities >= probabilities[~flagged].max()
    assert np.average(flagged, weights=weights) <= share < np.average(next_group, weights=weights)


def test_a_budget_does_not_part_risks_that_differ_only_by_rounding():
    probabilities = np.repeat([0.05, 0.1 + 0.2, 0.3, 0.5], [80, 5, 10, 5])
    assert budget_threshold(probabilities, None, 0.12) == 0.4


@pytest.mark.parametrize("options", [{}, {"algorithm": "scorecard"}, {"compact": True}])
def test_every_learner_notes_the_held_out_recall_at_its_threshold(options):
    rules, new = tr.fit(loans(), "status", threshold=0.15, **options), loans(20_000, seed=1)
    noted = re.search(r"AUC: .*, recall: ([\d.]+) with ([\d.]+)% of the rows flagged", rules.notes[-1])
    flagged = rules.predict(new) == "bad"
    assert float(noted[1]) == pytest.approx(flagged[new.status == "bad"].mean(), abs=0.12)
    assert float(noted[2]) == pytest.approx(100 * flagged.mean(), abs=5)


def test_a_validation_pair_has_two_parts():
    with pytest.raises(tr.TreeRulesError, match="a pair of a table and its answers"):
        tr.fit(loans(100), "status", validation=(loans(50),))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 20}, "between 0 and 1"),
        ({"threshold": 0.2, "flag_at_most": 0.1}, "only one"),
        ({"positive": "bda"}, "no class 'bda'"),
        ({"monotone": {"debt": 2}}, "1 for rising"),
        ({"monotone": {"dept": 1}}, "dept"),
    ],
)
def test_requirements_are_checked(options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.fit(loans(100), "status", **options)
