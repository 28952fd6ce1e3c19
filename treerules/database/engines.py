"""Running a SELECT through each driver, for Arrow. A connection's transaction is left as it was found."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import pyarrow as pa

from treerules.database.cells import MYSQL_TYPES, POSTGRES_TYPES, as_arrow
from treerules.database.connecting import recognised
from treerules.tables.remote import stacked
from treerules.targets.sql.dialects import DIALECTS
from treerules.targets.sql.names import quoted
from treerules.util.errors import DataError

Batches = Generator[pa.Table, None, None]

_LONGEST_MESSAGE = 400
_WORKERS_LACK_ARROW = (
    "its workers need this version of Python, with pyarrow and pandas. "
    "Set PYSPARK_PYTHON to such a Python before the session starts."
)
# Where an engine starts to quote the statement, which may hold a password, or its own stack.
_AFTER_THE_REASON = re.compile(r"\n\s*\n|\nLINE \d|\n== SQL|;\s*\n|\sSQLSTATE|\sIn scope |\(query: ")
_CLICKHOUSE_CASTS = (
    ("Enum|UUID|IPv|FixedString", "concat({0}, '')"),
    (r"DateTime\b", "toDateTime64({0}, 0)"),
    (r"Date\b", "toDate32({0})"),
)


def unique_name() -> str:
    return f"treerules_{os.urandom(6).hex()}"


class Engine:
    """Any DB-API connection."""

    types: ClassVar[Mapping[Any, Any]] = {}
    is_embedded = False
    """Whether it runs in this process and hands over Arrow, so that reading all its rows costs little."""
    has_types = False
    """Whether a result without rows shows the types of its columns."""

    def __init__(self, connection: Any, dialect: str) -> None:
        self.connection, self.dialect_name, self.dialect = connection, dialect, DIALECTS[dialect]
        self.close: Callable[[], Any] = lambda: None
        """Whoever opened the connection for this engine says how to close it."""

    def fetch(self, sql: str) -> pa.Table:
        """A whole result."""
        return stacked(list(self._guarded(self._whole(sql))))

    def stream(self, sql: str, rows: int) -> Batches:
        """A result in batches of about `rows`. Until it is closed, the connection can run nothing else."""
        return self._guarded(self._batches(sql, rows))

    def in_order(self, sql: str) -> Batches:
        """A result that fits in memory, in the same order each time as far as the engine has one."""
        return self.stream(sql, 1 << 16)

    def _guarded(self, batches: Batches) -> Batches:
        try:
            with self._reading(), closing(batches):
                yield from batches
            return
        except MemoryError:
            raise
        except Exception as error:  # each driver has errors of its own
            reason = " ".join(_AFTER_THE_REASON.split(str(error).strip())[0].split())
        # Raised out here, so that the driver's own error is not attached to it.
        raise DataError(f"{self.dialect.title} could not run the query: {reason[:_LONGEST_MESSAGE]}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        yield

    def _whole(self, sql: str) -> Batches:
        return self._batches(sql, 1 << 16)

    def _cursor(self) -> Any:
        return self.connection.cursor()

    def _batches(self, sql: str, rows: int) -> Batches:
        with closing(self._cursor()) as cursor:
            cursor.execute(sql)
            description = cursor.description
            yield as_arrow(cursor.fetchmany(rows), description, self.types)
            while found := cursor.fetchmany(rows):
                yield as_arrow(found, description, self.types)

    def _run(self, *statements: str) -> None:
        with closing(self.connection.cursor()) as cursor:
            for sql in statements:
                cursor.execute(sql)


class _Sqlite(Engine):
    def _cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor


class _Postgres(Engine):
    types, has_types = POSTGRES_TYPES, True

    @contextmanager
    def _reading(self) -> Iterator[None]:
        connection, name = self.connection, unique_name()
        is_idle = connection.info.transaction_status == 0
        if not is_idle:
            self._run(f"SAVEPOINT {name}")
        elif connection.autocommit:
            self._run("BEGIN")
        try:
            self._run("SET LOCAL transaction_read_only = on", "SET LOCAL extra_float_digits = 3")
            yield
        finally:
            if not is_idle:
                self._run(f"ROLLBACK TO {name}", f"RELEASE {name}")
            elif connection.autocommit:
                self._run("ROLLBACK")
            else:
                connection.rollback()

    def _whole(self, sql: str) -> Batches:
        return super()._batches(sql, 1 << 16)  # a declared cursor would get no parallel workers

    def _batches(self, sql: str, rows: int) -> Batches:
        name = unique_name()
        self._run("SET LOCAL cursor_tuple_fraction = 1", "SET LOCAL synchronize_seqscans = off")
        self._run(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}")
        while True:
            (batch,) = super()._batches(f"FETCH {rows} FROM {name}", rows)
            yield batch
            if batch.num_rows < rows:
                return


class _Mysql(Engine):
    types, has_types = MYSQL_TYPES, True

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._run("DO 0")  # the driver hears of an open transaction only from a statement without rows
        is_idle = not self.connection.server_status & 1
        try:
            yield
        finally:
            if is_idle:  # our own read would keep a snapshot, and a lock on the table's definition
                self.connection.rollback()

    def _cursor(self) -> Any:
        from pymysql.cursors import SSCursor

        return self.connection.cursor(SSCursor)


class _Duckdb(Engine):
    has_types = is_embedded = True

    def _relation(self, sql: str) -> Any:
        return self.connection.sql(sql)  # a cursor would be another connection, without temporary tables

    def _whole(self, sql: str) -> Batches:
        yield self._relation(sql).to_arrow_table()

    def _batches(self, sql: str, rows: int) -> Batches:
        relation = self._relation(sql)
        reader = (
            relation.to_arrow_reader if hasattr(type(relation), "to_arrow_reader") else relation.record_batch
        )
        return (yield from _tables(reader(rows)))


class DuckdbRelation(_Duckdb):
    """A relation does not give its connection away, but runs a query in which it has a name."""

    def __init__(self, relation: Any) -> None:
        super().__init__(relation, "duckdb")
        self.name = unique_name()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._relation(f"DROP VIEW {self.name}")  # a temporary one

    def _relation(self, sql: str) -> Any:
        return self.connection.query(self.name, sql)


class _Chdb(Engine):
    has_types = is_embedded = True

    def _whole(self, sql: str) -> Batches:
        yield self.connection.query(self._plainly_typed(sql), "ArrowTable")

    def _plainly_typed(self, sql: str) -> str:
        """Arrow would get an Enum, an address or in some versions a date as the number that stores it."""
        described = self.connection.query(f"DESCRIBE (\n{sql}\n)", "ArrowTable").to_pylist()
        casts: list[str] = []
        for column in described:
            kind = re.sub(r"(Nullable|LowCardinality)\(", "", column["type"])
            name = quoted(column["name"], self.dialect)
            casts += (
                f"{cast.format(name)} AS {name}" for start, cast in _CLICKHOUSE_CASTS if re.match(start, kind)
            )
        return f"SELECT * REPLACE ({', '.join(casts)}) FROM (\n{sql}\n)" if casts else sql

    def _batches(self, sql: str, rows: int) -> Batches:
        with closing(self.connection.send_query(self._plainly_typed(sql), "Arrow")) as result:
            is_empty = True
            for batch in result.record_batch(rows):
                is_empty = False
                yield pa.Table.from_batches([batch])
        if is_empty:
            yield from self._whole(f"SELECT * FROM ({sql}) LIMIT 0")


class _Spark(Engine):
    has_types = True

    def in_order(self, sql: str) -> Batches:
        return self._guarded(self._whole(sql))

    def _whole(self, sql: str) -> Batches:
        frame = self.connection.sql(sql)
        yield from [frame.toArrow()] if hasattr(type(frame), "toArrow") else self._batches(sql, 0)

    def _batches(self, sql: str, rows: int) -> Batches:
        """Spark hands Arrow to a client only all at once, so the workers pack each batch as one cell."""
        from pyspark.sql.pandas.types import to_arrow_schema

        def packed(batches: Any) -> Any:
            import pyarrow  # the workers need not have treerules

            for batch in batches:
                sink = pyarrow.BufferOutputStream()
                with pyarrow.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                yield pyarrow.record_batch({"batch": [sink.getvalue().to_pybytes()]})

        frame = self.connection.sql(sql)
        plain = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
        is_empty = True
        try:
            for (cell,) in plain.mapInArrow(packed, "batch binary").toLocalIterator():
                is_empty = False
                yield pa.ipc.open_stream(cell).read_all().rename_columns(frame.columns)
        except Exception as error:
            if re.search("No module named|PACKAGE_NOT_INSTALLED|PYTHON_VERSION_MISMATCH", str(error)):
                raise DataError(_WORKERS_LACK_ARROW) from None
            raise
        if is_empty:
            yield to_arrow_schema(frame.schema).empty_table()


class SparkFrame(_Spark):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.sparkSession, "spark")
        # Dropping a view of the very frame would also drop it from the cache.
        self.frame, self.name = frame.where("true"), unique_name()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self.frame.createTempView(self.name)
        try:
            yield
        finally:
            self.connection.catalog.dropTempView(self.name)


def _tables(reader: pa.RecordBatchReader) -> Batches:
    with reader:
        is_empty = True
        for batch in reader:
            is_empty = False
            yield pa.Table.from_batches([batch])
        if is_empty:
            yield reader.schema.empty_table()


_BY_DRIVER: dict[str, type[Engine]] = {
    "sqlite3": _Sqlite,
    "duckdb": _Duckdb,
    "psycopg": _Postgres,
    "psycopg2": _Postgres,
    "pymysql": _Mysql,
    "chdb": _Chdb,
    "pyspark": _Spark,
}


def engine_for(connection: Any, dialect: str | None = None) -> Engine:
    driver, spoken = recognised(connection, dialect)
    return _BY_DRIVER.get(driver, Engine)(connection, spoken)
