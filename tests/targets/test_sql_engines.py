"""Every kind of model on every engine that can be run here."""

import json
import random
import re
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate, sql_models
from tests.engines import ENGINES, WITH_TABLES, on
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.model.rules import Combine
from treerules.targets.sql.names import quoted
from treerules.targets.sql.single_precision import postgres_printed

MODELS = {**sql_models.ORDINARY, **sql_models.HUGE}
NUMBERS = count()
FLAG = 'if x = true then "yes"\nif x = false then "no"\nelse "missing"'
STUMP = 'if x > 9.5 then "high"\nif x <= 9.5 then "low"\nelse "missing"'


@cache
def model(name):
    return {**MODELS, **sql_models.SERVED}[name]()


def verified(engine, rules, data=None, **options):
    return tr.verify(rules, data, database=engine.connection, dialect=engine.dialect_name, **options)


def answers(engine, text, source, **options):
    sql = tr.to_sql(tr.parse(text), engine.dialect_name, source=source, keep=["n"], **options)
    return [row[1] for row in sorted(engine.query(sql)[1])]


def column_of(*cells):
    return " UNION ALL ".join(f"SELECT {n} AS n, {cell} AS x" for n, cell in enumerate(cells))


def table_of(engine, kind, cells):
    """A new table with the cells in a column `x` of this type, and their positions in `n`."""
    name = f"cells_{next(NUMBERS)}"
    storage = {"clickhouse": "ENGINE = Memory", "spark": "USING parquet"}.get(engine.dialect_name, "")
    engine.query(f"CREATE TABLE {name} (n INTEGER, x {kind}) {storage}")
    engine.query(f"INSERT INTO {name} VALUES {', '.join(f'({n}, {cell})' for n, cell in enumerate(cells))}")
    return name


def client_reads(engine, table):
    return [cell for (cell,) in engine.query(f"SELECT x FROM {table} ORDER BY n")[1]]


def assert_agrees_on(engine, text, table, values):
    """The query, a bare expression and ensembles of copies all answer as the rules do for these values."""
    rules = tr.parse(text)
    expected = rules.predict(pd.DataFrame({"x": values})).tolist()
    assert answers(engine, text, table) == expected
    bare = tr.to_sql(rules, engine.dialect_name, expression=True)
    assert [row[0] for row in engine.query(f"SELECT {bare} FROM {table} ORDER BY n")[1]] == expected
    combine = Combine.VOTE if rules.is_classifier else Combine.MEAN
    for copies in (2, 8) if engine.dialect.column_for_many_trees else (2,):
        ensemble = replace(rules, lists=rules.lists * copies, combine=combine)
        sql = tr.to_sql(ensemble, engine.dialect_name, table, keep="n")
        assert [row[1] for row in sorted(engine.query(sql)[1])] == expected


@on(*WITH_TABLES)
@pytest.mark.parametrize("name", MODELS)
def test_engine_gives_the_models_answers(engine, name):
    result = verified(engine, model(name), max_rows=150 if name in sql_models.HUGE else None)
    assert result.ok, result
    assert result.checks[0].rows > 0


@on("bigquery")
@pytest.mark.parametrize("name", [*sql_models.ORDINARY, "deep blend", "300 trees"])
def test_bigquerys_reference_engine_gives_the_models_answers(engine, name):
    """It is an interpreter, too slow for the huge models. BigQuery's names cannot hold a `$`."""
    result = verified(engine, model(name), max_rows=60, columns={"${x}": "x"} if name == "names" else None)
    assert result.ok, result
    assert result.checks[0].rows > 0


@on(*ENGINES)
@pytest.mark.parametrize("kind", generate.MAKERS)
def test_random_models(engine, kind):
    count = {"spark": 1, "clickhouse": 2, "bigquery": 1, "mysql": 4, "duckdb": 3}.get(engine.dialect_name, 8)
    for seed in seeds(range(10, 10 + count)):
        rules = generate.model(kind, seed)
        result = verified(engine, rules, generate.frame(generate.rows(rules, 50)))
        assert result.ok, result


@on(*ENGINES)
def test_nan_is_missing_in_a_column_of_unknown_type(engine):
    rules = tr.parse("if x is missing then 1\nelse 0")
    assert verified(engine, rules, generate.frame({"x": [1.5, None]})).ok
    assert answers(engine, "if x is missing then 1\nelse 0", column_of("'NaN'", "'nan'")) == [0, 0]


@on(*ENGINES)
def test_a_misspelt_column_is_an_error(engine):
    for text in ('if jbo = "a" then "y"\nelse "n"', 'if xx > 1 then "y"\nelse "n"'):
        with pytest.raises(Exception, match=r"jbo|xx"):
            answers(engine, text, column_of(1))


@on(*ENGINES)
def test_text_is_exact_whatever_the_columns_collation(engine):
    loose = {
        "sqlite": "{} COLLATE NOCASE",
        "duckdb": "{} COLLATE NOCASE",
        "mysql": "{} COLLATE utf8mb4_general_ci",
        "spark": "{} COLLATE UTF8_LCASE",
    }.get(engine.dialect_name, "{}")
    source = column_of(*map(loose.format, ["'a'", "'A'", "'a '", "'á'"]))
    assert answers(engine, 'if x in {"a", "b"} then 1\nelse 0', source) == [1, 0, 0, 0]


@on(*ENGINES)
def test_other_numeric_types_compare_as_doubles(engine):
    unsigned = {"duckdb": "10::UINTEGER", "mysql": "CAST(10 AS UNSIGNED)", "clickhouse": "toUInt8(10)"}
    decimal = "NUMERIC '9.75'" if engine.dialect_name == "bigquery" else "CAST(9.75 AS DECIMAL(5, 2))"
    for cell in ("10", decimal, unsigned.get(engine.dialect_name, "10")):
        assert answers(engine, STUMP, column_of(cell)) == ["high"]
    huge = 2**53
    assert answers(engine, f"if x <= {huge} then 1\nelse 0", column_of(huge + 1, huge + 2)) == [1, 0]


@on("duckdb", "postgres", "mariadb", "mysql", "clickhouse", "spark")
def test_a_single_precision_column_is_what_a_client_reads(engine):
    """PostgreSQL's clients get the shortest digits, MySQL's six digits, and the others the exact value."""
    rng = random.Random(0)
    values = [0.1, 0.7, 18.1, -18.1, 1234567.0, 2.0**-20, 2.0**90, *(rng.uniform(-99, 99) for _ in range(8))]
    single = {"postgres": "real", "clickhouse": "Float32"}.get(engine.dialect_name, "FLOAT")
    source = table_of(engine, single, [f"{value:.17e}" for value in values])
    read = client_reads(engine, source)
    cuts = sorted({*values, *read, *(float(np.float32(value)) for value in values)})
    for sign, order in (("<", 1), ("<=", 1), (">", -1), (">=", -1), ("=", 1)):
        text = "".join(f"if x {sign} {cut!r} then {index}\n" for index, cut in enumerate(cuts[::order]))
        assert_agrees_on(engine, f"{text}else -1", source, read)


@on("postgres")
def test_postgres_prints_reals_as_the_export_assumes(engine):
    bits = np.random.default_rng(0).integers(1, 0x7F800000, 20_000, np.uint32)
    bits = np.concatenate([bits, np.arange(1, 255, dtype=np.uint32) << 23, np.arange(1, 99, dtype=np.uint32)])
    values = bits.view(np.float32).tolist()
    found = engine.query(f"SELECT unnest('{{{', '.join(map(repr, values))}}}'::float8[])::real")[1]
    assert [value for (value,) in found] == list(map(postgres_printed, values))


@on("clickhouse")
def test_long_decimals_round_as_a_client_rounds_them(engine):
    rng = random.Random(0)
    cells = [f"{rng.randrange(100)}.{rng.randrange(10**18):018}" for _ in range(60)]
    source = table_of(engine, "Decimal(38, 18)", [f"'{cell}'" for cell in cells])
    read = [float(Decimal(cell)) for cell in cells]
    text = "".join(f"if x = {value!r} then {index}\n" for index, value in enumerate(read))
    assert_agrees_on(engine, f"{text}else -1", source, read)


@on("duckdb", "postgres", "mariadb", "mysql", "clickhouse", "spark")
def test_padded_text_is_what_a_client_reads(engine):
    fixed = "Nullable(FixedString(6))" if engine.dialect_name == "clickhouse" else "CHAR(6)"
    source = table_of(engine, fixed, ["'Dream'", "'Biscoe'", "'a '", "''", "NULL"])
    read = [cell.decode() if isinstance(cell, bytes) else cell for cell in client_reads(engine, source)]
    texts = dict.fromkeys(["Dream", "a", "a ", "", *read[:-1]])
    text = "".join(f"if x = {json.dumps(cell)} then {index}\n" for index, cell in enumerate(texts))
    assert_agrees_on(engine, f"{text}if x is missing then -2\nelse -1", source, read)


@on("postgres")
def test_a_model_fitted_on_char_columns_scores_its_own_table(engine):
    penguins = pd.read_csv(PENGUINS_CSV)[["species", "island", "sex"]].fillna("unknown")
    engine.query("CREATE TABLE penguins (species char(12), island char(12), sex char(12))")
    engine.query(f"INSERT INTO penguins VALUES {', '.join(map(str, penguins.itertuples(False, None)))}")
    names, rows = engine.query("SELECT * FROM penguins")
    frame = pd.DataFrame(rows, columns=names)
    rules = tr.fit(frame, target="species")
    found = [label for (label,) in engine.query(tr.to_sql(rules, "postgres", "penguins"))[1]]
    assert found == rules.predict(frame).tolist()
    assert len(set(found)) > 1


@on("sqlite", "mariadb", "mysql")
def test_imported_text_is_read_as_numbers_and_booleans(engine):
    gaps = ["NULL", "''", "'NA'"] if engine.dialect_name == "sqlite" else ["NULL"]
    source = table_of(engine, "TEXT", ["'10'", "'9.25'", "'0.0'", *gaps])
    assert_agrees_on(engine, STUMP, source, [10, 9.25, 0, *[None] * len(gaps)])
    source = table_of(engine, "TEXT", ["'True'", "'false'", "'1'", "'0'", "''", "'NA'", "NULL"])
    assert_agrees_on(engine, FLAG, source, [True, False, True, False, None, None, None])


@on("duckdb", "postgres", "clickhouse", "spark", "bigquery")
def test_a_boolean_column_is_no_text_of_yes_and_no(engine):
    text = 'if x = "yes" then 1\nif x is missing then 2\nelse 0'
    assert answers(engine, text, column_of("'yes'", "'no'", "'true'", "NULL")) == [1, 0, 0, 2]
    with pytest.raises(Exception, match="is BOOLEAN, but the rules read it as text"):
        answers(engine, text, column_of("TRUE", "FALSE"))
    assert answers(engine, 'if x = "true" then 1\nelse 0', column_of("TRUE", "FALSE")) == [1, 0]


@on("mariadb", "mysql")
def test_bit_columns_are_numbers_and_booleans(engine):
    assert_agrees_on(engine, FLAG, table_of(engine, "BIT(1)", ["1", "0", "NULL"]), [True, False, None])
    assert_agrees_on(
        engine, "if x = 10 then 1\nelse 0", table_of(engine, "BIT(8)", ["10", "0", "49"]), [10, 0, 49]
    )


@on("spark")
def test_a_views_default_collation_changes_nothing(engine):
    source = table_of(engine, "STRING", ["'a'", "'A'", "'b'", "'B'"])
    rules = tr.parse('if x = "a" then 1\nif x in {"b", "c"} then 2\nelse 0')
    engine.query(
        f"CREATE VIEW loose DEFAULT COLLATION UTF8_LCASE AS {tr.to_sql(rules, 'spark', source, keep='n')}"
    )
    assert sorted(engine.query("SELECT * FROM loose")[1]) == [(0, 1), (1, 0), (2, 2), (3, 0)]


@on(*WITH_TABLES)
def test_each_class_gets_a_valid_name_of_its_own(engine):
    rules, source = model("classes"), table_of(engine, "INTEGER", ["1"])
    engine.query(tr.to_sql(rules, engine.dialect_name, source, probabilities=True, view="named"))
    names, [row] = engine.query("SELECT * FROM named")
    assert len(set(names)) == len(names)
    by_name = engine.query(
        f"SELECT {', '.join(quoted(n, engine.dialect) for n in names)} FROM named".replace("\0", "\n")
    )
    assert by_name[1] == [row]
    frame = pd.DataFrame({"x": [1]})
    assert row == pytest.approx((rules.predict(frame)[0], *rules.predict_proba(frame)[0]))


@on("sqlite", "postgres", "mariadb", "mysql")
@pytest.mark.parametrize("name", ["300 trees", "300 vector trees", "bushy", "cart"])
def test_a_filter_on_a_kept_column_reaches_the_index(engine, name):
    rules, dialect = model(name), engine.dialect_name
    table = f"loans_{next(NUMBERS)}"
    types = {f.name: "DOUBLE PRECISION" if f.kind.is_number else "TEXT" for f in rules.used_features}
    engine.query(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {', '.join(map(' '.join, types.items()))})")
    engine.query(f"INSERT INTO {table} (id) VALUES {', '.join(f'({n})' for n in range(3000))}")
    explain, index = {
        "sqlite": ("QUERY PLAN", f"SEARCH {table} USING INTEGER PRIMARY KEY"),
        "postgres": ("", f"Index Scan (using|on) {table}_pkey"),
        "mysql": ("FORMAT=TRADITIONAL", f"'{table}', (None, )?'range', 'PRIMARY'"),
    }[dialect]
    for options in ({}, {"probabilities": rules.has_probabilities, "rule": True}):
        view = f"scored_{next(NUMBERS)}"
        engine.query(tr.to_sql(rules, dialect, table, keep="id", view=view, **options))
        for scored in (view, f"({tr.to_sql(rules, dialect, table, keep='id', **options)}) AS scored"):
            plan = str(engine.query(f"EXPLAIN {explain} SELECT * FROM {scored} WHERE id IN (7, 9)")[1])
            assert re.search(index, plan), plan[:2000]
            assert "JIT" not in plan
        if dialect == "postgres":
            joined = f"SELECT * FROM {view} JOIN generate_series(1, 2) AS id USING (id)"
            assert re.search(index, str(engine.query(f"EXPLAIN {joined}")[1]))
        assert [row[0] for row in engine.query(f"SELECT * FROM {view} WHERE id = 7")[1]] == [7]


@on("sqlite", "postgres", "mysql")
def test_verify_reads_a_saved_view_with_kept_columns(engine, tmp_path):
    rules, path = model("forest"), tmp_path / "scored.sql"
    options = {"source": "SELECT * FROM elsewhere", "keep": ["id", "island"], "probabilities": True}
    path.write_text(tr.to_sql(rules, engine.dialect_name, view="v", **options))
    result = verified(engine, rules, files=[path])
    assert result.ok, result


@on("postgres")
@pytest.mark.parametrize("name", ["300 trees", "300 vector trees", "bushy"])
def test_postgres_never_compiles_a_large_model(engine, name):
    """A table can be large enough for JIT by itself. What is compiled then must hold none of the model."""
    rules = model(name)
    for rows in (500_000, 10**9):
        source = f"SELECT n::float8 AS x, -n::float8 AS y FROM generate_series(1, {rows}) AS n"
        for sql in (
            tr.to_sql(rules, "postgres", source=source),
            tr.to_sql(rules, "postgres", source=source, probabilities=rules.has_probabilities, rule=True),
            f"SELECT {tr.to_sql(rules, 'postgres', expression=True)} FROM ({source}) AS t",
        ):
            [plan] = engine.query(f"EXPLAIN (VERBOSE, FORMAT JSON) {sql}")[1][0][0]
            assert ("JIT" in plan) == (rows == 10**9)
            # The plan shows every expression outside VALUES. Compiled, each one inside would be a function.
            # The one CASE that may show picks a two-class forest's label from its sum.
            assert str(plan).count("CASE") <= (rules.score_count == 2) and "NaN" not in str(plan)
            assert "JIT" not in plan or plan["JIT"]["Functions"] < 20


@on(*WITH_TABLES)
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


@on("spark")
def test_the_spark_example_in_the_docs(engine, tmp_path):
    page = (PENGUINS_CSV.parents[1] / "docs" / "sql.md").read_text(encoding="utf-8")
    example = page.split("```py\n")[1].split("```")[0]
    example = example.replace('"examples/penguins.csv"', repr(str(PENGUINS_CSV)))
    exec(example.replace('"scored"', repr(str(tmp_path / "scored"))), {"tr": tr, "rules": model("cart")})
    scored = pd.read_parquet(tmp_path / "scored")
    assert scored["prediction"].tolist() == model("cart").predict(PENGUINS_CSV).tolist()


@on(*WITH_TABLES)
@pytest.mark.parametrize("where", ["", "WHERE probability_a > 0.3 AND prediction = 'a'"])
def test_each_walk_runs_once(engine, where):
    """The threshold 4.25 stands once in the model, and feeds five outputs and perhaps a filter."""
    rules = tr.parse(
        'target t: "a", "b", "c"\ncombine mean\n'
        'tree { if x <= 4.25 then ("a"=0.5, "b"=0.3, "c"=0.2) else ("a"=0.1, "b"=0.2, "c"=0.7) }'
    )
    name = engine.dialect_name
    source = table_of(engine, "DOUBLE" if name == "spark" else "INTEGER", range(9))
    sql = tr.to_sql(rules, name, source, probabilities=True, rule=True)
    if name in ("sqlite", "postgres", "mysql"):
        sql = f"SELECT * FROM ({sql}) AS scored {where}"
    calls = []
    if name == "sqlite":
        engine.connection.create_function("counted", 0, lambda: calls.append(1) or 4.25)
        engine.query(sql.replace("4.25", "counted()"))
        assert len(calls) == 9
    elif name == "duckdb":
        counted = f"counted_{next(NUMBERS)}"
        engine.connection.create_function(counted, lambda x: calls.append(x) or 4.25, ["DOUBLE"], "DOUBLE")
        engine.query(sql.replace("4.25e0", f"{counted}(x)"))
        assert len(calls) == 9
    elif name == "postgres":
        engine.query("CREATE SEQUENCE calls")
        engine.query(sql.replace("4.25::float8", "4.25 + 0 * nextval('calls')"))
        assert engine.query("SELECT currval('calls')")[1] == [(9,)]
        engine.query("DROP SEQUENCE calls")
    elif name == "mysql":  # the plan shows filters, and a line for each step that is not merged
        plan = engine.query(f"EXPLAIN FORMAT=TRADITIONAL {sql}")[1]
        assert sum(line[1] == "DERIVED" for line in plan) >= sql.count("HAVING")
        plan = engine.query(f"EXPLAIN FORMAT=JSON {sql}")[1][0][0]
        assert "4.25" not in str(re.findall(r'"\w*condition": .*', plan))
    elif name == "clickhouse":
        plan = engine.query(f"EXPLAIN actions = 1, pretty = 0, compact = 0 {sql}")[1]
        assert sum("FUNCTION lessOrEquals" in line[0] for line in plan) == 1, plan
    else:
        assert str(engine.query(f"EXPLAIN {sql}")[1]).count("4.25") == 1


@on(*ENGINES)
def test_other_spellings_are_read_as_their_category(engine):
    text = """feature x: text {"a", "b"} reading "a " as "a", "?" as missing
        if x = "a" then 1 if x is missing then 2 else 3"""
    source = column_of("'a'", "'a '", "'?'", "NULL", "'b'", "'A '", "'a  '")
    assert answers(engine, text, source) == [1, 1, 2, 2, 3, 3, 3]
