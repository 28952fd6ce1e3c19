"""Conditions and outcomes in the words of the rule language."""

from collections.abc import Iterable, Mapping, Sequence

from treerules.core.conditions import Condition, Fallback, Levels, Ranges, Simple
from treerules.core.schema import Feature, Kind
from treerules.core.spelling import bound, number_text, points
from treerules.language.literals import write_name, write_value


def write_conditions(conditions: Sequence[Condition], schema: Mapping[str, Feature]) -> list[str]:
    """The parts of a rule, to be joined by `and`."""
    return [write_condition(condition, schema, alone=len(conditions) == 1) for condition in conditions]


def write_condition(condition: Condition, schema: Mapping[str, Feature], alone: bool = True) -> str:
    """One condition. Unless it stands `alone`, any `or` in it is put in parentheses."""
    if isinstance(condition, Fallback):
        tests = " otherwise ".join(write_condition(test, schema, alone=False) for test in condition.tests)
        return f"({tests}{' or missing' if condition.missing else ''})"
    name = write_name(condition.feature)
    if condition.on_present() is False:
        return f"{name} is missing" if condition.missing else f"{name} in {{}}"
    choices = _choices(condition, name, schema[condition.feature].kind)
    text = " or ".join([*choices, "missing"] if condition.missing else choices)
    return f"({text})" if len(choices) > 1 or (condition.missing and not alone) else text


def _choices(condition: Simple, name: str, kind: Kind) -> list[str]:
    if condition.on_present():
        return [f"{name} is not missing"]
    if isinstance(condition, Levels):
        return [_membership(name, map(write_value, sorted(condition.values)), condition.excluded)]
    if kind is Kind.BOOLEAN:
        return [f"{name} = {write_value(not condition.starts)}"]
    for excluded, ranges in ((False, condition), (True, condition.negated())):
        if values := points(ranges, kind):
            return [_membership(name, map(number_text, values), excluded)]
    return _intervals(condition, name, kind)


def _membership(name: str, values: Iterable[str], excluded: bool) -> str:
    listed = list(values)
    if len(listed) == 1:
        return f"{name} {'!=' if excluded else '='} {listed[0]}"
    return f"{name} {'not in' if excluded else 'in'} {{{', '.join(listed)}}}"


def _intervals(condition: Ranges, name: str, kind: Kind) -> list[str]:
    written = []
    for low_cut, high_cut in condition.intervals():
        text = name
        if high_cut is not None:
            high = bound(high_cut, kind)
            text = f"{name} {'<=' if high.at_most else '<'} {number_text(high.value)}"
        if low_cut is not None:
            low = bound(low_cut, kind)
            if high_cut is None:
                text = f"{name} {'>' if low.at_most else '>='} {number_text(low.value)}"
            else:
                text = f"{number_text(low.value)} {'<' if low.at_most else '<='} {text}"
        written.append(text)
    return written
