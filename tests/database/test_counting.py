"""Rules counted in the engine have the support that counting a frame gives them."""

from functools import cache

import pytest

import treerules as tr
from tests.database.conftest import everywhere, loans, on
from tests.database.test_reading import POLICY
from treerules.database.columns import number_sql, outcome_sql
from treerules.database.counting import count_rules
from treerules.runtime.counting import counted_on, recount
from treerules.tables.reading import read_labelled

_OPTIONS = {
    "tree": {"max_depth": 4},
    "deep": {"max_depth": 9, "prune": "none"},  # which Spark must compile in pieces
    "blended": {"algorithm": "c45", "max_depth": 4},
    "forest": {"algorithm": "forest", "n_trees": 11, "max_depth": 3},
    "regression": {"target": "debt", "max_depth": 3},
    "flags": {"target": "owner", "max_depth": 2},
    "numbered": {"target": "copies", "max_depth": 2},
}


@cache
def model(name):
    if name == "named":
        return tr.parse('target status: "bad", "good"\nR1: if region = "North" then "bad"\nR2: else "good"')
    if name == "scorecard":
        return tr.parse(
            'target status: "bad", "good"\nscore for "bad"\nbase -1\nlink logistic\n'
            '1: if debt > 30 then add 2\n2: if region = "North" then add 1'
        )
    return tr.fit(loans().drop(columns="id"), **{"target": "status", **_OPTIONS[name]})


def supports(rules):
    found = [leaf.support for block in rules.lists for leaf in block.leaves()]
    return [number for each in found for number in (each.rows, each.weight or 0, *(each.counts or ()))]


@pytest.mark.parametrize("name", [*_OPTIONS, "named", "scorecard"])
@everywhere
def test_counts_are_those_of_a_frame(table, name):
    rules = model(name)
    assert rules.blend == (name == "blended")
    assert name != "deep" or rules.size.rules > 64
    assert supports(counted_on(rules, table)) == pytest.approx(supports(counted_on(rules, loans())))


@everywhere
def test_weights_are_summed(table):
    rules = model("blended")
    found = count_rules(table, rules, outcome_sql(table, rules.target), number_sql(table, "copies")).result()
    expected = recount(rules, *read_labelled(rules, loans()), loans().copies.to_numpy(float))
    assert supports(found) == pytest.approx(supports(expected))


@everywhere
def test_rules_without_a_target_count_rows(table):
    assert counted_on(POLICY, table) == counted_on(POLICY, loans())


@on("duckdb")
def test_dates_held_as_text_are_counted_here(connection):
    texts = tr.in_database(connection, "SELECT * REPLACE (strftime(opened, '%d %b %Y') AS opened) FROM loans")
    assert counted_on(POLICY, texts) == counted_on(POLICY, loans())
