"""Which exports to run, and on what."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cache
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from treerules.audit.verify.databases import Database, database_for
from treerules.audit.verify.exports import Export, PythonExport, RuleFile, SqlExport, fresh_sql
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import Lexer
from treerules.database.connecting import connect
from treerules.language.parser import load
from treerules.language.summary import CUTOFF_HEADING
from treerules.model.ruleset import RuleSet
from treerules.targets.python.export import to_python
from treerules.targets.sql.dialects import DIALECTS, dialect_name, stated_dialect
from treerules.util.errors import ExportError, OptionError
from treerules.util.files import FilePath, read_text

_EMBEDDED = {"sqlite": "sqlite://", "duckdb": "duckdb://", "clickhouse": "chdb://"}
_STATED_HASH = re.compile(r"^(?:-- |/\* )?Rules: sha256 ([0-9a-f]{64})\b", re.MULTILINE)


@cache
def _scratch_duckdb(process: int) -> Any:
    """One for each process, since starting it takes longer than checking a small model."""
    connection = connect(_EMBEDDED["duckdb"])
    connection.execute("SET threads = 1")  # the rows are too few to share out, and no idle thread is left
    return connection


class Chooser:
    def __init__(
        self, rules: RuleSet, stack: ExitStack, database: Any, dialect: str | None, columns: Mapping[str, str]
    ) -> None:
        self.rules, self.stack, self.columns = rules, stack, columns
        self.dialect = None if dialect is None else dialect_name(dialect)
        self.database = None if database is None else self._open(database, self.dialect)
        self.notes: list[str] = []

    def fresh(self, max_bytes: int | None, reasons: dict[str, Any]) -> list[Export]:
        """`reasons` has the options that ask an export for them, or none."""
        if self.database or self.dialect:
            return [fresh_sql(self.rules, self._database_for(self.dialect), self.columns, max_bytes, reasons)]
        exports: list[Export] = [PythonExport(self.rules, to_python(self.rules, **reasons))]
        for dialect in ("sqlite", "duckdb"):
            if dialect == "duckdb" and not find_spec("duckdb"):
                self.notes.append("DuckDB is not installed, so it was not checked.")
                continue
            try:
                exports.append(
                    fresh_sql(self.rules, self._database_for(dialect), self.columns, max_bytes, reasons)
                )
            except ExportError as refusal:
                self.notes.append(f"{DIALECTS[dialect].title} was not checked. {refusal}")
        return exports

    def saved(self, path: FilePath, expression: str, rename: Mapping[str, str]) -> Export:
        name, suffix = os.fspath(path), PurePath(path).suffix.lower()
        if suffix == ".rules":
            return RuleFile(self.rules, load(path), name)
        if suffix not in (".sql", ".py"):
            raise OptionError(f"{name} is no .sql, .py or .rules file. A table of rows goes in --data.")
        text = read_text(path).removeprefix("\ufeff")
        export = (
            PythonExport(self.rules, text, name) if suffix == ".py" else self._sql(name, text, expression)
        )
        if isinstance(export, SqlExport):
            export.outputs |= {new: export.outputs.get(old, old) for old, new in rename.items()}
        export.stated_hash = next(iter(_STATED_HASH.findall(text)), None)
        header = text.partition("Rules: sha256")[0]
        if export.stated_hash and "Written by treerules" in header:
            export.stated_cutoff = "".join(re.findall(rf"(?m)^(?:-- )?{CUTOFF_HEADING}(.*)\.\r?$", header))
        return export

    def _sql(self, name: str, text: str, expression: str) -> Export:
        dialect = self.dialect or stated_dialect(text)
        if not dialect and not self.database:
            raise OptionError(f"{name} does not say which engine it is for. Add --dialect or --database.")
        database = self._database_for(dialect)
        file = SqlFile(text, name, Lexer(database.dialect_name), expression)
        return SqlExport(self.rules, database, [file], f"{name} on {database.title}", self.columns)

    def _database_for(self, dialect: str | None) -> Database:
        if self.database and dialect in (None, self.database.dialect_name):
            return self.database
        assert dialect
        if self.database or dialect not in _EMBEDDED:
            raise OptionError(
                f"SQL for {DIALECTS[dialect].title} needs that engine: give it with --database."
            )
        if dialect == "duckdb":
            return database_for(self.stack.enter_context(_scratch_duckdb(os.getpid()).cursor()), dialect)
        return self._open(_EMBEDDED[dialect], dialect)

    def _open(self, database: Any, dialect: str | None) -> Database:
        if isinstance(database, Database):
            return database
        if isinstance(database, str):
            database = self.stack.enter_context(closing(connect(database)))
        return database_for(database, dialect)
