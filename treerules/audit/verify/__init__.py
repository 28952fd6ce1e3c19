"""`verify`: run the real exports on rows made to break them, and compare with the evaluator."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import chain
from pathlib import PurePath
from typing import Any

from treerules.audit.verify.connecting import connect
from treerules.audit.verify.coverage import coverage
from treerules.audit.verify.databases import Database, database_for
from treerules.audit.verify.exports import Export, PythonExport, fresh_sql, saved_sql
from treerules.audit.verify.findings import Check, Verification
from treerules.audit.verify.rows import Rows, expected_answers, in_both_spellings
from treerules.audit.verify.sql_files import stated_dialect
from treerules.core.errors import ExportError, OptionError
from treerules.core.files import FilePath, read_text
from treerules.core.probes import probe_rows
from treerules.core.progress import progress
from treerules.core.ruleset import RuleSet
from treerules.core.table import Table
from treerules.emit.sql.dialects import DIALECTS, dialect_name
from treerules.exports import as_rules
from treerules.exports.python import to_python

# Every row walks every tree, so all the probes of a large ensemble would take time quadratic in its size.
_MOST_WALKS = 2_000_000
_FEWEST_PROBES = 2000
_MOST_ROWS_AT_ONCE = 50_000
_EMBEDDED = {"sqlite": "sqlite://", "duckdb": "duckdb://", "clickhouse": "chdb://"}


def verify(
    model: Any,
    data: Any = None,
    *,
    database: Any = None,
    dialect: str | None = None,
    files: FilePath | Sequence[FilePath] = (),
    columns: Mapping[str, str] | None = None,
    expression: str = "prediction",
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> Verification:
    """Check that exports give the rules' own answers, on rows made from the rules and on `data`.

    By default the exports are Python, SQLite, and DuckDB if it is installed. `database`, a URL or an open
    connection, checks that engine instead. `files` checks .sql and .py files that were exported earlier,
    which means running them. `columns`, `expression` and `max_bytes` are as in `to_sql`. `max_rows` caps
    the rows that are made; by default only a large ensemble has a cap.
    """
    rules = as_rules(model)
    if max_rows is not None and max_rows < 1:
        raise OptionError("max_rows must be at least 1.")
    cap = max_rows or max(_FEWEST_PROBES, _MOST_WALKS // len(rules.lists))
    with ExitStack() as stack:
        chooser = _Chooser(rules, stack, database, dialect, columns or {})
        paths = [files] if isinstance(files, str | os.PathLike) else files
        exports = [chooser.saved(path, expression) for path in paths] or chooser.fresh(max_bytes)
        checks = [Check(export.title) for export in exports]
        made = probe_rows(rules, cap)
        probes = Table({f.name: made.columns[f.name] for f in rules.used_features}, made.rows, made.name)
        rows_run = 0
        with progress("Running the exports") as advance:
            for rows in chain(_data_rows(rules, data), _parts(rules, probes)):
                rows_run += int((~rows.as_nan).sum())
                for export, check in zip(exports, checks, strict=True):
                    _run(rules, export, rows, check)
                    advance(1)
    covered, notes = coverage(rules, probes), chooser.notes
    if probes.rows == cap:
        notes.append(f"The probe rows are a sample of {cap:,}. Raise --max-rows to try more.")
    elif covered["rules reached"].reached < covered["rules reached"].total:
        notes.append("No row was found for some rules. `treerules check` lists those that can never fire.")
    return Verification(checks, covered, probes.rows, rows_run - probes.rows, notes)


class _Chooser:
    """Which exports to run, and on what."""

    def __init__(
        self, rules: RuleSet, stack: ExitStack, database: Any, dialect: str | None, columns: Mapping[str, str]
    ) -> None:
        self.rules, self.stack, self.columns = rules, stack, columns
        self.dialect = None if dialect is None else dialect_name(dialect)
        self.database = None if database is None else self._open(database, self.dialect)
        self.notes: list[str] = []

    def fresh(self, max_bytes: int | None) -> list[Export]:
        if self.database or self.dialect:
            return [fresh_sql(self.rules, self._speaking(self.dialect), self.columns, max_bytes)]
        exports: list[Export] = [PythonExport(self.rules, to_python(self.rules))]
        for dialect in ("sqlite", "duckdb"):
            if dialect == "duckdb" and not find_spec("duckdb"):
                self.notes.append("DuckDB is not installed, so it was not checked.")
                continue
            try:
                exports.append(fresh_sql(self.rules, self._speaking(dialect), self.columns, max_bytes))
            except ExportError as refusal:
                self.notes.append(f"{DIALECTS[dialect].title} was not checked. {refusal}")
        return exports

    def saved(self, path: FilePath, expression: str) -> Export:
        name, suffix = os.fspath(path), PurePath(path).suffix.lower()
        if suffix not in (".sql", ".py"):
            raise OptionError(f"{name} is neither a .sql nor a .py file. A table of rows goes in --data.")
        text = read_text(path).removeprefix("\ufeff")
        if suffix == ".py":
            return PythonExport(self.rules, text, name)
        dialect = self.dialect or stated_dialect(text)
        if not dialect and not self.database:
            raise OptionError(f"{name} does not say which engine it is for. Add --dialect or --database.")
        return saved_sql(self.rules, text, name, self._speaking(dialect), self.columns, expression)

    def _speaking(self, dialect: str | None) -> Database:
        if self.database and dialect in (None, self.database.dialect_name):
            return self.database
        assert dialect
        if self.database or dialect not in _EMBEDDED:
            raise OptionError(
                f"SQL for {DIALECTS[dialect].title} needs that engine: give it with --database."
            )
        return self._open(_EMBEDDED[dialect], dialect)

    def _open(self, database: Any, dialect: str | None) -> Database:
        if isinstance(database, str):
            database = self.stack.enter_context(closing(connect(database)))
        return database_for(database, dialect)


def _data_rows(rules: RuleSet, data: Any) -> Iterator[Rows]:
    if data is None:
        return
    from treerules.tables.reading import chunks, needed_features

    done = 0
    for table in chunks(data, needed_features(rules), names=list(rules.schema)):
        yield from _parts(rules, table, done)
        done += table.rows


def _parts(rules: RuleSet, table: Table, rows_before: int = 0) -> Iterator[Rows]:
    """Few enough rows at a time that every tree's answer for them fits in memory."""
    size = min(_MOST_ROWS_AT_ONCE, max(_FEWEST_PROBES, _MOST_WALKS // len(rules.lists)))
    for start in range(0, table.rows, size):
        yield in_both_spellings(table.take(slice(start, start + size)), rows_before + start + 1)


def _run(rules: RuleSet, export: Export, rows: Rows, check: Check) -> None:
    if check.error is not None:
        return
    try:
        for part, forms in export.answers(rows):
            expected = expected_answers(rules, part.table)
            check.compare(rules, part, expected, forms)
    except (Exception, SystemExit) as error:  # whatever an engine or an edited file raises is a finding
        check.error = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
