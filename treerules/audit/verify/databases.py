"""Running SQL on rows in a database, and leaving nothing there.

Values reach the engine by another way than the literals in our SQL, so that one fault cannot hide another.
"""

import math
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, ClassVar

import numpy as np

from treerules.audit.verify.rows import Rows
from treerules.model.schema import Kind
from treerules.targets.sql.dialects import DIALECTS, dialect_name
from treerules.targets.sql.names import KEPT_NEWLINE, quoted
from treerules.util.errors import OptionError

ROW = "treerules_row"
Result = tuple[list[str], list[tuple[Any, ...]]]


class Database:
    """Any DB-API connection. The rows are written into the query, since temporary tables differ too much."""

    types: ClassVar[Mapping[Kind, str]] = {}
    rows_at_once = 200

    def __init__(self, connection: Any, dialect: str) -> None:
        self.connection, self.dialect_name, self.dialect = connection, dialect, DIALECTS[dialect]
        self.table = f"treerules_verify_{os.urandom(6).hex()}"

    @property
    def title(self) -> str:
        return self.dialect.title

    def storable(self, rows: Rows) -> Rows:
        """The rows whose values the engine's columns can hold."""
        if not self.dialect.holds_nan:
            rows = rows.take(~rows.as_nan)
        if not self.dialect.holds_infinity:
            rows = rows.without(lambda column: np.isinf(column.values))
        if not self.dialect.holds_subnormals:
            rows = rows.without(
                lambda column: (column.values != 0) & (abs(column.values) < sys.float_info.min)
            )
        return rows

    def holding(self, rows: Rows) -> AbstractContextManager[str]:
        """Make the rows readable, with their positions in the column ROW, and give what to put after FROM."""
        return contextmanager(self._hold)(rows)

    def query(self, sql: str) -> Result:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else []
            names = [column[0] for column in cursor.description or ()]
        return names, [tuple(row.values() if isinstance(row, dict) else row) for row in rows]

    def _hold(self, rows: Rows) -> Iterator[str]:
        dialect = self.dialect

        def literal(value: Any, kind: Kind) -> str:
            if value is None:
                samples = {Kind.TEXT: "", Kind.BOOLEAN: False, Kind.NUMBER: 0.0}
                return f"NULLIF({literal(samples[kind], kind)}, {literal(samples[kind], kind)})"
            if kind is Kind.NUMBER:
                special = dialect.as_double.format(f"'{str(value).replace('nan', 'NaN')}'")
                return dialect.number(value) if math.isfinite(value) else special
            return dialect.text(value) if kind is Kind.TEXT else dialect.booleans[value]

        kinds, names = [column.kind for column in rows.table.columns.values()], self._names(rows)
        selects = (
            ", ".join(map("{} AS {}".format, [place, *map(literal, cells, kinds)], names))
            for place, *cells in rows.tuples()
        )
        yield f"(SELECT {' UNION ALL SELECT '.join(selects)}) AS {self.table}"

    def _names(self, rows: Rows) -> list[str]:
        return [quoted(name, self.dialect).replace(KEPT_NEWLINE, "\n") for name in (ROW, *rows.table.columns)]

    def _create(self, rows: Rows) -> None:
        types = ["INTEGER", *(self.types[column.kind] for column in rows.table.columns.values())]
        columns = ", ".join(map("{} {}".format, self._names(rows), types))
        self.query(f"CREATE TEMPORARY TABLE {self.table} ({columns})")


class _Loading(Database):
    """An engine whose driver is known well enough to fill a temporary table."""

    types: ClassVar = {Kind.NUMBER: "DOUBLE PRECISION", Kind.BOOLEAN: "BOOLEAN", Kind.TEXT: "TEXT"}
    rows_at_once = 100_000

    def _insert(self, rows: Rows, placeholder: str) -> None:
        marks = ", ".join([placeholder] * (1 + len(rows.table.columns)))
        with closing(self.connection.cursor()) as cursor:
            cursor.executemany(f"INSERT INTO {self.table} VALUES ({marks})", list(rows.tuples()))


class _Sqlite(_Loading):
    def _hold(self, rows: Rows) -> Iterator[str]:
        self.query(f"SAVEPOINT {self.table}")
        try:
            self._create(rows)
            self._insert(rows, "?")
            yield self.table
        finally:
            self.query(f"ROLLBACK TO {self.table}")
            self.query(f"RELEASE {self.table}")


class _Postgres(_Loading):
    def storable(self, rows: Rows) -> Rows:
        return rows.without(
            lambda column: np.isin(column.values, [i for i, text in enumerate(column.levels) if "\0" in text])
        )

    def query(self, sql: str) -> Result:
        with self.connection.transaction():  # a savepoint, so that one error does not fail later queries
            return super().query(sql)

    def _hold(self, rows: Rows) -> Iterator[str]:
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            self.query("SET LOCAL extra_float_digits = 3")
            self._create(rows)
            with cursor.copy(f"COPY {self.table} FROM STDIN") as copy:
                for cells in rows.tuples():
                    copy.write_row(cells)
            yield self.table


class _Mysql(_Loading):
    types: ClassVar = {**_Loading.types, Kind.TEXT: "TEXT CHARACTER SET utf8mb4"}

    def _hold(self, rows: Rows) -> Iterator[str]:
        self._create(rows)
        try:
            self._insert(rows, "%s")
            yield self.table
        finally:
            self.query(f"DROP TEMPORARY TABLE {self.table}")


class _Duckdb(_Loading):
    def query(self, sql: str) -> Result:
        result = self.connection.execute(sql)  # a cursor would be another connection, without the rows
        return [column[0] for column in result.description], result.fetchall()

    def _hold(self, rows: Rows) -> Iterator[str]:
        import pandas as pd

        # DuckDB reads a frame's NaN as NULL, so the true NULLs are flagged apart.
        given: dict[str, Any] = {ROW: np.arange(rows.table.rows)}
        reads = [ROW]
        for place, (name, column) in enumerate(rows.table.columns.items()):
            text = column.kind is Kind.TEXT
            given[f"v{place}"] = pd.Series(rows.cells(name), dtype=object) if text else column.values
            given[f"n{place}"] = rows.nulls(name)
            value = f"coalesce(v{place}, 'NaN')" if column.kind is Kind.NUMBER else f"v{place}"
            reads.append(f"CAST(CASE WHEN NOT n{place} THEN {value} END AS {self.types[column.kind]})")
        self.connection.register(self.table, pd.DataFrame(given))
        try:
            yield f"(SELECT {', '.join(map('{} AS {}'.format, reads, self._names(rows)))} FROM {self.table})"
        finally:
            self.connection.unregister(self.table)


class _Chdb(_Loading):
    types: ClassVar = {
        Kind.NUMBER: "Nullable(Float64)",
        Kind.BOOLEAN: "Nullable(Bool)",
        Kind.TEXT: "Nullable(String)",
    }

    def query(self, sql: str) -> Result:
        table = self.connection.query(sql, "ArrowTable")
        return table.column_names, list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def _hold(self, rows: Rows) -> Iterator[str]:
        def literal(value: Any) -> str:
            if isinstance(value, str):
                return "'" + "".join(f"\\x{byte:02x}" for byte in value.encode()) + "'"
            if isinstance(value, float):
                return f"reinterpretAsFloat64(unhex('{struct.pack('<d', value).hex()}'))"
            return "NULL" if value is None else str(value)

        self._create(rows)
        try:
            values = ", ".join(f"({', '.join(map(literal, cells))})" for cells in rows.tuples())
            self.query(f"INSERT INTO {self.table} VALUES {values}")
            yield self.table
        finally:
            self.query(f"DROP TEMPORARY TABLE {self.table}")


class _Spark(_Loading):
    def query(self, sql: str) -> Result:
        frame = self.connection.sql(sql)
        return frame.columns, [tuple(row) for row in frame.collect()]

    def _hold(self, rows: Rows) -> Iterator[str]:
        from pyspark.sql import types

        kinds = {Kind.NUMBER: types.DoubleType, Kind.BOOLEAN: types.BooleanType, Kind.TEXT: types.StringType}
        schema = types.StructType().add(ROW, types.IntegerType())
        for name, column in rows.table.columns.items():
            schema.add(name, kinds[column.kind]())
        self.connection.createDataFrame(list(rows.tuples()), schema).createTempView(self.table)
        try:
            yield self.table
        finally:
            self.connection.catalog.dropTempView(self.table)


_BY_DRIVER: dict[str, tuple[type[Database], str]] = {
    "sqlite3": (_Sqlite, "sqlite"),
    "duckdb": (_Duckdb, "duckdb"),
    "psycopg": (_Postgres, "postgres"),
    "pymysql": (_Mysql, "mysql"),
    "chdb": (_Chdb, "clickhouse"),
    "pyspark": (_Spark, "spark"),
    "psycopg2": (Database, "postgres"),
    "snowflake": (Database, "snowflake"),
}


def database_for(connection: Any, dialect: str | None) -> Database:
    for ancestor in type(connection).__mro__:
        if known := _BY_DRIVER.get(ancestor.__module__.partition(".")[0].lstrip("_")):
            kind, spoken = known
            if dialect is not None and dialect_name(dialect) != spoken:
                raise OptionError(
                    f"The database is {DIALECTS[spoken].title}, so the dialect cannot be {dialect}."
                )
            return kind(connection, spoken)
    if dialect is None or not hasattr(connection, "cursor"):
        raise OptionError(
            f"A {type(connection).__name__} is not a connection that verify knows. "
            "Pass a URL, a SparkSession, or a DB-API connection together with its dialect."
        )
    return Database(connection, dialect_name(dialect))
