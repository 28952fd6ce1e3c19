"""Monitoring without outcomes."""

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.audit.test_risk_metrics import POLICY, book, booster


def psi(now, before):
    now, before = np.array(now) / np.sum(now), np.array(before) / np.sum(before)
    return np.sum((now - before) * np.log(now / before))


def later(shift=0):
    data = book(4000, 1).drop(columns="status")
    return data.assign(debt=data.debt + shift)


COUNTED = tr.parse("""
target status: "bad", "good"
feature debt: number
feature region: text {"north", "south"}
if debt > 40 then "bad" [200 rows: "bad"=150, "good"=50]
if region = "north" then "good" [300 rows: "bad"=30, "good"=270]
else "good" [500 rows: "bad"=50, "good"=450]
""")


def test_a_list_drifts_from_its_counts():
    data = later(5)
    first, second = (data.debt > 40).sum(), ((data.debt <= 40) & (data.region == "north")).sum()
    rows = [first, second, len(data) - first - second]
    for source, target in (data, None), (data.assign(status=None), None), (data.assign(status="bad"), ""):
        found = tr.evaluate(COUNTED, source, target)
        assert found.drift.rules.psi == pytest.approx(psi(rows, [200, 300, 500]))
        assert sum(rule.psi for rule in found.rules) == pytest.approx(found.drift.rules.psi)
        assert found.drift.score.psi == pytest.approx(psi([first, len(data) - first], [200, 800]))
        assert found.accuracy is None and "PSI of the score" in str(found)
    with pytest.raises(tr.TreeRulesError, match="no column 'status'"):
        tr.evaluate(COUNTED, data, "status")


def test_an_ensemble_drifts_from_a_baseline():
    found = tr.evaluate(booster(), later(3), positive="bad", baseline=book())
    now, before = (booster().predict_proba(data)[:, 0] for data in (later(3), book()))
    cuts = np.quantile(before, np.arange(1, 10) / 10)
    expected = psi(*(np.bincount(np.searchsorted(cuts, own)) for own in (now, before)))
    assert found.drift.score.psi == pytest.approx(expected, rel=0.1)
    assert found.drift.score.psi > found.drift.score.chance
    assert {part.answer: part.baseline_share for part in found.answers}["bad"] == pytest.approx(
        (before > 0.5).mean()
    )
    steady = tr.evaluate(booster(), later(), baseline=book()).drift
    assert steady.score.psi < steady.score.chance and steady.rules.psi < steady.rules.chance
    same = tr.evaluate(booster(), book(), baseline=book()).drift
    assert (same.rules.psi, same.score.psi, same.answers.psi) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["booster", "forest"])
def test_an_ensemble_drifts_from_its_counts(kind):
    data = book()[["debt", "income", "status"]]
    rules = booster() if kind == "booster" else tr.fit(data, "status", algorithm="forest", n_trees=5)
    steady, moved = (tr.evaluate(rules, later(shift)).drift for shift in (0, 6))
    assert steady.rules.psi < 0.05 and moved.rules.psi > max(0.1, moved.rules.chance)
    assert moved.score is None


def test_a_rule_that_empties_or_fills_has_a_finite_index():
    found = tr.evaluate(COUNTED, pd.DataFrame({"debt": [50.0] * 100, "region": "north"}))
    assert found.drift.rules.psi == pytest.approx(0.8 * np.log(5) + 0.295 * np.log(60) + 0.495 * np.log(100))


def test_gaps_are_held_against_the_baseline():
    data = later().assign(income=lambda own: own.income.mask(own.index % 2 == 0))
    found = tr.evaluate(POLICY, data, baseline=book(), max_psi=0.5)
    income = next(column for column in found.drift.columns if column.name == "income")
    now, before = data.income.isna(), book().income.isna()
    assert income.missing == pytest.approx(before.mean())
    assert income.psi == pytest.approx(psi([now.sum(), (~now).sum()], [before.sum(), (~before).sum()]))
    assert any("the missing and unseen values in income" in alert for alert in found.alerts)


def test_counts_are_written_without_outcomes_only_where_none_are_lost():
    counted = tr.parse(tr.evaluate(POLICY, book(), recount=True).recounted)
    assert (
        tr.evaluate(counted, later(5)).drift.rules
        == tr.evaluate(POLICY, later(5), baseline=book()).drift.rules
    )
    with pytest.raises(tr.TreeRulesError, match="erase the class counts"):
        tr.evaluate(COUNTED, later(), recount=True)


def test_the_command_exits_with_1_past_a_limit(cli, tmp_path):
    tr.save(COUNTED, tmp_path / "m.rules")
    later(20).to_csv(tmp_path / "now.csv", index=False)

    def run(*options):
        return cli("evaluate", "m.rules", "now.csv", *options)

    assert run().returncode == 0
    assert run("--max-psi", "0.2", "--baseline", "now.csv").returncode == 0
    for option, words in (
        ("psi", "The PSI of the score"),
        ("missing", "is missing in"),
        ("unseen", "is unseen in"),
    ):
        done = run(f"--max-{option}", "0.2")
        assert done.returncode == 1 and words in done.stdout
