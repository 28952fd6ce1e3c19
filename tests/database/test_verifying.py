"""`verify` on a real table, and on what is deployed beside it."""

from contextlib import contextmanager

import pytest

import treerules as tr
from tests.database.conftest import ENGINES, ROWS, everywhere, loans, on, run
from tests.database.test_counting import model
from tests.database.test_reading import POLICY


@contextmanager
def view(engine, connection, query):
    run(connection, f"CREATE {'TEMPORARY ' * (engine == 'spark')}VIEW scored AS {query}")
    try:
        yield "scored"
    finally:
        run(connection, "DROP VIEW scored")


@pytest.mark.parametrize("name", ["policy", "forest"])
@on(*ENGINES[:-1])
def test_the_export_runs_on_the_real_table(table, name):
    found = tr.verify(POLICY if name == "policy" else model(name), table, max_rows=100)
    assert found.ok, found
    assert (found.data_rows, found.checks[-1].rows) == (ROWS, ROWS)
    assert found.checks[-1].export.endswith(", on loans") and len(found.checks[-1].outputs) > 1


@on("sqlite", "duckdb", "mariadb")
def test_a_collation_that_only_the_real_table_has_is_found(connection, table, tmp_path):
    rules, path = model("named"), tmp_path / "by_hand.sql"
    path.write_text("SELECT id, CASE WHEN region = 'North' THEN 'bad' ELSE 'good' END AS prediction FROM t")
    found = tr.verify(rules, table, files=path, key="id")
    wrong = loans().query("region == 'north'")
    assert found.checks[-1].mismatch_count == len(wrong)
    assert found.checks[-1].mismatches[0].values == {"id": wrong.id.iloc[0], "region": "north"}


@everywhere
def test_a_deployed_view_is_checked_by_its_key(engine, connection, table):
    rules = model("tree")
    query = tr.to_sql(rules, table.dialect_name, "loans", keep="id", probabilities=True)
    with view(engine, connection, query) as name:
        found = tr.verify(rules, table, deployed=name, key="id", max_rows=20)
        assert found.ok and found.checks[-1].rows == ROWS, found
        assert len(found.checks[-1].outputs) == 4
    if engine == "spark":
        return
    stale = tr.fit(loans(), "status", ignore="id", max_depth=1)
    found = tr.verify(
        rules, table, deployed=tr.to_sql(stale, table.dialect_name, "loans", keep="id"), key="id"
    )
    assert found.checks[-1].mismatch_count == (rules.predict(loans()) != stale.predict(loans())).sum()
    found = tr.verify(rules, table, deployed=f"SELECT * FROM ({query}) AS s WHERE id > 6", key="id")
    assert "failed. It lacks 7 of the rows of loans." in str(found)


@on("duckdb", "postgres")
def test_the_fitted_model_gives_the_answers(table, monkeypatch):
    learner = pytest.importorskip("sklearn.ensemble").RandomForestClassifier(3, max_depth=3)
    learner.fit(loans()[["income", "debt", "copies"]], loans().status.fillna("good"))
    monkeypatch.setattr("treerules.audit.verify.real_tables._ROWS_AT_ONCE", 700)
    found = tr.verify(learner, table)
    assert found.ok and "compared with the model's own predict" in str(found)
    monkeypatch.setattr("treerules.importers.selfcheck.check_conversion", lambda *given: None)
    honest = type(learner).predict_proba
    monkeypatch.setattr(type(learner), "predict_proba", lambda self, rows: honest(self, rows)[:, ::-1])
    assert tr.verify(learner, table).checks[-1].mismatch_count > ROWS / 2


@on("postgres")
def test_a_connection_that_may_only_read_will_do(connection, table):
    connection.read_only = True
    try:
        assert tr.verify(POLICY, table).ok
    finally:
        connection.read_only = None


@on("duckdb")
def test_other_exports_and_a_relation(connection, tmp_path):
    (tmp_path / "policy.py").write_text(tr.to_python(POLICY))
    assert tr.verify(POLICY, connection.table("loans"), files=tmp_path / "policy.py").data_rows == ROWS
    assert tr.verify(POLICY, connection.table("loans")).ok


@on("duckdb")
def test_mistakes(table):
    for options, message in (
        ({"deployed": "loans"}, "deployed needs key"),
        ({"deployed": "loans", "key": "id"}, "has no column `prediction`"),
        ({"deployed": "loans", "key": "owner", "rename": {"prediction": "status"}}, "more than one row"),
    ):
        with pytest.raises(tr.TreeRulesError, match=message):
            tr.verify(POLICY, table, **options)
    with pytest.raises(tr.TreeRulesError, match="to be a table in a database"):
        tr.verify(POLICY, loans(), deployed="scored", key="id")


_MOMENT = "'2024-01-01 00:30+02'::timestamptz"
_ODD_TYPES = {
    "postgres": f"0.1::real; 'NaN'::numeric; 'a'::char(3); {_MOMENT}; gen_random_uuid(); '[1]'::jsonb",
    "duckdb": f"0.1::FLOAT; 'NaN'::DOUBLE; 'a'::ENUM('a', 'b'); {_MOMENT}; uuid(); [1]",
    "mariadb": "CAST(0.1 AS FLOAT); CAST(18446744073709551615 AS UNSIGNED); CONVERT('a' USING latin1); "
    "TIMESTAMP '2023-12-31 22:30:00'; X'FF00'; TIME '10:00:00'",
    "clickhouse": "toFloat32(0.1); nan; CAST('a' AS Enum('a' = 1)); "
    "toDateTime('2023-12-31 22:30:00', 'UTC'); generateUUIDv4(); [1]",
}


@on(*_ODD_TYPES)
def test_less_usual_types(engine, connection):
    items = map("{} AS {}".format, _ODD_TYPES[engine].split("; "), "abcdef")
    rows = tr.in_database(connection, f"SELECT {', '.join(items)}")
    for test in ("a > 0.1", "b > 1", 'c = "a"', "d >= 2024-01-01", "e is missing", "f is missing"):
        found = tr.verify(tr.parse(f"if {test} then 1\nelse 0"), rows, key="e")
        assert found.ok and found.data_rows == 1, found
