"""Events, money, scores and groups, against scikit-learn, SciPy and pandas."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.ensemble import HistGradientBoostingClassifier

import treerules as tr
from tests import generate
from tests.audit.test_evaluate import labelled_rows
from tests.seeds import seeds
from treerules.audit.metrics import from_rows, scores

POLICY = tr.parse("""
let dti = debt / income
R1: if dti > 0.9 or region = "west" then "decline"
R2: if income is null then missing
R3: if debt > 30 then "refer"
R4: else "approve"
""")


@cache
def book(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": rng.uniform(0, 50, rows), "income": rng.uniform(20, 90, rows)})
    is_bad = rng.random(rows) < (frame.debt / frame.income / 2)
    return frame.assign(
        income=frame.income.mask(rng.random(rows) < 0.04),
        region=rng.choice(np.array(["north", "south", "west", None]), rows),
        opened=pd.Timestamp("2023-11-01") + pd.to_timedelta(rng.integers(0, 120 * 24, rows), "h"),
        balance=pd.Series(rng.integers(1, 9000, rows)).mask(rng.random(rows) < 0.02),
        band=rng.integers(1, 13, rows),
        status=pd.Series(np.where(is_bad, "bad", "good")).mask(rng.random(rows) < 0.05),
    )


@cache
def booster():
    known = book().dropna(subset="status")
    return tr.convert(
        HistGradientBoostingClassifier(max_iter=15).fit(known[["debt", "income"]], known.status)
    )


def assert_scores_match(found, rules, data, target):
    data = data.dropna(subset=target)
    probabilities = rules.predict_proba(data)
    score, is_event = (
        probabilities[:, rules.classes.index(found.event)],
        (data[target] == found.event).to_numpy(),
    )
    assert found.auc == pytest.approx(metrics.roc_auc_score(is_event, score), abs=1e-12)
    assert found.ks == pytest.approx(ks_2samp(score[is_event], score[~is_event], method="asymp").statistic)
    if score.min() >= 0 and score.max() <= 1 and np.allclose(probabilities.sum(axis=1), 1):
        assert found.log_loss == pytest.approx(
            metrics.log_loss(data[target], probabilities, labels=rules.classes)
        )
    for point in found.gains:
        above = score >= point.score
        assert point[:2] == pytest.approx((above.mean(), is_event[above].sum() / is_event.sum()))
    assert found.gains[-1][:2] == (1, 1)
    return score, is_event


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_scores_match_scikit_learn(kind):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        data = generate.frame(labelled_rows(rules))
        if rules.is_classifier and rules.has_probabilities:
            found = tr.evaluate(rules, data, positive=rules.classes[seed % 2])
            assert_scores_match(found, rules, data, "y")
        else:
            found = tr.evaluate(rules, data)
            assert (found.auc, found.log_loss, found.gains) == (None, None, [])


def test_a_booster_matches_in_each_group_and_in_calibration():
    found = tr.evaluate(booster(), book(), "status", positive="bad", by="region")
    assert list(found.groups) == ["north", "south", "west", None]
    parts = [(own, book()[book().region.fillna("") == (value or "")]) for value, own in found.groups.items()]
    for own, rows in [(found, book()), *parts]:
        score, is_event = assert_scores_match(own, booster(), rows, "status")
        observed, predicted = calibration_curve(is_event, score, n_bins=10, strategy="quantile")
        assert [point.observed for point in own.calibration] == pytest.approx(observed)
        assert [point.predicted for point in own.calibration] == pytest.approx(predicted)
        assert own.ranking_error == 0
        assert own.rules == tr.evaluate(booster(), rows, "status", positive="bad").rules


@pytest.mark.parametrize("is_sorted", [False, True])
def test_past_the_limit_of_scores_the_error_is_within_its_bound(is_sorted, monkeypatch):
    data = book().iloc[np.argsort(booster().predict_proba(book())[:, 0])] if is_sorted else book()
    exact = tr.evaluate(booster(), data, "status")
    monkeypatch.setattr(scores, "MOST_SCORES", 200)
    monkeypatch.setattr(from_rows, "_CELLS_AT_ONCE", 1000)
    found = tr.evaluate(booster(), data, "status")
    assert 0 < abs(found.auc - exact.auc) <= found.ranking_error < 0.2
    assert abs(found.ks - exact.ks) <= found.ranking_error
    assert found.log_loss == pytest.approx(exact.log_loss)
    assert "to within" in str(found)


def test_points_rank_an_outcome():
    card = tr.parse("target points: number\n1: if debt > 30 then add 20\n2: if income < 40 then add 15")
    data = book().dropna(subset="status")
    found = tr.evaluate(card, book(), "status", positive="bad")
    assert found.auc == pytest.approx(metrics.roc_auc_score(data.status == "bad", card.predict(data)))
    assert (found.mae, found.calibration) == (None, [])
    assert found.rules[0].event_rate == pytest.approx((data.status[data.debt > 30] == "bad").mean())


def test_a_policy_has_the_risk_of_each_rule_and_action():
    found = tr.evaluate(POLICY, book(), "status", positive="bad", amount="balance")
    data = book().assign(action=POLICY.predict(book()), bad=book().status == "bad")
    ids = {"decline": "R1", None: "R2", "refer": "R3", "approve": "R4"}
    by_id = {rule.id: rule for rule in found.rules}
    for action in found.answers:
        rows = data[data.action.fillna("") == (action.answer or "")]
        for part in action, by_id[ids[action.answer]]:
            assert (part.rows, part.events) == (len(rows), rows.bad.sum())
            assert part.event_rate == pytest.approx(rows.bad.sum() / rows.status.count())
            assert part.capture == pytest.approx(rows.bad.sum() / data.bad.sum())
            assert (part.amount, part.event_amount) == (rows.balance.sum(), rows.balance[rows.bad].sum())
    for parts in found.answers, found.rules:
        assert [part.cumulative_capture for part in parts] == pytest.approx(
            np.cumsum([p.capture for p in parts])
        )
    rates = [action.event_rate for action in found.answers]
    assert rates == sorted(rates, reverse=True) and len(rates) == 4
    assert found.accuracy is None and "Accuracy" not in str(found) and "bad rate" in str(found)


@pytest.mark.parametrize(("values", "positive"), [((1, 0), "1"), ((True, False), "true"), ((2.0, 1.0), 2)])
def test_outcomes_of_any_type_read_alike_from_a_frame_and_a_file(values, positive, tmp_path):
    data = book().assign(status=book().status.map(dict(zip(("bad", "good"), values, strict=True))))
    data.to_csv(tmp_path / "book.csv", index=False)
    expected = tr.evaluate(POLICY, book(), "status", positive="bad").answers
    for source in data, tmp_path / "book.csv":
        assert tr.evaluate(POLICY, source, "status", positive=positive).answers == expected


@pytest.mark.parametrize(
    ("by", "period", "keys"),
    [
        ("band", None, lambda data: data.band),
        ("opened", "month", lambda data: data.opened.dt.strftime("%Y-%m")),
        ("opened", "quarter", lambda data: data.opened.dt.to_period("Q").dt.strftime("%Y-Q%q")),
        ("opened", "year", lambda data: data.opened.dt.strftime("%Y")),
        ("opened", "day", lambda data: data.opened.dt.strftime("%Y-%m-%d")),
    ],
)
def test_groups_have_each_answers_rate_and_its_ratio(by, period, keys, tmp_path):
    book().to_csv(tmp_path / "book.csv", index=False)
    rates = pd.Series(POLICY.predict(book()) == "approve").groupby(keys(book())).mean()
    sizes = keys(book()).value_counts()
    highest = rates[(sizes >= 30) | (sizes > sizes.max() / 2)].max()
    for source in book(), tmp_path / "book.csv":
        groups = tr.evaluate(POLICY, source, by=by, period=period).groups
        assert list(groups) == rates.index.tolist()
        approved = [part for own in groups.values() for part in own.answers if part.answer == "approve"]
        assert [part.share for part in approved] == pytest.approx(rates.tolist())
        assert [part.ratio for part in approved] == pytest.approx((rates / highest).tolist())


def test_a_small_group_is_not_the_highest():
    data = {"x": [1] * 20 + [0] * 20 + [1] * 10 + [0] * 30 + [1], "g": ["a"] * 40 + ["b"] * 40 + ["c"]}
    found = tr.evaluate(tr.parse('if x > 0 then "yes" else "no"'), data, by="g")
    approved = [part for own in found.groups.values() for part in own.answers if part.answer == "yes"]
    assert [part.ratio for part in approved] == [1, 0.5, 2]
    assert "the highest of the larger groups" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "status"}, "If those are actions"),
        ({"positive": "bad"}, "must be an outcome"),
        ({"target": "status", "positive": "bda"}, "no row in which 'status' is 'bda'"),
        ({"target": "status", "positive": "bad", "recount": True}, "cannot hold their counts"),
        ({"by": "debt"}, "more than 1,000 groups"),
        ({"by": "nothing"}, "no column 'nothing'"),
        ({"period": "month"}, "needs --by"),
        ({"by": "opened", "period": "week"}, "period"),
        ({"by": "debt", "period": "day"}, "cannot be timestamp too"),
        ({"amount": "status"}, "expect a number"),
        ({"max_psi": 0.1}, "no drift to limit"),
        ({"max_missing": 5}, "a share from 0 to 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.evaluate(POLICY, book(), **options)


def test_the_command_takes_each_option(cli, tmp_path):
    tr.save(POLICY, tmp_path / "policy.rules")
    book().to_csv(tmp_path / "book.csv", index=False)
    options = ["--target", "status", "--positive", "bad", "--amount", "balance", "--by", "opened"]
    found = json.loads(
        cli("evaluate", "policy.rules", "book.csv", *options, "--period", "year", "--json").stdout
    )
    assert [group["value"] for group in found["groups"]] == ["2023", "2024"]
    assert (
        sum(group["event_amount"] for group in found["groups"])
        == book().balance[book().status == "bad"].sum()
    )
