"""Arithmetic and comparisons on translated values. Constants are folded, and a CASE is taken arm by arm."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, cast

from treerules.importers.sql.forms import (
    ATOM,
    NULL,
    PRODUCT,
    SUM,
    Arm,
    Atom,
    Cases,
    Constant,
    IsTrue,
    Junction,
    Not,
    Term,
    Test,
    Total,
    Unsupported,
    Value,
    is_null,
    leaves,
)
from treerules.language.literals import is_date, read_date
from treerules.model.bounds import MIRRORED, number_text
from treerules.model.dates import to_datetime
from treerules.model.schema import Kind

Plain = Term | Constant
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_COMPARISONS = {
    "<": (operator.lt, ">="),
    "<=": (operator.le, ">"),
    ">": (operator.gt, "<="),
    ">=": (operator.ge, "<"),
    "=": (operator.eq, "<>"),
    "<>": (operator.ne, "="),
}
_MOST_COMBINATIONS = 10_000
_SUM_AS_INPUT = "Rules can give a sum of CASEs, but cannot test it. Choose the sum itself with --column."


def per_arm(function: Callable[..., Value], values: Sequence[Value], strict: bool = True) -> Value:
    """A function of plain values, applied to every arm of any CASE. If `strict`, a NULL makes it NULL."""
    choices = [value for value in values if isinstance(value, Cases)]
    if len(choices) > 1 and math.prod(len(list(leaves(one))) for one in choices) > _MOST_COMBINATIONS:
        raise Unsupported("Too many CASEs meet here. Make some of them columns first.")
    for index, value in enumerate(values):
        if isinstance(value, Total):
            raise Unsupported(_SUM_AS_INPUT)
        if not isinstance(value, Plain):
            return as_cases(value).mapped(
                lambda leaf, at=index: per_arm(function, [*values[:at], leaf, *values[at + 1 :]], strict)  # type: ignore[misc]
            )
    return NULL if strict and any(map(is_null, values)) else function(*values)


def as_cases(value: Test) -> Cases:
    if isinstance(value, Cases):
        return value
    return Cases([Arm(value, Constant(True)), Arm(Not(value), Constant(False))], NULL, is_disjoint=True)


def as_test(value: Value) -> Test:
    if isinstance(value, Cases):
        return value.mapped(as_test)
    if isinstance(value, Total):
        raise Unsupported(_SUM_AS_INPUT)
    if isinstance(value, Term):
        if value.kind in (Kind.NUMBER, Kind.TRUNCATED):
            return compare("<>", value, Constant(0))
        return Atom(value.text, f"not {value.text}", value.text)
    if isinstance(value, Constant) and isinstance(value.value, str | datetime):
        raise Unsupported("This is no test. Compare it with something.")
    return value


def as_moment(value: Value) -> Value:
    """Text that stands where a date is wanted."""
    if isinstance(value, Constant) and isinstance(value.value, str):
        if not is_date(value.value):
            raise Unsupported(f"How {value.text} is read depends on the session. Write it as '2024-01-31'.")
        return Constant(to_datetime(read_date(value.value)))
    return value


def is_temporal(value: Value) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.value, datetime)
    return isinstance(value, Term) and value.kind is not None and value.kind.is_temporal


def is_float(value: Value) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.value, float)
    return isinstance(value, Term) and value.kind is Kind.NUMBER


def is_integer(value: Value) -> bool:
    if isinstance(value, Constant):
        return type(value.value) is int
    return isinstance(value, Term) and value.kind is Kind.TRUNCATED


def call(name: str, *values: Plain, kind: Kind | None = None) -> Term:
    return Term(f"{name}({', '.join(map(_operand, values))})", kind)


def negative(value: Plain) -> Plain:
    if isinstance(value, Term):
        return Term(f"-{_operand(value, ATOM)}", value.kind)
    return replace(value, value=0 - _number(value))


def absolute(value: Plain) -> Plain:
    return call("abs", value, kind=value.kind) if isinstance(value, Term) else Constant(abs(_number(value)))


def shifted(value: Plain, days: float) -> Plain:
    value = as_moment(value)  # type: ignore[assignment]
    if isinstance(value, Term):
        return value._replace(days=value.days + days, kind=value.kind or Kind.TIMESTAMP)
    if not isinstance(value.value, datetime):
        raise Unsupported("Days can be added only to a date.")
    return Constant(value.value + timedelta(days))


def arithmetic(sign: str, left: Plain, right: Plain) -> Plain:
    if sign in "+-" and is_temporal(left) and isinstance(right, Constant) and _is_number(right):
        return shifted(left, right.value * (1 if sign == "+" else -1))  # type: ignore[arg-type,operator]
    if isinstance(left, Constant) and isinstance(right, Constant):
        return _folded(sign, left, right)
    binding = SUM if sign in "+-" else PRODUCT
    kind = Kind.NUMBER if sign == "/" or is_float(left) or is_float(right) else None
    kind = kind or (Kind.TRUNCATED if is_integer(left) and is_integer(right) else None)
    if is_temporal(left) or is_temporal(right):
        whole_days = all(getattr(side, "kind", Kind.DATE) is Kind.DATE for side in (left, right))
        kind = Kind.TRUNCATED if whole_days else None
    return Term(f"{_operand(left, binding)} {sign} {_operand(right, binding - 1)}", kind, binding)


def _folded(sign: str, left: Constant, right: Constant) -> Constant:
    values = _number(left), _number(right)
    if sign == "/" and not right.value:
        return NULL
    if left.is_decimal or right.is_decimal:
        exact = _ARITHMETIC[sign](*(Decimal(repr(value)) for value in values))
        return Constant(float(exact), is_decimal=exact != float(exact))
    return Constant(_ARITHMETIC[sign](*values))


def compare(sign: str, left: Plain, right: Plain, nan_is_greatest: bool = True) -> Test:
    if is_temporal(left) or is_temporal(right):
        left, right = as_moment(left), as_moment(right)  # type: ignore[assignment]
    if isinstance(left, Constant) and isinstance(right, Constant):
        a, b = cast(Any, (left.value, right.value))
        if (_is_number(left) != _is_number(right)) or (isinstance(a, str) and sign in MIRRORED):
            raise Unsupported("Engines differ in how they compare these two values.")
        if nan_is_greatest and (a != a or b != b):
            a, b = a != a, b != b
        return Constant(_COMPARISONS[sign][0](a, b))
    if isinstance(left, Constant):
        return compare(MIRRORED.get(sign, sign), right, left)
    if isinstance(right, Constant) and right.value != right.value:
        raise Unsupported(
            "Rules take NaN for a missing value, and cannot compare it. Divide by NULLIF(x, 0)."
        )
    if left.days and isinstance(right, Constant):
        left, right = left._replace(days=0.0), shifted(right, -left.days)
    elif isinstance(right, Term) and (left.days or right.days):
        difference = arithmetic("-", left._replace(days=0.0), right._replace(days=0.0))
        return compare(sign, difference, Constant(right.days - left.days))
    if left.kind is Kind.BOOLEAN and isinstance(right, Constant) and _is_number(right):
        return per_arm(lambda flag: compare(sign, flag, right), [as_test(left)])  # type: ignore[return-value]
    return Atom(*(f"{left.text} {own} {right.text}" for own in (sign, _COMPARISONS[sign][1])), left.text)  # type: ignore[arg-type,call-arg]


def between(subject: Plain, low: Plain, high: Plain) -> Test:
    are_constants = all(isinstance(end, Constant) and end.value is not None for end in (low, high))
    if isinstance(subject, Term) and are_constants and not subject.days and subject.kind is not Kind.BOOLEAN:
        words = f"between {low.text} and {high.text}"
        return Atom(f"{subject.text} {words}", f"{subject.text} not {words}", subject.text)
    sides = [(">=", low), ("<=", high)]
    return Junction(
        "and",
        [as_test(per_arm(lambda a, b, s=sign: compare(s, a, b), [subject, end])) for sign, end in sides],
    )


def member(subject: Plain, *listed: Plain) -> Test:
    known = [value for value in listed if isinstance(value, Constant) and value.value is not None]
    tests: list[Test] = []
    if isinstance(subject, Term) and known and not subject.days and subject.kind is not Kind.BOOLEAN:
        words = f"in ({', '.join(value.text for value in known)})"
        tests.append(Atom(f"{subject.text} {words}", f"{subject.text} not {words}", subject.text))
        listed = tuple(value for value in listed if isinstance(value, Term) or value.value is None)
    tests += (as_test(per_arm(lambda a, b: compare("=", a, b), [subject, value])) for value in listed)
    return tests[0] if len(tests) == 1 else Junction("or", tests)


def missing(value: Value) -> Test:
    if isinstance(value, Atom | Not | IsTrue | Junction):
        return Junction("and", [Not(IsTrue(value)), Not(IsTrue(Not(value)))])

    def of_plain(plain: Plain) -> Test:
        if isinstance(plain, Constant):
            return Constant(plain.value is None)
        return Atom(f"{plain.text} is null", f"{plain.text} is not null", plain.text, may_be_unknown=False)

    return as_test(per_arm(of_plain, [value], strict=False))


def coalesce(*values: Plain) -> Plain:
    kept = [value for value in values if not is_null(value)]
    kept = kept[: next((i + 1 for i, value in enumerate(kept) if isinstance(value, Constant)), len(kept))]
    if any(map(is_temporal, kept)):
        kept = list(map(as_moment, kept))  # type: ignore[arg-type]
    return call("coalesce", *kept, kind=common_kind(kept)) if len(kept) > 1 else kept[0] if kept else NULL


def extreme(name: str, skips_null: bool, *values: Plain) -> Plain:
    if not skips_null and any(map(is_null, values)):
        return NULL
    first, *others = [value for value in values if not is_null(value)] or [NULL]
    if all(isinstance(value, Constant) for value in (first, *others)):
        sign = "<" if name == "least" else ">"
        return reduce(lambda a, b: b if compare(sign, b, a) == Constant(True) else a, others, first)
    if not skips_null:
        return call(name, first, *others, kind=common_kind(values)) if others else first
    for other in others:
        pair = sorted([first, other], key=lambda value: isinstance(value, Term))
        first = coalesce(call(name, first, other, kind=common_kind(pair)), *pair)
    return first


def common_kind(values: Sequence[Plain]) -> Kind | None:
    kinds = {value.kind for value in values if isinstance(value, Term)}
    if kinds == {Kind.TRUNCATED} and any(map(is_float, values)):
        return Kind.NUMBER
    if any(map(is_temporal, values)) and kinds != {Kind.DATE}:
        return Kind.TIMESTAMP
    return kinds.pop() if len(kinds) == 1 else Kind.NUMBER if Kind.NUMBER in kinds else None


def _is_number(value: Constant) -> bool:
    return isinstance(value.value, int | float)


def _number(constant: Constant) -> float:
    if not isinstance(constant.value, int | float):
        raise Unsupported("Arithmetic takes numbers.")
    return constant.value


def _operand(value: Plain, binding: int = SUM) -> str:
    if isinstance(value, Term) and value.days:
        raise Unsupported(
            f"Rules add days to a date only to compare it. Here {number_text(value.days)} are added."
        )
    if isinstance(value, Constant) and isinstance(value.value, float) and not math.isfinite(value.value):
        raise Unsupported(
            "Here a division by zero gives infinity, which goes on into more. Divide by NULLIF(x, 0)."
        )
    return f"({value.text})" if isinstance(value, Term) and value.binding > binding else value.text
