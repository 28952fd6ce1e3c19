"""The dialect of each engine, and finding one by its name."""

import re
import unicodedata

from treerules.model.bounds import number_text
from treerules.targets.sql import arrays, calendars, literals, matching
from treerules.targets.sql.dialect import LOG_ONE_PLUS, Dialect
from treerules.targets.sql.single_precision import mysql_comparison, postgres_comparison
from treerules.util.cell_conventions import FALSE_WORDS, TRUE_WORDS
from treerules.util.errors import choose

_NOT_TEXT = "'A yes/no column is BOOLEAN, but the rules read it as text. Load it as text.'"
# A cast to text would drop the padding of char(n), which a client reads.
_POSTGRES_TEXT = "textin(bpcharout({0}::bpchar))"
_POSTGRES_DOUBLE = "CASE WHEN pg_typeof({0}) = 'real'::regtype THEN {0}::text::float8 ELSE {0}::float8 END"
_SQLITE_DOUBLE = "(CASE WHEN {0} <= CAST(9e999 AS REAL) THEN CAST({0} AS REAL) END)"
# Small whole numbers print as they are, and a BIT would print as bytes.
_MYSQL_DOUBLE = "IF({0} BETWEEN 0 AND 999999 AND {0} = FLOOR({0}), {0} + 0e0, CONCAT({0}) + 0e0)"


def _flag_from_words(value: str) -> str:
    """For engines without a boolean type, where an imported file leaves words and empty strings."""
    true, false = (f"LOWER({value}) IN {words}" for words in (TRUE_WORDS, FALSE_WORDS))
    return f"CASE WHEN {{0}} + 0 <> 0 THEN 1 WHEN {false} THEN 0 WHEN {true} THEN 1 END"


def _unless(is_boolean: str, raising: str, text: str) -> str:
    return f"IF({is_boolean}, {raising}({_NOT_TEXT}), {text})"


def _is_basic_plane(character: str) -> bool:
    return ord(character) <= 0xFFFF


def _fits_bigquery_names(character: str) -> bool:
    return (
        unicodedata.category(character).startswith(("L", "M", "N", "Pc", "Pd")) or character in " &%=+:'<>#|"
    )


_sqlserver_text = literals.joined_text("NCHAR({0})", " + ", "N")

DIALECTS = {
    "duckdb": Dialect(
        "DuckDB",
        literals.joined_text("chr({0})"),
        calendars.DUCKDB,
        all_but="* EXCLUDE ({0})",
        without_nan="NULLIF({0}, 'NaN'::DOUBLE)",
        # Parquet's statistics leave NaN out, and the optimiser trusts them unless TRY hides them.
        column="TRY({0})::DOUBLE",
        as_double="{0}::DOUBLE",
        is_nan="isnan({0})",
        not_nan="NOT isnan({0})",
        any_is_nan="(typeof({0}) IN ('FLOAT', 'DOUBLE') AND {0}::VARCHAR IN ('nan', '-nan'))",
        column_for_many_trees="NULLIF(TRY({0})::DOUBLE, 'NaN'::DOUBLE)",
        exact_text='{0}::VARCHAR COLLATE "C"',
        text_unless_boolean=_unless("typeof({0}) = 'BOOLEAN'", "error", "{0}::VARCHAR") + ' COLLATE "C"',
        arrays=arrays.DUCKDB,
        # The planner makes a join of a long IN, and each join sets up all the trees after it once more.
        position_when_large="list_position([{1}], {0})",
        prepares_inputs=True,
        array="[{0}][{1}]",
        quick_sum_terms=25,
        sum_terms=600,
    ),
    "sqlite": Dialect(
        "SQLite",
        literals.joined_text("char({0})"),
        calendars.SQLITE,
        literals.sqlite_number,
        booleans=("0", "1"),
        quotes="``",  # an unknown name in double quotes would be read as a string
        replacing_view="DROP VIEW IF EXISTS {0};\nCREATE VIEW {0} AS",
        greatest="MAX",
        least="MIN",
        holds_nan=False,
        # The cast makes a TEXT column compare as numbers. What is no number sorts last, like a NaN.
        threshold="CAST({0} AS REAL)",
        as_double=_SQLITE_DOUBLE,
        double_column=_SQLITE_DOUBLE,
        integer_as_double="CAST({0} AS REAL)",
        text_column="CAST({0} AS TEXT) COLLATE BINARY",
        least_skips_null=False,
        like=matching.glob,
        is_nan="{0} > CAST(9e999 AS REAL)",
        not_nan="{0} <= CAST(9e999 AS REAL)",
        exact_text="{0} COLLATE BINARY",
        flag_column=_flag_from_words("{0}"),
        fence="UNION ALL SELECT {0} WHERE 0",
        past_fence="IFNULL({0}, random() + NULL)",
        at_least_in_ensembles="{0} BETWEEN {1} AND CAST(9e999 AS REAL)",
        row_by_row=True,
        # SQLite compares each constant with all earlier ones, unless it is inside a function call.
        threshold_when_large="CAST(likely({0}) AS REAL)",
        case_depth=10,
        steps=300,
        sum_terms=400,
        columns=2000,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        literals.postgres_text,
        calendars.POSTGRES,
        lambda value: f"{number_text(value)}::float8",
        names_ignore_case=False,
        name_bytes=63,
        as_double="{0}::float8",
        is_nan="{0} = 'NaN'::float8",
        not_nan="{0} <> 'NaN'::float8",
        any_is_nan="(pg_typeof({0})::text IN ('real', 'double precision', 'numeric') AND {0}::text = 'NaN')",
        compare=postgres_comparison,
        double_column=_POSTGRES_DOUBLE,
        without_nan="NULLIF({0}, 'NaN'::float8)",
        exact_text=f'{_POSTGRES_TEXT} COLLATE "C"',
        # There is no function that raises an error, but a failed cast quotes its text.
        text_unless_boolean="CASE WHEN pg_typeof({0}) = 'boolean'::regtype "
        f'THEN concat({_NOT_TEXT})::int::text ELSE {_POSTGRES_TEXT} END COLLATE "C"',
        arrays=arrays.POSTGRES,
        # Without quotes, the planner reads each number as a decimal and then converts it.
        number_when_large=lambda value: f"'{number_text(value)}'::float8",
        prepares_inputs=True,
        array="(ARRAY[{0}])[{1}]",
        row_by_row=True,
        joins_inputs=True,
        lateral="CROSS JOIN LATERAL",
        # JIT can take minutes over a large model, and cannot be interrupted. It leaves alone a VALUES list
        # that holds a subquery, and the planner leaves alone one that is volatile. This is never run.
        uncompiled="now() IS NULL AND clock_timestamp() IN (VALUES (now()))",
        # Here a second row keeps the list whole: a volatile output would stop a join from using an index.
        uncompiled_label="(VALUES (CASE WHEN now() IN (VALUES (now())) THEN {0} END), (NULL) LIMIT 1)",
        slow_to_compile=True,
        sum_terms=1500,
        columns=1664,
    ),
    "mysql": Dialect(
        "MySQL and MariaDB",
        literals.mysql_text,
        calendars.MYSQL,
        holds_nan=False,
        holds_infinity=False,
        quotes="``",
        name_characters=64,
        fits_names=_is_basic_plane,
        names_end_in_spaces=False,
        compare=mysql_comparison,
        column_for_many_trees=_MYSQL_DOUBLE,
        double_column=_MYSQL_DOUBLE,
        least_skips_null=False,
        matched_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin",
        flag_column=_flag_from_words("COALESCE({0})"),  # COALESCE makes a BIT a number
        exact_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        prepares_inputs=True,
        fence="HAVING TRUE",
        row_by_row=True,
        past_fence="IF(EXISTS (SELECT 1), {0}, NULL)",
        sum_terms=400,
        columns=1000,
        steps=60,
        max_bytes=16 << 20,
        max_bytes_setting="max_allowed_packet",
    ),
    "clickhouse": Dialect(
        "ClickHouse",
        literals.byte_escaped_text,
        calendars.CLICKHOUSE,
        all_but="* EXCEPT ({0})",
        quotes="``",
        names_take_escapes=True,
        names_ignore_case=False,
        log_one_plus="log1p({0})",
        # toFloat64 misrounds a long Decimal, and the JSON parser does not. The test is made once.
        column="if(toTypeName({0}) LIKE '%Decimal%', JSONExtract(toString({0}), 'Nullable(Float64)'), "
        "toFloat64({0}))",
        as_double="{0}",
        # toString alone would drop the padding of a FixedString, which a client reads.
        exact_text="concat({0}, '')",
        text_unless_boolean=f"concat({{0}}, left('', throwIf(toTypeName({{0}}) LIKE '%Bool%', {_NOT_TEXT})))",
        prepares_inputs=True,
        binding="({0}, {1}).1",
        is_nan="isNaN({0})",
        integer_as_double="toFloat64({0})",
        without_nan="if(isNaN({0}), NULL, {0})",
        like=matching.like_with_backslashes,
        any_is_nan="(toTypeName({0}) LIKE '%Float%' AND toString({0}) IN ('nan', '-nan'))",
        array="[{0}][{1}]",
        case_depth=40,
        steps=90,
        max_bytes=256 << 10,
        max_bytes_setting="max_query_size",
    ),
    "spark": Dialect(
        "Spark SQL",
        literals.escaped_text,
        calendars.SPARK,
        all_but="* EXCEPT ({0})",
        quotes="``",
        substituted_name="IDENTIFIER({0})",
        log_one_plus="LOG1P({0})",
        is_nan="isnan({0})",
        not_nan="NOT isnan({0})",
        any_is_nan="(typeof({0}) IN ('float', 'double') AND CAST({0} AS STRING) = 'NaN')",
        # Bytes have no collation, whatever a view's default. Spark 3 has no COLLATE.
        exact_text="BINARY(STRING({0}))",
        text_unless_boolean="BINARY({})".format(
            _unless("typeof({0}) = 'boolean'", "raise_error", "STRING({0})")
        ),
        arrays=arrays.SPARK,
        category=lambda text: f"BINARY({literals.escaped_text(text)})",
        double_column="CAST({0} AS DOUBLE)",
        without_nan="nanvl({0}, NULL)",
        matched_text="STRING({0})",
        array="element_at(array({0}), {1})",
        pinned="GREATEST({0}, {0})",
        # Spark would compile all the trees as one Java method, and run out of memory. It has no
        # generated code for this function, so it compiles a step that holds it in small pieces.
        zero_when_large="size(map_filter(map(0, 0), (k, v) -> k > v))",
        case_depth=30,
        sum_terms=100,
    ),
    "bigquery": Dialect(
        "BigQuery",
        literals.escaped_text,
        calendars.BIGQUERY,
        all_but="* EXCEPT ({0})",
        quotes="``",
        names_take_escapes=True,
        name_characters=300,
        fits_names=_fits_bigquery_names,
        as_double="CAST({0} AS FLOAT64)",
        double_column="CAST({0} AS FLOAT64)",
        without_nan="IF(IS_NAN({0}), NULL, {0})",
        least_skips_null=False,
        matched_text="CAST({0} AS STRING)",
        like=matching.like_with_backslashes,
        is_nan="IS_NAN({0})",
        any_is_nan="FORMAT('%T', {0}) = 'CAST(\"nan\" AS FLOAT64)'",
        exact_text="CAST(CAST({0} AS STRING) AS BYTES)",
        text_unless_boolean=_unless(
            "FORMAT('%T', {0}) IN ('true', 'false')", "ERROR", "CAST(CAST({0} AS STRING) AS BYTES)"
        ),
        category=lambda text: f"b{literals.byte_escaped_text(text)}",
        prepares_inputs=True,
        array="[{0}][ORDINAL({1})]",
        case_depth=30,
        max_bytes=1_024_000,
        view_characters=256_000,
    ),
    "snowflake": Dialect(
        "Snowflake",
        literals.escaped_text,
        calendars.SNOWFLAKE,
        lambda value: f"'{number_text(value)}'::DOUBLE",
        names_ignore_case=False,
        name_characters=255,
        upper_case_tables=True,
        all_but="* EXCLUDE ({0})",
        as_double="{0}::DOUBLE",
        is_nan="{0} = 'NaN'::DOUBLE",
        not_nan="{0} <> 'NaN'::DOUBLE",
        any_is_nan="(TYPEOF({0}::VARIANT) = 'DOUBLE' AND {0}::VARCHAR = 'NaN')",
        exact_text="COLLATE({0}, 'utf8')",
        double_column="{0}::DOUBLE",
        without_nan="NULLIF({0}, 'NaN'::DOUBLE)",
        least_skips_null=False,
        matched_text="COLLATE({0}, '')",
        case_depth=30,
    ),
    "sqlserver": Dialect(
        "SQL Server",
        _sqlserver_text,
        calendars.SQLSERVER,
        literals.sqlserver_number,
        booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
        quotes="[]",
        replacing_view="CREATE OR ALTER VIEW {0} AS",
        names_ignore_width=True,
        name_characters=128,
        fits_names=_is_basic_plane,  # the usual collations ignore other characters
        names_end_in_spaces=False,
        holds_subnormals=False,
        holds_nan=False,
        holds_infinity=False,
        log_one_plus=LOG_ONE_PLUS.replace("LN", "LOG"),
        as_double="CAST({0} AS FLOAT)",
        exact_text="(CAST({0} AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2",
        category=lambda text: _sqlserver_text(f"{text}|"),  # or trailing spaces would be ignored
        nests_with=False,
        lateral="CROSS APPLY",
        prepares_inputs=True,
        flags=("{0} = 0", "{0} = 1"),
        double_column="CAST({0} AS FLOAT)",
        truth="CASE WHEN {0} THEN 1 WHEN NOT ({0}) THEN 0 END",
        like=matching.sqlserver_like,
        case_depth=8,
        columns=4096,
        list_operands=60_000,
    ),
}
_OTHER_NAMES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "chdb": "clickhouse",
    "pyspark": "spark",
    "mssql": "sqlserver",
    "tsql": "sqlserver",
}


def dialect_name(name: str) -> str:
    """The key in DIALECTS for an engine's name."""
    return choose("dialect", _OTHER_NAMES.get(name.lower(), name.lower()), DIALECTS)


def stated_dialect(sql: str) -> str | None:
    """The engine that the first comment of an export names."""
    stated = re.search(r"^-- Written by treerules for ([\w ]+):", sql, re.MULTILINE)
    return next((name for name, own in DIALECTS.items() if stated and own.title == stated[1]), None)
