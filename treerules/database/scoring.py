"""The rules' own SELECT over a table in a database."""

from collections.abc import Mapping

from treerules.compile.outputs import output_names, rule_names
from treerules.database.columns import require_dates, require_readable
from treerules.database.grouping import Layer
from treerules.database.table import DatabaseTable
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.tables.reading import column_names, columns_of, needed_features
from treerules.targets.sql.export import to_sql
from treerules.targets.sql.names import output_columns


def columns_read(table: DatabaseTable, rules: RuleSet) -> dict[str, str]:
    """For each column that the rules read, the table's own spelling of its name."""
    return {feature.name: table.column(feature.name, column_names(rules)) for feature in rules.columns}


def scored_layer(
    table: DatabaseTable,
    rules: RuleSet,
    beside: Mapping[str, str],
    *,
    probabilities: bool = False,
    rule: bool = False,
) -> Layer:
    """The columns whose SQL `beside` gives, and the outputs under the names that `to_sql` has for them.

    An ExportError says that the engine cannot run these rules, and the caller can then stream the rows.
    """
    columns = columns_read(table, rules)
    check_types(table, rules, columns)
    aliases = {name: f"treerules_{index}" for index, name in enumerate(beside)}
    items = [
        *map(table.quoted, columns.values()),
        *(f"{sql} AS {table.quoted(aliases[name])}" for name, sql in beside.items()),
    ]
    select = to_sql(
        rules,
        table.dialect_name,
        source=f"(SELECT {', '.join(items or ['1 AS one'])} FROM {table.source}) AS scored_rows",
        columns=columns,
        keep=list(aliases.values()),
        probabilities=probabilities,
        rule=rule,
    )
    spelt = output_columns(rules, table.dialect)
    names = aliases | {name: spelt.get(name, name) for name in output_names(rules, probabilities, False)}
    return Layer(f"(\n{select}) AS scored", {key: f"scored.{table.quoted(n)}" for key, n in names.items()})


def rule_columns(table: DatabaseTable, rules: RuleSet) -> list[str]:
    """The quoted names of the columns that `rule=True` adds, one for each list."""
    spelt = output_columns(rules, table.dialect)
    return [table.quoted(spelt.get(name, name)) for name in rule_names(rules)]


def check_types(table: DatabaseTable, rules: RuleSet, columns: Mapping[str, str]) -> None:
    """A column of the wrong type gets the error that it would in a frame, and not the engine's or none."""
    doubtful = [
        feature
        for feature in columns_of(needed_features(rules))
        if feature.kind is not Kind.ANY and table.kinds[columns[feature.name]] is not feature.kind.family
    ]
    require_readable(table, {columns[feature.name]: feature for feature in doubtful})
    for feature in doubtful:
        if feature.kind.is_temporal:
            require_dates(table, columns[feature.name])
