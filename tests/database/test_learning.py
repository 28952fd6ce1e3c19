"""Rules are learnt from a sample that the engine draws, and then have the counts of all rows."""

import re

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.database.conftest import ROWS, everywhere, loans, on
from tests.database.test_counting import model, supports
from treerules.database.sampling import rates
from treerules.runtime.counting import counted_on, recount
from treerules.tables.reading import read_labelled

LABELLED = loans().dropna(subset="status")
TWO_CLASSES = "SELECT * FROM loans WHERE status <> 'fraud'"


def sample_size(rules):
    (size,) = re.findall(r"Learnt from a sample of ([\d,]+) rows", " ".join(rules.notes))
    return int(size.replace(",", ""))


@everywhere
def test_a_sample_is_learnt_from_and_all_rows_are_counted(table):
    rules = tr.fit(table, "status", ignore=["id"], sample_rows=900, max_depth=6)
    assert 800 < sample_size(rules) < 1000
    assert f"Every rule was then counted on all {len(LABELLED):,}." in rules.notes[-1]
    assert f"Left out {ROWS // 100} rows where the target is missing." in rules.notes
    assert supports(rules) == supports(counted_on(rules, loans()))
    assert (rules.predict(LABELLED) == LABELLED.status).mean() > 0.92
    assert "fraud" in rules.predict(LABELLED)
    assert tr.parse(str(rules)) == rules
    assert tr.fit(table, "status", ignore=["id"], sample_rows=900, max_depth=6) == rules


@on("duckdb", "mariadb")
def test_another_seed_draws_another_sample(table):
    options = {"features": ["income", "debt"], "sample_rows": 300, "prune": "none"}
    assert tr.fit(table, "status", **options).lists != tr.fit(table, "status", seed=1, **options).lists


@on("duckdb", "postgres")
def test_a_table_within_the_sample_is_learnt_as_a_frame_is(table):
    assert tr.fit(table, "status", ignore="id") == tr.fit(loans(), "status", ignore="id")
    options = {"max_conditions": 4}
    assert tr.compact(model("tree"), table, **options) == tr.compact(model("tree"), loans(), **options)


def test_rates_fill_the_sample_and_spare_the_rare():
    rng = np.random.default_rng(0)
    for _ in range(200):
        sizes = np.floor(10 ** rng.uniform(-1, 8, rng.integers(1, 9))) + np.eye(1, 1)[0] * 2
        rows = int(rng.integers(1, sizes.sum()))
        drawn = rates(sizes, rows) * sizes
        assert drawn.sum() == pytest.approx(rows)
        assert (drawn <= sizes * (1 + 1e-12)).all()
        assert (drawn >= np.minimum(sizes, rows / len(sizes) / 5) * (1 - 1e-12)).all()


RARE = """
SELECT i % 1000 AS x, CASE WHEN i % 1000 = 7 AND i // 1000 % 10 < {} THEN 1 ELSE 0 END AS y
FROM range(200000) AS t (i)
"""


@pytest.mark.parametrize("tenths", [3, 8])
@pytest.mark.parametrize("options", [{}, {"algorithm": "forest", "n_trees": 5}], ids=["tree", "forest"])
@on("duckdb")
def test_a_rare_class_is_kept_and_weighted_back(connection, tenths, options):
    """Unweighted, x = 7 would look nearly certain; drawn evenly, the sample would hardly hold it."""
    rules = tr.fit(tr.in_database(connection, RARE.format(tenths)), "y", sample_rows=20_000, **options)
    assert "more of the rare classes" in rules.notes[-1]
    assert list(rules.predict({"x": [6, 7, 8]})) == [0, tenths > 5, 0]
    if not options:
        assert rules.predict_proba({"x": [7]})[0, 1] == pytest.approx(tenths / 10)


@on("duckdb", "sqlite", "postgres")
def test_copies_of_a_row_are_drawn_one_by_one(connection):
    few = tr.in_database(connection, "SELECT owner, CASE WHEN debt > 25 THEN 1 ELSE 0 END AS y FROM loans")
    assert 280 < sample_size(tr.fit(few, "y", sample_rows=300)) < 320


@pytest.mark.parametrize(
    "options",
    [
        {"target": "debt"},
        {"target": "copies"},
        {"target": "owner"},
        {"algorithm": "c45"},
        {"algorithm": "forest", "n_trees": 3, "max_depth": 4},
        {"class_weight": "balanced"},
        {"derive": {"dti": "debt / income"}, "cut_dates": "opened"},
        {"compact": True, "max_conditions": 5},
    ],
    ids=str,
)
@on("duckdb")
@pytest.mark.usefixtures("short_search")
def test_every_learner_is_counted(table, options):
    rules = tr.fit(table, **{"target": "status", "ignore": "id", "sample_rows": 500, **options})
    assert 400 < sample_size(rules) < 600
    assert supports(rules) == pytest.approx(supports(recount(rules, *read_labelled(rules, loans()))))


@on("duckdb", "mariadb")
def test_weights_and_incomplete_rows(table):
    rules = tr.fit(
        table, "status", ignore="id", sample_weight="copies", drop_incomplete=True, sample_rows=900
    )
    kept = loans().dropna().query("copies > 0")
    leaves = rules.lists[0].answers.supports
    assert (sum(s.rows for s in leaves), sum(s.mass for s in leaves)) == (len(kept), kept.copies.sum())


@on("duckdb")
def test_labels_follow_the_counts_of_all_rows_but_for_first_rules(table):
    first = 'if debt < 1 then "fraud"\nelse "good"'
    rules = tr.fit(table, "status", ignore="id", sample_rows=200, prune="none", first=first)
    given, *learnt = rules.lists[0].leaves()
    assert given.outcome == "fraud"
    assert all(
        leaf.support.counts[rules.classes.index(leaf.outcome)] == max(leaf.support.counts) for leaf in learnt
    )


@pytest.mark.parametrize("options", [{}, {"compact": True}, {"algorithm": "scorecard"}], ids=str)
@on("duckdb")
@pytest.mark.usefixtures("short_search")
def test_a_budget_and_a_direction_hold_on_all_rows(connection, options):
    source = tr.in_database(connection, TWO_CLASSES)
    options = {"positive": "bad", "flag_at_most": 0.45, "monotone": {"debt": 1}, **options}
    rules = tr.fit(source, "status", ignore="id", sample_rows=800, **options)
    assert 0.1 < (rules.predict(source) == "bad").mean() <= 0.45
    assert not [found for found in tr.check(rules, monotone={"debt": 1}) if "monotone" in found.kind]


@pytest.mark.parametrize("target", ["status", None])
@everywhere
@pytest.mark.usefixtures("short_search")
def test_compact(table, target):
    rules = tr.compact(model("tree"), table, target, max_conditions=5, sample_rows=600)
    answers = loans() if target else loans().assign(status=model("tree").predict(loans()))
    assert 500 < sample_size(rules) < 700
    assert supports(rules) == pytest.approx(supports(counted_on(rules, answers)))


@on("duckdb")
def test_mistakes(connection, table):
    with pytest.raises(tr.TreeRulesError, match="no set order, so target must be a column's name"):
        tr.fit(table, loans().status)
    with pytest.raises(tr.TreeRulesError, match="sample_rows is for a table in a database"):
        tr.fit(loans(), "status", sample_rows=10)
    with pytest.raises(tr.TreeRulesError, match="has no row with a value of 'status'"):
        tr.fit(tr.in_database(connection, "SELECT * FROM loans WHERE id < 0"), "status")
    with pytest.raises(tr.TreeRulesError, match="whose weight 'income' is missing or below zero"):
        tr.fit(table, "status", sample_weight="income", sample_rows=10)
    with pytest.raises(tr.TreeRulesError, match="cannot be learnt: it holds dates"):
        tr.fit(table, "opened", sample_rows=100)


@on("duckdb")
def test_pruning_on_all_rows_keeps_true_splits_and_drops_noise(connection):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 20, (200_000, 4)), columns=["a", "b", "c", "noise"])
    frame["step"] = ((frame.a > 4) & (frame.b > 9)) != (rng.random(len(frame)) < 0.2)
    frame["slope"] = frame.a + frame.b + frame.c + rng.normal(0, 4, len(frame)) > 28
    rows, options = connection.from_df(frame), {"features": ["a", "b", "c", "noise"], "sample_rows": 4000}
    steps = tr.fit(rows, "step", **options)
    assert (steps.size.rules, "pruned on all rows" in steps.notes[-1]) == (3, True)
    on_all, on_sample = (tr.fit(rows, "slope", prune=prune, **options) for prune in (None, "cv"))
    assert (on_all.predict(frame) == frame.slope).mean() > (on_sample.predict(frame) == frame.slope).mean()
