"""`in_database`: a table or a query that stays where it is."""

import re
import weakref
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, Self

import pyarrow as pa

from treerules.database.connecting import connect
from treerules.database.engines import Batches, DuckdbRelation, Engine, SparkFrame, engine_for
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.tables.columns import to_column
from treerules.tables.names import positions
from treerules.targets.sql.names import KEPT_NEWLINE, qualified, quoted
from treerules.util.errors import DataError, OptionError
from treerules.util.remote_table import RemoteTable, is_engine_frame

_CELLS_AT_ONCE = 1 << 20
_ROWS_THAT_SHOW_TYPES = 1000
_QUERY = re.compile(r"(select|with|from|values)[\s(*]|\(|--|/\*", re.IGNORECASE)
_FILE_OR_FUNCTION = re.compile(r"'|[\w.]+\s*\(")


class DatabaseTable(RemoteTable):
    """Rows in an engine. It serves wherever `data` does, and holds no rows itself."""

    def __init__(self, engine: Engine, source: str, title: str, query: str | None = None) -> None:
        self.engine, self.dialect, self.dialect_name = engine, engine.dialect, engine.dialect_name
        self.source = source
        """What stands after FROM."""
        self.title, self.query = title, query
        self.count = "COUNT_BIG(*)" if self.dialect_name == "sqlserver" else "COUNT(*)"
        try:
            self._empty = self.fetch(f"SELECT * FROM {source} WHERE 1 = 0")
        except DataError as error:
            raise DataError(f"Cannot read {title}. {error}") from None
        self.header = self._empty.column_names

    def __repr__(self) -> str:
        return f"<{self.title} in {self.dialect.title}: {len(self.header):,} columns>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, if it was opened from a URL."""
        self.engine.close()

    @cached_property
    def kinds(self) -> dict[str, Kind | None]:
        """NUMBER, BOOLEAN, TEXT or TIMESTAMP for each column; None if it has none of these."""
        shown = self._empty if self.engine.has_types else self.head(_ROWS_THAT_SHOW_TYPES)
        if pa.null() in shown.schema.types and not shown.num_rows:
            shown = self.head(_ROWS_THAT_SHOW_TYPES)
        columns = (None if cells.type == pa.null() else to_column(cells) for cells in shown.columns)
        return {
            name: None if column is None or column.unusable else column.kind
            for name, column in zip(self.header, columns, strict=True)
        }

    def holds_integers(self, column: str) -> bool:
        """Whether its declared type says so, which rules NaN out."""
        return self.engine.has_types and pa.types.is_integer(
            self._empty.schema[self.header.index(column)].type
        )

    def column(self, name: str, known: Sequence[str] = ()) -> str:
        """The table's own spelling of a column's name."""
        return self.header[positions([name], self.header, self.title, known)[0]]

    def quoted(self, name: str) -> str:
        return quoted(name, self.dialect).replace(KEPT_NEWLINE, "\n")

    def select(self, columns: Sequence[str] | None = None, rows: int | None = None) -> str:
        listed = "*" if columns is None else ", ".join(map(self.quoted, columns))
        return self.limited(f"SELECT {listed} FROM {self.source}", rows)

    def limited(self, select: str, rows: int | None) -> str:
        if rows is None:
            return select
        if self.dialect_name == "sqlserver":
            return select.replace("SELECT", f"SELECT TOP {rows}", 1)
        return f"{select} LIMIT {rows}"

    def fetch(self, sql: str) -> pa.Table:
        """The whole result of a SELECT."""
        return self.engine.fetch(sql)

    def count_rows(self, source: str) -> int:
        """`source` is what stands after FROM, with any WHERE."""
        return int(self.fetch(f"SELECT {self.count} FROM {source}").column(0)[0].as_py())

    def head(self, rows: int, columns: Sequence[str] | None = None) -> pa.Table:
        return self.fetch(self.select(columns, rows))

    def batches(self, columns: Sequence[str]) -> Batches:
        # MariaDB ignores the order of a subquery.
        is_ordered = self.dialect_name == "mysql" and re.search(r"(?i)\border\s+by\b", self.query or "")
        sql = self.query if self.query and is_ordered else self.select(columns)
        with closing(self.engine.stream(sql, max(1024, _CELLS_AT_ONCE // max(len(columns), 8)))) as batches:
            for batch in batches:
                yield batch.select(columns) if is_ordered else batch

    def counted(self, rules: RuleSet, target: str | None) -> RuleSet:
        from treerules.database.counting import counted_in

        return counted_in(self, rules, target)

    def beside(self, table: str) -> "DatabaseTable":
        """Another table or query on the same connection."""
        return _table(self.engine, table)

    def of_query(self, query: str) -> "DatabaseTable":
        """The result of our own SELECT over this table, under the same title."""
        result = DatabaseTable(self.engine, _subquery(query), self.title)
        result.date_format = self.date_format
        return result


def in_database(connection: Any, table: str | None = None, *, dialect: str | None = None) -> DatabaseTable:
    """A table, view or query in a database, to give wherever `data` is taken. Nothing is written there.

    `connection` is a URL, a SparkSession, or an open connection, which stays open. `dialect` is for a
    DB-API driver that treerules does not know. A Spark DataFrame or a DuckDB relation needs no `table`.
    """
    if is_engine_frame(connection):
        if table is not None:
            raise OptionError("A DataFrame or relation is a table already, so give no table's name with it.")
        is_spark = type(connection).__name__ == "DataFrame"
        frame = SparkFrame(connection) if is_spark else DuckdbRelation(connection)
        return DatabaseTable(frame, frame.name, "the DataFrame" if is_spark else "the relation")
    if not (table and table.strip()):
        raise OptionError("Say which rows to read: give the name of a table or a view, or a query.")
    if "://" in table and not (_QUERY.match(table.strip()) or _FILE_OR_FUNCTION.match(table.strip())):
        raise OptionError("Give the database's URL first, and then the name of a table.")
    if not isinstance(connection, str):
        return _table(engine_for(connection, dialect), table)
    opened = connect(connection)
    try:
        engine = engine_for(opened, dialect)
        engine.close = weakref.finalize(engine, opened.close)
        return _table(engine, table)
    except BaseException:
        opened.close()
        raise


def _table(engine: Engine, table: str) -> DatabaseTable:
    table = table.strip().rstrip("; \t\r\n")
    if _QUERY.match(table):
        return DatabaseTable(engine, _subquery(table), "the query", table)
    if _FILE_OR_FUNCTION.match(table):  # 'loans/*.parquet', read_csv(...)
        return DatabaseTable(engine, table, "the query")
    return DatabaseTable(engine, qualified(table, engine.dialect).replace(KEPT_NEWLINE, "\n"), table)


def _subquery(query: str) -> str:
    return f"(\n{query}\n) AS source_rows"
