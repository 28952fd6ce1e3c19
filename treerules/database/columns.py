"""SQL that reads a column of a table in a database as a client would, whatever its type and collation."""

from collections.abc import Mapping

from treerules.database.table import DatabaseTable
from treerules.model.schema import Feature, Kind, Target
from treerules.tables.frames import from_frame
from treerules.tables.targets import UNKNOWN_CLASS, target_feature
from treerules.util.errors import ExportError

_ROWS_THAT_SHOW_TYPES = 200


def require_readable(table: DatabaseTable, features: Mapping[str, Feature]) -> None:
    """Raises what a frame would, if the first rows of each column cannot be read as its feature."""
    if features:
        rows = table.head(_ROWS_THAT_SHOW_TYPES, list(features))
        from_frame(rows, list(features.values()), title=table.title)


def require_dates(table: DatabaseTable, column: str) -> None:
    """Raises an ExportError unless the engine can compute with them. SQLite can with ISO text."""
    if table.kinds[column] is Kind.TIMESTAMP:
        return
    if table.dialect_name == "sqlite":
        cells = table.head(_ROWS_THAT_SHOW_TYPES, [column]).column(0).drop_null().to_pylist()
        if all(isinstance(cell, str) and cell[:4].isdigit() and cell[4:8:3] == "--" for cell in cells):
            return
    raise ExportError(f"{table.dialect.title} does not hold {column!r} as dates.")


def number_sql(table: DatabaseTable, name: str) -> str:
    """A column of numbers or flags as the double that a client reads from it, with NULL for NaN."""
    dialect, column = table.dialect, table.column(name)
    sql = table.quoted(column)
    if table.kinds[column] is Kind.BOOLEAN:
        false, true = (pattern.format(sql) for pattern in dialect.flags)
        return f"CASE WHEN {true} THEN {dialect.number(1.0)} WHEN {false} THEN {dialect.number(0.0)} END"
    double = (dialect.double_column or dialect.column).format(sql)
    return double if table.holds_integers(column) else dialect.without_nan.format(double)


def text_sql(table: DatabaseTable, name: str) -> str:
    """A column of text, such that it groups and compares exactly, whatever its collation."""
    return (table.dialect.text_column or table.dialect.exact_text).format(table.quoted(table.column(name)))


def text_literal(table: DatabaseTable, text: str) -> str:
    """What `text_sql` is compared with."""
    return (table.dialect.category or table.dialect.text)(text)


def text_of(table: DatabaseTable, cell: str | bytes) -> str:
    """The text for which `text_sql` gave this."""
    text = cell if isinstance(cell, str) else cell.decode()
    return text[:-1] if table.dialect_name == "sqlserver" else text


def missing_sql(table: DatabaseTable, name: str) -> str:
    """A test for NULL, and among numbers for NaN."""
    column = table.column(name)
    may_be_nan = table.kinds[column] is Kind.NUMBER and not table.holds_integers(column)
    return f"{number_sql(table, column) if may_be_nan else table.quoted(column)} IS NULL"


def outcome_sql(table: DatabaseTable, target: Target, name: str | None = None) -> str:
    """The true answers as `true_outcomes` gives them, with NULL where they are missing."""
    feature = target_feature(target, name)
    column = table.column(feature.name)
    if table.kinds[column] is not feature.kind:
        require_readable(table, {column: feature})
    if not target.classes:
        return number_sql(table, column)
    if feature.kind is Kind.TEXT:
        value, labels = text_sql(table, column), [text_literal(table, str(c)) for c in target.classes]
        gaps = [text_literal(table, word) for word, meant in feature.spellings.items() if meant is None]
    else:
        value, labels = number_sql(table, column), [table.dialect.number(float(c)) for c in target.classes]
        gaps = []
    arms = [f"WHEN {label} THEN {index}" for index, label in enumerate(labels)]
    arms += (f"WHEN {gap} THEN NULL" for gap in gaps)
    return f"CASE {value} {' '.join(arms)} ELSE CASE WHEN {value} IS NOT NULL THEN {UNKNOWN_CLASS} END END"
