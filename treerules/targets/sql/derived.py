"""Derived features as SQL. `model/derived.py` says what each operator means."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from treerules.model.dates import DAY
from treerules.model.derived import DATE_PARTS
from treerules.model.expressions import Expression, interpret
from treerules.model.schema import Kind
from treerules.targets.sql.dialect import Dialect

_ATOM, _PRODUCT, _SUM = range(3)
_INFIX = {
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "quotient": ("/", _PRODUCT),
}
_LONGEST_REPEATED = 120  # characters


class Value(NamedTuple):
    sql: str
    kind: Kind
    """TRUNCATED stands for one of the engine's integers, and NUMBER for a double unless `is_stored`."""
    may_be_nan: bool = False
    is_stored: bool = False
    """Whether it is a numeric column in the type that the table gives it."""
    binding: int = _ATOM
    depth: int = 0
    """How far its parentheses and CASEs nest."""
    size: int = 0
    """About how long it would be if a planner wrote out every name in it."""
    step: int = 0
    """The step that gives the last of its names; the columns are step 0."""


class DerivedPrinter:
    def __init__(self, dialect: Dialect, set_aside: Callable[[Value], Value]) -> None:
        """`set_aside` names a part that is too deep, or too long to repeat, where the form allows."""
        self.dialect, self.set_aside = dialect, set_aside

    def print(self, expression: Expression, inputs: Mapping[str, Value]) -> Value:
        def apply(part: Expression, operands: list[Value]) -> Value:
            if part.operator == "input":
                return inputs[part.detail]
            if not operands:
                return self._constant(part)
            deepest = self.dialect.case_depth // 2
            return self._applied(part, [self.set_aside(v) if v.depth >= deepest else v for v in operands])

        return self.for_comparing(interpret([expression], apply)[0])

    def for_comparing(self, value: Value) -> Value:
        """Where NaN would pass `>`, making it NULL once is plainer than a test beside each comparison."""
        return self._without_nan(value) if self.dialect.not_nan else value

    def _constant(self, part: Expression) -> Value:
        dialect, constant = self.dialect, part.detail
        if part.operator == "instant":
            return Value(dialect.calendar.instant(constant), Kind.TIMESTAMP)
        if isinstance(constant, bool):
            return Value(dialect.booleans[constant], Kind.BOOLEAN)
        if isinstance(constant, str):
            return Value((dialect.category or dialect.text)(constant), Kind.TEXT)
        sql = dialect.number(constant)
        return Value(f"({sql})" if sql.startswith("-") else sql, Kind.NUMBER)

    def _applied(self, part: Expression, values: list[Value]) -> Value:
        dialect, calendar, operator = self.dialect, self.dialect.calendar, part.operator
        if operator in DATE_PARTS:
            return self._filled(calendar.part_of(operator), values, Kind.TRUNCATED)
        if operator == "date":
            return self._filled(calendar.date, values, Kind.TIMESTAMP)
        if operator == "days":
            between = self._filled(calendar.microseconds, values, Kind.TRUNCATED)._replace(binding=_SUM)
            days = self._infix("quotient", self._double(between), Value(dialect.number(DAY), Kind.NUMBER))
            return days._replace(may_be_nan=False)
        if operator == "like":
            matches = dialect.like(part.detail, dialect.text).replace("{", "{{").replace("}", "}}")
            return self._truth(f"{dialect.matched_text} {matches}", values)
        if operator in ("less", "equal"):
            return self._truth(
                "{0} < {1}" if operator == "less" else "{0} = {1}", [*map(self._without_nan, values)]
            )
        values = list(map(self._double, values))
        if operator == "quotient" and not (
            part.operands[1].operator == "constant" and part.operands[1].detail
        ):
            values[1] = self._filled("NULLIF({0}, 0)", values[1:])
        if operator in _INFIX:
            return self._infix(operator, *values)
        if operator in ("abs", "negate"):
            pattern = "ABS({0})" if operator == "abs" else "(-{0})"
            return self._filled(pattern, [_grouped(values[0]) if operator == "negate" else values[0]])
        return self._chosen(operator, list(map(self._without_nan, values)))

    def _chosen(self, operator: str, values: list[Value]) -> Value:
        dialect, slots = self.dialect, [f"{{{index}}}" for index in range(len(values))]
        function = {"least": dialect.least, "greatest": dialect.greatest, "coalesce": "COALESCE"}[operator]
        pattern = f"{function}({', '.join(slots)})"
        if operator != "coalesce" and dialect.least_skips_null:
            unknown = [slot for slot, value in zip(slots, values, strict=True) if value.size]
            present = " AND ".join(f"{slot} IS NOT NULL" for slot in unknown)
            pattern = f"CASE WHEN {present} THEN {pattern} END" if present else pattern
        return self._filled(pattern, values)

    def _infix(self, operator: str, left: Value, right: Value) -> Value:
        sign, binding = _INFIX[operator]
        sides = [_grouped(left) if left.binding > binding else left]
        sides.append(_grouped(right) if right.binding >= binding else right)
        return self._filled(f"{{0}} {sign} {{1}}", sides)._replace(
            may_be_nan=self.dialect.holds_nan, binding=binding, depth=max(side.depth for side in sides)
        )

    def _truth(self, test: str, values: Sequence[Value]) -> Value:
        return self._filled(self.dialect.truth.replace("{0}", test), values, Kind.BOOLEAN)

    def _double(self, value: Value) -> Value:
        if value.kind is not Kind.TRUNCATED:
            return value
        pattern = self.dialect.integer_as_double or self.dialect.as_double
        return self._filled(pattern, [_grouped(value) if "::" in pattern else value], Kind.NUMBER)

    def _without_nan(self, value: Value) -> Value:
        if not value.may_be_nan:
            return value
        return self._filled(self.dialect.without_nan, [value])._replace(may_be_nan=False)

    def _filled(self, pattern: str, values: Sequence[Value], kind: Kind | None = None) -> Value:
        copies = [pattern.count(f"{{{index}}}") for index in range(len(values))]
        values = [
            self.set_aside(value) if count > 1 and len(value.sql) > _LONGEST_REPEATED else value
            for value, count in zip(values, copies, strict=True)
        ]
        size = sum(count * value.size for value, count in zip(values, copies, strict=True))
        return Value(
            pattern.format(*(value.sql for value in values)),
            kind or values[0].kind,
            any(value.may_be_nan for value in values),
            depth=1 + max(value.depth for value in values),
            size=size + len(pattern),
            step=max(value.step for value in values),
        )


def _grouped(value: Value) -> Value:
    if value.binding == _ATOM:
        return value
    return value._replace(sql=f"({value.sql})", binding=_ATOM, depth=value.depth + 1)
