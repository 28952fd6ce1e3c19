"""The forms that only a large ensemble takes."""

import random
from dataclasses import replace

import duckdb
import pandas as pd
import pytest

import treerules as tr
from tests import sql_models
from tests.engines import connection_to
from treerules.targets.sql.dialects import DIALECTS

LEVELS = [f"c{number}" for number in range(12)]


@pytest.fixture(scope="module")
def ensemble():
    rng = random.Random(0)

    def tree():
        listed = ", ".join(f'"{level}"' for level in rng.sample(LEVELS, rng.choice([2, 5, 9])))
        test = f"c {rng.choice(['in', 'not in'])} {{{listed}}}{rng.choice(['', ' or missing'])}"
        first = f"if x > {rng.randrange(5)} then {rng.random()}"
        return f"tree {{ {first} if {test} then {rng.random()} else {rng.random()} }}\n"

    return tr.parse("combine sum\n" + "".join(tree() for _ in range(80)))


def test_duckdb_plans_no_join_for_long_lists_and_stays_exact(ensemble):
    rows = [(c, x) for c in [*LEVELS, "C1", "other", None] for x in (0.5, 3.0, 9.0, float("nan"), None)]
    connection, sql = duckdb.connect(), tr.to_sql(ensemble)
    connection.execute(
        "SET default_collation = 'nocase'; CREATE TABLE data (c TEXT COLLATE NOCASE, x DOUBLE)"
    )
    connection.executemany("INSERT INTO data VALUES (?, ?)", rows)
    expected = ensemble.predict(pd.DataFrame(rows, columns=["c", "x"])).tolist()
    assert [value for (value,) in connection.execute(sql).fetchall()] == expected
    assert "list_position" in sql and "isnan" not in sql
    assert "JOIN" not in connection.execute(f"EXPLAIN (FORMAT JSON) {sql}").fetchall()[0][1]


def test_verify_finds_a_category_that_only_a_saved_list_names(ensemble, tmp_path):
    path, sql = tmp_path / "scored.sql", tr.to_sql(ensemble)
    path.write_text(sql)
    assert tr.verify(ensemble, files=[path]).ok
    path.write_text(sql.replace("list_position([", "list_position(['planted', "))
    assert not tr.verify(ensemble, files=[path]).ok


def test_postgres_breaks_the_near_ties_of_a_large_forest_as_the_evaluator_does(tmp_path):
    frame = pd.DataFrame([{"x": x, "y": y} for x in range(42) for y in range(42)], dtype=float)
    small = sql_models.stumps(24, vectors=True)
    rules = replace(small, lists=small.lists * 5)
    assert (abs(rules.predict_proba(frame)[:, 1] - 0.5) < 1e-12).sum() > 10
    (path := tmp_path / "label.sql").write_text(tr.to_sql(rules, "postgres"))
    with connection_to("postgres") as connection:
        result = tr.verify(rules, frame, database=connection, files=[path])
    assert result.ok and "LIMIT 1" in path.read_text(), result


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_guard_against_a_boolean_column_reads_back(dialect):
    rules = tr.parse('if late = "yes" then "refer"\nelse "approve"')
    assert tr.diff(rules, tr.from_sql(tr.to_sql(rules, dialect))).same
