"""The part of the translator that takes SQL's arithmetic, and sums of CASEs."""

import math
from functools import partial, reduce
from typing import Any

from sqlglot import exp

from treerules.importers.sql import operations as ops
from treerules.importers.sql.forms import (
    Arm,
    Cases,
    Constant,
    Junction,
    Term,
    Total,
    Unsupported,
    Value,
    is_null,
    leaves,
)
from treerules.importers.sql.functions import FunctionTranslator
from treerules.importers.sql.idioms import recognised, unwrapped
from treerules.importers.sql.operations import Plain, per_arm
from treerules.model.dates import DAY
from treerules.model.schema import Kind


class ArithmeticTranslator(FunctionTranslator):
    def _on_neg(self, node: Any) -> Value:
        return per_arm(ops.negative, [self.value(node.this)])

    def _on_add(self, node: Any) -> Value:
        steps: list[Any] = []
        while isinstance(node, exp.Add | exp.Sub) and not (steps and recognised(node, self.engine)):
            steps.append(node)
            node = node.this
        return reduce(self._added, reversed(steps), self.value(node))

    _on_sub = _on_add

    def _added(self, left: Value, step: Any) -> Value:
        sign, other = "+" if isinstance(step, exp.Add) else "-", unwrapped(step.expression)
        if isinstance(other, exp.Interval):
            return self.plus_days(left, self.days(other.this, other.unit) * (1 if sign == "+" else -1))
        if isinstance(interval := unwrapped(step.this), exp.Interval) and sign == "+":
            return self.plus_days(self.value(other), self.days(interval.this, interval.unit))
        parts = [left, self.value(other)]
        if not all(map(_is_points, parts)) or all(isinstance(part, Constant) for part in parts):
            return self.calculated(sign, *parts)
        parts[1] = parts[1] if sign == "+" else self._scaled(parts[1], Constant(-1))
        earlier, later = (part.parts if isinstance(part, Total) else [part] for part in parts)
        return Total([*earlier, *later])

    def _on_mul(self, node: Any) -> Value:
        values = [self.value(node.this), self.value(node.expression)]
        other, factor = sorted(values, key=lambda value: isinstance(value, Constant))
        if isinstance(other, Total) and isinstance(factor, Constant):
            return self._scaled(other, factor)
        if isinstance(other, Term) and factor == Constant(1.0) and not self.engine.is_export:
            return other._replace(kind=Kind.NUMBER) if ops.is_float(factor) else other  # as in `1.0 * a / b`
        return self.calculated("*", *values)

    def _scaled(self, points: Value, factor: Value) -> Value:
        if isinstance(points, Total):
            return Total([self._scaled(part, factor) for part in points.parts])
        return self.calculated("*", points, factor)

    def calculated(self, sign: str, left: Value, right: Value) -> Value:
        def of_plain(a: Plain, b: Plain) -> Value:
            for constant, other in ((a, b), (b, a)):
                is_decimal = isinstance(constant, Constant) and constant.is_decimal
                if is_decimal and isinstance(other, Term) and not ops.is_float(other):
                    self.assume(
                        "The rules compute in float64. On integer or DECIMAL columns the engine takes "
                        f"{constant.text} as a decimal, so a row exactly on a threshold may differ."
                    )
            return ops.arithmetic(sign, a, b)

        return per_arm(of_plain, [left, right])

    def _on_div(self, node: Any) -> Value:
        divisor = unwrapped(node.expression)
        is_guarded = (
            isinstance(divisor, exp.Nullif) and getattr(self.value(divisor.expression), "value", 1) == 0
        )
        bottom, inner = self.value(divisor.this if is_guarded else divisor), unwrapped(node.this)
        while (found := recognised(inner, self.engine)) and found[0].meaning == "same":
            inner = unwrapped(found[1][0])
        if found and found[0].meaning == "microseconds" and bottom == Constant(DAY):
            moments = [self.typed(operand, Kind.TIMESTAMP) for operand in found[1]]
            return per_arm(lambda a, b: ops.arithmetic("-", a, b)._replace(kind=Kind.NUMBER), moments)  # type: ignore[union-attr]
        return per_arm(partial(self._quotient, node, is_guarded), [self.value(node.this), bottom])

    _on_safedivide = _on_div

    def _quotient(self, node: Any, is_guarded: bool, top: Plain, bottom: Plain) -> Value:
        may_truncate = node.args.get("typed") or not self.engine.name
        if may_truncate and not (ops.is_float(top) or ops.is_float(bottom)):
            where = "here" if self.engine.name else "in some dialects"
            raise Unsupported(
                f"A division of integers drops the fraction {where}, which rules cannot do. "
                "If it should not, write 1.0 * a / b; or give the dialect, or data that shows floats there."
            )
        quotient = self.calculated("/", top, bottom)
        is_safe = is_guarded or isinstance(node, exp.SafeDivide) or not self.engine.divides_by_zero
        if is_safe or (isinstance(bottom, Constant) and bottom.value):
            return quotient
        by_zero = ops.compare("=", bottom, Constant(0))
        arms = [
            Arm(Junction("and", [by_zero, ops.compare(sign, top, Constant(0))]), Constant(result))
            for sign, result in ((">", math.inf), ("<", -math.inf), ("=", math.nan))
        ]
        return Cases(arms, quotient, is_disjoint=True)


def _is_points(value: Value) -> bool:
    """Whether it can be part of a scorecard: every answer that it gives is a constant number, or NULL."""
    return isinstance(value, Total) or all(
        is_null(leaf) or (isinstance(leaf, Constant) and type(leaf.value) in (int, float))
        for leaf in leaves(value)
    )
