"""How the comparisons get at each feature: as the value that a client would read from its column."""

import re
from collections.abc import Mapping, Sequence

from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.targets.sql.dialects import Dialect
from treerules.targets.sql.formulas import SqlPrinter
from treerules.targets.sql.names import folded, quoted
from treerules.targets.sql.steps import Step


def reading(column: str, feature: Feature, dialect: Dialect) -> str:
    patterns = {Kind.TEXT: dialect.exact_text, Kind.BOOLEAN: dialect.flag_column, Kind.ANY: "{0}"}
    value = patterns.get(feature.kind, dialect.column).format(column)
    if feature.expression is None:
        return value
    return SqlPrinter({feature.name: [value]}, dialect).print([feature.expression])[0][0]


def bound_inputs(
    rules: RuleSet, dialect: Dialect, columns: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """For a bare expression: each feature's operand, and the definitions of those that are names."""
    operands, definitions = {}, []
    for feature, column in columns.items():
        kind = rules.schema[feature].kind
        operands[feature] = sql = reading(quoted(column, dialect), rules.schema[feature], dialect)
        if dialect.binding and kind.is_number:
            # Expressions that share a query give one name the same definition, which is allowed.
            operands[feature] = quoted(f"tr_number_{column}", dialect)
            definitions.append(f"{sql} AS {operands[feature]}")
    return operands, definitions


def input_steps(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    prefix: str,
    keep: Sequence[str],
    outputs: Sequence[str],
) -> tuple[dict[str, str], list[str], list[Step]]:
    """For a query: each feature's operand, the columns that those mention, and the steps that make them."""
    kept, hidden = ({folded(name, dialect): name for name in names} for names in (keep, outputs))
    joined = dialect.joins_inputs
    operands, names, plain, computed = {}, [], [quoted(column, dialect) for column in keep], []
    for index, (feature, column) in enumerate(columns.items(), 1):
        kind, key = rules.schema[feature].kind, folded(column, dialect)
        name = sql = quoted(kept.get(key, column), dialect)
        early = dialect.prepares_inputs or kind is Kind.BOOLEAN or rules.schema[feature].expression
        if early:
            sql = reading(name, rules.schema[feature], dialect)
        if sql == name and key not in hidden:
            plain.append(name)
        else:
            if joined:
                plain.append(name)
            # In some engines an output hides the column of its name. A kept column must stay as it came.
            if key in hidden or key in kept or joined:
                name = f"{prefix}input_{index}_{re.sub('[^A-Za-z0-9]', '_', column)[:40]}"
            computed.append((sql, name))
        names.append(name)
        operands[feature] = name if early else reading(name, rules.schema[feature], dialect)

    first = Step(f"{prefix}inputs", list(dict.fromkeys(plain)), computed, dialect.fences_inputs)
    if not dialect.lateral:
        return operands, names, [first] if computed else []
    # Lateral steps join a subquery, so that the table's other columns cannot clash with their names.
    if joined and computed:
        return operands, names, [first._replace(computed=[]), Step(f"{prefix}values", [], computed)]
    return operands, names, [first if plain or computed else first._replace(computed=[("1", f"{prefix}row")])]
