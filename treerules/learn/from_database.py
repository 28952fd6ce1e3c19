"""Learning from a table in a database: the usual learners get a sample, and the engine counts their rules."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treerules.database.columns import missing_sql, number_sql, outcome_sql, text_of, text_sql
from treerules.database.counting import count_rules
from treerules.database.grouping import flag
from treerules.database.sampling import census, draw
from treerules.database.scoring import columns_read, scored_layer
from treerules.database.table import DatabaseTable
from treerules.language.display import counted
from treerules.learn.preparing import MOST_INTEGER_CLASSES
from treerules.learn.requirements import budget_threshold
from treerules.learn.training import Training, tell
from treerules.model.cutoff import WEIGHTED_LABELS, label_for
from treerules.model.rules import Combine, Rule, Support
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind, Target
from treerules.model.table import Floats, Table
from treerules.tables import remote
from treerules.tables.columns import to_column
from treerules.util.errors import DataError, ExportError, OptionError
from treerules.util.limits import MAX_CLASSES
from treerules.util.progress import progress, warn

# Each keeps a fit under 2 GiB. Folds take about as much memory again as the tree itself.
_SAMPLE_CELLS, _SAMPLE_CELLS_WITHOUT_FOLDS = 20_000_000, 30_000_000
_FEWEST_SAMPLE_ROWS, _FEWEST_COLUMNS_COUNTED = 20_000, 12
_ROWS_THAT_SHOW_A_TARGET = 2 * MAX_CLASSES
_ANSWER = "treerules_answer"
_BUDGET_MARGIN = 3  # standard errors


@dataclass(frozen=True)
class Sample:
    """The rows to learn from, and how to count rules on all the others."""

    data: Table
    weights: Floats | None = None
    source: DatabaseTable | None = None
    """None if `data` has all the rows."""
    total: int = 0
    """The rows of the source that have an answer."""
    task: str | None = None
    target: str | None = None
    """The source's column of answers, if it has one."""
    weight: str | None = None
    notes: tuple[str, ...] = ()
    prunes_on_all: bool = False

    def budget(self, share: float | None) -> float | None:
        """A share of the sample to flag, such that all rows are nearly sure to keep within `share`."""
        if share is None or self.source is None or not 0 < share < 1:
            return share
        heaviest = 1 if self.weights is None else self.weights.max()
        return max(share / 2, share - _BUDGET_MARGIN * math.sqrt(share * heaviest / self.data.rows))

    def counted(
        self, rules: RuleSet, training: Training, budget: float | None, drop_incomplete: bool = False
    ) -> RuleSet:
        """The rules with the support of all rows, and with the labels that this calls for."""
        table = self.source
        if table is None:
            return rules
        kept = "" if self.weights is None else ", with more of the rare classes and weighted back"
        note = f"Learnt from a sample of {training.table.rows:,} rows{kept}"
        note += ", and pruned on all rows" if self.prunes_on_all else ""
        if self.target is None:
            return _noted(rules, *self.notes, f"{note}, of {self.total:,}. The counts are the sample's.")
        outcome = outcome_sql(table, rules.target, self.target)
        weight = self.weight and number_sql(table, self.weight)
        unfit = [f"{weight} = 0"] if weight else []
        unfit += (missing_sql(table, f.name) for f in rules.features if drop_incomplete and not f.is_derived)
        if unfit:
            outcome = f"CASE WHEN {' OR '.join(unfit)} THEN NULL ELSE {outcome} END"
        with progress("Counting the rules on all rows"):
            count = count_rules(table, rules, outcome, weight)
        rows = round(count.tallies[:, 0].sum() / len(rules.lists))
        notes, result = [*self.notes, f"{note}. Every rule was then counted on all {rows:,}."], count.result()
        if rules.is_classifier and rules.combine is Combine.FIRST:
            if training.wanted.monotone:
                result = _with_shares_of(rules, result)
                notes.append("Each rule's class shares are the sample's, which keeps them monotone.")
            result = _relabelled(rules, result, training, budget)
        return _noted(result, *notes)


def sample_for_fit(
    table: DatabaseTable,
    target: Any,
    weight: Any,
    task: str | None,
    columns: Collection[str],
    rows: int | None,
    seed: int,
    may_prune_on_all: bool,
) -> Sample:
    """`columns` are the features to fetch."""
    target = _column(table, target, "target")
    weight = None if weight is None else _column(table, weight, "sample_weight")
    wanted = [name for name in table.header if name in {*columns, target, weight}]
    asked, rows = rows, _sample_size(rows, len(wanted))
    with progress("Counting the classes"):
        goal, sizes, gaps = _classes(table, target, task)
    if not sizes.sum():
        raise DataError(f"{table.title} has no row with a value of {target!r} to learn from.")
    if sizes.sum() + gaps <= rows:
        return Sample(remote.whole(table, wanted), task=task)
    if weight and table.kinds[weight] in (Kind.NUMBER, Kind.BOOLEAN):
        value = number_sql(table, weight)
        if bad := table.count_rows(f"{table.source} WHERE {value} IS NULL OR {value} < 0"):
            raise DataError(
                f"{table.title} has {bad:,} rows whose weight {weight!r} is missing or below zero."
            )
    if not goal.classes and task is None and table.kinds[target] is not Kind.TEXT:
        task = "regression"  # the sample may show fewer values than the table has
    prunes_on_all = (
        may_prune_on_all and table.engine.is_embedded and len(sizes) > 1 and sizes.sum() >= 2 * rows
    )
    if prunes_on_all:  # each node holds several counts of each class
        rows = _sample_size(asked, len(wanted) + len(sizes) // 2, _SAMPLE_CELLS_WITHOUT_FOLDS)
        rows = min(rows, int(sizes.sum()) // 2)
    sample = _drawn(table, wanted, _stratum(table, goal), sizes, rows, seed)
    sample = replace(sample, prunes_on_all=prunes_on_all)
    return replace(sample, task=task, target=target, weight=weight, notes=_left_out(gaps, "missing"))


def sample_for_compact(
    table: DatabaseTable, model: RuleSet, target: Any, first: RuleSet | None, rows: int | None, seed: int
) -> Sample:
    """Without a target, the classes are the model's own answers."""
    read = [columns_read(table, rules).values() for rules in (model, first) if rules]
    wanted = list(dict.fromkeys(name for names in read for name in names)) or table.header[:1]
    source, answers = table, None if target is None else _column(table, target, "target")
    if answers is not None:
        wanted = list(dict.fromkeys([*wanted, answers]))
    else:
        source, answers = _with_answers(table, model, wanted)
    stratum = "0" if answers is None else _stratum(source, replace(model.target, name=answers))
    with progress("Counting the classes"):
        found = census(source, stratum)
    sizes = np.array([found.get(index, 0) for index in range(len(model.classes) or 1)], float)
    rows, total = _sample_size(rows, len(wanted)), sum(found.values())
    if total <= rows:
        return Sample(remote.whole(table, wanted))
    if not sizes.sum():
        raise DataError(f"{table.title} has no row whose target is an answer that the rules could give.")
    notes = _left_out(total - int(sizes.sum()), "missing or none of the rules' classes")
    return replace(_drawn(source, wanted, stratum, sizes, rows, seed), target=answers, notes=notes)


def columns_for_fit(
    table: DatabaseTable, features: Sequence[str] | None, ignore: Sequence[str], named: Collection[str]
) -> list[str]:
    """Those that `features` and `ignore` leave, and those that other options have `named`."""
    if not {*(features or ()), *named} <= set(table.header):
        return table.header  # some are spelt otherwise, or are no columns
    chosen = {*named, *(set(table.header).difference(ignore) if features is None else features)}
    return [name for name in table.header if name in chosen]


def _column(table: DatabaseTable, name: Any, option: str) -> str:
    if not isinstance(name, str):
        raise OptionError(f"The rows of a database have no set order, so {option} must be a column's name.")
    return table.column(name)


def _sample_size(rows: int | None, columns: int, cells: int = _SAMPLE_CELLS) -> int:
    if rows is not None and rows < 1:
        raise OptionError("sample_rows must be at least 1.")
    return rows or max(_FEWEST_SAMPLE_ROWS, cells // max(columns, _FEWEST_COLUMNS_COUNTED))


def _classes(table: DatabaseTable, name: str, task: str | None) -> tuple[Target, Floats, int]:
    """The target, the rows of each class, and those without an answer. A number is one class."""
    kind = table.kinds[name]
    if kind is Kind.TEXT or (task != "regression" and _may_be_classes(table, name, task)):
        most = MAX_CLASSES if task or kind is Kind.TEXT else MOST_INTEGER_CLASSES
        found = census(table, (text_sql if kind is Kind.TEXT else number_sql)(table, name), most + 2)
        gaps = found.pop(None, 0)
        if kind is Kind.TEXT and len(found) > most:
            raise DataError(f"The target {name!r} is past the limit of {most:,} classes. Check --target.")
        if kind is Kind.TEXT or (len(found) <= most and all(float(v).is_integer() for v in found)):  # type: ignore[arg-type]
            label: Any = {Kind.TEXT: lambda cell: text_of(table, cell), Kind.BOOLEAN: bool}.get(kind, int)  # type: ignore[arg-type]
            sizes = dict(sorted((label(value), rows) for value, rows in found.items()))
            return Target(name, tuple(sizes)), np.array(list(sizes.values()), float), gaps
        if task:
            raise OptionError(f"The target {name!r} has fractions or too many values. Use --task regression.")
    found = census(table, flag(missing_sql(table, name)))
    return Target(name), np.array([found.get(0, 0)], float), found.get(1, 0)


def _may_be_classes(table: DatabaseTable, name: str, task: str | None) -> bool:
    """The first rows spare the engine a group for each value of a continuous target."""
    if table.kinds[name] is Kind.TIMESTAMP:
        return False
    column = to_column(table.head(_ROWS_THAT_SHOW_A_TARGET, [name]).column(0))
    seen = np.unique(column.values[~column.missing])
    are_whole = not column.unusable and bool((seen == np.rint(seen)).all())
    return are_whole and len(seen) <= (MAX_CLASSES if task else MOST_INTEGER_CLASSES)


def _stratum(table: DatabaseTable, target: Target) -> str:
    if target.classes:
        return outcome_sql(table, target)
    return f"CASE WHEN {missing_sql(table, str(target.name))} THEN -1 ELSE 0 END"


def _with_answers(
    table: DatabaseTable, model: RuleSet, columns: list[str]
) -> tuple[DatabaseTable, str | None]:
    """Some columns beside the model's own answers, and the name of those; None if the engine cannot."""
    try:
        rows = scored_layer(table, model, {f"column {name}": table.quoted(name) for name in columns})
    except ExportError as error:
        warn(f"The sample may lack the model's rare answers, and the rules are counted on it alone. {error}")
        return table, None
    items = {name: f"column {name}" for name in columns} | {_ANSWER: "prediction"}
    listed = ", ".join(f"{rows.columns[key]} AS {table.quoted(name)}" for name, key in items.items())
    return table.of_query(f"SELECT {listed} FROM {rows.source}"), _ANSWER


def _drawn(
    table: DatabaseTable, columns: list[str], stratum: str, sizes: Floats, rows: int, seed: int
) -> Sample:
    with progress("Drawing a sample"):
        found, weights = draw(table, columns, stratum, sizes, rows, seed)
    return Sample(found, weights, table, int(sizes.sum()))


def _left_out(rows: int, reason: str) -> tuple[str, ...]:
    return (f"Left out {counted(rows, 'row')} where the target is {reason}.",) if rows else ()


def _noted(rules: RuleSet, *notes: str) -> RuleSet:
    tell(notes)
    return replace(rules, notes=(*rules.notes, *notes))


def _with_shares_of(learnt: RuleSet, counted: RuleSet) -> RuleSet:
    old = iter(learnt.lists[0].answers.supports)

    def scaled(leaf: Rule) -> Rule:
        before, now = next(old), leaf.support
        if not (before and before.probabilities and now and now.mass):
            return leaf
        return leaf._replace(
            support=Support(now.rows, tuple(now.mass * share for share in before.probabilities))
        )

    return replace(counted, lists=(counted.lists[0].with_leaves(scaled),))


def _relabelled(learnt: RuleSet, counted: RuleSet, training: Training, budget: float | None) -> RuleSet:
    """Where the sample's counts chose the labels, those of all rows now do. The first rules keep theirs."""
    given = training.first.rules.leaf_count - 1 if training.first else 0
    leaves = list(learnt.lists[0].leaves())[given:]
    if WEIGHTED_LABELS in learnt.notes or any(
        learnt.scores_of(leaf)[learnt.classes.index(label_for(learnt, learnt.scores_of(leaf)))]
        != learnt.scores_of(leaf)[learnt.classes.index(leaf.outcome)]  # type: ignore[arg-type]
        for leaf in leaves
    ):
        return counted
    if budget is not None:
        counted = _within_budget(counted, given, budget)
    indices = iter(range(counted.leaf_count))

    def labelled(leaf: Rule) -> Rule:
        if next(indices) < given or not (leaf.support and leaf.support.rows):
            return leaf
        return leaf._replace(outcome=label_for(counted, counted.scores_of(leaf)))

    return replace(counted, lists=(counted.lists[0].with_leaves(labelled),))


def _within_budget(rules: RuleSet, given: int, budget: float) -> RuleSet:
    """With a higher threshold, if the sample's would flag too many of all rows."""
    leaves, event = list(rules.lists[0].leaves()), rules.target.index_of(rules.positive)
    weights = np.array([(leaf.support and leaf.support.mass) or 0.0 for leaf in leaves])
    risks = np.array([rules.scores_of(leaf)[event] for leaf in leaves[given:]])
    left = budget * weights.sum() - weights[:given] @ [
        leaf.outcome == rules.positive for leaf in leaves[:given]
    ]
    if left <= 0 or weights[given:] @ (risks >= rules.threshold) <= left:
        return rules
    return replace(rules, threshold=budget_threshold(risks, weights[given:], left / weights[given:].sum()))
