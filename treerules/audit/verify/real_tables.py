"""Checks on the user's own table, in its own types and collations. Nothing is written there.

A query gives each row's inputs beside its answers, so the two need no key or order to be paired.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from treerules.audit.verify.databases import Database, Result, database_for
from treerules.audit.verify.exports import Export, SqlExport
from treerules.audit.verify.rows import InputRows, OutputColumns
from treerules.compile.outputs import output_names
from treerules.database.engines import Batches, DuckdbRelation
from treerules.database.table import DatabaseTable
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Column
from treerules.tables.columns import to_column
from treerules.targets.sql.names import folded, output_columns
from treerules.util.errors import DataError, OptionError

_ROWS_AT_ONCE = 50_000


class _ReadOnly(Database):
    """A server may be a replica, or allow no temporary table, so the rows stand in the query."""

    rows_at_once = 500

    def __init__(self, table: DatabaseTable) -> None:
        super().__init__(table.engine.connection, table.dialect_name)
        self.engine, self.refuses_nul = table.engine, table.dialect_name == "postgres"

    def query(self, sql: str) -> Result:
        found = self.engine.fetch(sql)
        return found.column_names, list(zip(*(cells.to_pylist() for cells in found.columns), strict=True))


def engine_of(table: DatabaseTable) -> Database | str:
    """Where to run the rows that are made: the table's own engine."""
    if isinstance(table.engine, DuckdbRelation):
        return "duckdb://"
    if table.dialect_name in ("postgres", "mysql"):
        return _ReadOnly(table)
    return database_for(table.engine.connection, table.dialect_name)


def plain_batches(table: DatabaseTable, inputs: Mapping[str, str]) -> Batches:
    with closing(table.batches(list(dict.fromkeys(inputs.values())))) as batches:
        yield from (batch.select(list(inputs.values())).rename_columns(list(inputs)) for batch in batches)


def key_column(cells: pa.ChunkedArray) -> Column:
    """To name a row by. It is text where a float would change it."""
    column = to_column(cells)
    if column.unusable or (column.kind is Kind.NUMBER and (abs(column.values) >= 2**53).any()):
        return to_column([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return column


class Answered(Export):
    """Answers that come from the engine together with their rows, a batch at a time."""

    def __init__(self, rules: RuleSet, title: str, table: DatabaseTable, inputs: Mapping[str, str]) -> None:
        """`inputs` has the table's column for each name that a batch is to have."""
        super().__init__(rules, title)
        self.table, self.inputs = table, inputs
        self.aliases = [f"treerules_input_{index}" for index in range(len(inputs))]
        self.sql = ""
        self.outputs: dict[str, str] = {}
        """The output that each column of the result holds, where it has another name."""
        self._found: OutputColumns = {}
        self._first = 1

    def _aliased(self, qualifier: str = "") -> list[str]:
        columns = map(self.table.quoted, self.inputs.values())
        return [
            f"{qualifier}{c} AS {self.table.quoted(a)}" for c, a in zip(columns, self.aliases, strict=True)
        ]

    def batches(self) -> Batches:
        """The inputs. While the caller holds a batch, `answers` is for its rows."""
        try:
            with closing(self.table.engine.stream(self.sql, _ROWS_AT_ONCE)) as stream:
                for batch in stream:
                    found = {name: batch.column(index) for index, name in enumerate(batch.column_names)}
                    inputs = [found.pop(alias) for alias in self.aliases]
                    self._found = {self.outputs.get(n, n): c for n, c in self._outputs_among(found).items()}
                    yield pa.Table.from_arrays(inputs, list(self.inputs))
                    self._first += batch.num_rows
        except DataError as error:
            self.check.error = str(error)

    def _outputs_among(self, found: dict[str, Any]) -> dict[str, Any]:
        return found

    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        rows = rows.take(~rows.as_nan)
        indices = pa.array(rows.numbers - self._first)
        yield rows, [{name: cells.take(indices).to_pylist() for name, cells in self._found.items()}]


class OnTable(Answered):
    """A SQL export, with the real table in place of the one that it names."""

    def __init__(self, export: SqlExport, table: DatabaseTable, inputs: Mapping[str, str]) -> None:
        super().__init__(export.rules, f"{export.check.export}, on {table.title}", table, inputs)
        self.file, self.outputs = export.files[export.fullest], export.outputs
        relation = f"(SELECT {', '.join(['*', *self._aliased()])} FROM {table.source}) AS real_rows"
        self.sql = self.file.reading(relation, self.aliases)

    def _outputs_among(self, found: dict[str, Any]) -> dict[str, Any]:
        passed = self.table.header if self.file.keeps_all else self.file.kept
        kept = {folded(name, self.table.dialect) for name in passed}
        return {name: cells for name, cells in found.items() if folded(name, self.table.dialect) not in kept}


class Deployed(Answered):
    """The view or table in production, whose rows are found by their key."""

    def __init__(
        self,
        rules: RuleSet,
        table: DatabaseTable,
        inputs: Mapping[str, str],
        deployed: str,
        keys: Sequence[str],
        rename: Mapping[str, str],
    ) -> None:
        scores = table.beside(deployed)
        super().__init__(rules, "The deployed query" if scores.query else scores.title, table, inputs)
        spelt, present = output_columns(rules, table.dialect), {n.casefold(): n for n in scores.header}
        present |= {name: name for name in scores.header}
        items = self._aliased("real_rows.")
        for index, output in enumerate(output_names(rules, rules.has_probabilities, True)):
            name = rename.get(output, rename.get(spelt.get(output, output), spelt.get(output, output)))
            column = (
                scores.column(name)
                if name in rename.values()
                else present.get(name, present.get(name.casefold()))
            )
            if column:
                self.outputs[f"treerules_output_{index}"] = output
                items.append(
                    f"deployed.{table.quoted(column)} AS {table.quoted(f'treerules_output_{index}')}"
                )
        if not self.outputs:
            raise OptionError(
                f"{scores.title} has no column `prediction`, nor any other output. Give rename."
            )
        ours, theirs = (_unique_key(side, keys) for side in (table, scores))
        self.absent = 0
        self.sql = (
            f"SELECT {', '.join(items)}, CASE WHEN deployed.{theirs[0]} IS NULL THEN 1 ELSE 0 END "
            f"AS {table.quoted('treerules_absent')} FROM (SELECT * FROM {table.source}) AS real_rows "
            f"LEFT JOIN (SELECT * FROM {scores.source}) AS deployed ON "
            + " AND ".join(f"real_rows.{a} = deployed.{b}" for a, b in zip(ours, theirs, strict=True))
        )
        if table.dialect_name == "clickhouse":  # it would fill an absent row with zeros
            self.sql += " SETTINGS join_use_nulls = 1"

    def _outputs_among(self, found: dict[str, Any]) -> dict[str, Any]:
        self._is_absent = found.pop("treerules_absent").to_numpy() == 1
        self.absent += int(self._is_absent.sum())
        return found

    def batches(self) -> Batches:
        yield from super().batches()
        if self.absent and not self.check.error:
            wrong = self.check.mismatch_count
            others = f", and differs on {wrong:,} of the others" if wrong else ""
            self.check.error = f"It lacks {self.absent:,} of the rows of {self.table.title}{others}."

    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        return super().answers(rows.take(~self._is_absent[rows.numbers - self._first]))


def _unique_key(table: DatabaseTable, keys: Sequence[str]) -> list[str]:
    columns = [table.quoted(table.column(key)) for key in keys]
    listed = ", ".join(columns)
    repeated = f"SELECT {listed} FROM {table.source} GROUP BY {listed} HAVING {table.count} > 1"
    if count := table.count_rows(f"({repeated}) AS repeated"):
        raise DataError(
            f"In {table.title}, {count:,} of the values of {', '.join(keys)} stand in more than one row. "
            "Give a key that names one row, in several columns if need be."
        )
    return columns
