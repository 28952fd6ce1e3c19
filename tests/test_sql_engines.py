"""Every kind of model on every engine that can be run here."""

from functools import cache

import pandas as pd
import pytest

import treerules as tr
from tests import generate, sql_models
from tests.engines import connection_to
from treerules.audit.verify.databases import database_for

ENGINES = ("spark", "sqlite", "duckdb", "postgres", "mysql", "clickhouse")
MODELS = {**sql_models.ORDINARY, **sql_models.HUGE}
STUMP = 'if x > 9.5 then "high"\nif x <= 9.5 then "low"\nelse "missing"'


@cache
def model(name):
    return MODELS[name]()


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    with connection_to(request.param) as connection:
        yield database_for(connection, None)


def answers(engine, text, source, **options):
    sql = tr.to_sql(tr.parse(text), engine.dialect_name, source=source, keep=["n"], **options)
    return [row[1] for row in sorted(engine.query(sql)[1])]


def column_of(*cells):
    return " UNION ALL ".join(f"SELECT {n} AS n, {cell} AS x" for n, cell in enumerate(cells))


@pytest.mark.parametrize("name", MODELS)
def test_engine_gives_the_models_answers(engine, name):
    result = tr.verify(
        model(name), database=engine.connection, max_rows=150 if name in sql_models.HUGE else None
    )
    assert result.ok, result
    assert result.checks[0].rows > 0


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_random_models(engine, kind):
    seeds = {"spark": 1, "clickhouse": 2, "duckdb": 3}.get(engine.dialect_name, 8)
    for seed in range(10, 10 + seeds):
        rules = generate.model(kind, seed)
        result = tr.verify(rules, generate.frame(generate.rows(rules, 50)), database=engine.connection)
        assert result.ok, result


def test_nan_is_missing_in_a_column_of_unknown_type(engine):
    rules = tr.parse("if x is missing then 1\nelse 0")
    assert tr.verify(rules, generate.frame({"x": [1.5, None]}), database=engine.connection).ok
    assert answers(engine, "if x is missing then 1\nelse 0", column_of("'NaN'", "'nan'")) == [0, 0]


def test_a_misspelt_column_is_an_error(engine):
    for text in ('if jbo = "a" then "y"\nelse "n"', 'if xx > 1 then "y"\nelse "n"'):
        with pytest.raises(Exception, match=r"jbo|xx"):
            answers(engine, text, column_of(1))


def test_text_is_exact_whatever_the_columns_collation(engine):
    loose = {
        "sqlite": "{} COLLATE NOCASE",
        "duckdb": "{} COLLATE NOCASE",
        "mysql": "{} COLLATE utf8mb4_general_ci",
        "spark": "{} COLLATE UTF8_LCASE",
    }.get(engine.dialect_name, "{}")
    source = column_of(*map(loose.format, ["'a'", "'A'", "'a '", "'á'"]))
    assert answers(engine, 'if x in {"a", "b"} then 1\nelse 0', source) == [1, 0, 0, 0]


def test_other_numeric_types_compare_as_doubles(engine):
    unsigned = {"duckdb": "10::UINTEGER", "mysql": "CAST(10 AS UNSIGNED)", "clickhouse": "toUInt8(10)"}
    for cell in ("10", "CAST(9.75 AS DECIMAL(5, 2))", unsigned.get(engine.dialect_name, "10")):
        assert answers(engine, STUMP, column_of(cell)) == ["high"]
    huge = 2**53
    assert answers(engine, f"if x <= {huge} then 1\nelse 0", column_of(huge + 1, huge + 2)) == [1, 0]


def test_a_single_precision_column_is_widened(engine):
    single = {"sqlite": "0.10000000149011612", "postgres": "0.1::real", "clickhouse": "toFloat32(0.1)"}
    source = column_of(single.get(engine.dialect_name, "CAST(0.1 AS FLOAT)"))
    assert answers(engine, "if x <= 0.1 then 1\nelse 0", source) == [0]


def test_a_view_over_a_qualified_table(engine):
    name, rules = engine.dialect_name, model("overflow")
    schema = "main" if name == "sqlite" else "shop"
    if name != "sqlite":
        engine.query(f"CREATE {'DATABASE' if name == 'clickhouse' else 'SCHEMA'} shop")
    order = "".join([engine.dialect.quotes[0], "order", engine.dialect.quotes[1]])
    engine.query(f"CREATE VIEW {schema}.{order} AS SELECT 7 AS id, 1 AS a, 30 AS y")
    options = {"columns": {"x": "a"}, "keep": ["id"], "probabilities": True}
    engine.query(tr.to_sql(rules, name, f"{schema}.order", view=f"{schema}.scored", **options))
    names, [row] = engine.query(f"SELECT * FROM {schema}.scored")
    frame = generate.frame([{"x": 1, "y": 30}])
    assert names == ["id", "prediction", "probability_0", "probability_1"]
    assert row == pytest.approx((7, rules.predict(frame)[0], *rules.predict_proba(frame)[0]))


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_the_spark_example_in_the_docs(engine, tmp_path):
    page = (sql_models.PENGUINS.parents[1] / "docs" / "sql.md").read_text(encoding="utf-8")
    example = page.split("```py\n")[1].split("```")[0]
    example = example.replace('"examples/penguins.csv"', repr(str(sql_models.PENGUINS)))
    exec(example.replace('"scored"', repr(str(tmp_path / "scored"))), {"tr": tr, "rules": model("cart")})
    scored = pd.read_parquet(tmp_path / "scored")
    assert scored["prediction"].tolist() == model("cart").predict(sql_models.PENGUINS).tolist()


def test_the_plan_holds_each_walk_once(engine):
    """The threshold 123.25 stands once in the model, and feeds five outputs."""
    rules = tr.parse(
        'target t: "a", "b", "c"\ncombine mean\n'
        'tree { if x <= 123.25 then ("a"=0.5, "b"=0.3, "c"=0.2) else ("a"=0.1, "b"=0.2, "c"=0.7) }'
    )
    name = engine.dialect_name
    rows = {"duckdb": "range(9) t(x)", "postgres": "generate_series(1, 9) x", "spark": "range(9) t(x)"}
    rows |= {"clickhouse": "SELECT number AS x FROM numbers(9)", "mysql": "SELECT seq AS x FROM seq_1_to_9"}
    source = rows.get(name, "SELECT value AS x FROM json_each('[1, 2]')")
    sql = tr.to_sql(rules, name, source=source, probabilities=True, rule=True).replace("123.25", "4.25")
    explain = {
        "postgres": "VERBOSE",
        "clickhouse": "actions = 1, pretty = 0, compact = 0",
        "mysql": "EXTENDED",
    }
    plan = engine.query(f"EXPLAIN {explain.get(name, '')} {sql}")[1]
    if name == "mysql":  # a step that is not merged into its reader has a line of its own
        assert sum(line[1] == "DERIVED" for line in plan) == sql.count("LIMIT")
    elif name == "duckdb":  # its plan shows names only, so the comparisons are counted as they run
        calls = []
        engine.connection.create_function("counted", lambda x: calls.append(x) or 4.25, ["DOUBLE"], "DOUBLE")
        engine.query(sql.replace("4.25e0", "counted(x)"))
        assert len(calls) == 9
    elif name == "clickhouse":
        assert sum("FUNCTION lessOrEquals" in line[0] for line in plan) == 1, plan
    else:
        assert str(plan).count("4.25") == 1, plan
