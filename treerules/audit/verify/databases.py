"""Running SQL on rows in a database, and leaving nothing there.

Values reach the engine by another way than the literals in our SQL, so that one fault cannot hide another.
"""

import math
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from treerules.audit.verify.rows import InputRows
from treerules.database.connecting import recognised
from treerules.model.schema import Kind
from treerules.tables.arrow import from_numpy, from_strings
from treerules.targets.sql.dialects import DIALECTS
from treerules.targets.sql.names import KEPT_NEWLINE, quoted

ROW = "treerules_row"
_SAMPLES = {
    Kind.TEXT: "",
    Kind.BOOLEAN: False,
    Kind.NUMBER: 0.0,
    Kind.DATE: "2000-01-01",
    Kind.TIMESTAMP: "2000-01-01 00:00:00",
}
Result = tuple[list[str], list[tuple[Any, ...]]]


class Database:
    """Any DB-API connection. The rows are written into the query, since temporary tables differ too much."""

    rows_at_once = 200
    refuses_nul = False

    def __init__(self, connection: Any, dialect: str) -> None:
        self.connection, self.dialect_name, self.dialect = connection, dialect, DIALECTS[dialect]
        self.title = self.dialect.title
        self.table = f"treerules_verify_{os.urandom(6).hex()}"

    def storable(self, rows: InputRows) -> InputRows:
        """The rows whose values the engine's columns can hold."""
        dialect, unfit = self.dialect, rows.as_nan & (not self.dialect.holds_nan)
        for column in rows.table.columns.values():
            if not dialect.holds_infinity:
                unfit |= np.isinf(column.values)
            if not dialect.holds_subnormals:
                unfit |= (column.values != 0) & (abs(column.values) < sys.float_info.min)
            if self.refuses_nul:
                unfit |= np.isin(column.values, [i for i, text in enumerate(column.levels) if "\0" in text])
        return rows.take(~unfit)

    def query(self, sql: str) -> Result:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else []
            names = [column[0] for column in cursor.description or ()]
        return names, [tuple(row.values() if isinstance(row, dict) else row) for row in rows]

    def hold(self, rows: InputRows) -> Iterator[str]:
        """Yield what to put after FROM to read the rows, whose indices are in ROW. Then clean up."""
        dialect = self.dialect

        def literal(value: Any, kind: Kind) -> str:
            if value is None:
                sample = literal(_SAMPLES[kind], kind)
                return f"NULLIF({sample}, {sample})"
            if kind is Kind.DATE:
                return f"CAST('{value}' AS DATE)"
            if kind is Kind.TIMESTAMP:
                return dialect.calendar.literal.format(value)
            if kind is Kind.NUMBER:
                special = dialect.as_double.format(f"'{str(value).replace('nan', 'NaN')}'")
                return dialect.number(value) if math.isfinite(value) else special
            return dialect.text(value) if kind is Kind.TEXT else dialect.booleans[value]

        kinds, names = [column.kind for column in rows.table.columns.values()], self._names(rows)
        selects = (
            ", ".join(map("{} AS {}".format, [index, *map(literal, cells, kinds)], names))
            for index, *cells in rows.tuples()
        )
        yield f"(SELECT {' UNION ALL SELECT '.join(selects)}) AS {self.table}"

    def _names(self, rows: InputRows) -> list[str]:
        return [quoted(name, self.dialect).replace(KEPT_NEWLINE, "\n") for name in (ROW, *rows.table.columns)]


class _TemporaryTable(Database):
    """An engine whose driver is known well enough to fill a temporary table."""

    types: ClassVar = {
        Kind.NUMBER: "DOUBLE PRECISION",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.TEXT: "TEXT",
        Kind.DATE: "DATE",
        Kind.TIMESTAMP: "TIMESTAMP",
    }
    rows_at_once = 100_000
    placeholder = "%s"

    def hold(self, rows: InputRows) -> Iterator[str]:
        self._create(rows)
        try:
            self._insert(rows)
            yield self.table
        finally:
            self.query(f"DROP TEMPORARY TABLE {self.table}")

    def _create(self, rows: InputRows) -> None:
        types = ["INTEGER", *(self.types[column.kind] for column in rows.table.columns.values())]
        columns = ", ".join(map("{} {}".format, self._names(rows), types))
        self.query(f"CREATE TEMPORARY TABLE {self.table} ({columns})")

    def _insert(self, rows: InputRows) -> None:
        marks = ", ".join([self.placeholder] * (1 + len(rows.table.columns)))
        with closing(self.connection.cursor()) as cursor:
            cursor.executemany(
                f"INSERT INTO {self.table} VALUES ({marks})", list(rows.tuples(dates_as_text=True))
            )


class _Sqlite(_TemporaryTable):
    placeholder = "?"

    def hold(self, rows: InputRows) -> Iterator[str]:
        self.query(f"SAVEPOINT {self.table}")
        try:
            self._create(rows)
            self._insert(rows)
            yield self.table
        finally:
            self.query(f"ROLLBACK TO {self.table}")
            self.query(f"RELEASE {self.table}")


class _Postgres(_TemporaryTable):
    refuses_nul = True

    def query(self, sql: str) -> Result:
        with self.connection.transaction():  # a savepoint, so that one error does not fail later queries
            return super().query(sql)

    def hold(self, rows: InputRows) -> Iterator[str]:
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            self.query("SET LOCAL extra_float_digits = 3")
            self._create(rows)
            with cursor.copy(f"COPY {self.table} FROM STDIN") as copy:
                for cells in rows.tuples():
                    copy.write_row(cells)
            yield self.table


class _Mysql(_TemporaryTable):
    types: ClassVar = {
        **_TemporaryTable.types,
        Kind.TEXT: "TEXT CHARACTER SET utf8mb4",
        Kind.TIMESTAMP: "DATETIME(6)",
    }


class _Duckdb(_TemporaryTable):
    def query(self, sql: str) -> Result:
        result = self.connection.execute(sql)  # a cursor would be another connection, without the rows
        return [column[0] for column in result.description], result.fetchall()

    def hold(self, rows: InputRows) -> Iterator[str]:
        # Arrow, unlike pandas, keeps NaN and NULL apart.
        given = {ROW: from_numpy(np.arange(rows.table.rows))}
        for index, (name, column) in enumerate(rows.table.columns.items()):
            values = column.values == 1 if column.kind is Kind.BOOLEAN else column.values
            if column.kind.is_temporal:
                values = np.nan_to_num(values).astype(np.int64)
            cells = from_numpy(values, ~rows.nulls(name))
            if column.kind.is_temporal:
                cells = cells.view(pa.timestamp("us"))
                cells = cells.cast(pa.date32()) if column.kind is Kind.DATE else cells
            given[f"v{index}"] = (
                from_strings(column.levels).take(cells) if column.kind is Kind.TEXT else cells
            )
        self.connection.register(self.table, pa.table(given))
        try:
            yield f"(SELECT {', '.join(map('{} AS {}'.format, given, self._names(rows)))} FROM {self.table})"
        finally:
            self.connection.unregister(self.table)


class _Chdb(_TemporaryTable):
    types: ClassVar = {
        Kind.NUMBER: "Nullable(Float64)",
        Kind.BOOLEAN: "Nullable(Bool)",
        Kind.TEXT: "Nullable(String)",
        Kind.DATE: "Nullable(Date32)",
        Kind.TIMESTAMP: "Nullable(DateTime64(6, 'UTC'))",
    }

    def query(self, sql: str) -> Result:
        table = self.connection.query(sql, "ArrowTable")
        return table.column_names, list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def _insert(self, rows: InputRows) -> None:
        def literal(value: Any) -> str:
            if isinstance(value, str):
                return "'" + "".join(f"\\x{byte:02x}" for byte in value.encode()) + "'"
            if isinstance(value, float):
                return f"reinterpretAsFloat64(unhex('{struct.pack('<d', value).hex()}'))"
            return "NULL" if value is None else str(value)

        values = ", ".join(f"({', '.join(map(literal, cells))})" for cells in rows.tuples(dates_as_text=True))
        self.query(f"INSERT INTO {self.table} VALUES {values}")


class _Spark(_TemporaryTable):
    def query(self, sql: str) -> Result:
        frame = self.connection.sql(sql)
        return frame.columns, [tuple(row) for row in frame.collect()]

    def hold(self, rows: InputRows) -> Iterator[str]:
        from pyspark.sql import types

        kinds = {Kind.NUMBER: types.DoubleType, Kind.BOOLEAN: types.BooleanType, Kind.TEXT: types.StringType}
        kinds |= {Kind.DATE: types.DateType, Kind.TIMESTAMP: types.TimestampNTZType}
        schema = types.StructType().add(ROW, types.IntegerType())
        for name, column in rows.table.columns.items():
            schema.add(name, kinds[column.kind]())
        self.connection.createDataFrame(list(rows.tuples()), schema).createTempView(self.table)
        try:
            yield self.table
        finally:
            self.connection.catalog.dropTempView(self.table)


_BY_DRIVER: dict[str, type[Database]] = {
    "sqlite3": _Sqlite,
    "duckdb": _Duckdb,
    "psycopg": _Postgres,
    "pymysql": _Mysql,
    "chdb": _Chdb,
    "pyspark": _Spark,
}


def database_for(connection: Any, dialect: str | None) -> Database:
    driver, spoken = recognised(connection, dialect)
    return _BY_DRIVER.get(driver, Database)(connection, spoken)
