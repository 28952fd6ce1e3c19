"""`verify` passes what is right, catches each kind of fault, and leaves a database as it found it."""

import json
import sqlite3
import traceback
from contextlib import closing

import duckdb
import pytest

import treerules as tr
from tests import generate
from tests.engines import mariadb_url, postgres_url
from tests.seeds import seeds
from treerules.database.connecting import connect
from treerules.logic.probes import probe_rows
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for

TEXT = """
if job = "clerk" and income <= 88.5 then "bad"   [9 rows: "bad"=8, "good"=1]
if job != "nurse" and age > 60 then "bad"        [4 rows: "bad"=3, "good"=1]
if income > 200 or missing then "good"           [5 rows: "good"=5]
else "good"                                      [3 rows: "good"=2, "bad"=1]
"""
RULES = tr.parse(TEXT)

SQL_FAULTS = {
    "threshold moved by one float": ("88.5e0", "88.50000000000001e0"),
    "strict comparison": ("<= 88.5", "< 88.5"),
    "NULL takes the wrong route": ("<= 200e0", '<= 200e0 OR "income" IS NULL'),
    "NaN counts as a number": (' AND NOT isnan("age")', ""),
    "unseen category": ("<> 'nurse'", "= 'clerk'"),
    "case is ignored": ('COLLATE "C"', "COLLATE NOCASE"),
    "trailing spaces are ignored": ('"job"::VARCHAR', 'rtrim("job")'),
    "label": ("THEN 'bad'", "THEN 'Bad'"),
    "probability": ("0.75e0", "0.750001e0"),
    "rule id": ('tr_leaf AS "rule"', 'least(tr_leaf, 3) AS "rule"'),
}


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_probe_rows_reach_every_rule_that_any_row_reaches(kind):
    for seed in seeds(15):
        rules = generate.model(kind, seed)
        probed = Outputs(rules, probe_rows(rules)).rule_ids()
        random = Outputs(rules, read_for(rules, generate.frame(generate.rows(rules, 500)))).rule_ids()
        for tree in range(len(rules.lists)):
            assert set(random[:, tree]) <= set(probed[:, tree])


def test_a_cap_keeps_the_rows_that_reach_rules():
    assert sorted(Outputs(RULES, probe_rows(RULES, 4)).rule_ids()[:, 0]) == [1, 2, 3, 4]


def test_coverage_and_default_exports():
    result = tr.verify(RULES, generate.frame(generate.rows(RULES, 25)))
    assert result and result.data_rows == 25
    assert [check.export for check in result.checks] == ["Python", "SQLite", "DuckDB"]
    assert list(result.coverage.values()) == [(4, 4), (3, 3), (3, 3), (1, 1)]


def test_a_dead_rule_shows_in_the_coverage():
    result = tr.verify(tr.parse("if x > 1 then 1\nif x > 2 then 2\nelse 3"), dialect="sqlite")
    assert result.coverage["rules reached"] == (2, 3)


@pytest.mark.parametrize("fault", SQL_FAULTS)
def test_a_fault_in_sql_is_caught(tmp_path, fault):
    sql = tr.to_sql(RULES, probabilities=True, rule=True)
    assert SQL_FAULTS[fault][0] in sql
    result = tr.verify(RULES, files=saved(tmp_path, "m.sql", sql.replace(*SQL_FAULTS[fault])))
    assert not result and result.mismatches, result


@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize(
    "edit",
    [("88.5", "88.50000000000001"), (" or missing", ""), ('!= "nurse"', '= "clerk"'), ('"bad"=3', '"bad"=4')],
)
def test_a_stale_python_file_is_caught(tmp_path, edit, numpy):
    stale = tr.to_python(tr.parse(TEXT.replace(*edit)), numpy=numpy)
    files = saved(tmp_path, "old.py", stale), saved(tmp_path, "new.py", tr.to_python(RULES, numpy=numpy))
    old, new = tr.verify(RULES, files=files).checks
    assert old.mismatches and new.ok


def test_a_fault_that_only_the_data_shows_is_reported_with_its_row(tmp_path):
    sql = tr.to_sql(RULES).replace("CASE\n", 'CASE WHEN POW("age" + "income", 2) = 116281 THEN \'bad\'\n', 1)
    data = generate.frame({"job": ["nurse"] * 2, "income": [300, 300], "age": [40, 41]})
    (mismatch,) = tr.verify(RULES, data, files=saved(tmp_path, "m.sql", sql)).mismatches
    assert mismatch[1:] == (2, {"job": "nurse", "income": 300, "age": 41}, "prediction", "good", "bad")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.sql", tr.to_sql(RULES).replace('TRY("age")', 'TRY("aeg")')),
        ("m.sql", tr.to_sql(RULES) + "LIMIT 3"),
        ("m.sql", tr.to_sql(RULES).replace('"prediction"', '"answer"')),
        ("m.py", "def predict("),
        ("m.py", "raise SystemExit(0)"),
    ],
)
def test_an_export_that_does_not_run_is_a_finding(tmp_path, name, text):
    result = tr.verify(RULES, files=saved(tmp_path, name, text))
    assert not result and result.checks[0].error


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize(
    "form",
    [
        {"table": "shop.from", "view": "select", "keep": ["id", "age"], "rule": True},
        {"source": "{{ ref('loans') }}", "probabilities": True},
        {"source": "SELECT *\nFROM a JOIN b USING (id) -- ')\nLIMIT 5", "columns": {"job": "a;b"}},
        {"expression": "probability_bad"},
    ],
)
def test_every_form_can_be_checked_from_its_file(tmp_path, dialect, form):
    path = saved(tmp_path, "m.sql", tr.to_sql(RULES, dialect, **form) + ";\n")
    options = {"columns": form.get("columns")}
    if "expression" in form:
        options |= {**form, "dialect": dialect}
    result = tr.verify(RULES, files=path, **options)
    assert result.ok and result.checks[0].rows, result


def test_a_file_of_several_statements_is_not_run(tmp_path):
    path = saved(tmp_path, "m.sql", tr.to_sql(RULES) + "; DROP TABLE data")
    with pytest.raises(tr.TreeRulesError, match="one statement"):
        tr.verify(RULES, files=path)


def test_embedded_databases_are_left_as_they_were():
    lite, duck = sqlite3.connect(":memory:"), duckdb.connect()
    lite.execute("CREATE TABLE mine (x)")
    lite.execute("INSERT INTO mine VALUES (1)")
    assert tr.verify(RULES, database=lite) and tr.verify(RULES, database=duck)
    assert lite.in_transaction and lite.execute("SELECT * FROM mine").fetchall() == [(1,)]
    assert lite.execute("SELECT * FROM sqlite_temp_master").fetchall() == []
    assert duck.execute("SHOW ALL TABLES").fetchall() == []


@pytest.mark.parametrize(
    ("server", "dialect", "leftovers"),
    [
        (postgres_url, "postgres", "SELECT relname FROM pg_class WHERE relname ~ 'treerules|scored'"),
        (mariadb_url, "mysql", "SHOW TABLES"),
    ],
)
def test_a_server_is_left_clean_and_its_password_is_never_shown(cli, tmp_path, server, dialect, leftovers):
    saved(tmp_path, "m.rules", TEXT)
    good = saved(tmp_path, "good.sql", tr.to_sql(RULES, dialect, view="scored"))
    broken = saved(tmp_path, "broken.sql", good.read_text().replace("income", "incmoe"))
    with server() as url, closing(connect(url)) as connection:
        assert [c.ok for c in tr.verify(RULES, database=connection, files=[broken, good]).checks] == [
            False,
            True,
        ]
        assert cli("verify", "m.rules", env={"TREERULES_DATABASE": url}).returncode == 0
        cursor = connection.cursor()
        cursor.execute(leftovers)
        assert not cursor.fetchall()
        for password in ("s3cret", "s3cret%zz", "s3@cret", "s3/cret", "s3cret[", "s3cret%20x"):
            wrong = url.replace("@", f"_unknown:{password}@")
            with pytest.raises(tr.TreeRulesError) as refusal:
                tr.verify(RULES, database=wrong)
            assert "cret" not in "".join(traceback.format_exception(refusal.value, limit=0))


def test_the_verify_command(cli, tmp_path):
    saved(tmp_path, "m.rules", TEXT)
    saved(tmp_path, "rows.csv", "job,income,age\nclerk,10,30\n")
    saved(tmp_path, "m.sql", tr.to_sql(RULES, "sqlite").replace("<= CAST(88.5", "< CAST(88.5"))
    passed = cli("verify", "m.rules", "--data", "rows.csv")
    assert passed.returncode == 0 and "1 data row." in passed.stdout and "SQLite: agrees" in passed.stdout
    failed = cli("verify", "m.rules", "m.sql", "--json")
    assert failed.returncode == 1
    assert json.loads(failed.stdout)["checks"][0]["mismatches"][0]["values"]["income"] == 88.5
    assert cli("verify", "m.rules", "rows.csv").returncode == 2
    misplaced = cli("verify", "m.rules", "sqlite://me:s3cret@/")
    assert misplaced.returncode == 2 and "s3cret" not in misplaced.stderr
