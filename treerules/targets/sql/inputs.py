"""How the comparisons get at each feature: as the value that a client would read from its column, or as
what is computed from such values.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from treerules.model.derived import inputs_of
from treerules.model.known_levels import with_known_levels
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.targets.sql.derived import DerivedPrinter, Value
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.formulas import SqlPrinter
from treerules.targets.sql.names import folded, quoted, valid_name
from treerules.targets.sql.steps import SelectChain, Step
from treerules.util.cell_conventions import FALSE_WORDS, TRUE_WORDS

# In characters, with every name written out wherever it is used.
_MOST_LEFT_TO_THE_PLANNER = 20_000
_MOST_IN_ONE_EXPRESSION = 1_000_000
_MOST_REPEATED_INLINE = 400


def bound_inputs(
    rules: RuleSet, columns: Mapping[str, str], steps: SelectChain
) -> tuple[dict[str, Value], list[str]]:
    """For a bare expression: each feature's operand, and the definitions of those that are names."""
    dialect, computed_from, schema = steps.dialect, _computed_from(rules), with_known_levels(rules)
    operands, definitions = {}, []
    for feature, column in columns.items():
        value = _reading(quoted(column, dialect), schema[feature], dialect, feature in computed_from)
        if dialect.binding and value.kind.is_number:
            # Expressions that share a query give one name the same definition, which is allowed.
            name = quoted(f"tr_number_{column}", dialect)
            definitions.append(f"{value.sql} AS {name}")
            value = value._replace(sql=name)
        operands[feature] = value

    def checked(value: Value, uses: int = 1) -> Value:
        if uses * len(value.sql) > _MOST_IN_ONE_EXPRESSION:
            steps.refuse_inline("a derived feature would be written out too many times")
        if value.depth > dialect.case_depth:
            steps.refuse_inline(f"a derived feature would nest more than {dialect.case_depth} deep")
        return value

    printer, uses = DerivedPrinter(dialect, checked), _uses(rules)
    for own in rules.needed_features:
        if own.expression and own.is_derived:
            operands[own.name] = checked(printer.print(own.expression, operands), max(1, uses[own.name]))
    return operands, definitions


def input_steps(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    prefix: str,
    keep: Sequence[str],
    outputs: Sequence[str],
) -> tuple[dict[str, Value], list[str], list[Step]]:
    """For a query: each feature's operand, the columns that those mention, and the steps that make them."""
    kept, hidden = ({folded(name, dialect): name for name in names} for names in (keep, outputs))
    joined, computed_from = dialect.joins_inputs, _computed_from(rules)
    operands, names, plain, computed = {}, [], [quoted(column, dialect) for column in keep], []
    for index, (feature, column) in enumerate(columns.items(), 1):
        own, key = with_known_levels(rules)[feature], folded(column, dialect)
        is_input = feature in computed_from
        name = quoted(kept.get(key, column), dialect)
        value = _reading(name, own, dialect, is_input)
        is_costly = own.kind is Kind.BOOLEAN or own.kind.is_temporal or own.expression or is_input
        early = dialect.prepares_inputs or is_costly
        sql = value.sql if early else name
        if sql == name and key not in hidden:
            plain.append(name)
        else:
            if joined:
                plain.append(name)
            # In some engines an output hides the column of its name. A kept column must stay as it came.
            if key in hidden or key in kept or joined:
                name = _working_name(f"{prefix}input_{index}", column)
            computed.append((sql, name))
        names.append(name)
        operands[feature] = value._replace(sql=name, depth=0) if early else _reading(name, own, dialect)

    derived = _DerivedSteps(rules, dialect, prefix, [*columns.values(), *keep, *outputs], operands)
    names += (name for step in derived.steps for _, name in step.computed)
    fenced = dialect.has_many_trees or derived.is_large
    first = Step(f"{prefix}inputs", list(dict.fromkeys(plain)), computed, fenced)
    if dialect.lateral and joined and computed:
        steps = [first._replace(computed=[]), Step(f"{prefix}values", [], computed, True)]
    elif dialect.lateral or derived.steps:
        # Later steps read a subquery, so that the table's other columns cannot clash with their names.
        steps = [first if plain or computed else first._replace(computed=[("1", f"{prefix}row")])]
    else:
        steps = [first] if computed else []
    return operands, names, [*steps, *derived.steps]


class _DerivedSteps:
    """Adds the derived features to `operands`. A `let` is a column of the first step that can have it."""

    def __init__(
        self, rules: RuleSet, dialect: Dialect, prefix: str, taken: Sequence[str], operands: dict[str, Value]
    ) -> None:
        self.dialect, self.prefix = dialect, prefix
        self._taken = {folded(name, dialect) for name in taken}
        self._levels: list[list[tuple[str, str]]] = []
        self._names: dict[str, str] = {}
        printer, uses = DerivedPrinter(dialect, self._named), _uses(rules)
        for feature in rules.needed_features:
            if feature.expression and feature.is_derived:
                value = printer.print(feature.expression, operands)
                if not feature.inline:
                    value = self._named(value, feature.name)
                elif (uses[feature.name] - 1) * len(value.sql) > _MOST_REPEATED_INLINE:
                    value = self._named(value)
                operands[feature.name] = value
        # Planners copy an expression to wherever its name is used, which can take exponential time.
        self.is_large = sum(n * operands[name].size for name, n in uses.items()) > _MOST_LEFT_TO_THE_PLANNER
        self.steps = [
            Step(f"{prefix}derived_{number}", [] if dialect.lateral else ["*"], level, self.is_large)
            for number, level in enumerate(self._levels, 1)
        ]

    def _named(self, value: Value, wanted: str = "") -> Value:
        if wanted or value.sql not in self._names:
            dialect, key = self.dialect, folded(wanted, self.dialect)
            if wanted and key not in self._taken and valid_name(wanted, dialect) == wanted:
                name = quoted(wanted, dialect)
            else:
                name = _working_name(f"{self.prefix}value_{sum(map(len, self._levels)) + 1}", wanted)
            self._taken.add(key)
            self._names[value.sql] = name
            if value.step == len(self._levels):
                self._levels.append([])
            self._levels[value.step].append((value.sql, name))
        return Value(
            self._names[value.sql], value.kind, value.may_be_nan, size=value.size + 1, step=value.step + 1
        )


def _reading(column: str, feature: Feature, dialect: Dialect, is_input: bool = False) -> Value:
    """`is_input` says that an expression reads it. A number must then be a double."""
    kind = feature.kind.family
    if kind is Kind.TIMESTAMP:
        sql = dialect.calendar.column.format(column)
        return Value(sql, kind, size=len(sql))
    if kind is Kind.NUMBER and is_input:
        sql = (dialect.double_column or dialect.column).format(column)
        value = Value(sql, kind, dialect.holds_nan, size=len(sql))
        return DerivedPrinter(dialect, lambda part: part).for_comparing(value)
    text = (is_input and dialect.text_column) or dialect.exact_text
    if kind is Kind.TEXT and _is_yes_or_no(feature):
        text = dialect.text_unless_boolean or text
    patterns = {Kind.TEXT: text, Kind.BOOLEAN: dialect.flag_column, Kind.ANY: "{0}"}
    sql = patterns.get(kind, dialect.column).format(column)
    if feature.expression:
        sql = SqlPrinter({feature.name: [sql]}, dialect).print([feature.expression])[0][0]
    is_number = kind is Kind.NUMBER
    return Value(sql, kind, is_number and not dialect.has_many_trees, is_number, size=is_input * len(sql))


def _is_yes_or_no(feature: Feature) -> bool:
    """Whether an engine may have loaded this text as BOOLEAN, and would not cast that back to it."""
    words = set(feature.levels or ())
    return {word.lower() for word in words} <= {*TRUE_WORDS, *FALSE_WORDS} and bool(words - {"true", "false"})


def _computed_from(rules: RuleSet) -> set[str]:
    derived = (feature.expression for feature in rules.needed_features if feature.is_derived)
    return {name for expression in derived if expression for name in inputs_of(expression)}


def _uses(rules: RuleSet) -> Counter[str]:
    """How many conditions test each feature. It is empty unless some are derived or dates."""
    uses: Counter[str] = Counter()
    if any(feature.is_derived or feature.kind.is_temporal for feature in rules.used_features):
        for test, count in rules.tests.items():
            uses[test.feature] += count
    return uses


def _working_name(start: str, name: str) -> str:
    return f"{start}_{re.sub('[^A-Za-z0-9]', '_', name)[:40]}" if name else start
