"""`verify`: run the real exports on rows made to break them, and compare with the rules and the model."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from typing import Any

from treerules.audit.diff.regions import differing_rows
from treerules.audit.models import Model
from treerules.audit.verify.branches import leaf_regions
from treerules.audit.verify.choosing import Chooser
from treerules.audit.verify.cutoffs import check_stated_cutoff, rows_near_cutoff
from treerules.audit.verify.exports import Evaluator, Export, SqlExport
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.findings import Verification, coverage
from treerules.audit.verify.real_tables import (
    Answered,
    Deployed,
    OnTable,
    engine_of,
)
from treerules.audit.verify.rows import with_respelt_rows, with_varied_rows
from treerules.audit.verify.runner import Runner, default_max_rows, reporting_errors
from treerules.compile.outputs import probability_names
from treerules.database.table import DatabaseTable
from treerules.language.reasons import planned_reasons
from treerules.logic.boxes import is_policy
from treerules.logic.probes import probe_rows
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.table import Table
from treerules.tables.reading import column_names
from treerules.targets.text.writer import rules_hash
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError
from treerules.util.files import FilePath
from treerules.util.progress import progress

_PROBES_FOR_SHAP = 300  # an export takes milliseconds over each row's values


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
    cap = max_rows or (_PROBES_FOR_SHAP if plan and plan.game else default_max_rows(rules))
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
        runner = Runner(rules, stack.enter_context(progress("Running the exports")), plan)
        data_rows, on_table = 0, list[Answered]()
        if real:
            queries = [e for e in exports if isinstance(e, SqlExport) and e.database.dialect is real.dialect]
            on_table += (OnTable(export, real, inputs) for export in queries)
            on_table += [Deployed(rules, real, inputs, deployed, key, rename or {})] if deployed else []
            others = [evaluator, *(export for export in exports if export not in queries)]
            data_rows = runner.run_on(real, inputs, key, model, on_table, others)
        for table in () if data is None or real else runner.as_stored(data):
            runner.run(
                [evaluator, *exports], _input_columns(rules, table), data_rows, model.native, runner.tidied
            )
            data_rows += table.rows
        probes = with_respelt_rows(rules, _input_columns(rules, probe_rows(rules, cap)))
        is_sample = probes.rows >= cap
        if is_policy(rules.lists, {feature.name: feature for feature in rules.needed_features}):
            probes = with_varied_rows(probes, cap)
        covered = coverage(rules, probes, runner.run([evaluator, *exports], probes))
        if rules.threshold is not None and len(rules.lists) > 1:
            runner.run([evaluator, *exports], rows_near_cutoff(rules, probes, cap))
        for export in exports if paths else ():
            with reporting_errors(export):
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
    table = _input_columns(
        rules, probe_rows(rules, cap, lists=lists, wanted=meetings, schema=features.schema)
    )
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


def _input_columns(rules: RuleSet, table: Table) -> Table:
    return replace(table, columns={f.name: table.columns[f.name] for f in rules.columns})
