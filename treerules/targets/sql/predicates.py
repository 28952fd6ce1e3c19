"""Conditions as SQL that is true when they hold, and false or NULL when they do not.

NOT is never put around a condition: the opposite of a condition is spelt afresh, so that three-valued
logic cannot leak in.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from treerules.compile.comparisons import And, Between, Compare, Comparison, In, IsMissing, Or, comparison
from treerules.model.conditions import Condition, Ranges, simple_parts
from treerules.model.schema import Feature, Kind
from treerules.targets.sql.derived import Value
from treerules.targets.sql.dialect import Dialect

_LONGEST_RUN = 100  # of AND or OR; engines limit the height of an expression
_LONGEST_PLAIN_IN = 4
_EXACT_INTEGERS = 2.0**53
# SQL has no portable literal for infinity, and the largest finite number serves as well.
_WITHOUT_INFINITY = {
    ("<=", -math.inf): ("<", -sys.float_info.max),
    (">", -math.inf): (">=", -sys.float_info.max),
    ("<", math.inf): ("<=", sys.float_info.max),
    (">=", math.inf): (">", sys.float_info.max),
}


class Predicate(NamedTuple):
    sql: str
    operator: str = ""
    """The outermost AND or OR, if there is one."""
    comparisons: int = 1


def joined(operator: str, predicates: Iterable[Predicate]) -> Predicate:
    parts = list(predicates)
    if len(parts) == 1:
        return parts[0]
    texts = [f"({part.sql})" if part.operator not in ("", operator) else part.sql for part in parts]
    between = f" {operator} "
    while len(texts) > _LONGEST_RUN:
        texts = [f"({between.join(texts[i : i + _LONGEST_RUN])})" for i in range(0, len(texts), _LONGEST_RUN)]
    return Predicate(between.join(texts), operator, sum(part.comparisons for part in parts))


class Predicates:
    def __init__(self, dialect: Dialect, schema: Mapping[str, Feature], values: Mapping[str, Value]):
        self.dialect, self.schema, self.values = dialect, schema, values
        self.operands = {name: value.sql for name, value in values.items()}
        self._spelt, self._missing = cache(self._spell), cache(self._tests_for_missing)
        self._counts: dict[tuple[str, bool, bool, bool], tuple[int, int]] = {}

    def passing(self, test: Sequence[Condition], present: frozenset[str] = frozenset()) -> Predicate:
        """All the conditions hold, for rows in which the `present` features are not missing."""
        return joined("AND", [self._condition(condition, present) for condition in test])

    def failing(self, test: Sequence[Condition], present: frozenset[str] = frozenset()) -> Predicate:
        return joined("OR", [self._condition(condition.negated(), present) for condition in test])

    def comparisons(self, test: Sequence[Condition], present: frozenset[str]) -> tuple[int, int]:
        """How many `passing` and `failing` make. One threshold takes as many as another, unspelt."""
        only, shape = test[0], None
        if len(test) == 1 and isinstance(only, Ranges) and len(only.cuts) == 1:
            shape = only.feature, only.starts, only.missing, only.feature in present
            if shape in self._counts:
                return self._counts[shape]
        counts = self.passing(test, present).comparisons, self.failing(test, present).comparisons
        if shape:
            self._counts[shape] = counts
        return counts

    def missing(self, feature: str) -> Predicate:
        return joined("OR", self._missing(feature))

    def _condition(self, condition: Condition, present: frozenset[str]) -> Predicate:
        if isinstance(condition, Ranges):
            return self._spelt(condition, present & {condition.feature})
        return self._spelt(
            condition, present.intersection(test.feature for test in simple_parts([condition]))
        )

    def _spell(self, condition: Condition, present: frozenset[str]) -> Predicate:
        return self._predicate(comparison(condition, self.schema, list_numbers=False), present)

    def _predicate(self, test: Comparison, present: frozenset[str], nan_may_pass: bool = False) -> Predicate:
        dialect = self.dialect
        match test:
            case Compare(feature, operator, value):
                operator, value = _WITHOUT_INFINITY.get((operator, value), (operator, value))
                nan_passes = operator[0] == ">" and dialect.not_nan and self.values[feature].may_be_nan
                if nan_passes and not nan_may_pass and feature not in present:
                    return self._without_nan(feature, operator, value)
                return self._compare(feature, operator, value)
            case Or((*others, IsMissing(feature, False))) if all(
                isinstance(other, Compare | Between | In) and _feature_of(other) == feature
                for other in others
            ):
                # Where NaN passes the last comparison as if it were large, it needs no test of its own.
                passes = (
                    dialect.not_nan and isinstance(last := others[-1], Compare) and last.operator[0] == ">"
                )
                missing = [] if feature in present else self._missing(feature)[: 1 if passes else 2]
                return joined("OR", [*(self._predicate(other, present, True) for other in others), *missing])
            case IsMissing(feature, negated) if feature in present:
                return Predicate(f"1 = {int(negated)}")
            case IsMissing(feature, negated):
                return self._present(feature) if negated else self.missing(feature)
            case In(feature, (bool() as flag,)):
                return Predicate(dialect.flags[flag].format(self.operands[feature]))
            case In(feature, values, negated):
                return membership(self.operands[feature], values, dialect, negated)
            case Between(low, high) if (only := self._only_value(low, high)) is not None:
                return self._compare(low.feature, "=", only)
            case Between():
                return joined("AND", (self._predicate(side, present, True) for side in test))
        parts = [self._predicate(part, present) for part in test.parts]
        holds_if_empty = isinstance(test, And)
        return joined("AND" if holds_if_empty else "OR", parts or [Predicate(f"1 = {int(holds_if_empty)}")])

    def _only_value(self, low: Compare, high: Compare) -> float | None:
        first, last = low.value, high.value
        if self.values[low.feature].kind is Kind.TRUNCATED and max(-first, last) < _EXACT_INTEGERS:
            first = math.floor(first) + 1 if low.operator == ">" else math.ceil(first)
            last = math.ceil(last) - 1 if high.operator == "<" else math.floor(last)
        return float(first) if first == last and math.isfinite(first) else None

    def _compare(self, feature: str, operator: str, value: float) -> Predicate:
        dialect, operand, own = self.dialect, self.operands[feature], self.values[feature]
        if own.kind is Kind.TIMESTAMP:
            return Predicate(f"{operand} {operator} {dialect.calendar.instant(value)}")
        if own.kind is Kind.TRUNCATED and value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return Predicate(f"{operand} {operator} {int(value)}")
        if not own.is_stored:
            return Predicate(f"{operand} {operator} {dialect.number(value)}")
        if dialect.compare and (special := dialect.compare(operand, operator, value)):
            return Predicate(special)
        if abs(value) >= _EXACT_INTEGERS:  # some engines compare a BIGINT without rounding it
            operand = dialect.as_double.format(operand)
        return Predicate(f"{operand} {operator} {dialect.threshold.format(dialect.number(value))}")

    def _tests_for_missing(self, name: str) -> list[Predicate]:
        """The test for NULL, and then the one for NaN if the column can hold it."""
        nan = self._is_nan(name)
        return [Predicate(f"{self.operands[name]} IS NULL"), *([Predicate(nan)] if nan else [])]

    def _present(self, name: str) -> Predicate:
        not_null, nan = Predicate(f"{self.operands[name]} IS NOT NULL"), self._is_nan(name)
        return joined("AND", [not_null, Predicate(f"NOT ({nan})")]) if nan else not_null

    def _is_nan(self, name: str) -> str | None:
        dialect, operand, kind = self.dialect, self.operands[name], self.schema[name].kind
        if kind is Kind.ANY and dialect.any_is_nan:
            return dialect.any_is_nan.format(operand)
        if self.values[name].may_be_nan and dialect.is_nan:
            return dialect.is_nan.format(operand)
        return None

    def _without_nan(self, feature: str, operator: str, value: float) -> Predicate:
        dialect, operand = self.dialect, self.operands[feature]
        if dialect.at_least_in_ensembles and abs(value) < _EXACT_INTEGERS:
            least = dialect.number(math.nextafter(value, math.inf) if operator == ">" else value)
            return Predicate(
                dialect.at_least_in_ensembles.format(operand, dialect.threshold.format(least)), "AND", 2
            )
        assert dialect.not_nan
        return joined(
            "AND", [self._compare(feature, operator, value), Predicate(dialect.not_nan.format(operand))]
        )


def _feature_of(test: Compare | Between | In) -> str:
    return test.low.feature if isinstance(test, Between) else test.feature


def membership(operand: str, categories: Sequence[str], dialect: Dialect, negated: bool = False) -> Predicate:
    values = list(map(dialect.category or dialect.text, categories))
    if len(values) == 1:
        return Predicate(f"{operand} {'<>' if negated else '='} {values[0]}")
    if len(values) <= _LONGEST_PLAIN_IN or not dialect.position_when_large:
        return Predicate(f"{operand} {'NOT IN' if negated else 'IN'} ({', '.join(values)})")
    position = dialect.position_when_large.format(operand, ", ".join(values))
    if negated:
        return Predicate(f"{operand} IS NOT NULL AND {position} IS NULL", "AND", 2)
    return Predicate(f"{position} > 0")
