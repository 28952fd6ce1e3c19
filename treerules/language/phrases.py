"""Conditions and outcomes in the words of the rule language."""

from collections.abc import Iterable, Mapping, Sequence

from treerules.compile.comparisons import Between, Compare, Comparison, In, alternatives
from treerules.language.expression_writer import is_comparison, write_expression, write_feature
from treerules.language.literals import write_name, write_value
from treerules.model.bounds import value_text
from treerules.model.conditions import AnyOf, Condition, Ranges, Surrogates, simple_parts
from treerules.model.derived import inputs_of, kind_of
from treerules.model.schema import Feature
from treerules.model.whole_bounds import as_shown
from treerules.model.wording import wording_of


def write_conditions(conditions: Sequence[Condition], schema: Mapping[str, Feature]) -> list[str]:
    """The parts of a rule, to be joined by `and`."""
    return [write_condition(condition, schema, alone=len(conditions) == 1) for condition in conditions]


def write_condition(condition: Condition, schema: Mapping[str, Feature], alone: bool = True) -> str:
    """One condition. Unless it stands `alone`, any `or` in it is put in parentheses."""
    if wording := wording_of(condition, schema):
        return f"({wording.text})" if wording.has_or and not alone else wording.text
    if isinstance(condition, AnyOf):
        options = (
            [write_condition(part, schema, alone=False) for part in option] for option in condition.options
        )
        text = " or ".join(map(" and ".join, options))
        return text if alone and len(condition.options) > 1 else f"({text})"
    if isinstance(condition, Surrogates):
        tests = " otherwise ".join(write_condition(test, schema, alone=False) for test in condition.tests)
        return f"({tests}{' or missing' if condition.missing else ''})"
    feature = schema[condition.feature]
    name = write_feature(feature)
    if feature.whole and isinstance(condition, Ranges):
        condition = as_shown(condition, feature)
    choices = [_written(choice, feature, schema) for choice in alternatives(condition, feature.kind)]
    if not choices:
        return f"{name} is missing" if condition.missing else f"{name} in {{}}"
    text = " or ".join([*choices, "missing"] if condition.missing else choices)
    return f"({text})" if len(choices) > 1 or (condition.missing and not alone) else text


def write_definition(feature: Feature, schema: Mapping[str, Feature]) -> str:
    """What follows `let`."""
    assert feature.expression
    kind = "" if feature.kind is kind_of(feature.expression, schema) else f": {feature.kind}"
    return f"{write_name(feature.name)}{kind} = {write_expression(feature.expression, schema)}"


def features_behind(conditions: Iterable[Condition], schema: Mapping[str, Feature]) -> list[str]:
    """The features whose values show why conditions hold: each one tested, then its inputs."""
    found: dict[str, None] = {}
    pending = [test.feature for test in simple_parts(conditions)][::-1]
    while pending:
        feature = schema[pending.pop()]
        if feature.name not in found and feature.expression and feature.is_derived:
            pending += reversed(list(inputs_of(feature.expression)))
        if not is_comparison(feature):
            found[feature.name] = None
    return list(found)


def _written(test: Comparison, feature: Feature, schema: Mapping[str, Feature]) -> str:
    name, kind = write_feature(feature), feature.kind
    if isinstance(test, Compare):
        return f"{name} {test.operator} {value_text(test.value, kind)}"
    if isinstance(test, In) and feature.expression and is_comparison(feature):
        return write_expression(feature.expression, schema, negated=not test.values[0])
    if isinstance(test, In):
        values = [value_text(v, kind) if isinstance(v, float) else write_value(v) for v in test.values]
        if len(values) == 1:
            return f"{name} {'!=' if test.negated else '='} {values[0]}"
        return f"{name} {'not in' if test.negated else 'in'} {{{', '.join(values)}}}"
    if isinstance(test, Between):
        return (
            f"{value_text(test.low.value, kind)} {test.low.mirrored} {_written(test.high, feature, schema)}"
        )
    return f"{name} is not missing"
