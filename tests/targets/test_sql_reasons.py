"""Reason columns on every engine that can be run here."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.engines import on
from tests.seeds import seeds
from tests.targets.test_reasons import CARD, POLICY, ROWS, predicted, some_class, twins
from treerules.audit.verify.databases import ROW
from treerules.audit.verify.rows import with_nan_rows
from treerules.tables.reading import read_for

WITH_SHAP = ("duckdb", "postgres", "spark")


def assert_agrees(engine, rules, frame, **options):
    table = read_for(rules, frame)
    table = replace(table, columns={feature.name: table.columns[feature.name] for feature in rules.columns})
    rows = engine.storable(with_nan_rows(table, 0))
    expected = predicted(rules, frame, **options)
    with contextmanager(engine.hold)(rows) as relation:
        sql = tr.to_sql(rules, engine.dialect_name, source=relation, keep=[ROW], **options)
        found = sorted(engine.query(sql)[1], key=lambda cells: cells[0])
        assert [list(cells[2:]) for cells in found] == [expected[number] for number in rows.numbers]
        last = f"reason_{options['reasons']}"
        filtered = engine.query(f"SELECT COUNT(*) FROM ({sql}) AS scored WHERE {last} IS NOT NULL")[1]
        assert int(filtered[0][0]) == sum(cells[-1] is not None for cells in found)


@cache
def booster():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(5000, 12))).add_prefix("x").mask(rng.random((5000, 12)) < 0.05)
    y = (x.x0 + x.x1 * x.x2 + x.sum(axis=1) / 3).fillna(0) > rng.normal(size=5000)
    return tr.convert(lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(x, y)), x[:20]


@on(*WITH_SHAP, "sqlite", "mariadb", "mysql", "clickhouse")
def test_lists_and_scorecards(engine):
    assert_agrees(engine, tr.parse(POLICY), generate.frame(ROWS), reasons=2, toward="decline")
    assert_agrees(engine, tr.parse(POLICY), generate.frame(ROWS), reasons=1, toward="approve")
    assert_agrees(engine, tr.parse(CARD), generate.frame(ROWS), reasons=6)
    for seed in range(2):
        rules = generate.model("scorecard", seed)
        assert_agrees(engine, rules, generate.frame(generate.rows(rules, 20)), reasons=2)


@on(*WITH_SHAP)
@pytest.mark.parametrize("kind", ["surrogates", "list", "blend", "vote", "boosted"])
def test_shap_values(engine, kind):
    for seed in seeds(1 if engine.dialect_name == "spark" else 4):
        rules = generate.model(kind, seed)
        assert_agrees(
            engine, rules, generate.frame(generate.rows(rules, 20)), reasons=3, toward=some_class(rules)
        )


@on(*WITH_SHAP)
def test_ties_derived_features_and_awkward_text(engine):
    assert_agrees(engine, twins(), {"a": [1, 0, 1], "b": [1, 0, 0]}, reasons=3)
    rules = tr.parse("""
    let `{t} {texts} it's` = `{own}` / tr_known
    combine sum
    tree { if `{t} {texts} it's` > 1 then 2.0 [1 row] else 0.0 [5 rows] }
    tree { if `{own}` > 1 then 1.0 [1 row] else 0.0 [5 rows] }
    """)
    assert_agrees(engine, rules, {"{own}": [4, 4, 0], "tr_known": [1, 0, 1]}, reasons=2)


@on(*WITH_SHAP)
def test_a_hundred_trees_of_31_leaves(engine):
    rules, rows = booster()
    assert rules.size.rules == 3100
    assert_agrees(engine, rules, rows, reasons=4)
