"""Values, names and conditions as Python expressions.

In the generated code a number is a float, NaN if missing. Any other value is None if missing.
"""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from treerules.core.conditions import (
    Condition,
    Fallback,
    Levels,
    Ranges,
    Simple,
    is_always,
    is_never,
    missing_like,
)
from treerules.core.schema import Feature, Kind
from treerules.core.spelling import bound, points
from treerules.language.literals import write_value

_RESERVED = {*keyword.kwlist, *dir(builtins), "row", "math", "struct", "sys", "csv", "json", "l", "I", "O"}
_LONGEST_NAME = 40


def literal(value: Any) -> str:
    if isinstance(value, str):
        return repr(str(value)) if '"' in value else write_value(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    return repr(value).replace("inf", "1e999")


def variable_names(features: Iterable[Feature]) -> dict[str, str]:
    """A distinct identifier for each feature, as close to its name as Python allows."""
    names: dict[str, str] = {}
    taken = set(_RESERVED)
    for feature in features:
        # Old Unicode tables, so that the oldest supported Python knows every letter.
        letters = (
            letter if unicodedata.ucd_3_2_0.category(letter) in ("Ll", "Lu", "Lo", "Nd") else " "
            for letter in unicodedata.normalize("NFKC", feature.name[:_LONGEST_NAME])
        )
        name = unicodedata.normalize("NFKC", "_".join("".join(letters).split()))
        if not name.isidentifier() or re.fullmatch(r"tree_\d+", name):
            name = f"column_{name}" if f"column_{name}".isidentifier() else "column"
        stem, copy = name, 1
        while name in taken:
            name = f"{stem}_" if copy == 1 else f"{stem}_{copy}_"
            copy += 1
        taken.add(name)
        names[feature.name] = name
    return names


class Expressions:
    def __init__(self, schema: Mapping[str, Feature], variables: Mapping[str, str]) -> None:
        self.schema = schema
        self.variables = variables

    def test(self, conditions: Sequence[Condition], holds: bool = True) -> str:
        """Whether all the conditions hold, or with `holds` false whether any fails."""
        if len(conditions) == 1:
            return self._condition(conditions[0] if holds else conditions[0].negated())
        together = " and ".join(_grouped(self._condition(condition)) for condition in conditions)
        return together if holds else f"not ({together})"

    def missing(self, test: Simple) -> str:
        return self._condition(missing_like(test))

    def _condition(self, condition: Condition) -> str:
        if isinstance(condition, Fallback):
            cases = [case for case in condition.cases() if not is_never(case[-1])]
            choices = (self.test([test for test in case if not is_always(test)]) for case in cases)
            return " or ".join(f"({choice})" for choice in choices) or "False"
        name, kind = self.variables[condition.feature], self.schema[condition.feature].kind
        everything = condition.on_present()
        if everything == condition.missing:
            return str(everything)
        if everything is not None and kind.is_number:
            return f"{'not ' * everything}math.isnan({name})"
        if everything is not None:
            return f"{name} is {'not ' * everything}None"
        if isinstance(condition, Levels):
            listed: list[Any] = sorted(condition.values)
            return _membership(
                name, listed + [None] * (condition.missing != condition.excluded), condition.excluded
            )
        if kind is Kind.BOOLEAN:
            return (
                f"{name} is not {condition.starts}"
                if condition.missing
                else f"{name} is {not condition.starts}"
            )
        return _ranges(name, condition)


def _membership(name: str, values: Sequence[Any], excluded: bool) -> str:
    if len(values) == 1:
        return f"{name} {'!=' if excluded else '=='} {literal(values[0])}"
    return f"{name} {'not in' if excluded else 'in'} {{{', '.join(map(literal, values))}}}"


def _ranges(name: str, condition: Ranges) -> str:
    """NaN fails every comparison, so a condition that passes it is written as the opposite, negated."""
    plain = condition.negated() if condition.missing else condition
    if values := points(plain):
        return _membership(name, values, condition.missing)
    if values := points(plain.negated()):
        text = _membership(name, values, not condition.missing)
        return f"{text} or math.isnan({name})" if condition.missing else f"{text} and not math.isnan({name})"
    text = " or ".join(_interval(name, low, high) for low, high in plain.intervals())
    return f"not {_grouped(text)}" if condition.missing else text


def _interval(name: str, low: float | None, high: float | None) -> str:
    text = name
    if high is not None:
        value, at_most = bound(high)
        text = f"{name} {'<=' if at_most else '<'} {literal(value)}"
    if low is not None:
        value, at_most = bound(low)
        if high is None:
            return f"{name} {'>' if at_most else '>='} {literal(value)}"
        text = f"{literal(value)} {'<' if at_most else '<='} {text}"
    return text


def _grouped(expression: str) -> str:
    return f"({expression})" if " or " in expression else expression
