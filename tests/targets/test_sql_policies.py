"""Policies on every engine, against answers worked out in plain Python."""

import math
import re
from datetime import datetime, timedelta
from functools import cache
from itertools import count, product

import pandas as pd
import pytest

import treerules as tr
from tests import policies, sql_models
from tests.engines import ENGINES, on, on_demand
from tests.seeds import seeds
from treerules.audit.verify.databases import database_for
from treerules.targets.sql.names import quoted
from treerules.util.errors import ExportError, OptionError

NUMBERS = count()
# St John's is three and a half hours behind UTC in winter, and has summer time.
FAR_FROM_UTC = {
    "duckdb": "SET TimeZone = 'America/St_Johns'",
    "postgres": "SET TimeZone = 'America/St_Johns'",
    "mysql": "SET time_zone = '-03:30'",
    "clickhouse": "SET session_timezone = 'America/St_Johns'",
    "spark": "SET TIME ZONE 'America/St_Johns'",
}
# The types of debt, loan amount, arrears, text, owner, opened, applied and ordered, which has a zone.
TYPES = {
    "sqlite": "REAL; NUMERIC; INTEGER; TEXT COLLATE NOCASE; BOOLEAN; DATE; TEXT; DATETIME",
    "duckdb": "DOUBLE; DECIMAL(12,2); INTEGER; VARCHAR COLLATE NOCASE; BOOLEAN; DATE; TIMESTAMP; TIMESTAMPTZ",
    "postgres": "real; numeric; integer; text; boolean; date; timestamp; timestamptz",
    "mysql": "FLOAT; DECIMAL(12,2); INT UNSIGNED; TEXT CHARSET utf8mb4; BOOL; DATE; DATETIME(6); DATETIME(6)",
    "clickhouse": "Float64; Decimal(18, 2); Int32; String; Bool; Date32; DateTime64(6, 'UTC'); "
    "DateTime64(6, 'Asia/Tokyo')",
    "spark": "DOUBLE; DECIMAL(12,2); INT; STRING COLLATE UTF8_LCASE; BOOLEAN; DATE; TIMESTAMP_NTZ; TIMESTAMP",
    "bigquery": "FLOAT64; NUMERIC; INT64; STRING; BOOL; DATE; DATETIME; TIMESTAMP",
}


@pytest.fixture(scope="module")
def started():
    def far_from_utc(connection, name):
        engine = database_for(connection, name)
        if engine.dialect_name in FAR_FROM_UTC:
            engine.query(FAR_FROM_UTC[engine.dialect_name])
        return engine

    with on_demand(far_from_utc) as start:
        yield start


@pytest.fixture
def engine(request, started):
    return started(request.param)


def table_of(engine, types, rows):
    """What follows FROM to read cells, given as SQL, in columns of these types. `n` numbers the rows."""
    dialect, name = engine.dialect_name, f"policy_{next(NUMBERS)}"
    types = {"n": "INT64" if dialect == "bigquery" else "INTEGER"} | types
    names = [quoted(column, engine.dialect) for column in types]
    rows = [(n, *row) for n, row in enumerate(rows)]
    kinds = [f"Nullable({kind})" if dialect == "clickhouse" else kind for kind in types.values()]
    if dialect in ("bigquery", "spark", "clickhouse"):
        rows = [
            list(map("CAST({} AS {})".format, row, (k.split(" COLLATE")[0] for k in kinds))) for row in rows
        ]
    if dialect == "bigquery":
        structs = (f"STRUCT({', '.join(map('{} AS {}'.format, row, names))})" for row in rows)
        return f"UNNEST([{', '.join(structs)}])"
    storage = {"clickhouse": "ENGINE = Memory", "spark": "USING parquet"}.get(dialect, "")
    engine.query(f"CREATE TABLE {name} ({', '.join(map('{} {}'.format, names, kinds))}) {storage}")
    engine.query(f"INSERT INTO {name} VALUES " + ", ".join(f"({', '.join(map(str, row))})" for row in rows))
    return name


@cache
def applicants(engine):
    dialect = engine.dialect_name
    kinds = TYPES[dialect].split("; ")
    records = policies.rows(40 if dialect == "bigquery" else 150)

    def cell(n, column, value):
        if value is None:
            return "'NaN'" if column == "debt" and n % 2 and engine.dialect.holds_nan else "NULL"
        if isinstance(value, bool | float):
            return str(value).removesuffix(".0")
        if column == "ordered" and dialect != "mysql":
            zone = timedelta(hours=9)
            return f"'{value + zone}'" if dialect == "clickhouse" else f"'{(value + zone).isoformat()}+09:00'"
        return engine.dialect.text(str(value))

    types = dict(zip(policies.COLUMNS, [*kinds[:4], *kinds[3:]], strict=True))
    rows = [[cell(n, *item) for item in record.items()] for n, record in enumerate(records)]
    return table_of(engine, types, rows), records


def answers(engine, rules, source, **options):
    sql = tr.to_sql(rules, engine.dialect_name, source=source, keep="n", **options)
    return [list(column) for column in zip(*sorted(engine.query(sql)[1]), strict=True)][1:]


def bare_answers(engine, rules, source, output=True):
    sql = tr.to_sql(rules, engine.dialect_name, expression=output)
    return [cell for (cell,) in engine.query(f"SELECT {sql} FROM {source} ORDER BY n")[1]]


@on(*ENGINES)
@pytest.mark.parametrize("scorecard", [False, True])
def test_random_policies(engine, scorecard):
    source, records = applicants(engine)
    most = {"spark": 6, "clickhouse": 9, "bigquery": 3, "duckdb": 21}.get(engine.dialect_name, 45)
    for seed in seeds(most // (1 + 2 * scorecard)):
        policy = policies.policy(seed, scorecard)
        rules, expected = policy.rules, list(map(policy.answer, records))
        assert answers(engine, rules, source, rule=seed % 2 == 1)[0] == expected, policy.text
        assert bare_answers(engine, rules, source) == expected, policy.text


@on(*ENGINES)
def test_verify_runs_policies(engine):
    most = {"spark": 1, "bigquery": 1, "clickhouse": 3}.get(engine.dialect_name, 6)
    for seed in seeds(range(100, 100 + most)):
        rules = policies.policy(seed, scorecard=seed % 3 == 2).rules
        options = {"dialect": engine.dialect_name, "max_rows": 40 if "Big" in engine.title else None}
        result = tr.verify(rules, policies.frame(policies.rows(30)), database=engine.connection, **options)
        assert result.ok and result.checks[0].rows > 30, result


def assert_answers(engine, text, source, expected):
    rules = tr.parse(text)
    assert answers(engine, rules, source)[0] == expected, text
    assert bare_answers(engine, rules, source) == expected, text


def scorecard_of(conditions, header=""):
    """The score has a bit for each condition."""
    return header + "".join(f"if {test} then add {2**bit}\n" for bit, test in enumerate(conditions))


def bits(flags):
    return sum(2**bit for bit, flag in enumerate(flags) if flag)


@on("spark", "sqlite", "duckdb", "postgres", "clickhouse", "bigquery")
def test_a_result_that_is_no_number_is_missing(engine):
    spelt = {math.inf: "'Infinity'", -math.inf: "'-Infinity'"}
    spelt = {math.inf: "9e999", -math.inf: "-9e999"} if engine.dialect_name == "sqlite" else spelt
    double = {"postgres": "float8", "clickhouse": "Float64", "bigquery": "FLOAT64"}.get(engine.dialect_name)
    pairs = list(product([math.inf, -math.inf, 0.0, 1.0], repeat=2))
    source = table_of(
        engine, dict.fromkeys("ab", double or "DOUBLE"), [[spelt.get(x, x) for x in pair] for pair in pairs]
    )
    tests = ["a - b > 0", "a * b is null", "coalesce(a / b, 7) = 7", "least(a + b, 1) >= 1", "a - b < a * b"]
    tests += ["not a + b = a + b", "a / 0 is null", "1 / (2 - 2) is null", "a > 0 or b - a is null"]
    text = scorecard_of(tests)
    expected = tr.parse(text).predict(pd.DataFrame(pairs, columns=["a", "b"])).tolist()
    assert_answers(engine, text, source, expected)


@on(*ENGINES)
def test_integers_are_computed_as_doubles(engine):
    pairs = [(1, 2), (2**63 - 1, 2**63 - 1), (-(2**63) + 1, 3), (2**53 + 1, 2**53), (7, 0)]
    source = table_of(engine, dict.fromkeys("ab", "INT64" if "Big" in engine.title else "BIGINT"), pairs)
    text = scorecard_of(
        ["a / b = 0.5", "a * b > 1e30", "a - b = 0", "a + b > 1e19", "a < b", "a / b is null"]
    )
    expected = [
        bits([b and a / b == 0.5, a * b > 1e30, a == b, a + b > 1e19, a < b, not b])
        for a, b in (map(float, pair) for pair in pairs)
    ]
    assert_answers(engine, text, source, expected)


@on(*ENGINES)
def test_like_is_exact(engine):
    texts = [text for text in sql_models.TEXTS if text] + ["a!b", "a%", "a_", "[a]", "a?", "a*", "ab", "a.b"]
    patterns = [
        "_",
        "__",
        "a_b",
        "a%",
        "%a",
        "a\\%",
        "%\\",
        "a!_",
        "[%",
        "_?",
        "_*",
        "%{%",
        "_.%",
        "%'%",
        "清_",
    ]
    kind = TYPES[engine.dialect_name].split("; ")[3]
    source = table_of(engine, {"x": kind}, [[engine.dialect.text(text)] for text in texts])
    tests = ['x like "' + pattern.replace("\\", "\\\\") + '"' for pattern in patterns]
    regexes = ["".join({"%": ".*", "_": "."}.get(c, re.escape(c)) for c in pattern) for pattern in patterns]
    tests += ['x like "_#%" escape "#"', 'x like "%#_" escape "#"', 'x like "_!%#%%" escape "#"']
    regexes += [".%", ".*_", ".!.*%.*"]
    expected = [bits(re.fullmatch(regex, text, re.DOTALL) for regex in regexes) for text in texts]
    assert_answers(engine, scorecard_of(tests), source, expected)


@on("spark")
def test_a_views_default_collation_changes_no_match(engine):
    source = table_of(engine, {"x": "STRING", "y": "STRING"}, [["'ab'", "'AB'"], ["'AB'", "'AB'"]])
    sql = tr.to_sql(
        tr.parse(scorecard_of(['x like "a%"', "x = y", 'x like "a_"'])), "spark", source, keep="n"
    )
    engine.query(f"CREATE VIEW {source}_scored DEFAULT COLLATION UTF8_LCASE AS\n{sql}")
    assert engine.query(f"SELECT prediction FROM {source}_scored ORDER BY n")[1] == [(5,), (2,)]


@on(*ENGINES)
def test_timestamps_at_the_edges_of_days_clock_changes_and_time(engine):
    moments = [datetime(2024, 3, 10, 2, 30), datetime(2024, 11, 3, 3, 45), datetime(2024, 11, 3, 4, 45)]
    moments += [datetime(2024, 1, 7, 23, 59, 59, 999600), datetime(1969, 12, 31, 23, 59, 59, 999999)]
    moments += [datetime(1582, 10, 10, 12), datetime(1900, 3, 1), datetime(9999, 12, 31, 23, 59, 59)]
    moments = [moment for moment in moments if moment.year > 1800 or engine.dialect_name != "spark"]
    start = datetime(2024, 3, 9, 12)
    for kind, zone in zip(TYPES[engine.dialect_name].split("; ")[-2:], ("", "+00:00"), strict=True):
        zone = "" if engine.dialect_name in ("mysql", "clickhouse") else zone
        kind = kind.replace("Asia/Tokyo", "UTC")
        source = table_of(engine, {"x": kind}, [[f"'{moment}{zone}'"] for moment in moments])
        lines = [
            f"if x = {m} and year(x) = {m.year} and month(x) = {m.month} and day(x) = {m.day} "
            f"and hour(x) = {m.hour} and weekday(x) = {m.isoweekday()} and date(x) = {m.date()} "
            f"and x - {start} = {float((m - start) // timedelta(microseconds=1)) / 86400e6!r} then {n}"
            for n, m in enumerate(moments)
        ]
        assert_answers(engine, "\n".join([*lines, "else -1"]), source, list(range(len(moments))))


@on("duckdb", "postgres")
def test_an_infinite_date_is_after_every_other(engine):
    for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        source = table_of(engine, {"x": kind}, [["'infinity'"], ["'-infinity'"], ["NULL"]])
        assert_answers(
            engine, "if x > 2024-01-01 then 1\nif x < 2024-01-01 then 2\nelse 3", source, [1, 2, 3]
        )


@on("sqlite")
def test_sqlite_reads_every_iso_spelling(engine):
    clocks = ["23:59", "23:59:59", "23:59:59.9996", "00:00:00.000001", "12:00:00.50", "23:59:59.9999999"]
    zones = ["", "Z", "+01:00", "-05:30", "+0530", "-01"]
    texts = [
        "2023-12-31",
        *(f"2023-12-31{t}{clock}{zone}" for t, clock, zone in product("T ", clocks, zones)),
    ]
    moments = [pd.Timestamp(text).floor("us") for text in texts]
    moments = [moment.tz_convert(None) if moment.tz else moment for moment in moments]
    ranks = {moment: rank for rank, moment in enumerate(sorted(set(moments)))}
    others = ["now", "", "12:00", "2460000.5", "2024-13-01", "31.12.2023"]
    source = table_of(engine, {"x": "DATETIME"}, [[f"'{text}'"] for text in texts + others])
    text = "".join(f"if x = {moment} then {rank}\n" for moment, rank in ranks.items())
    expected = [*map(ranks.get, moments), *[-1] * len(others)]
    assert_answers(engine, text + "if x is null then -1\nelse -2", source, expected)


@on(*ENGINES)
def test_names_reasons_and_missing_answers(engine):
    source = table_of(engine, {"x": "NUMERIC" if "Big" in engine.title else "INTEGER"}, [[0], [1], [2]])
    reason = r'because "*/ /* -- {{ x }} ${x} it\'s\nELSE 1 \\"'.replace("\\'", "'")
    listed = tr.parse(
        f"`it's */`: if x < 1 then missing {reason}\n7: if x < 2 then 1.5 {reason}\nZ: else 2.5"
    )
    assert answers(engine, listed, source, rule=True) == [[None, 1.5, 2.5], ["it's */", "7", "Z"]]
    assert bare_answers(engine, listed, source, "rule") == ["it's */", "7", "Z"]
    card = tr.parse(
        f"a: if x < 1 then add 1 {reason}\nA: if x < 2 then add 2\n`b ${{x}}.`: if x > 1 then add 4"
    )
    ids = [["a", "0", "0"], ["A", "A", "0"], ["0", "0", "b ${x}."]]
    assert answers(engine, card, source, rule=True) == [[3, 2, 4], *ids]
    nothing = "tree { if x < 1 then missing else missing }\n"
    for text, expected in [
        ("if x < 1 then missing\nelse missing", [None] * 3),
        ("else missing", [None] * 3),
        ('target t: "a", "b"\nif x < 1 then missing\nelse missing', [None] * 3),
        ("combine sum\n" + 2 * nothing, [None] * 3),
        ("combine sum\ntree { if x < 1 then missing else 1.5 }\ntree { else 2.0 }", [None, 3.5, 3.5]),
    ]:
        assert_answers(engine, text, source, expected)
        assert answers(engine, tr.parse(text), source, rule=True)[0] == expected


@on(*ENGINES)
def test_lets_whose_names_are_taken(engine):
    kind = "INT64" if "Big" in engine.title else "INTEGER"
    source = table_of(engine, {"x": kind, "unread": kind, "tr_leaf": kind}, [[1, 9, 9], [2, 9, 9]])
    names = ["n", "prediction", "rule", "X", "x2", "unread", "tr_leaf", "a", "A", "y" * 70, "y" * 71, "b "]
    lets = [f"let `{name}` = `{before}` + 1\n" for before, name in zip(["raw", *names], names, strict=False)]
    rules = tr.parse("".join(lets) + "if `b ` = 13 and a = 9 then 5\nelse 6")
    assert answers(engine, rules, source, rule=True, columns={"raw": "x"}) == [[5, 6], [1, 2]]


@on(*ENGINES)
def test_lets_that_double_at_each_step_stay_quick(engine):
    source = table_of(engine, {"v0": "INT64" if "Big" in engine.title else "INTEGER"}, [[1], [-1], ["NULL"]])
    lets = "".join(f"let v{n + 1} = greatest(v{n} + v{n}, v{n})\n" for n in range(22))
    rules = tr.parse(lets + f"if v22 = {2**22} then 1\nif v22 < 0 then 2\nelse 3")
    assert answers(engine, rules, source) == [[1, 2, 3]]
    with pytest.raises(ExportError, match="Export a SELECT"):
        tr.to_sql(rules, engine.dialect_name, expression=True)
    nested = "v0"
    for _ in range(30):
        nested = f"least({nested} * 2, 1e9)"
    assert answers(engine, tr.parse(f"if {nested} > 5 then 1\nelse 0"), source) == [[1, 0, 0]]


@on(*ENGINES)
def test_an_ensemble_computes_features_too(engine):
    source, records = applicants(engine)
    trees = "tree { if dti > 0.4 then 1.0 else 0.0 }\ntree { if weekday(ordered) >= 6 then 2.0 else 0.0 }\n"
    text = "combine sum\nlet dti = debt / arrears\n" + trees * (2 if "Big" in engine.title else 60)
    expected = tr.parse(text).predict(policies.frame(records)).tolist()
    assert answers(engine, tr.parse(text), source) == [expected]


def test_a_policy_keeps_a_when_for_each_rule():
    rules = tr.parse("""
        let dti = debt / income
        R1: if dti > 0.4 or state like "N%" then "no" because "Too much debt"
        R2: if weekday(opened) = 7 then "yes"
        R3: else "yes"
    """)
    assert tr.to_sql(rules).endswith("""), tr_derived_1 AS (
  SELECT
    *,
    NULLIF("debt" / NULLIF("income", 0), 'NaN'::DOUBLE) AS "dti"
  FROM tr_inputs
)
SELECT
  CASE
    WHEN "dti" > 0.4e0 OR ("state" LIKE 'N%') THEN 'no'  -- rule R1: Too much debt
    WHEN EXTRACT(ISODOW FROM "opened") = 7 THEN 'yes'  -- rule R2
    ELSE 'yes'  -- rule R3
  END AS "prediction"
FROM tr_derived_1
""")
    with pytest.raises(OptionError, match="'dti' is computed"):
        tr.to_sql(rules, columns={"dti": "ratio"})


@pytest.mark.parametrize(("dialect", "reader"), [("snowflake", "snowflake"), ("sqlserver", "tsql")])
def test_sqlglot_parses_the_dialects_that_have_no_engine(dialect, reader):
    sqlglot = pytest.importorskip("sqlglot")
    for seed in seeds(25):
        parsed = sqlglot.parse_one(tr.to_sql(policies.policy(seed).rules, dialect, rule=True), reader)
        assert parsed.named_selects == ["prediction", "rule"]
