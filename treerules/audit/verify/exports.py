"""The exports under test. Each gives its answers for some rows, in every form that it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from treerules.audit.diff.schemas import on_one_schema
from treerules.audit.verify.databases import ROW, Database
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.findings import Check
from treerules.audit.verify.python_branches import python_lists
from treerules.audit.verify.rows import InputRows, OutputColumns, as_outputs
from treerules.audit.verify.sql_branches import sql_lists
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import Lexer
from treerules.compile.outputs import output_names, probability_names, rule_names
from treerules.language.summary import cutoff_words
from treerules.model.rules import Block
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.scorecard import NO_RULE
from treerules.model.table import Column
from treerules.runtime.predict import Outputs
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for
from treerules.targets.sql.export import to_sql
from treerules.targets.sql.names import folded, output_columns
from treerules.util.errors import ExportError

_MOST_RULE_COLUMNS = 500  # a query with thousands of columns takes some engines minutes to plan


class Export(ABC):
    def __init__(self, rules: RuleSet, title: str) -> None:
        self.rules, self.check = rules, Check(title)
        self.stated_hash: str | None = None
        """The hash of the rules that a saved file names as its source."""
        self.stated_cutoff: str | None = None
        """The words after CUTOFF_HEADING in its header, empty if there are none; None without a header."""

    @abstractmethod
    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        """Parts of the rows, each with the answers of every form. Rows that cannot be run are left out."""

    def lists(self, features: FileFeatures) -> list[Block]:
        """The export's own tests, as far as they can be read. It adds its derived features to `features`."""
        return []

    def features_read(self) -> Iterable[str]:
        """The names that it reads, as far as they can be told."""
        return ()


class Evaluator(Export):
    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        rules, rows = self.rules, rows.take(~rows.as_nan)
        outputs = Outputs(rules, read_for(rules, rows.table))
        probabilities = outputs.probabilities() if rules.has_probabilities else None
        yield rows, [as_outputs(rules, outputs.predictions(), probabilities, outputs.rule_ids())]


class RuleFile(Export):
    """Saved rules. Their ids may differ, so only labels, values and probabilities are compared."""

    def __init__(self, rules: RuleSet, saved: RuleSet, title: str) -> None:
        super().__init__(rules, title)
        self.saved, self.stated_cutoff = saved, cutoff_words(saved, in_code=True)

    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        rows = rows.take(~rows.as_nan)
        found = expected_answers(self.saved, read_for(self.saved, rows.table))
        probabilities = found.probabilities if self.rules.has_probabilities else None
        yield rows, [as_outputs(self.saved, found.predictions, probabilities, None)]

    def lists(self, features: FileFeatures) -> list[Block]:
        saved = on_one_schema(self.saved, self.rules)[0]
        features.schema = saved.schema | features.schema
        return list(saved.lists)

    def features_read(self) -> Iterable[str]:
        return [feature.name for feature in self.saved.columns]


class PythonExport(Export):
    def __init__(self, rules: RuleSet, source: str, title: str = "Python") -> None:
        super().__init__(rules, title)
        self.source = source

    def lists(self, features: FileFeatures) -> list[Block]:
        return python_lists(self.source, self._module, {f.name: f for f in self.rules.columns}, features)

    def features_read(self) -> Iterable[str]:
        return self._module.get("COLUMNS", ())

    @cached_property
    def _module(self) -> dict[str, Any]:
        module = {"__name__": "exported"}
        exec(compile(self.source, self.check.export, "exec"), module)
        return module

    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        rules, module = self.rules, self._module
        batched = "np" in module
        given: Any = (
            {ROW: rows.numbers} | {n: rows.cells(n) for n in rows.table.columns}
            if batched
            else rows.records()
        )

        def call(function: str, keys: list[Any]) -> list[Any]:
            """For each key of the function's answer, the values of all rows."""
            if batched:
                found = module[function](given)
                return [found[key] for key in keys] or [found]
            answers = map(module[function], given)
            # Each answer is dropped at once: kept, the conditions of every tree would fill the memory.
            picked = [[answer[key] for key in keys] if keys else [answer] for answer in answers]
            return list(zip(*picked, strict=True))

        explained, fired = call("explain", ["prediction", "rule"])
        if rules.terms and not batched:
            fired = [[term.id if term.id in held else NO_RULE for term in rules.terms] for held in fired]
        ids = np.array(fired, object).reshape(rows.table.rows, len(rules.lists))
        answers = {"prediction": call("predict", [])[0]}
        if rules.has_probabilities:
            answers.update(zip(probability_names(rules), call("predict_proba", rules.classes), strict=True))
        if "reasons" in module:
            ranked = np.array(call("reasons", [])[0], object).T
            answers.update({f"reason_{rank}": texts for rank, texts in enumerate(ranked, 1)})
        yield rows, [answers, {"prediction": explained, **dict(zip(rule_names(rules), ids.T, strict=True))}]


class SqlExport(Export):
    def __init__(
        self, rules: RuleSet, database: Database, files: list[SqlFile], title: str, columns: Mapping[str, str]
    ) -> None:
        super().__init__(rules, title)
        self.database, self.files, self.columns, self.kept = database, files, columns, files[0].kept
        self.features = {columns.get(feature.name, feature.name): feature for feature in rules.columns}
        self.outputs = {column: name for name, column in output_columns(rules, database.dialect).items()}
        self.fullest = 0
        """The index of the file that has the most outputs."""

    def answers(self, rows: InputRows) -> Iterator[tuple[InputRows, list[OutputColumns]]]:
        database = self.database
        rows = database.storable(rows)
        for start in range(0, rows.table.rows, database.rows_at_once):
            part = rows.take(slice(start, start + database.rows_at_once))
            read = self._as_read(part)
            with contextmanager(database.hold)(read) as relation:
                found = [self._run(file.reading(relation), read) for file in self.files]
            yield part, found

    def lists(self, features: FileFeatures) -> list[Block]:
        return sql_lists(self.files[0], self.features, features)

    def features_read(self) -> Iterable[str]:
        known = {*self.features, *self.kept, *self.outputs, *output_names(self.rules, False, True)}
        known.update(feature.name for feature in self.rules.features if feature.is_derived)
        return [name for name in self.files[0].columns if name not in known]

    def _as_read(self, rows: InputRows) -> InputRows:
        """Under the columns' names, and with an empty column for each that is only passed through."""
        dialect = self.database.dialect
        named = {self.columns.get(name, name): column for name, column in rows.table.columns.items()}
        present = {folded(name, dialect) for name in named}
        empty = Column(Kind.TEXT, np.full(rows.table.rows, -1, np.int32))
        extra = {name: empty for name in self.kept if folded(name, dialect) not in present}
        return rows._replace(table=replace(rows.table, columns=named | extra))

    def _run(self, sql: str, rows: InputRows) -> OutputColumns:
        (names, found), count = self.database.query(sql), rows.table.rows
        found.sort(key=lambda cells: cells[0])
        if [cells[0] for cells in found] != list(range(count)):
            raise ExportError(f"It gave {len(found):,} rows for {count:,}.")
        outputs = list(zip(names, zip(*found, strict=True), strict=True))[1 + len(self.kept) :]
        passed = {ROW, *rows.table.columns} if self.files[0].keeps_all else ()
        return {self.outputs.get(name, name): values for name, values in outputs if name not in passed}


def fresh_sql(
    rules: RuleSet,
    database: Database,
    columns: Mapping[str, str],
    max_bytes: int | None,
    reasons: dict[str, Any],
) -> SqlExport:
    """Each choice of outputs is a query of another shape, so all are run, as far as they fit the engine."""
    options: dict[str, Any] = {"dialect": database.dialect_name, "columns": columns, "max_bytes": max_bytes}
    forms: list[dict[str, Any]] = [
        {"probabilities": rules.has_probabilities, "rule": len(rules.lists) <= _MOST_RULE_COLUMNS},
        {"expression": True},
    ]
    if rules.has_probabilities and forms[0]["rule"]:
        forms.append({"probabilities": True})
    forms += [reasons] * bool(reasons)
    texts, fullest = [to_sql(rules, **options)], 0
    for form in forms:
        with suppress(ExportError):
            texts.append(to_sql(rules, **options, **form))
            fullest = fullest or (len(texts) - 1) * ("probabilities" in form)
    lexer = Lexer(database.dialect_name, skips_tests=True)
    files = [SqlFile(text, "The export", lexer) for text in texts]
    export = SqlExport(rules, database, files, database.title, columns)
    export.fullest = fullest
    return export
