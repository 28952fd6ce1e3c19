"""SQL that nobody wrote with treerules, held to the engines that run the original."""

import random
import re
import sqlite3
from contextlib import ExitStack, closing

import duckdb
import pandas as pd
import pytest

import treerules as tr
from tests import policies
from tests.engines import connection_to
from tests.seeds import seeds

ROWS = [
    {name.replace("loan amount", "amount"): value for name, value in row.items()}
    for row in policies.rows(250)
]
FRAME = policies.frame(policies.rows(250)).rename(columns={"loan amount": "amount"})
TYPES = "debt float8, amount float8, arrears int8, state text, email text, owner bool, opened date, "
TYPES += "applied timestamp, ordered timestamp"


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def engine(request):
    with ExitStack() as running:
        connection = running.enter_context(connection_to(request.param))
        connection.execute(f"CREATE TABLE loans (n int, {TYPES})")
        marks = ", ".join(["?" if request.param == "duckdb" else "%s"] * 10)
        connection.cursor().executemany(
            f"INSERT INTO loans VALUES ({marks})", [(n, *row.values()) for n, row in enumerate(ROWS)]
        )
        yield request.param, connection


def assert_agrees(engine, sql, **options):
    dialect, connection = engine
    query = sql if re.match("SELECT|WITH", sql) else f"SELECT {sql} AS answer FROM loans"
    wanted = [row[0] for row in connection.execute(f"{query} ORDER BY n").fetchall()]
    rules = tr.from_sql(sql, dialect, data=FRAME, **options)
    wanted = wanted if rules.is_classifier else [None if v is None else float(v) for v in wanted]
    assert policies.plain(rules.predict(FRAME)) == wanted, f"{sql}\n{rules}"
    assert tr.parse(str(rules)) == rules
    return rules


class RandomSql:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice

    def number(self, depth=2):
        column = self.pick(["debt", "amount", "arrears"])
        if not depth or self.pick([0, 0, 1]) == 0:
            return column
        a, b = self.number(depth - 1), self.pick([self.number(depth - 1), self.constant()])
        forms = [
            f"({a} + {b})",
            f"({a} - {b})",
            f"(1e0 * debt * {b})",
            f"ABS({a})",
            f"(-{a})",
            f"NULLIF({a}, {b})",
        ]
        forms += [
            f"COALESCE({a}, {b})",
            f"LEAST({a}, {b})",
            f"GREATEST({a}, {b}, 2)",
            f"(debt / NULLIF({a}, 0))",
        ]
        return self.pick([*forms, f"CASE WHEN {column} > {self.constant()} THEN {a} ELSE {b} END"])

    def constant(self):
        return self.pick(["0", "1", "2", "-3", "2.5", "7", "500"])

    def text(self):
        return self.pick(["'NY'", "'ny'", "'CA'", "'o''k'", "'a_b'", "''"])

    def test(self, depth=2):
        pick = self.pick
        if depth and pick([0, 1]):
            a, b = self.test(depth - 1), self.test(depth - 1)
            truth = pick(["TRUE", "FALSE", "NOT TRUE", "NOT FALSE", "NULL", "NOT NULL"])
            return pick([f"{a} AND {b}", f"{a} OR {b}", f"({a} OR {b})", f"NOT ({a})", f"(({a}) IS {truth})"])
        x, text, no = self.number(), pick(["state", "email", "COALESCE(state, 'NY')"]), pick(["", "NOT "])
        sign, moment = pick(["<", "<=", ">", ">=", "=", "<>", "!="]), pick(["opened", "applied", "ordered"])
        other = pick([self.constant(), self.constant(), self.number(), "NULL"])
        return pick(
            [
                *[f"{x} {sign} {other}"] * 3,
                f"{x} IS {no}NULL",
                f"{x} {no}BETWEEN {self.constant()} AND {other}",
                f"{x} {no}IN ({self.constant()}, {other})",
                f"{x} IS {no}DISTINCT FROM {other}",
                f"{text} {pick(['=', '<>'])} {pick([self.text(), 'email'])}",
                f"{text} {no}IN ({self.text()}, {pick([self.text(), 'NULL'])})",
                f"{text} {no}LIKE '{pick(['%@example.com', 'N_', 'a%b', '%', '50!%'])}' ESCAPE '!'",
                f"{text} IS {no}NULL",
                f"{no}owner",
                f"COALESCE(owner, TRUE) = {pick(['TRUE', 'FALSE'])}",
                f"{moment} {sign} {pick(['DATE ', 'TIMESTAMP ', ''])}'2024-01-01'",
                f"CAST(applied AS DATE) {sign} {pick(['opened', 'CAST(ordered AS DATE)'])}",
                f"applied {sign} ordered + INTERVAL '30 days'",
                f"CAST(applied AS DATE) - opened {sign} 30",
                f"EXTRACT({pick(['DOW', 'ISODOW', 'MONTH', 'HOUR'])} FROM applied) {sign} {pick('0167')}",
                f"1 = {pick('01')}",
            ]
        )

    def case(self, answers, depth=1):
        def answer():
            return (
                self.case(answers, 0) if depth and self.pick([0, 0, 0, 1]) else self.pick([*answers, "NULL"])
            )

        subject = self.pick(["", "", "", "arrears ", "state "])
        when = {"": self.test, "arrears ": self.constant, "state ": self.text}[subject]
        arms = [f"WHEN {when()} THEN {answer() if n else answers[0]}" for n in range(self.pick([1, 2, 4]))]
        return "\n".join(
            [f"CASE {subject}", *arms, self.pick(["", f"ELSE {answer()}", f"ELSE {answers[1]}"]), "END"]
        )

    def output(self):
        form = self.pick(["list"] * 4 + ["sum", "filled"])
        if form == "sum":
            return f"10 + {self.case(['5', '0', '-2.5'])} - 2 * COALESCE({self.case(['1', '3'])}, 0)"
        case = self.case(self.pick([["'a'", "'b'", "'c'"], ["1", "0", "5"], ["0.5", "2"], ["TRUE", "FALSE"]]))
        return f"COALESCE({self.case(['1', '2'])}, 7)" if form == "filled" else case


def test_random_cases_agree_with_the_engine(engine):
    for seed in seeds(200):
        assert_agrees(engine, RandomSql(seed).output())


@pytest.mark.parametrize(
    "sql",
    [
        "WITH a AS (SELECT *, debt - amount gap FROM loans), b AS (SELECT n, gap * 2 g, state s FROM a) "
        "SELECT CASE WHEN g > 1 AND b.s = 'NY' THEN 'x' ELSE 'y' END FROM b",
        "SELECT CASE WHEN band = 'low' OR owner THEN 1 ELSE 0 END AS flag FROM "
        "(SELECT *, CASE WHEN debt < 2 THEN 'low' WHEN debt < 9 THEN 'mid' END AS band FROM loans) AS t",
        "SELECT CASE WHEN debt > 1 THEN 1 END FROM (SELECT n, COALESCE(debt, 5) - 1 AS debt FROM loans) AS t",
        "SELECT CASE band WHEN 1 THEN 'one' ELSE 'other' END FROM "
        "(SELECT n, CASE WHEN DEBT < 2 THEN 1 WHEN Debt < 9 THEN 2 END FROM loans) AS t (n, band)",
        "CASE WHEN email ~ '^a@example\\.com$|^NY$' THEN 1 ELSE 0 END",
        "CASE WHEN state LIKE 'a\\_b' THEN 1 ELSE 0 END",
        "CASE WHEN DATE_TRUNC('day', applied) >= DATE '2023-12-25' + INTERVAL '1 week' THEN 1 END",
        "CASE WHEN 1.0 * debt / NULLIF(arrears, 0) > 2 * 0.2 THEN 1 ELSE 0 END",
    ],
)
def test_queries_agree_with_the_engine(engine, sql):
    assert_agrees(engine, sql)


@pytest.mark.parametrize("sign", ["<", ">", "=", "<>"])
def test_duckdb_divides_by_zero(sign):
    sql = f"CASE WHEN NOT debt / amount {sign} 0.4 THEN 1 WHEN debt / amount {sign} 0.4 THEN 2 END"
    wanted = duckdb.connect().register("loans", FRAME).execute(f"SELECT {sql} FROM loans").fetchall()
    assert tr.from_sql(sql, "duckdb").predict(FRAME).tolist() == [answer for (answer,) in wanted]


def test_sqlite_agrees():
    sql = "CASE WHEN state GLOB '[[]?]*' OR MAX(debt, amount) > 7 THEN 1 "
    sql += "WHEN IIF(state IS 'NY', 1, 0) THEN 2 END"
    with closing(sqlite3.connect(":memory:")) as connection:
        FRAME[["state", "debt", "amount"]].to_sql("loans", connection)
        wanted = connection.execute(f"SELECT {sql} FROM loans").fetchall()
    assert tr.from_sql(sql, "sqlite").predict(FRAME).tolist() == [answer for (answer,) in wanted]


@pytest.mark.parametrize(
    ("dialect", "sql", "rule"),
    [
        (
            None,
            "CASE WHEN a BETWEEN 1 AND 5 OR b NOT IN ('x') THEN 1 END",
            'a between 1 and 5 or b not in ("x")',
        ),
        (None, "CASE WHEN NOT (a > 1 AND b IS NULL) THEN 1 END AS flag;", "not (a > 1 and b is null)"),
        ("tsql", "SELECT f = IIF(ISNULL([a b], 0) > 1, 1, 0) FROM t", "coalesce(`a b`, 0) > 1"),
        ("tsql", "CASE WHEN DATEDIFF(day, a, b) > 30 THEN 1 END", "date(b) - date(a) > 30"),
        ("mysql", "IF(DATEDIFF(a, b) > 30, 1, 0)", "date(a) - date(b) > 30"),
        ("mysql", "IF(DAYOFWEEK(a) = 1, 1, 0)", "weekday(a) = 7"),
        ("spark", "IF(WEEKDAY(a) = 0, 1, 0)", "weekday(a) = 1"),
        ("oracle", "DECODE(a, NULL, 1, 0)", "A is null"),
        ("oracle", "CASE WHEN a = '' OR a = 'x' THEN 1 END", 'A = "x"'),
        ("bigquery", "IF(SAFE_DIVIDE(a, b) > 1, 1, 0)", "a / b > 1"),
        ("clickhouse", "multiIf(a > 1, 1, 0)", "a > 1"),
        ("snowflake", "CREATE VIEW v AS SELECT a + b AS s, IFF(s > 1, 1, 0) AS f FROM t", "S > 1"),
        (None, "UPDATE t SET f = CASE WHEN a > 1 THEN 1 END WHERE b = 2", "a > 1"),
        (None, "SELECT CASE WHEN x.a > y.a THEN 1 END FROM x JOIN y ON x.id = y.id", "`x.a` > `y.a`"),
        (
            None,
            "{{ config(x='y') }} SELECT CASE WHEN a > 1 THEN 1 END f FROM {{ ref('t') }} {# c #}",
            "a > 1",
        ),
    ],
)
def test_a_rule_keeps_the_form_of_the_sql(dialect, sql, rule):
    assert f"if {rule} then 1" in " ".join(str(tr.from_sql(sql, dialect)).split())


def test_a_sum_of_cases_is_a_scorecard():
    rules = tr.from_sql("600 + CASE WHEN a > 1 THEN 20 ELSE -5 END - CASE WHEN b THEN 7 ELSE 0 END AS score")
    assert (rules.target.name, rules.base) == ("score", (595,))
    assert [term.outcome for term in rules.terms] == [25, -7]


def test_an_aggregate_of_an_inner_query_is_a_column_and_a_note_says_so():
    sql = "WITH s AS (SELECT id, SUM(x) AS spent FROM t GROUP BY id) SELECT IF(spent > 9, 1, 0) FROM s"
    with pytest.warns(tr.TreeRulesWarning, match="read spent as a column"):
        assert [feature.name for feature in tr.from_sql(sql, "duckdb").columns] == ["spent"]


def test_data_settles_a_division_and_a_pair_of_columns():
    sql, table = (
        "CASE WHEN a / b > 0.4 OR c = d THEN 1 ELSE 0 END",
        pd.DataFrame({"a": [0.5], "b": 1, "c": 1, "d": 2}),
    )
    assert tr.from_sql(sql, "postgres", data=table).predict(table).tolist() == [1]
    with pytest.raises(tr.TreeRulesError, match="drops the fraction"):
        tr.from_sql(sql, "postgres", data=table.assign(a=1))


@pytest.mark.parametrize(
    ("dialect", "part", "problem"),
    [
        (None, "WHEN a IN (SELECT b FROM u) THEN 2", "at `.*SELECT b FROM u.*`: It reads other rows"),
        (None, "WHEN a > AVG(a) OVER () THEN 2", "other rows"),
        (None, "WHEN a > 2 THEN b", "The answer is b"),
        (None, "WHEN a > 2 THEN 'two'", "all text, all integers"),
        (None, "WHEN SQRT(a) > 2 THEN 2", "at `SQRT.a.`: Rules have no such"),
        (None, "WHEN b > CURRENT_DATE THEN 2", "time of the query"),
        (None, "WHEN a / b > 2 THEN 2", "drops the fraction in some dialects"),
        (None, "WHEN LEAST(a, b) > 2 THEN 2", "Give the dialect"),
        (None, "WHEN UPPER(b) = 'X' THEN 2", "as it stands"),
        (None, "WHEN b > 'X' THEN 2", "compares numbers and dates"),
        (None, "WHEN CAST(a AS INT) > 2 THEN 2", "may round"),
        (None, "WHEN {{ var('x') }} THEN 2", "dbt compile"),
        (None, "WHEN THEN THEN", "cannot be read as SQL"),
        ("sqlite", "WHEN b LIKE 'x%' THEN 2", "ignores case.*--match-case"),
        ("postgres", "WHEN b ILIKE 'x%' THEN 2", "ignores case"),
        ("postgres", "WHEN b ~ '[0-9]+' THEN 2", "Use LIKE"),
        ("postgres", "WHEN b > DATE '01/02/2024' THEN 2", "depends on the session"),
        ("postgres", "WHEN b > c + INTERVAL '1 month' THEN 2", "days or weeks"),
        ("tsql", "WHEN b LIKE '[0-9]%' THEN 2", "classes of characters"),
        ("snowflake", "WHEN DAYOFWEEK(b) = 1 THEN 2", "session"),
        ("duckdb", "WHEN a / b + c > 1 THEN 2", "NULLIF"),
        ("postgres", "WHEN b SIMILAR TO 'x|y' ESCAPE '!' THEN 2", "no such operation"),
        *(("duckdb", f"WHEN {name}(a, b) > 1 THEN 2", "no such operation") for name in ("add", "mul", "eq")),
        ("clickhouse", "WHEN multiIf(a > 1, 1, a > 2, 2) > 1 THEN 2", "and then a default"),
        ("postgres", "WHEN GREATEST('B', 'a') = b THEN 2", "Engines differ"),
        ("postgres", "WHEN LEAST(1, 'a') = b THEN 2", "Engines differ"),
        ("postgres", "WHEN ABS(DATE '2024-01-01') > b THEN 2", "takes numbers"),
        ("postgres", "WHEN -(b + INTERVAL '1 day') > 1 THEN 2", "only to compare it"),
    ],
)
def test_what_cannot_be_held_is_refused_at_its_line(dialect, part, problem):
    with pytest.raises(tr.TreeRulesError, match=f"line 3.*{problem}"):
        tr.from_sql(f"SELECT CASE\n  WHEN a > 1 THEN 1\n  {part}\nEND AS x FROM t", dialect)


def test_a_cast_of_a_sum_is_read_only_if_it_rounds_nothing(engine):
    sql = "CAST(CASE WHEN debt > 1 THEN {} ELSE 0 END + CASE WHEN arrears > 1 THEN 1 ELSE 0 END AS INT)"
    assert_agrees(engine, sql.format("2.0"))
    with pytest.raises(tr.TreeRulesError, match="may round"):
        tr.from_sql(sql.format("0.6"), engine[0])


def test_an_interval_may_come_before_its_date(engine):
    assert_agrees(engine, "CASE WHEN INTERVAL '7 days' + applied > ordered THEN 1 ELSE 0 END")


@pytest.mark.parametrize(
    ("joint", "problem"), [("UNION ALL", "part of a UNION"), (";", "several statements")]
)
def test_a_column_that_two_queries_compute_is_refused(joint, problem):
    sql = f"SELECT CASE WHEN a THEN 1 END AS x FROM t {joint} SELECT CASE WHEN a THEN 2 END AS x FROM u"
    with pytest.raises(tr.TreeRulesError, match=problem):
        tr.from_sql(sql, column="x")


def test_more_integers_than_there_can_be_classes_are_numbers():
    rules = tr.from_sql("CASE a " + " ".join(f"WHEN {n} THEN {2 * n}" for n in range(1001)) + " END")
    assert rules.predict({"a": [7, 1000]}).tolist() == [14.0, 2000.0]


def test_one_of_several_columns_is_chosen_by_name():
    sql = "SELECT CASE WHEN a THEN 1 END AS one, CASE WHEN a THEN 2 END AS two FROM t"
    assert tr.from_sql(sql, column="TWO").classes == [2]
    for column, cure in ((None, "--column: one, two"), ("tow", "Did you mean 'two'")):
        with pytest.raises(tr.TreeRulesError, match=cure):
            tr.from_sql(sql, column=column)


def test_long_cases_and_long_tests_are_read():
    arms = " ".join(f"WHEN code = {n} THEN {n % 7}" for n in range(3000))
    options = " OR ".join(f"c{n % 9} = {n}" for n in range(1500))
    rules = tr.from_sql(f"CASE {arms} WHEN {options} THEN 9 END")
    assert rules.predict({"code": -1} | {f"c{n}": 1499 for n in range(9)}).tolist() == [9]


def test_damaged_sql_gives_a_clear_error_or_rules_that_read_back():
    rng, read = random.Random(0), 0
    for seed in seeds(500):
        words = re.findall(r"'[^']*'|[\w.]+|[<>=!]+|\S", RandomSql(seed % 50).output())
        index = rng.randrange(len(words))
        words[index : index + rng.randint(0, 2)] = rng.sample(words, rng.choice([0, 1, 1, 2]))
        try:
            rules = tr.from_sql(" ".join(words), rng.choice([None, "postgres", "mysql", "tsql", "duckdb"]))
        except tr.TreeRulesError:
            continue
        read += 1
        assert tr.parse(str(rules)) == rules
    assert read > len(seeds(500)) / 25


def test_the_command_converts_a_file_to_another_dialect(cli, tmp_path):
    (tmp_path / "old.sql").write_text("SELECT IIF(a > 1, 1, 0) AS f, IIF(b > 1, 1, 0) AS g FROM t")
    options = ["--from-dialect", "tsql", "--column", "g", "--to", "sql", "--dialect", "sqlite"]
    assert "`b` > CAST(1.0 AS REAL)" in cli("convert", tmp_path / "old.sql", *options).stdout
