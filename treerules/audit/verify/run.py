"""`verify`: run the real exports on rows made to break them, and compare with the rules and the model."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from treerules.audit.diff.regions import differing_rows
from treerules.audit.models import Model
from treerules.audit.verify.branches import leaf_regions
from treerules.audit.verify.choosing import Chooser
from treerules.audit.verify.cutoffs import check_stated_cutoff, rows_near_cutoff, with_ties_settled
from treerules.audit.verify.exports import Evaluator, Export, SqlExport
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.findings import Verification, coverage
from treerules.audit.verify.real_tables import (
    Answered,
    Deployed,
    OnTable,
    engine_of,
    key_column,
    plain_batches,
)
from treerules.audit.verify.reasons import expected_reasons
from treerules.audit.verify.rows import as_outputs, with_nan_rows, with_respelt_rows, with_varied_rows
from treerules.compile.outputs import probability_names
from treerules.compile.reasons import ReasonPlan
from treerules.database.table import DatabaseTable
from treerules.language.display import counted
from treerules.language.reasons import planned_reasons
from treerules.logic.boxes import is_policy
from treerules.logic.probes import probe_rows
from treerules.model.rules import RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind, Label
from treerules.model.scorecard import NO_RULE
from treerules.model.table import Table
from treerules.runtime.predict import BLENDED
from treerules.runtime.reference import Expected, expected_answers
from treerules.tables.frames import from_frame
from treerules.tables.reading import chunks, chunks_for, column_names, columns_of, needed_features
from treerules.targets.text.writer import rules_hash
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError
from treerules.util.files import FilePath
from treerules.util.progress import Advance, progress
from treerules.util.table_file import TableFile

if TYPE_CHECKING:
    from treerules.importers.native import NativeAnswers

# Every row walks every tree, so all the probes of a large ensemble would take time quadratic in its size.
_MOST_WALKS = 2_000_000
_MOST_CELLS = 10_000_000  # likewise, every row has every column
_FEWEST_PROBES = 2000
_PROBES_FOR_SHAP = 300  # an export takes milliseconds over each row's values
_MOST_ROWS_AT_ONCE = 50_000


def verify(
    model: Model,
    data: Any = None,
    *,
    database: Any = None,
    dialect: str | None = None,
    files: FilePath | Sequence[FilePath] = (),
    columns: Mapping[str, str] | None = None,
    expression: str = "prediction",
    max_rows: int | None = None,
    max_bytes: int | None = None,
    deployed: str | None = None,
    key: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    reasons: int | None = None,
    toward: Label | None = None,
) -> Verification:
    """Check that exports give the written rules' answers, on rows made from the rules and on `data`.

    `model` is rules, a fitted model, or a file of either; `allow_pickle` is as in `convert`. On `data`, a
    fitted model's own `predict` gives the answers.
    By default the exports are Python, SQLite, and DuckDB if it is installed. `database`, a URL or an open
    connection, checks that engine instead. `files` checks .sql, .py and .rules files that were exported
    earlier, which means running them. `columns`, `expression`, `rename` and `max_bytes` are as in
    `to_sql`. With a table `in_database` as `data`, the SQL runs on that table. `deployed` names a view or
    table of scores beside it, whose rows are matched with the data's by `key`.
    With `reasons` and `toward`, as in `to_sql`, the reasons are checked too.
    `max_rows` caps the rows that are made; by default only a large ensemble or a very wide model meets a cap.
    """
    if max_rows is not None and max_rows < 1:
        raise OptionError("max_rows must be at least 1.")
    rules = model.rules
    plan = planned_reasons(rules, reasons, toward)
    cap = max_rows or (_PROBES_FOR_SHAP if plan and plan.game else _default_max_rows(rules))
    real, columns = data if isinstance(data, DatabaseTable) else None, columns or {}
    if (deployed or key) and not real:
        raise OptionError("deployed and key need the data to be a table in a database. Give one.")
    if deployed and not key:
        raise OptionError("deployed needs key, the column that names each row in both tables.")
    inputs = _inputs(model, real, columns, key) if real else {}
    if real and not files:
        columns = {feature.name: inputs[feature.name] for feature in rules.columns}
    with ExitStack() as stack:
        database = engine_of(real) if real and database is None else database
        chooser = Chooser(rules, stack, database, dialect, columns)
        paths = [files] if isinstance(files, str | os.PathLike) else files
        exports = [chooser.saved(path, expression, rename or {}) for path in paths] or chooser.fresh(
            max_bytes, {"reasons": reasons, "toward": toward} if plan else {}
        )
        evaluator = Evaluator(rules, "rules.predict")
        runner = _Runner(rules, stack.enter_context(progress("Running the exports")), plan)
        data_rows, on_table = 0, list[Answered]()
        if real:
            queries = [e for e in exports if isinstance(e, SqlExport) and e.database.dialect is real.dialect]
            on_table += (OnTable(export, real, inputs) for export in queries)
            on_table += [Deployed(rules, real, inputs, deployed, key, rename or {})] if deployed else []
            others = [evaluator, *(export for export in exports if export not in queries)]
            data_rows = runner.run_on(real, inputs, key, model, on_table, others)
        for table in () if data is None or real else runner.as_stored(data):
            runner.run([evaluator, *exports], _read_by(rules, table), data_rows, model.native, runner.tidied)
            data_rows += table.rows
        probes = with_respelt_rows(rules, _read_by(rules, probe_rows(rules, cap)))
        is_sample = probes.rows >= cap
        if is_policy(rules.lists, {feature.name: feature for feature in rules.needed_features}):
            probes = with_varied_rows(probes, cap)
        covered = coverage(rules, probes, runner.run([evaluator, *exports], probes))
        if rules.threshold is not None and len(rules.lists) > 1:
            runner.run([evaluator, *exports], rows_near_cutoff(rules, probes, cap))
        for export in exports if paths else ():
            with _reporting_errors(export):
                runner.run([export], _rows_from_file(rules, export, cap))
            check_stated_cutoff(export)
    notes = [*(() if model.answering else model.notes), *runner.notes(model), *chooser.notes]
    notes += filter(None, (_check_hash(model, export) for export in exports))
    unranked = (e.check for e in [*exports, *on_table] if plan and "reason_1" not in e.check.outputs)
    notes += (f"{check.export} gives no reasons, so none were checked." for check in unranked if check.ok)
    if is_sample:
        notes.append(f"The probe rows are a sample of {cap:,}. Raise --max-rows to try more.")
    elif covered["rules reached"].reached < covered["rules reached"].total:
        notes.append("No row was found for some rules. `treerules check` lists those that can never fire.")
    checks = [export.check for export in [*exports, *on_table]]
    return Verification(checks, covered, probes.rows, data_rows, notes, evaluator.check)


class _Runner:
    def __init__(self, rules: RuleSet, advance: Advance, plan: ReasonPlan | None = None) -> None:
        self.rules, self.advance, self.plan = rules, advance, plan
        self.overruled = self.near_ties = self.refused = 0
        self.tidied: dict[str, dict[str, str | None]] = {}
        """By column: the cells of the data that the table reader changes, and the rules do not."""

    def as_stored(self, data: Any) -> Iterator[Table]:
        """The rows with their text as it stands in the file, which is how a database would load it."""
        rules = self.rules
        form = TableFile(data) if isinstance(data, str | os.PathLike) else data
        has_text = any(feature.kind is Kind.TEXT for feature in rules.columns)
        rereadable = has_text and isinstance(form, TableFile) and os.path.isfile(form.path)
        for table in chunks_for(rules, data):
            for name, column in table.columns.items():
                for cell in column.spellings.keys() - rules.schema[name].spellings.keys():
                    self.tidied.setdefault(name, {})[cell] = column.spellings[cell]
            if not rereadable:
                yield table
        if rereadable:
            columns = [replace(feature, expression=None) for feature in columns_of(needed_features(rules))]
            yield from chunks(form._replace(verbatim=True), columns, names=column_names(rules))

    def run_on(
        self,
        real: DatabaseTable,
        inputs: Mapping[str, str],
        keys: Sequence[str],
        model: Model,
        answered: list[Answered],
        others: list[Export],
    ) -> int:
        """One scan for each of `answered`; the `others` run on the rows of the first. Returns its rows."""
        rules, counts = self.rules, list[int]()
        features = [replace(feature, expression=None) for feature in columns_of(needed_features(rules))]
        for export in (*answered,) or (None,):
            exports, done = [*filter(None, [export]), *(() if counts else others)], 0
            self.overruled = self.near_ties = self.refused = 0
            with closing(export.batches() if export else plain_batches(real, inputs)) as batches:
                for batch in filter(len, batches):
                    table = from_frame(batch, features, title=real.title, first_row=done + 1)
                    named = {
                        name: key_column(batch.column(name)) for name in keys if name not in rules.schema
                    }
                    native = model.answering(batch) if model.answering else None
                    self.refused += int((~native.answered).sum()) if native else 0
                    self.run(exports, replace(table, columns=named | table.columns), done, native, None, done)
                    done += table.rows
            counts.append(done)
        return max(counts)

    def run(
        self,
        exports: list[Export],
        table: Table,
        rows_before: int = 0,
        native: "NativeAnswers | None" = None,
        tidied: Mapping[str, Mapping[str, str | None]] | None = None,
        native_start: int = 0,
    ) -> int:
        """Run the exports on a table, and say how many rules it reaches.

        `native` has the model's answers for the data from the row `native_start` on.
        """
        rules = self.rules
        reached: list[set[RuleId]] = [set() for _ in rules.lists]
        # Few enough rows at a time that every tree's answer for them fits in memory.
        size = min(_MOST_ROWS_AT_ONCE, _default_max_rows(rules))
        for start in range(0, table.rows, size):
            part, first = table.take(slice(start, start + size)), rows_before + start
            changed = {name: part.columns[name].respelt(cells) for name, cells in (tidied or {}).items()}
            meant = replace(part, columns=part.columns | changed)
            expected = with_ties_settled(rules, expected_answers(rules, meant), meant)
            if native is not None:
                expected = self._overruled(
                    expected, native.take(slice(first - native_start, first - native_start + part.rows))
                )
            for known, ids in zip(reached, expected.rule_ids.T, strict=True):
                known.update((ids if rules.has_names else np.unique(ids)).tolist())
            rows, outputs = with_nan_rows(part, first + 1), as_outputs(rules, *expected[:3])
            outputs |= expected_reasons(rules, meant, expected.rule_ids, self.plan) if self.plan else {}
            for export in exports:
                given = with_nan_rows(meant, first + 1) if changed and isinstance(export, Evaluator) else rows
                with _reporting_errors(export):
                    for some, forms in export.answers(given) if export.check.error is None else ():
                        wanted = {name: values[some.numbers - first - 1] for name, values in outputs.items()}
                        export.check.compare(rules, some, wanted, forms)
                self.advance(1)
        return sum(len(known - {NO_RULE if rules.terms else BLENDED}) for known in reached)

    def _overruled(self, expected: Expected, native: "NativeAnswers") -> Expected:
        """The model's own answers, wherever rounding does not explain how they differ from the rules'."""
        wrong = native.differing(self.rules, expected)
        self.overruled += int(wrong.sum())
        if self.rules.is_classifier:
            other_label = (native.predictions != expected.predictions) & native.answered
            self.near_ties += int((other_label & ~wrong).sum())
        shares = expected.probabilities
        if shares is not None and native.probabilities is not None:
            shares = np.where(wrong[:, None], native.probabilities, shares)
        labels = np.where(wrong, native.predictions, expected.predictions)
        return expected._replace(predictions=labels, probabilities=shares)

    def notes(self, model: Model) -> Iterator[str]:
        if self.refused:
            yield f"The model refuses {counted(self.refused, 'row')}. There its rules stand in for it."
        if model.native is not None or model.answering:
            yield "On the data, the model's own predict gives the right answers."
        for name, cells in self.tidied.items():
            yield (
                f"`treerules predict` tidies cells of {name!r} such as {min(cells)!r}, and no export does. "
                "Tidy the table, or list those cells after `reading` in the feature's line."
            )
        if self.overruled:
            yield f"The rules differ from the model on {counted(self.overruled, 'row')} of the data."
        if self.near_ties:
            rows = counted(self.near_ties, "row")
            yield f"On {rows}, two classes tie within the model's rounding, and it picks the other one."


@contextmanager
def _reporting_errors(export: Export) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # whatever an engine or an edited file raises is a finding
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
        with suppress(Exception, SystemExit):  # if the error names no such column, it stands as it is
            unused = set(export.features_read()) - {feature.name for feature in export.rules.columns}
            named = (
                name for name in sorted(unused) if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message)
            )
            message = f"It reads the column {next(named)!r}, which the rules do not use. Export it again."
        export.check.error = export.check.error or message


def _rows_from_file(rules: RuleSet, export: Export, cap: int) -> Table:
    """Rows at the file's own tests, and for a single list, wherever a branch of the file meets a rule."""
    features = FileFeatures(rules)
    with bulk_allocation():
        lists, meetings = export.lists(features), []
        if len(rules.lists) > 1:  # the rows made from the rules serve for a tree that has the same leaves
            known = set(map(leaf_regions, rules.lists)) - {None}
            lists = [block for block in lists if leaf_regions(block) not in known]
    for block in lists if len(rules.lists) == 1 else ():
        meetings += differing_rows([block, rules.lists[0]], [repeat(0), repeat(1)], features.schema, cap)[0]
    table = _read_by(rules, probe_rows(rules, cap, lists=lists, wanted=meetings, schema=features.schema))
    return replace(table, name="the rows made from the file")


def _check_hash(model: Model, export: Export) -> str | None:
    """A note on a file that was exported from other rules. It fails if its outputs could hide the change."""
    rules, check = model.rules, export.check
    if export.stated_hash is None or export.stated_hash == rules_hash(rules):
        return None
    note = f"{check.export} was exported from rules with another hash, {export.stated_hash[:12]}."
    if not check.ok:
        return note
    shows_scores = not rules.is_classifier or set(check.outputs) & set(probability_names(rules))
    # The hash of a fitted model's rules depends on the data and options of its conversion.
    if len(rules.lists) > 1 and not shows_scores and not model.is_converted:
        check.error = (
            "It was exported from other rules, and its labels alone cannot show that each tree's scores "
            "are the same. Export it again."
        )
        return note
    return f"{note} It gives the same answers, so the change may lie in comments, notes or counts."


def _default_max_rows(rules: RuleSet) -> int:
    columns = max(1, len(rules.needed_features))
    return max(_FEWEST_PROBES, min(_MOST_WALKS // len(rules.lists), _MOST_CELLS // columns))


def _inputs(
    model: Model, real: DatabaseTable, columns: Mapping[str, str], keys: Sequence[str]
) -> dict[str, str]:
    """The table's column for each key, and for each feature that the rules or the model read."""
    rules = model.rules
    names = [*(feature.name for feature in rules.columns), *keys]
    names += (name for name in column_names(rules) if model.answering and name in real.header)
    return {
        name: real.column(columns.get(name, name), column_names(rules)) for name in names or real.header[:1]
    }


def _read_by(rules: RuleSet, table: Table) -> Table:
    return replace(table, columns={f.name: table.columns[f.name] for f in rules.columns})
