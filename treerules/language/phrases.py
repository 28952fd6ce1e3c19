"""Conditions and outcomes in the words of the rule language."""

from collections.abc import Mapping, Sequence

from treerules.compile.comparisons import Between, Compare, Comparison, In, alternatives
from treerules.language.literals import write_name, write_value
from treerules.model.bounds import number_text
from treerules.model.conditions import Condition, Surrogates
from treerules.model.schema import Feature


def write_conditions(conditions: Sequence[Condition], schema: Mapping[str, Feature]) -> list[str]:
    """The parts of a rule, to be joined by `and`."""
    return [write_condition(condition, schema, alone=len(conditions) == 1) for condition in conditions]


def write_condition(condition: Condition, schema: Mapping[str, Feature], alone: bool = True) -> str:
    """One condition. Unless it stands `alone`, any `or` in it is put in parentheses."""
    if isinstance(condition, Surrogates):
        tests = " otherwise ".join(write_condition(test, schema, alone=False) for test in condition.tests)
        return f"({tests}{' or missing' if condition.missing else ''})"
    name = write_name(condition.feature)
    choices = [_written(choice, name) for choice in alternatives(condition, schema[condition.feature].kind)]
    if not choices:
        return f"{name} is missing" if condition.missing else f"{name} in {{}}"
    text = " or ".join([*choices, "missing"] if condition.missing else choices)
    return f"({text})" if len(choices) > 1 or (condition.missing and not alone) else text


def _written(test: Comparison, name: str) -> str:
    if isinstance(test, Compare):
        return f"{name} {test.operator} {number_text(test.value)}"
    if isinstance(test, In):
        values = [number_text(v) if isinstance(v, float) else write_value(v) for v in test.values]
        if len(values) == 1:
            return f"{name} {'!=' if test.negated else '='} {values[0]}"
        return f"{name} {'not in' if test.negated else 'in'} {{{', '.join(values)}}}"
    if isinstance(test, Between):
        return f"{number_text(test.low.value)} {test.low.mirrored} {_written(test.high, name)}"
    return f"{name} is not missing"
