"""SQL for the columns beside those of the rules: the outcome, the amount and the group."""

from treerules.audit.metrics import formulas
from treerules.audit.metrics.outcomes import Outcome
from treerules.database.columns import (
    number_sql,
    outcome_sql,
    require_dates,
    require_readable,
    text_literal,
    text_sql,
)
from treerules.database.table import DatabaseTable
from treerules.database.terms import Sql
from treerules.model.schema import Feature, Kind
from treerules.targets.sql.predicates import Predicates
from treerules.util.errors import ExportError

_DATE_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d"}


def truth_sql(table: DatabaseTable, outcome: Outcome) -> str:
    """NULL where the truth is missing, and negative where it is unknown. `truth_codes` reads it."""
    if outcome.feature is None:
        return "NULLIF(0, 0)"
    name = outcome.feature.name
    if outcome.event is None:
        found = outcome_sql(table, outcome.target, name)
        return found if outcome.target.classes else f"CASE WHEN {found} IS NOT NULL THEN 0 END"
    if _kind(table, name) is Kind.TEXT:
        value = text_sql(table, name)
        arms = [f"WHEN {value} = {text_literal(table, text)} THEN 1" for text in outcome.event_texts]
        arms.append(f"WHEN {value} = {text_literal(table, 'NA')} THEN NULL")
    else:
        value, event = number_sql(table, name), outcome.event_number
        arms = [] if event is None else [f"WHEN {value} = {table.dialect.number(event)} THEN 1"]
    return f"CASE {' '.join(arms)} WHEN {value} IS NOT NULL THEN 0 END"


def truth_codes(outcome: Outcome, cells: list[int | None]) -> list[int]:
    return [outcome.missing if cell is None else outcome.unknown if cell < 0 else int(cell) for cell in cells]


def amount_sql(table: DatabaseTable, feature: Feature, predicates: Predicates) -> str:
    if not feature.is_derived and _kind(table, feature.name) is not Kind.NUMBER:  # for a frame's error
        require_readable(table, {table.column(feature.name): feature})
    return f"COALESCE({_number(table, feature, predicates)}, {table.dialect.number(0.0)})"


def group_sql(
    table: DatabaseTable, feature: Feature, predicates: Predicates, period: str | None
) -> tuple[str, Kind]:
    """And the kind by which `group_value` reads it."""
    dialect, name = table.dialect, feature.name
    kind = _kind(table, name) if feature.kind is Kind.ANY else feature.kind
    if kind is Kind.TEXT:
        return predicates.operands[name] if feature.expression else text_sql(table, name), kind
    if not kind.is_temporal:
        return _number(table, feature, predicates), kind
    if name in predicates.operands and feature.kind.is_temporal:
        instant = predicates.operands[name]
    else:
        require_dates(table, column := table.column(name))
        instant = dialect.calendar.column.format(table.quoted(column))
    as_double = dialect.integer_as_double or dialect.as_double
    year, month, day = (
        Sql(as_double.format(f"({dialect.calendar.part.format(instant, part=part, code=code)})"), dialect)
        for part, code in _DATE_PARTS.items()
    )
    return str(formulas.period_number(Sql, period, year, month, day)), kind


def _number(table: DatabaseTable, feature: Feature, predicates: Predicates) -> str:
    if not feature.is_derived:
        return number_sql(table, feature.name)
    dialect, value = table.dialect, predicates.values[feature.name]
    if value.kind is Kind.BOOLEAN:
        false, true = (pattern.format(f"({value.sql})") for pattern in dialect.flags)
        return f"CASE WHEN {true} THEN 1 WHEN {false} THEN 0 END"
    return dialect.without_nan.format(value.sql) if value.may_be_nan else value.sql


def _kind(table: DatabaseTable, name: str) -> Kind:
    kind = table.kinds[table.column(name)]
    if kind is None:
        raise ExportError(f"The type of {name!r} in {table.dialect.title} is not known.")
    return kind
