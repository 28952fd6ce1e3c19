"""Scorecards, against planted models, brute force and scikit-learn."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import treerules as tr
from treerules.learn.held_out import auc_score
from treerules.learn.preparing import prepare
from treerules.learn.scorecard import sample
from treerules.learn.scorecard.bands import _best_edges
from treerules.learn.scorecard.kernel import patterns_of
from treerules.learn.scorecard.learner import learn_scorecard
from treerules.learn.scorecard.points import PointsFit, Response
from treerules.model.conditions import holds
from treerules.util import jit


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "debt": rng.uniform(0, 1, rows).round(3),
            "noise": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "region": rng.choice(list("abcdef"), rows),
        }
    )
    score = -2 + 1.5 * (frame.age > 60) + 2 * ((frame.debt > 0.7) & frame.region.isin(["a", "b"]))
    return frame, score.to_numpy(), rng


def events(rows, seed=0):
    frame, score, rng = table(rows, seed)
    return frame, np.where(rng.random(rows) < 1 / (1 + np.exp(-score)), "bad", "good")


def card(frame, y, **options):
    return tr.fit(frame, y, algorithm="scorecard", **options)


def members(rules, frame):
    records = frame.to_dict("records")
    return np.array(
        [[all(holds(c, row) for c in term.conditions) for term in rules.terms] for row in records]
    )


def test_a_planted_sum_is_found_exactly_and_reads_back():
    frame, score, _ = table(3000)
    rules = card(frame, score)
    found = [" ".join(line.split("[")[0].split()[1:]) for line in str(rules).splitlines() if " if " in line]
    assert found[0] == "if age > 60 then add 1.5" and len(found) == 2 and rules.size.conditions == 3
    assert "debt > 0.7" in found[1] and 'region in {"a", "b"}' in found[1]
    assert np.array_equal(rules.predict(frame), score)
    assert tr.parse(str(rules)) == rules
    assert [term.support.rows for term in rules.terms] == members(rules, frame).sum(axis=0).tolist()


def test_an_effect_that_shows_only_in_a_pair_is_found():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 8))).add_prefix("x")
    y = (x.x3 > 0) != (x.x6 > 0)
    assert (card(x, y).predict(x) == y).mean() > 0.99


@pytest.mark.parametrize("seed", range(5))
def test_one_rule_is_the_best_of_all_thresholds(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.integers(0, 6, (18, 3))).add_prefix("x")
    y = rng.normal(size=18) + 8.0 * (x.iloc[:, seed % 3] > 2) + x.x1 / 4
    y.name = "y"

    def error(flags):
        return ((y - y.groupby(flags).transform("mean")) ** 2).sum()

    best = min(error(x[name] > cut) for name in x for cut in range(5))
    assert error(members(card(x, y, max_conditions=1), x)[:, 0]) == pytest.approx(best)


@pytest.mark.parametrize("sampled", [False, True])
def test_points_are_those_of_a_weighted_regression_on_the_terms(sampled, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 3000 if sampled else 10**6)
    frame, y = events(12_000)
    weights = np.where(y == "bad", 2.0, 1.0)
    rules = card(frame, y, sample_weight=weights, positive="bad")
    peer = LogisticRegression(C=1e6).fit(members(rules, frame), y == "bad", weights)
    assert [*rules.base, *(term.outcome for term in rules.terms)] == pytest.approx(
        [*peer.intercept_, *peer.coef_[0]], rel=0.1, abs=0.15
    )
    frame, score, rng = table(6000)
    y, weights = 100 * score + 30 * rng.normal(size=6000), rng.uniform(0.5, 2, 6000)
    rules = card(frame, y, sample_weight=weights)
    peer = LinearRegression().fit(members(rules, frame), y, weights)
    assert [*rules.base, *(term.outcome for term in rules.terms)] == pytest.approx(
        [peer.intercept_, *peer.coef_], abs=1.5
    )


def test_held_out_figures_are_close_to_those_of_the_true_risks():
    frame, y = events(4000)
    held_out = learn_scorecard(prepare(frame, y), positive=0).held_out
    found = held_out.scores | auc_score(held_out.rankings)
    risks = 1 / (1 + np.exp(-table(4000)[1]))
    assert found["auc"] == pytest.approx(roc_auc_score(y == "bad", risks), abs=0.015)
    assert found["log_loss"] == pytest.approx(log_loss(y == "bad", risks), abs=0.015)
    assert found["baseline"] == pytest.approx(log_loss(y == "bad", np.full(4000, np.mean(y == "bad"))))


@pytest.mark.parametrize("copies", [1, 4])
def test_chance_earns_no_rule(copies):
    frame, _, rng = table(600)
    frame["shop"] = [f"s{code}" for code in rng.integers(0, 40, 600)]
    frame["y"] = rng.random(600) < 0.3
    rules = card(pd.concat([frame] * copies), "y")
    assert rules.size.conditions == 0 and "beat chance" in rules.notes[0]
    assert rules.predict_proba(frame)[:, 1] == pytest.approx(frame.y.mean(), abs=0.02)


def test_whole_numbers_are_listed_only_where_their_effect_zigzags():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"month": rng.integers(1, 13, 2000), "rooms": rng.integers(1, 10, 2000)})
    text = str(card(x, 2.0 * x.month.isin([2, 7, 12]) + x.rooms / 3 + rng.normal(size=2000)))
    assert "month in {2, 7, 12}" in text
    assert not re.search(r"rooms (in|not|=|!=|[<>]=? \d+\.)", text)


@pytest.mark.parametrize(("shops", "min_leaf"), [(6, None), (25, None), (25, 900), (90, None)])
def test_categories_stand_in_bands_and_long_sets_alone(shops, min_leaf):
    rng = np.random.default_rng(shops)
    codes, size, effects = rng.integers(shops, size=4000), rng.normal(size=4000), rng.normal(size=shops)
    x = pd.DataFrame({"shop": [f"s{code}" if code else None for code in codes], "size": size})
    truth = effects[codes] + (size > 0) * (1 + (codes % 2) / 2)
    rules = card(x, truth + rng.normal(size=4000), min_leaf=min_leaf)
    alone = np.array([[c.feature for c in term.conditions] == ["shop"] for term in rules.terms])
    flags = members(rules, x)
    assert alone.sum() >= 2 and flags[:, alone].sum(axis=1).max() == 1
    assert flags.sum(axis=0).min() >= (min_leaf or 1)
    paired = [c for term in rules.terms if len(term.conditions) > 1 for c in term.conditions]
    assert all(len(c.values) <= 5 for c in paired if c.feature == "shop")
    assert r2_score(truth, rules.predict(x)) > (0.8 if min_leaf else 0.93)


@pytest.mark.parametrize("seed", range(6))
def test_bands_are_the_best_runs_of_their_size(seed):
    rng = np.random.default_rng(seed)
    values, weights, sizes = np.sort(rng.normal(size=8)), rng.random(8), rng.integers(1, 9, 8)

    def error(edges):
        runs = [slice(*ends) for ends in itertools.pairwise(edges)]
        if min(sizes[run].sum() for run in runs) < 2 * seed:
            return np.inf
        return sum(weights[r] @ (values[r] - np.average(values[r], weights=weights[r])) ** 2 for r in runs)

    best = min(error([0, *cuts, 8]) for n in range(4) for cuts in itertools.combinations(range(1, 8), n))
    assert error(_best_edges(values, weights, sizes, 4, 2 * seed)) == pytest.approx(best)


@pytest.mark.parametrize("terms", [1, 4, 5, 11])
def test_the_loss_and_its_derivatives_are_those_of_the_textbook(terms):
    rng = np.random.default_rng(terms)
    flags, points = (
        rng.integers(2, size=(terms + 1, 90), dtype=np.uint8),
        np.append(rng.normal(size=terms), 0),
    )
    y, weights, offsets = rng.random((3, 90))
    fit = PointsFit.at(Response(y, weights, offsets, True), patterns_of(flags[:-1]), points[:-1])
    fit, p = fit.extended(flags[-1]), 1 / (1 + np.exp(-offsets - points @ flags))
    assert fit.deviance == pytest.approx(-2 * weights @ (y * np.log(p) + (1 - y) * np.log(1 - p)))
    assert fit.gradient == pytest.approx(flags @ (weights * (y - p)))
    assert fit.hessian == pytest.approx(flags * weights * p * (1 - p) @ flags.T)


@pytest.mark.parametrize("seed", range(4))
def test_monotone_columns_and_limits_hold(seed):
    frame, score, rng = table(800, seed)
    y = (
        score
        + 2 * np.sin(frame.age / 6) * (frame.debt - 0.3)
        + frame.noise.fillna(3)
        + rng.normal(size=800) / 3
    )
    monotone = {"age": 1, "debt": (-1) ** seed, "noise": 1}
    rules = card(
        frame, y if seed < 2 else y > -1, monotone=monotone, min_leaf=60, max_rules=9, max_conditions=14
    )
    assert 2 < len(rules.terms) <= 9 and rules.size.conditions <= 14
    assert members(rules, frame).sum(axis=0).min() >= 60
    axes = [range(15, 95, 2), np.linspace(0, 1, 21), [*np.linspace(-3, 3, 13), np.nan], list("abcdefz")]
    grid = pd.DataFrame(itertools.product(*axes), columns=frame.columns)
    scores = (rules.predict(grid) if seed < 2 else rules.predict_proba(grid)[:, 1]).reshape(40, 21, 14, 7)
    for axis, sign in enumerate(monotone.values()):
        assert (sign * np.diff(scores[:, :, :13] if axis == 2 else scores, axis=axis) >= -1e-12).all()


def test_threads_change_nothing(monkeypatch):
    frame, y = events(1500)
    both = card(frame, y, seed=3)
    monkeypatch.setattr(jit, "worker_count", lambda: 1)
    assert card(frame, y, seed=3) == both


def test_class_weights_and_budgets_move_only_the_cut_off():
    frame, y = events(1500)
    plain, weighted = card(frame, y), card(frame, y, class_weight={"bad": 3})
    assert np.array_equal(weighted.predict_proba(frame), plain.predict_proba(frame))
    assert (weighted.threshold, weighted.positive) == (0.25, "bad")
    assert 0 < np.mean(card(frame, y, flag_at_most=0.15).predict(frame) == "bad") <= 0.15
    assert "weighted" not in weighted.notes[-1]


def test_given_rules_keep_their_points_and_the_rest_is_learnt_around_them():
    frame, score, _ = table(2000)
    first = "target y: number\nbase 7\n5: if age > 60 then add 1\n"
    rules = card(frame.assign(y=score), "y", first=first)
    assert (rules.terms[0].id, rules.terms[0].outcome) == (5, 1)
    assert np.allclose(rules.predict(frame), score)
    with pytest.raises(tr.TreeRulesError, match="goes against monotone"):
        card(frame.assign(y=score), "y", first=first, monotone={"age": -1})
    frame, y = events(2000)
    first = 'target y: "bad", "good"\nscore for "good"\nlink logistic\nif debt > 0.9 then add -0.5\n'
    rules = card(frame.assign(y=y), "y", first=first, monotone={"age": 1})
    assert rules.terms[0].outcome == -0.5
    assert np.diff(rules.predict_proba(frame.iloc[[0, 0]].assign(age=[30, 80]))[:, 0]) > 0.1


def test_compact_distils_an_ensemble():
    frame, y = events(3000)
    x = frame[["age", "debt"]]
    model = GradientBoostingClassifier(n_estimators=30, max_depth=2, random_state=0).fit(x, y)
    imitation = tr.compact(model, x, algorithm="scorecard")
    assert r2_score(model.predict_proba(x)[:, 0], imitation.predict_proba(x)[:, 0]) > 0.97
    learnt = tr.compact(model, frame.assign(y=y), "y", algorithm="scorecard", max_conditions=4)
    assert {feature.name for feature in learnt.used_features} == {"age", "debt"}
    assert learnt.size.conditions <= 4
    assert roc_auc_score(y == "bad", learnt.predict_proba(x)[:, 0]) > (
        roc_auc_score(y == "bad", model.predict_proba(x)[:, 0]) - 0.03
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_odd_tables_give_a_finite_card_that_reads_back(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 5, 21, 80]))
    pools = [[1.0], [0.0, np.inf, -np.inf, np.nan], [1e300, -1e300, 1e-300], [True, False], ["a", "b", None]]
    x = pd.DataFrame(
        {f"x{i}": [pool[j] for j in rng.integers(len(pool), size=rows)] for i, pool in enumerate(pools)}
    )
    y = [np.arange(rows) == 0, x.x1 > 0, np.full(rows, 0.1), 1e50 * (x.x2 > 0), 1e-40 * x.x3, 1e9 + x.x3][
        seed % 6
    ]
    task = "classification" if seed % 6 < 2 and len(set(y)) == 2 else "regression"
    rules = card(
        x, 1.0 * y, task=task, sample_weight=10.0 ** rng.integers(-6, 6, rows) if seed % 5 == 0 else None
    )
    assert np.isfinite(rules.predict(x)).all() and tr.parse(str(rules)) == rules


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_depth": 2}, "max_depth plays no part"),
        ({"compact": True}, "compact plays no part"),
        ({"penalty": 2}, "penalty sizes a list"),
        ({"min_leaf": 0}, "min_leaf must be"),
        ({"max_conditions": 10**6}, "at most 100 rules"),
        ({"first": 'if age > 3 then "bad" else "good"'}, "first takes a scorecard"),
        ({"target": "region"}, "has 6 classes"),
    ],
)
def test_what_does_not_apply_is_refused(options, message):
    frame, y = events(60)
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.fit(frame.assign(y=y), **{"target": "y", "algorithm": "scorecard", **options})
