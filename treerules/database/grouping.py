"""Building the GROUP BY queries from which audits get their totals."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treerules.database.columns import text_literal
from treerules.database.table import DatabaseTable
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.table import Floats, Integers
from treerules.targets.sql.derived import Value
from treerules.targets.sql.export import to_sql
from treerules.targets.sql.inputs import bound_inputs
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.steps import SelectChain
from treerules.util.errors import DataError, ExportError


class Layer(NamedTuple):
    """Some rows, or a SELECT over another layer."""

    source: str
    """What stands after FROM."""
    columns: dict[str, str]
    """What refers to each of its columns."""
    steps: tuple[tuple[str, str, str], ...] = ()
    """Each SELECT on top of the source, in turn: its name, and its text before and after what it reads."""


def layer(name: str, items: Mapping[str, Any], below: Layer | str, ending: str = "") -> Layer:
    """Its columns get new names, since in ClickHouse an alias hides a column."""
    source, _, steps = below if isinstance(below, Layer) else Layer(below, {})
    columns = {key: f"treerules_{name}_{index}" for index, key in enumerate(items)}
    listed = ", ".join(f"{sql} AS {columns[key]}" for key, sql in items.items())
    return Layer(source, columns, (*steps, (f"treerules_{name}", f"SELECT {listed} FROM ", ending)))


def stored_name(table: DatabaseTable, column: str) -> str:
    """The name of a layer's column as it must be given where it will be quoted."""
    return column.upper() if table.dialect.upper_case_tables else column


def with_outputs(
    table: DatabaseTable, rules: RuleSet, name: str, below: Layer, inputs: Mapping[str, str], rule: bool
) -> Layer:
    """The layer's columns, `<name> prediction` and, for one list, `<name> rule`.

    `inputs` gives the layer's column for each feature.
    """
    # The emitter's own names avoid any prefix that the source holds, so stacked layers share none.
    source = f"tr{'_' * len(below.steps)}source"
    stored = {key: stored_name(table, column) for key, column in below.columns.items()}
    columns = {feature: stored[key] for feature, key in inputs.items()}
    select = to_sql(
        rules, table.dialect_name, source=source, columns=columns, keep=list(stored.values()), rule=rule
    )
    before, _, after = select.partition(f"FROM {source}")
    scored = below._replace(steps=(*below.steps, (f"treerules_{name}_scores", f"{before}FROM ", after)))
    outputs = {f"{name} {output}": table.quoted(output) for output in ("prediction", "rule")[: 1 + rule]}
    return layer(name, below.columns | outputs, scored)


def grouped(name: str, rows: Layer, keys: Sequence[str], totals: Mapping[str, str], where: str = "") -> Layer:
    """`totals` is the SQL of each aggregate."""
    by = {key: rows.columns[key] for key in keys}
    ending = f"{where and ' WHERE '}{where} GROUP BY {', '.join(by.values())}"
    return layer(name, by | dict(totals), rows, ending)


def summed(
    table: DatabaseTable, keys: Mapping[str, Any], sums: Mapping[str, Any], below: Layer, ending: str = ""
) -> Layer:
    """For each set of keys, `rows` and the sums."""
    rows = layer("terms", {**keys, **sums}, below, ending)
    totals = {"rows": table.count} | {name: f"SUM({rows.columns[name]})" for name in sums}
    return grouped("sums", rows, list(keys), totals)


class Query:
    """Making one raises an ExportError if the engine could not take it, before anything has run."""

    def __init__(self, table: DatabaseTable, rows: Layer, ending: str = "", limit: int | None = None) -> None:
        self.table, self.names = table, list(rows.columns)
        is_flat = table.dialect_name == "sqlite"  # whose parser takes only a few levels of subqueries
        source, named = rows.source, []
        for name, before, after in rows.steps:
            select = f"(\n{before}{source}{after})"
            named += [f"{name} AS {select}"] * is_flat
            source = name if is_flat else f"{select} AS {name}"
        self.sql = table.limited(f"SELECT {', '.join(rows.columns.values())} FROM {source}{ending}", limit)
        if named:
            self.sql = f"WITH {', '.join(named)} {self.sql}"
            try:
                table.fetch(f"EXPLAIN QUERY PLAN {self.sql}")
            except DataError as error:
                raise ExportError(error) from None
        if table.dialect.max_bytes and len(self.sql.encode()) > table.dialect.max_bytes:
            raise ExportError(f"The query is longer than {table.dialect.title} takes.")

    def fetch(self) -> dict[str, list[Any]]:
        columns = self.table.fetch(self.sql).columns
        return {name: cells.to_pylist() for name, cells in zip(self.names, columns, strict=True)}


def floats(cells: Sequence[Any]) -> Floats:
    """With NaN for NULL."""
    return np.array(cells, float)


def integers(cells: Sequence[Any]) -> Integers:
    return floats(cells).astype(np.intp)


def flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def class_index(table: DatabaseTable, classes: Sequence[Label], prediction: str) -> str:
    """Of a column that the rules' SELECT gives; for a number, 0. The index after the last is for NULL."""
    if not classes:
        return flag(f"{prediction} IS NULL")
    dialect = table.dialect
    if isinstance(classes[0], str):
        prediction = (dialect.text_column or dialect.exact_text).format(prediction)
        labels = [text_literal(table, str(label)) for label in classes]
    else:
        labels = [dialect.booleans[label] if isinstance(label, bool) else str(label) for label in classes]
    arms = " ".join(f"WHEN {label} THEN {index}" for index, label in enumerate(labels))
    return f"CASE {prediction} {arms} ELSE {len(classes)} END"


def predicates_over(table: DatabaseTable, columns: Mapping[str, str], *models: RuleSet) -> Predicates:
    """What spells conditions on the features of some models, which read the columns that `columns` names."""
    dialect, values = table.dialect._replace(binding=None), dict[str, Value]()
    for rules in models:
        own = {feature.name: columns[feature.name] for feature in rules.columns}
        values |= bound_inputs(rules, own, SelectChain(dialect, (), inline=True))[0]
    return Predicates(dialect, {name: f for rules in models for name, f in rules.schema.items()}, values)
