"""A threshold or a budget, asked of `fit`."""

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
