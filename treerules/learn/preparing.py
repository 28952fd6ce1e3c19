"""From a raw table to training data: the task, the usable columns and rows, and the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treerules.language.display import counted
from treerules.learn.first_rules import FirstRules, read_typed
from treerules.learn.rare_levels import is_near_unique, left_out_note, unproven
from treerules.learn.selection import Selection, column_name, with_seen_levels
from treerules.learn.training import Training, tell
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind, Label, Target
from treerules.model.table import Column, Flags, Floats, Table
from treerules.tables.columns import to_column
from treerules.tables.date_columns import DateSearch
from treerules.util.arguments import checked
from treerules.util.errors import DataError, OptionError, choose
from treerules.util.limits import MAX_CATEGORIES, MAX_CLASSES
from treerules.util.progress import log
from treerules.util.remote_table import RemoteTable

TASKS = ("classification", "regression")

MOST_INTEGER_CLASSES = 20
_LEAST_MAGNITUDE, _LARGEST_MAGNITUDE = 1e-60, 1e60
_WIDEST_CLASS_RATIO = 1e9  # past it, the lighter class's gains are taken for ties


class WeightedRows(NamedTuple):
    """A sample as `data`. If it favours some rows, it says what each stands for."""

    table: Table
    stands_for: Floats | None


@checked
def prepare(
    data: Any,
    target: Any,
    *,
    task: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    text: Sequence[str] = (),
    number: Sequence[str] = (),
    derive: Mapping[str, str] | None = None,
    cut_dates: Sequence[str] = (),
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    drop_incomplete: bool = False,
    target_name: str | None = None,
    first: RuleSet | None = None,
    ordered: Sequence[str] = (),
) -> Training:
    """`target` and `sample_weight` are each a column's name or one value per row.

    `ordered` columns are to be monotone, which for a date asks that it be cut.
    """
    data, stands_for = data if isinstance(data, WeightedRows) else (data, None)
    dated = [name for name in cut_dates if name not in (derive or {})]
    table = read_typed(
        data, first, text, number, DateSearch(dated, [str(target)] if np.isscalar(target) else [])
    )
    if table.rows == 0:
        raise DataError(f"{table.name} has no rows to learn from.")
    answers_name, answers = _named_column(table, target, "target")
    weight_name, given = (
        (None, None) if sample_weight is None else _named_column(table, sample_weight, "weight")
    )
    # A target given as a series of the same frame is no feature either.
    taken = [answers_name, weight_name if np.isscalar(sample_weight) else None]
    selection = Selection(table, derive or {}, answers_name)
    cut_dates = [*cut_dates, *selection.dates_among(ordered, ignore)]
    columns, notes = selection.offered(features, ignore, cut_dates, taken), selection.left_out
    for name in _unproven(columns, answers, task) if features is None else ():
        notes.append(left_out_note(name, columns.pop(name)))
    _check_columns(columns, table, notes)

    weights = None if given is None else _checked_weights(given)
    if stands_for is not None:
        weights = stands_for if weights is None else weights * stands_for
    excluded = {"the target is missing": answers.missing}
    if weights is not None:
        excluded["the weight is zero"] = weights == 0
    if drop_incomplete:
        excluded["a value is missing"] = np.any([column.missing for column in columns.values()], axis=0)
    kept = kept_rows(table, excluded, notes)
    usable, stand_ins = Table(columns, table.rows, table.name), selection.stand_ins(columns)
    usable = stand_ins.plain_table(usable) if stand_ins else usable
    if not kept.all():
        usable, answers, stand_ins = usable.take(kept), answers.take(kept), stand_ins and stand_ins.take(kept)
        weights = None if weights is None else weights[kept]

    goal, outcomes = _outcomes(answers_name or target_name, answers, task)
    factors = None if class_weight is None else class_factors(goal, outcomes, weights, class_weight)
    if factors is not None:
        weights = factors[outcomes.astype(np.intp)] * (1 if weights is None else weights)
        _check_magnitude(weights, "The weights times the class weights")
    tell(selection.remarks, warnings=notes)
    notes += selection.remarks
    if given is not None:
        notes.append("Class counts, percentages, probabilities and means are weighted by the sample weights.")
    tidy = {name: with_seen_levels(column) for name, column in usable.columns.items()}
    above = FirstRules.on(first, table, goal).take(kept) if first else None
    training = Training(replace(usable, columns=tidy), goal, outcomes, weights, tuple(notes), factors)
    if above:
        above.check_names(stand_ins.features if stand_ins else training.features)
    return replace(training, first=above, stand_ins=stand_ins)


def is_in_database(data: Any, sample_rows: int | None) -> bool:
    if sample_rows is not None and not isinstance(data, RemoteTable):
        raise OptionError("sample_rows is for a table in a database. A file or a frame is learnt from whole.")
    return isinstance(data, RemoteTable)


def class_factors(
    target: Target, outcomes: Floats, weights: Floats | None, class_weight: str | Mapping[Any, float]
) -> Floats:
    if not target.classes:
        raise OptionError("Class weights need classes. For regression, use sample weights.")
    positions = outcomes.astype(np.intp)
    factors = np.ones(len(target.classes))
    if isinstance(class_weight, str):
        choose("class_weight", class_weight, ["balanced"])
        totals = np.bincount(positions, weights, len(factors))
        factors = totals.sum() / (len(totals) * np.where(totals > 0, totals, 1))
    else:
        for label, factor in class_weight.items():
            if not _LEAST_MAGNITUDE <= factor <= _LARGEST_MAGNITUDE:
                raise OptionError(
                    f"The weight of class {label!r} must be a number above zero, from 1e-60 to 1e60."
                )
            factors[target.index_of(label)] = factor
        if factors.max() > _WIDEST_CLASS_RATIO * factors.min():
            raise OptionError(
                "One class would count for nothing beside another. Keep the weights within a factor of 1e9."
            )
    return factors


def shape_of(values: Any) -> tuple[int, ...]:
    """`np.shape`, which for a ragged list gives -1 as the second length instead of failing."""
    try:
        return np.shape(values)
    except ValueError:
        return (len(values), -1)


def _named_column(table: Table, source: Any, role: str) -> tuple[str | None, Column]:
    if source is None:
        raise OptionError("Say what to predict: give `target`, a column's name or one value per row.")
    if np.isscalar(source):
        name = column_name(table, str(source))
        if problem := table.columns[name].problem:
            raise DataError(problem)
        return name, table.columns[name]
    if shape_of(source) == (table.rows, 1):
        source = source.iloc[:, 0] if isinstance(source, pd.DataFrame) else np.ravel(source)
    if shape_of(source) != (table.rows,):
        raise DataError(
            f"The {role} has shape {shape_of(source)}, but needs one value for each of {table.rows} rows."
        )
    label = getattr(source, "name", None)
    return label if isinstance(label, str) and label else None, to_column(source)


def _unproven(columns: dict[str, Column], answers: Column, task: str | None) -> list[str]:
    """The near-unique columns that say nothing of the target."""
    suspects = [name for name, column in columns.items() if is_near_unique(column)]
    known = np.isfinite(answers.values) & ~answers.missing if suspects else None
    if known is None or not known.any():
        return suspects
    answers = answers.take(known)
    classifies = (task or _inferred_task(answers, _is_whole(answers))) == "classification"
    rows = {name: column.take(known) for name, column in columns.items()}
    return unproven(suspects, rows, answers.values.astype(np.float64), classifies)


def _check_columns(columns: dict[str, Column], table: Table, notes: list[str]) -> None:
    if not columns:
        raise DataError(" ".join([f"{table.name} has no column to learn from.", *notes]))
    for name, column in columns.items():
        if len(column.levels) > MAX_CATEGORIES:
            raise DataError(
                f"Column {name!r} is past the limit of {MAX_CATEGORIES:,} categories. Ignore or group it."
            )
        if column.categorical and not column.kind.is_temporal and (np.abs(column.values) >= 2**53).any():
            raise DataError(f"Column {name!r} has categories too large to tell apart. Give them as text.")


def _checked_weights(column: Column) -> Floats:
    if column.kind is Kind.TEXT or column.kind.is_temporal or column.unusable:
        raise DataError("Sample weights must be numbers.")
    bad = np.flatnonzero(~((column.values >= 0) & np.isfinite(column.values)))
    if len(bad):
        raise DataError(
            f"Row {bad[0] + 1} has the weight {column.value(bad[0])}: weights are numbers, zero or more."
        )
    _check_magnitude(column.values, "The weights")
    return column.values


def _check_magnitude(values: Floats, title: str) -> None:
    """Gains are squares of weighted sums, which must neither overflow nor vanish."""
    largest = np.abs(values).max()
    if largest and not _LEAST_MAGNITUDE <= largest <= _LARGEST_MAGNITUDE:
        raise DataError(f"{title}: the largest value is {largest:g}. Rescale them to between 1e-60 and 1e60.")


def kept_rows(table: Table, excluded: dict[str, Flags], notes: list[str]) -> Flags:
    kept = np.ones(table.rows, bool)
    for reason, flags in excluded.items():
        if count := int(np.count_nonzero(kept & flags)):
            notes.append(f"Left out {counted(count, 'row')} where {reason}.")
            kept &= ~flags
    if not kept.any():
        raise DataError(" ".join([f"{table.name} has no row to learn from.", *notes]))
    return kept


def _outcomes(name: str | None, column: Column, task: str | None) -> tuple[Target, Floats]:
    title = "The target" if name is None else f"The target {name!r}"
    if column.unusable or column.kind.is_temporal:
        raise DataError(f"{title} cannot be learnt: {column.unusable or 'it holds dates'}.")
    if column.kind is Kind.NUMBER and not np.isfinite(column.values).all():
        raise DataError(f"{title} holds an infinite value. Correct or remove that row.")
    whole = _is_whole(column)
    chosen = _inferred_task(column, whole) if task is None else choose("task", task, TASKS)
    how = "" if task else " (inferred; --task overrides)"
    if chosen == "regression":
        if column.kind is Kind.TEXT:
            raise OptionError(f"{title} holds text, such as {column.value(0)!r}. Use --task classification.")
        _check_magnitude(column.values, title)
        log.info(f"Task: regression{how}.")
        return Target(name), column.values
    if not whole:
        raise OptionError(f"{title} holds fractions, which cannot be classes. Use --task regression.")
    classes: list[Label]
    if column.kind is Kind.TEXT:
        column = with_seen_levels(replace(column, ordered=False))
        classes, positions = list(column.levels), column.values
    else:
        positions, distinct = pd.factorize(column.values, sort=True)
        classes = [bool(value) if column.kind is Kind.BOOLEAN else int(value) for value in distinct]
        if np.abs(distinct).max() >= 2**53:
            raise DataError(f"{title} holds integers too large to tell apart. Give them as text.")
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"{title} has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}. Check --target."
        )
    log.info(f"Task: classification with {len(classes)} class{'' if len(classes) == 1 else 'es'}{how}.")
    return Target(name, tuple(classes)), positions.astype(np.float64)


def _is_whole(column: Column) -> bool:
    return column.kind is not Kind.NUMBER or bool((column.values == np.rint(column.values)).all())


def _inferred_task(column: Column, whole: bool) -> str:
    if column.kind is not Kind.NUMBER or not whole:
        return "classification" if whole else "regression"
    most = max(2, min(MOST_INTEGER_CLASSES, len(column.values) // 2))
    few = (
        float(column.values.max()) - float(column.values.min()) < most
        or len(pd.unique(column.values)) <= most
    )
    return "classification" if few or column.categorical else "regression"
