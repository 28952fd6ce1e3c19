"""Expressions in the words of the rule language."""

from collections.abc import Mapping

from treerules.language.literals import write_name, write_value
from treerules.model.bounds import number_text
from treerules.model.dates import instant_text
from treerules.model.derived import kind_of
from treerules.model.expressions import Expression
from treerules.model.patterns import Pattern
from treerules.model.schema import Feature, Kind

# The sign of each operator, and how tightly it binds.
_INFIX = {
    "add": ("+", 1),
    "subtract": ("-", 1),
    "days": ("-", 1),
    "multiply": ("*", 2),
    "quotient": ("/", 2),
}
_COMPARISONS = {"less": ("<", ">="), "equal": ("=", "!="), "like": ("like", "not like")}
_TIGHTEST = 3


def inline_feature(expression: Expression, schema: Mapping[str, Feature]) -> Feature:
    """The feature for an expression that has no `let`. It is named by its own words."""
    name = write_expression(expression, schema)
    return Feature(name, kind_of(expression, schema), expression=expression, inline=True)


def write_feature(feature: Feature) -> str:
    """Its name as the subject of a test."""
    if not feature.inline:
        return write_name(feature.name)
    return f"({feature.name})" if is_comparison(feature) else feature.name


def is_comparison(feature: Feature) -> bool:
    return feature.expression is not None and feature.expression.operator in _COMPARISONS


def write_expression(expression: Expression, schema: Mapping[str, Feature], negated: bool = False) -> str:
    """With `negated`, a comparison is written as its opposite."""
    name, detail = expression.operator, expression.detail
    if name == "input":
        return write_name(detail)
    if name == "instant":
        return instant_text(detail)
    if name == "constant":
        return number_text(detail) if isinstance(detail, float) else write_value(detail)
    operands = expression.operands
    texts = [write_expression(part, schema) for part in operands]

    def operand(index: int, tightness: int) -> str:
        own = _INFIX.get(operands[index].operator, ("", _TIGHTEST))[1]
        return f"({texts[index]})" if own < tightness else texts[index]

    if name in _INFIX:
        sign, tightness = _INFIX[name]
        return f"{operand(0, tightness)} {sign} {operand(1, tightness + 1)}"
    if name in _COMPARISONS:
        return f"{texts[0]} {_COMPARISONS[name][negated]} {write_pattern(detail) if detail else texts[1]}"
    if name == "negate":
        return f"-{operand(0, _TIGHTEST)}"
    if name == "date" and operands[0].operator == "input" and schema[operands[0].detail].kind is Kind.DATE:
        return texts[0]
    return f"{name}({', '.join(texts)})"


def write_pattern(pattern: Pattern) -> str:
    if not any("%" in segment or "_" in segment for segment in pattern.segments):
        return write_value(pattern.spelt("%", "_", str))
    text = pattern.spelt("%", "_", lambda character: "!" * (character in "%_!") + character)
    return f'{write_value(text)} escape "!"'
