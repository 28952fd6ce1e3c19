"""Reading expressions: from their syntax to the features that compute them."""

import math
import operator
from collections.abc import Mapping

from treerules.language import literals
from treerules.language.expression_writer import inline_feature
from treerules.language.messages import TokenError, at
from treerules.language.syntax import ARITHMETIC, Syntax
from treerules.model.derived import DATE_PARTS, NOUNS, kind_of
from treerules.model.expressions import Expression, call, input_named
from treerules.model.schema import Feature, Kind
from treerules.util.errors import RuleError, suggestion

_OF_ONE_VALUE = ("abs", "date", *DATE_PARTS)
_OF_SEVERAL = ("least", "greatest", "coalesce")
_FOLDED = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "quotient": operator.truediv,
}
_WORDS_FOR_MISSING = ("null", "none", "nan", "na", "missing")


class ExpressionReader:
    def __init__(self, columns: Mapping[str, Feature]) -> None:
        self.columns = columns
        self.named: dict[str, Feature] = {}
        """Each `let`, and each column that has been mentioned."""
        self.inline: dict[str, Feature] = {}

    def features(self) -> tuple[Feature, ...]:
        return *{**self.columns, **self.named}.values(), *self.inline.values()

    def add_let(self, name: Syntax, kind: Kind | None, value: Syntax, reason: str | None) -> None:
        if name.name in self.columns or name.name in self.named:
            raise TokenError(
                name.token,
                "This name is taken, by a column or an earlier use. Choose another, or move it up.",
            )
        expression = self.expression(value)
        own = kind_of(expression, self.named)
        if kind and kind.family is not own.family:
            raise TokenError(name.token, f"The expression gives {NOUNS[own.family]}, so it is no {kind}.")
        self.named[name.name] = Feature(name.name, kind or own, expression=expression, reason=reason)

    def feature(self, expression: Expression, node: Syntax) -> Feature:
        """The feature that a test on an expression reads."""
        inner = expression.operands[0] if expression.operator == "date" else expression
        if inner.operator == "input" and expression == self._value(self.named[inner.detail]):
            return self.named[inner.detail]
        with at(node.token):
            feature = inline_feature(expression, self.named)
        if feature.name in self.columns or feature.name in self.named:
            raise TokenError(node.token, "A column has this expression as its name. Name it with `let`.")
        return self.inline.setdefault(feature.name, feature)

    def expression(self, node: Syntax) -> Expression:
        if node.form == "group":
            return self.expression(node.parts[0])
        if node.form == "name":
            return self._value(self._named(node))
        if not node.layout:
            return literal(node)
        name = self._function(node) if node.form == "call" else node.form
        if node.form != "call" and name not in ("negate", *ARITHMETIC.values()):
            raise TokenError(node.token, "A value belongs here, and this is a test. Write it in the rule.")
        operands = self.alike([self.expression(part) for part in node.parts], node)
        if name == "negate" and operands[0].operator == "constant" and type(operands[0].detail) is float:
            return Expression("constant", (), -operands[0].detail + 0.0)
        if name == "subtract" and all(kind_of(part, self.named).is_temporal for part in operands):
            name = "days"
        with at(node.token):
            if any(part.operator == "constant" and part.detail in (math.inf, -math.inf) for part in operands):
                raise RuleError("A number in an expression must be finite.")
            kind_of(result := call(name, *operands), self.named)
        return result

    def alike(self, values: list[Expression], node: Syntax) -> list[Expression]:
        """The values, with quoted text read as a date if one of them is a date, as in SQL."""
        if not any(kind_of(value, self.named).is_temporal for value in values):
            return values
        with at(node.token):
            return [
                Expression("instant", (), literals.read_date(value.detail))
                if value.operator == "constant" and isinstance(value.detail, str)
                else value
                for value in values
            ]

    def constant(self, expression: Expression) -> Expression | None:
        """The value of an expression that reads no column; None for any other."""
        if expression.operator in ("constant", "instant"):
            return expression
        if expression.operator == "input":
            own = self.named[expression.detail].expression
            return own if own and own.operator in ("constant", "instant") else None
        parts = (
            [self.constant(part) for part in expression.operands] if expression.operator in _FOLDED else []
        )
        numbers = [part.detail for part in parts if part]
        if len(numbers) != 2 or (expression.operator == "quotient" and numbers[1] == 0):
            return None
        value = _FOLDED[expression.operator](*numbers)
        return Expression("constant", (), value) if math.isfinite(value) else None

    def _value(self, feature: Feature) -> Expression:
        value = input_named(feature.name)
        return call("date", value) if feature.kind is Kind.DATE else value

    def _named(self, node: Syntax) -> Feature:
        name = node.name
        if name not in self.named and name in self.columns:
            self.named[name] = self.columns[name]
        if name not in self.named:
            cure = suggestion(name, [*self.columns, *self.named]) or (
                f" To use a new column, add a line `feature {node.token}: ...`. Text needs quotes."
            )
            raise TokenError(node.token, f"No feature is named {name!r}.{cure}")
        return self.named[name]

    def _function(self, node: Syntax) -> str:
        name, known = node.token.lower(), (*_OF_ONE_VALUE, *_OF_SEVERAL)
        if name not in known:
            raise TokenError(
                node.token,
                f"The functions are {', '.join(known)}. "
                "A column name with spaces or symbols goes in backticks, as in `loan amount`.",
            )
        if (len(node.parts) == 1) != (name in _OF_ONE_VALUE):
            raise TokenError(
                node.token, f"{name} takes {'one value' if name in _OF_ONE_VALUE else 'two or more values'}."
            )
        return name


def literal(node: Syntax) -> Expression:
    with at(node.token):
        if node.form == "DATE":
            return Expression("instant", (), literals.read_date(node.token))
        value = float(node.token) + 0.0 if node.form == "NUMBER" else literals.read_value(node.token)
    return Expression("constant", (), value)


def refuse_word_for_missing(node: Syntax) -> None:
    if node.form == "name" and node.token.lower() in _WORDS_FOR_MISSING:
        raise TokenError(
            node.token, "Test for a missing value with `is missing`. A column of this name goes in backticks."
        )
