"""The shortest comparisons that say what a `Ranges` holds; text, SQL and Python are all spelt from these."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from treerules.model.conditions import Ranges, Simple
from treerules.model.dates import FIRST_INSTANT, instant_text
from treerules.model.schema import Feature, Kind
from treerules.util.errors import RuleError

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
"""The operator when the two sides change places."""

_MOST_LISTED_INTEGERS = 64


class Bound(NamedTuple):
    """A cut, spelt as `x <= value` when `at_most` and as `x < value` when not."""

    value: float
    at_most: bool


def number_text(value: float) -> str:
    """The shortest text that reads back as the same float; a whole number has no point."""
    return repr(float(value)).removesuffix(".0")


def value_text(value: float, kind: Kind) -> str:
    """A number or an instant, as the rule language writes it."""
    return instant_text(value) if kind.is_temporal else number_text(value)


@lru_cache(maxsize=1 << 16)
def bound(cut: float, kind: Kind = Kind.NUMBER) -> Bound:
    """The shorter of the two ways to write a cut: with the last value below it, or the first above."""
    last, first_past = kind.rounded(cut), kind.rounded(math.nextafter(cut, math.inf))
    if last == first_past:
        raise RuleError(f"The cut {cut!r} cannot be written for a {kind} feature; declare it a number.")
    if kind.is_temporal:
        as_last = last >= FIRST_INSTANT and len(instant_text(last)) < len(instant_text(first_past))
        return Bound(last, True) if as_last else Bound(first_past, False)
    last, first_past = _as_written(last, kind), _as_written(first_past, kind)
    if len(repr(first_past)) < len(repr(last)) and kind is not Kind.TRUNCATED:
        return Bound(first_past, False)
    return Bound(last, True)


def points(condition: Ranges, kind: Kind = Kind.NUMBER) -> list[float] | None:
    """The single values that make up the condition; None if it holds a stretch of values."""
    if len(condition.cuts) < 2:
        return None
    values = []
    for low, high in condition.intervals():
        first = -math.inf if low is None else kind.rounded(math.nextafter(low, math.inf))
        last = math.inf if high is None else kind.rounded(high)
        if first == last and not (kind.is_temporal and math.isinf(first)):
            values.append(_as_written(first, kind))
        elif kind is Kind.TRUNCATED and last - first < _MOST_LISTED_INTEGERS and abs(last) < 2**53:
            values.extend(map(float, range(int(first), int(last) + 1)))
        else:
            return None
    return values


def count_comparisons(test: Simple, schema: Mapping[str, Feature]) -> int:
    """How many conditions a reader sees: one per bound, and one for a set or a test for missing."""
    if not isinstance(test, Ranges) or len(test.cuts) < 2:
        return 1
    kind = schema[test.feature].kind
    return 1 if points(test, kind) or points(test.negated(), kind) else len(test.cuts)


def _as_written(value: float, kind: Kind) -> float:
    if kind is Kind.FLOAT32:
        # Six digits always survive float32, and `g` drops the zeros of anything shorter.
        for digits in (6, 7, 8, 9):
            short = float(f"{value:.{digits}g}")
            if kind.rounded(short) == value:
                return short + 0.0
    return value + 0.0
