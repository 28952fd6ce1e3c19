"""`to_sql` and `treerules export`: forms, refusals, layout, and the dialects that have no engine here."""

import math
import random
import re
import sqlite3
import struct
from dataclasses import replace
from hashlib import sha256

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
import sqlglot
from sqlglot import exp

import treerules as tr
from tests import generate, sql_models
from tests.agreement import assert_exports_agree
from tests.seeds import seeds
from treerules.model.links import Link
from treerules.model.rules import Combine
from treerules.targets.sql.dialects import DIALECTS
from treerules.targets.sql.literals import sqlite_number

LOANS = """
if job in {"part time", "other"} and income <= 88 then "bad"   [9 rows: "bad"=8, "good"=1]
if income > 200 then "good"                                    [5 rows: "good"=5]
else "review"                                                  [2 rows: "review"=2]
"""
SQLGLOT_NAMES = {"bigquery": "bigquery", "snowflake": "snowflake", "sqlserver": "tsql"}


@pytest.fixture
def loans():
    return tr.parse(LOANS)


def test_a_small_model_reads_like_its_rules(loans):
    assert tr.to_sql(loans, table="loans", keep=["id"]) == (
        "-- Written by treerules for DuckDB: 3 rules.\n"
        f"-- Rules: sha256 {sha256(LOANS.encode()).hexdigest()}\n"
        "WITH tr_inputs AS (\n"
        "  SELECT\n"
        '    "id",\n'
        '    "job"::VARCHAR COLLATE "C" AS "job",\n'
        '    TRY("income")::DOUBLE AS "income"\n'
        '  FROM "loans"\n'
        ")\n"
        "SELECT\n"
        '  "id",\n'
        "  CASE\n"
        """    WHEN "job" IN ('other', 'part time') AND "income" <= 88e0 THEN 'bad'  -- rule 1\n"""
        """    WHEN "income" > 200e0 AND NOT isnan("income") THEN 'good'  -- rule 2\n"""
        "    ELSE 'review'  -- rule 3\n"
        '  END AS "prediction"\n'
        "FROM tr_inputs\n"
    )


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_all_exports_agree_on_random_models(kind):
    for seed in seeds(3):
        rules = generate.model(kind, seed)
        assert_exports_agree(rules, generate.frame(generate.rows(rules)))


@pytest.mark.parametrize("options", [{}, {"rule": True}, {"expression": True}])
@pytest.mark.parametrize("values", [[1.0, 2.0], [1.0, 1.0, None], [20.0, 30.0]])
def test_nan_in_a_parquet_file_is_missing(tmp_path, values, options):
    """The file's statistics leave NaN out, so they claim that every value is on one side."""
    path = tmp_path / "rows.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"x": [*values, math.nan]}), path)
    rules = tr.parse('if x > 9.5 then "high"\nif x <= 9.5 then "low"\nelse "missing"')
    expected = rules.predict(generate.frame({"x": [*values, math.nan]})).tolist()
    if "expression" in options:
        sql = f"SELECT {tr.to_sql(rules, **options)} AS prediction FROM '{path}'"
    else:
        sql = tr.to_sql(rules, source=f"'{path}'", **options)
    assert [row[0] for row in duckdb.sql(sql).fetchall()] == expected
    filtered = duckdb.sql(f"SELECT count(*) FROM ({sql}) WHERE prediction = 'missing'")
    assert filtered.fetchall() == [(expected.count("missing"),)]


def test_sqlite_compares_a_text_column_as_numbers():
    """The shell's `.import` makes every column TEXT."""
    connection = sqlite3.connect(":memory:")
    connection.executescript(
        "CREATE TABLE data (x TEXT); INSERT INTO data VALUES ('10'), ('9'), (''), ('NA')"
    )
    rules = tr.parse('if x > 9.5 then "high"\nif x is missing then "missing"\nelse "low"')
    found = [label for (label,) in connection.execute(tr.to_sql(rules, "sqlite"))]
    assert found == ["high", "low", "missing", "missing"]


def test_sqlite_reads_every_number_back():
    rng, connection = random.Random(0), sqlite3.connect(":memory:")
    for _ in range(300):
        numbers = [rng.uniform(-100, 100) for _ in range(200)] + [*struct.unpack("20d", rng.randbytes(160))]
        numbers = tuple(filter(math.isfinite, numbers))
        assert connection.execute(f"SELECT {', '.join(map(sqlite_number, numbers))}").fetchone() == numbers


def test_the_deepest_sqlite_still_fits_inside_a_users_query():
    """SQLite 3.40 parses with a stack of 100, which views, sums and long conditions all draw on."""
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE data (x, y)")
    full = sql_models.bushy(13)
    summed = replace(full, lists=full.lists * 2, combine=Combine.MEAN, link=Link.LOGISTIC, scale=2.0)
    for index, rules in enumerate([summed, sql_models.deep_blend(30)]):
        connection.execute(f"CREATE VIEW v{index} AS SELECT * FROM ({tr.to_sql(rules, 'sqlite')})")
        assert connection.execute(f"SELECT * FROM v{index}").fetchall() == []


@pytest.mark.parametrize("ties", [(0, 1), (1, 0)])
def test_two_class_forests_break_near_ties_as_the_evaluator_does(ties):
    """Shares in ninths tie often, and then rounding alone decides."""
    rules = replace(sql_models.stumps(24, vectors=True), ties=ties)
    frame = generate.frame([{"x": x, "y": y} for x in range(42) for y in range(42)])
    assert (abs(rules.predict_proba(frame)[:, 1] - 0.5) < 1e-12).sum() > 10
    result = tr.verify(rules, frame, dialect="sqlite")
    assert result.ok, result


def test_busier_branches_come_first():
    rules = tr.parse(
        'if c = "a" then 1 [1 row]\nif c = "b" then 2 [50 rows]\nif c = "c" then 3 [7 rows]\nelse 4 [0 rows]'
    )
    assert re.findall(r"THEN (\d)", tr.to_sql(rules, "mysql")) == ["2", "3", "1"]
    for rows, first in ((1, "2"), (99, "1")):
        rules = tr.parse(f"if x is missing then 0\nif x <= 1 then 1 [{rows} rows]\nelse 2 [50 rows]")
        assert re.findall(r"THEN (\d)", tr.to_sql(rules, "mysql")) == ["0", first]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_more_outputs_do_not_repeat_the_walk(loans, dialect):
    assert tr.to_sql(loans, dialect, probabilities=True, rule=True).count("part time") == 1


def test_blending_stays_linear_in_size():
    short, long = (len(tr.to_sql(sql_models.deep_blend(depth))) for depth in (20, 40))
    assert long < 2.2 * short


def test_sources_and_table_names(loans):
    def read(**options):
        return re.search(r"FROM (?!\(\n)(.*)", tr.to_sql(loans, **options))[1]

    assert read(source="{{ ref('loans') }}") == "{{ ref('loans') }}"
    assert read(source="select * from t;") == "(select * from t) AS source_rows"
    assert read(table='shop."a.b"', dialect="sqlserver") == "[shop].[a.b]"
    assert read(table="my-project.shop.loans", dialect="bigquery") == "`my-project`.`shop`.`loans`"
    assert read(table='shop."loans"', dialect="snowflake") == '"SHOP"."loans"'


@pytest.mark.parametrize("dialect", DIALECTS)
def test_text_survives_dbt(dialect):
    from jinja2 import Template

    sql = tr.to_sql(sql_models.awkward_text(), dialect)
    assert Template(sql, keep_trailing_newline=True).render() == sql


def test_a_kept_feature_is_passed_on_as_it_came(loans):
    sql = tr.to_sql(loans, source="SELECT 'other' AS job, 5 AS income", keep=["income", "job"])
    assert repr(duckdb.sql(sql).fetchall()) == "[(5, 'other', 'bad')]"


def test_each_output_as_an_expression(loans):
    outputs = [tr.to_sql(loans, expression=name) for name in ("prediction", "probability_good", "rule")]
    found = duckdb.sql(f"SELECT {', '.join(outputs)} FROM (SELECT 'other' AS job, 5 AS income)").fetchall()
    assert found == [("bad", 1 / 9, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "postgress"}, "Did you mean 'postgres'"),
        ({"table": "a", "source": "b"}, "not both"),
        ({"table": "(select 1)"}, "as the source"),
        ({"columns": {"incom": "x"}}, "Did you mean 'income'"),
        ({"columns": {"job": "INCOME"}}, "cannot tell"),
        ({"columns": {"job": ""}}, "cannot be a name"),
        ({"keep": ["Prediction"]}, "cannot tell apart"),
        ({"keep": ["*", "id"]}, "name no other"),
        ({"expression": True, "table": "t"}, "no FROM"),
        ({"expression": "probability_god"}, "probability_good"),
        ({"max_bytes": 100}, "limit of 100"),
    ],
)
def test_bad_options_are_explained(loans, options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.to_sql(loans, **options)


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"dialect": "postgres", "rule": True}, "limit of 1,664"),
        ({"dialect": "mysql", "expression": True}, "400 terms"),
        ({"dialect": "clickhouse", "columns": {"x": "x" * 200}}, "max_query_size"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_limit_named(options, limit):
    with pytest.raises(tr.TreeRulesError, match=limit):
        tr.to_sql(sql_models.stumps(1700), **options)


class Transpiling:
    """A DB-API connection that has sqlglot read a dialect, and DuckDB run the result."""

    def __init__(self, dialect):
        self.dialect, self.connection = SQLGLOT_NAMES[dialect], duckdb.connect()

    def cursor(self):
        return self

    def execute(self, sql):
        def portable(node):
            if isinstance(node, exp.Collate):  # DuckDB's own comparison is exact
                return node.this
            if isinstance(node, exp.Add) and isinstance(node.expression, exp.National):
                return exp.DPipe(this=portable(node.this), expression=node.expression)
            if isinstance(node, exp.Cast) and node.to.this in exp.DataType.FLOAT_TYPES:
                node.set("to", exp.DataType.build("DOUBLE"))
            return node

        def lateral(apply):  # sqlglot misspells CROSS APPLY (VALUES ...)
            row = exp.select(*apply.find(exp.Values).expressions[0].expressions).subquery()
            return exp.Lateral(this=row, alias=apply.find(exp.TableAlias))

        query = sqlglot.parse_one(sql, self.dialect)
        query = query.transform(portable, copy=False).transform(portable, copy=False)
        query.set("joins", [exp.Join(this=lateral(join.this)) for join in query.args.get("joins") or ()])
        for above in list(query.find_all(exp.GT, exp.GTE)) if self.dialect == "bigquery" else ():
            if isinstance(above.this, exp.Column):  # BigQuery's NaN is not the greatest number
                above.replace(exp.and_(above.copy(), exp.not_(exp.IsNan(this=above.this.copy()))))
        result = self.connection.execute(query.sql("duckdb", copy=False))
        self.description, self.fetchall = result.description, result.fetchall

    def close(self):
        pass


@pytest.mark.parametrize("dialect", SQLGLOT_NAMES)
@pytest.mark.parametrize("kind", ["tree", "list", "blend", "vote", "mean", "boosted"])
def test_dialects_without_an_engine_through_sqlglot(dialect, kind):
    rules = generate.model(kind, 1)
    result = tr.verify(rules, database=Transpiling(dialect), dialect=dialect, max_rows=30)
    assert result.ok, result


@pytest.mark.parametrize("dialect", SQLGLOT_NAMES)
def test_sqlglot_reads_awkward_names_and_text(dialect):
    def parsed(rules):
        return sqlglot.parse_one(tr.to_sql(rules, dialect, view="v"), SQLGLOT_NAMES[dialect])

    assert set(sql_models.NAMES) - {"a.b"} <= {
        column.name for column in parsed(sql_models.awkward_names()).find_all(exp.Column)
    }
    texts = {
        literal.name for literal in parsed(sql_models.awkward_text()).find_all(exp.Literal, exp.National)
    }
    assert {"it's", "a\\b", "end\\", "\\'", "清晰"} <= texts


@pytest.mark.parametrize("name", ["depth 1500", "deep blend", "bushy"])
def test_sql_server_never_nests_more_than_ten_cases(name):
    depth = deepest = 0
    for word in re.findall(r"\b(?:CASE|END)\b", tr.to_sql(sql_models.HUGE[name](), "sqlserver", rule=True)):
        depth += 1 if word == "CASE" else -1
        deepest = max(deepest, depth)
    assert 0 < deepest <= 10


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_form_names_the_hash_of_its_rules(loans, dialect):
    named = f"Rules: sha256 {sha256(LOANS.encode()).hexdigest()}"
    assert tr.to_sql(loans, dialect, view="v").splitlines()[1] == f"-- {named}"
    assert tr.to_sql(loans, dialect, expression=True).startswith(f"/* {named} */")


def test_data_is_passed_on_to_the_conversion():
    from sklearn.tree import DecisionTreeClassifier

    frame = generate.frame({"income": [1.0, 2.0, 3.0]})
    model = DecisionTreeClassifier().fit(frame.to_numpy(float), [0, 0, 1])
    assert tr.to_sql(model, data=frame) == tr.to_sql(tr.convert(model, data=frame)) != tr.to_sql(model)


@pytest.mark.parametrize(
    ("dialect", "valid"),
    [
        ("bigquery", r'[^!"$()*,./;?@\[\\\]^`{}~\n👍👎]{1,300}'),
        ("snowflake", r"(?s).{1,255}"),
        ("sqlserver", r"[^👍👎]{0,127}[^👍👎 ]"),
    ],
)
def test_output_names_follow_the_engines_documentation(dialect, valid):
    rules = sql_models.awkward_classes()
    names = sqlglot.parse_one(
        tr.to_sql(rules, dialect, probabilities=True), SQLGLOT_NAMES[dialect]
    ).named_selects
    assert all(re.fullmatch(valid, name) for name in names)
    assert len(set(names if dialect == "snowflake" else map(str.lower, names))) == 1 + len(rules.classes)
    assert "probability_हिंदी" in names


def test_classes_that_clash_are_all_numbered():
    rules = tr.parse(
        'if x > 1 then "a" [1 row: "a"=1]\nif x > 0 then "A" [1 row: "A"=1]\nelse "b" [1 row: "b"=1]'
    )
    found = duckdb.sql(tr.to_sql(rules, source="SELECT 2 AS x", probabilities=True)).df().iloc[0].to_dict()
    assert found == {"prediction": "a", "probability_A_1": 0, "probability_a_2": 1, "probability_b": 0}
    assert tr.to_sql(rules, expression="probability_a_2") == tr.to_sql(rules, expression="probability_a")


def test_bigquery_refuses_a_view_that_it_would_not_store():
    rules = sql_models.stumps(6000)
    assert len(tr.to_sql(rules, "bigquery")) > 256 << 10
    with pytest.raises(tr.TreeRulesError, match="limit of 256,000"):
        tr.to_sql(rules, "bigquery", view="v")


def test_sql_server_gets_lists_within_its_limit_and_no_with():
    tree = sql_models.bushy(9)
    forest = replace(tree, lists=tree.lists * 45, combine=Combine.MEAN)
    for options in ({}, {"rule": True}):
        sql = tr.to_sql(forest, "sqlserver", **options)
        operands = [len(re.findall(r"\[x\]|\b\d|tr_", part)) for part in sql.split("CROSS APPLY")]
        assert max(operands) < 65_535 < sum(operands)
        assert "WITH" not in sql
    with pytest.raises(tr.TreeRulesError, match="names and constants"):
        tr.to_sql(forest, "sqlserver", expression=True)
    with pytest.raises(tr.TreeRulesError, match="no WITH"):
        tr.to_sql(tree, "sqlserver", source="with t as (select 1 as x) select * from t")


def test_divided_lists_give_the_same_answers(monkeypatch):
    monkeypatch.setitem(DIALECTS, "sqlserver", DIALECTS["sqlserver"]._replace(list_operands=40))
    rules = sql_models.stumps(20, vectors=True)
    assert tr.to_sql(rules, "sqlserver", rule=True).count("CROSS APPLY") > 3
    result = tr.verify(rules, database=Transpiling("sqlserver"), dialect="sqlserver", max_rows=20)
    assert result.ok, result


def test_sql_server_is_given_no_subnormal_number():
    class Flushing(Transpiling):
        def execute(self, sql):
            super().execute(re.sub(r"[\d.]+e-3(09|[12]\d)", "0e0", sql))

    rules = tr.parse("if x > 0 then 1\nif x < 0 then 2\nelse 3")
    result = tr.verify(rules, database=Flushing("sqlserver"), dialect="sqlserver")
    assert result.ok, result
    with pytest.raises(tr.TreeRulesError, match="as 0"):
        tr.to_sql(tr.parse("if x > 1e-320 then 1\nelse 0"), "sqlserver")


def test_the_export_command(cli, tmp_path, loans):
    (tmp_path / "m.rules").write_text(LOANS)
    done = cli(
        "export",
        "m.rules",
        "-o",
        "m.sql",
        "--dialect",
        "sqlite",
        "--table",
        "t",
        "--keep",
        "id",
        "--rule",
        "--column",
        "job=a=b",
    )
    assert done.returncode == 0, done.stderr
    expected = tr.to_sql(loans, "sqlite", "t", keep=["id"], rule=True, columns={"job": "a=b"})
    assert (tmp_path / "m.sql").read_text() == expected
    assert cli("export", "-", "--to", "python", "--numpy", stdin=LOANS).stdout == tr.to_python(
        loans, numpy=True
    )
    for wrong in (["--numpy"], ["--dialect", "oracle"], ["--column", "job"]):
        refused = cli("export", "m.rules", "-o", "m.sql", *wrong)
        assert (refused.returncode, refused.stderr[:7]) == (2, "Error: ")
    assert (tmp_path / "m.sql").read_text() == expected
