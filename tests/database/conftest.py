"""One table of loans, in each engine's own types. The engines start once for this folder."""

from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.engines import WITH_TABLES, on, on_demand

ENGINES = WITH_TABLES
ROWS = 3000
_MYSQL = "BIGINT; DOUBLE; DECIMAL(10, 2); VARCHAR(9); BOOLEAN; DATE; VARCHAR(9); INTEGER"
_TYPES = {
    "sqlite": "INTEGER; REAL; NUMERIC; TEXT COLLATE NOCASE; BOOLEAN; DATE; TEXT; INTEGER",
    "duckdb": "BIGINT; DOUBLE; DECIMAL(10, 2); TEXT COLLATE NOCASE; BOOLEAN; DATE; TEXT; INTEGER",
    "postgres": "BIGINT; FLOAT8; NUMERIC(10, 2); VARCHAR(9); BOOLEAN; DATE; TEXT; SMALLINT",
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "clickhouse": "UInt64; Nullable(Float64); Decimal(10, 2); LowCardinality(Nullable(String)); Bool; Date; "
    "Nullable(String); UInt8",
    "spark": "BIGINT; DOUBLE; DECIMAL(10, 2); STRING; BOOLEAN; DATE; STRING; INT",
}


@cache
def loans():
    """`region` has names that differ only in case, and `status` a rare class and some gaps."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(ROWS),
            "income": np.where(rng.random(ROWS) < 0.05, np.nan, rng.integers(10, 900, ROWS) / 8),
            "debt": rng.integers(0, 5000, ROWS) / 100,
            "region": rng.choice(np.array(["north", "North", "south", "west", None]), ROWS),
            "owner": rng.random(ROWS) < 0.4,
            "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), "D"),
        }
    )
    is_bad = ((frame.debt > 30) & ~frame.owner) | (frame.region == "North") | (frame.income < 10)
    status = np.where(is_bad != (rng.random(ROWS) < 0.05), "bad", "good").astype(object)
    status[(frame.income > 110) & (frame.debt < 25)] = "fraud"
    status[::100] = None
    return frame.assign(status=status, copies=rng.integers(0, 4, ROWS))


def run(connection, sql):
    """Run one statement, and return its rows."""
    driver = type(connection).__module__.lstrip("_")
    if driver.startswith("chdb"):
        result = connection.query(sql, "ArrowTable")
        return [] if result is None else [tuple(row.values()) for row in result.to_pylist()]
    if driver.startswith("pyspark"):
        return list(map(tuple, connection.sql(sql).collect()))
    if driver.startswith("duckdb"):
        return connection.execute(sql).fetchall()
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        rows = list(cursor.fetchall()) if cursor.description else []
    connection.commit()
    return rows


def _literal(cell):
    if pd.isna(cell):
        return "NULL"
    return f"'{cell.date()}'" if isinstance(cell, pd.Timestamp) else repr(cell)


def _filled(connection, name):
    frame = loans()
    pairs = list(zip(frame.columns, _TYPES[name].split("; "), strict=True))
    values = ", ".join(
        f"({', '.join(map(_literal, row))})" for row in frame.astype(object).to_numpy().tolist()
    )
    if name == "spark":
        text = frame.astype(object).map(lambda cell: None if pd.isna(cell) else str(cell))
        rows = connection.createDataFrame(
            text.astype(object).where(text.notna(), None).to_numpy().tolist(), list(frame)
        )
        typed = rows.selectExpr(*(f"CAST({column} AS {kind}) AS {column}" for column, kind in pairs))
        typed.coalesce(1).cache().createTempView("loans")
        connection.conf.set("spark.sql.shuffle.partitions", "1")
        return connection
    storage = " ENGINE = Memory" if name == "clickhouse" else ""
    run(connection, f"CREATE TABLE loans ({', '.join(map(' '.join, pairs))}){storage}")
    run(connection, f"INSERT INTO loans VALUES {values}")
    return connection


@pytest.fixture(scope="package")
def started():
    with on_demand(_filled) as start:
        yield start


@pytest.fixture
def engine(request):
    return request.param


everywhere = on(*ENGINES)


@pytest.fixture
def connection(engine, started):
    return started(engine)


@pytest.fixture
def table(connection):
    return tr.in_database(connection, "loans")
