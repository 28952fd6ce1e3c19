"""Conditions as SQL that is true when they hold, and false or NULL when they do not.

NOT is never put around a comparison: the opposite of a condition is spelt afresh, so that three-valued
logic cannot leak in.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from treerules.core.conditions import Condition, Fallback, Levels, Simple
from treerules.core.schema import Feature, Kind
from treerules.core.spelling import Bound, bound
from treerules.emit.sql.dialects import Dialect

_LONGEST_RUN = 100  # of AND or OR; engines limit the height of an expression
_EXACT_INTEGERS = 2.0**53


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
    def __init__(self, dialect: Dialect, schema: Mapping[str, Feature], operands: Mapping[str, str]):
        """`operands` has the SQL for each feature's value, as `inputs.reading` gives it."""
        self.dialect, self.schema, self.operands = dialect, schema, operands
        self._simple = cache(self._spell)

    def passing(self, test: Sequence[Condition], present: frozenset[str] = frozenset()) -> Predicate:
        """All the conditions hold, for rows in which the `present` features are not missing."""
        return joined("AND", (self._condition(condition, present) for condition in test))

    def failing(self, test: Sequence[Condition], present: frozenset[str] = frozenset()) -> Predicate:
        return joined("OR", (self._condition(condition.negated(), present) for condition in test))

    def missing(self, feature: str) -> Predicate:
        return joined("OR", self._missing(feature))

    def _condition(self, condition: Condition, present: frozenset[str]) -> Predicate:
        if isinstance(condition, Fallback):
            return joined("OR", (self.passing(case, present) for case in condition.cases()))
        return self._simple(condition, condition.feature in present)

    def _spell(self, test: Simple, present: bool) -> Predicate:
        name, answer = test.feature, test.on_present()
        if answer is not None and (present or answer == test.missing):
            return Predicate(f"1 = {int(answer)}")
        if answer is not None:
            return self._present(name) if answer else self.missing(name)
        missing = self._missing(name) if test.missing and not present else []
        if isinstance(test, Levels):
            return joined("OR", [self._membership(test), *missing])
        operand = self.operands[name]
        if self.schema[name].kind is Kind.BOOLEAN:
            return joined("OR", [Predicate(self.dialect.flags[not test.starts].format(operand)), *missing])
        stretches = [self._stretch(operand, low, high) for low, high in test.intervals()]
        nan_passes = self.dialect.not_nan and test.holds(math.inf)
        if nan_passes and test.missing:
            missing = missing[:1]
        elif nan_passes and not present:
            stretches[-1] = self._without_nan(operand, stretches[-1], test.cuts[-1])
        return joined("OR", [*stretches, *missing])

    def _membership(self, test: Levels) -> Predicate:
        column = self.operands[test.feature]
        values = list(map(self.dialect.category or self.dialect.text, sorted(test.values)))
        if len(values) == 1:
            return Predicate(f"{column} {'<>' if test.excluded else '='} {values[0]}")
        return Predicate(f"{column} {'NOT IN' if test.excluded else 'IN'} ({', '.join(values)})")

    def _stretch(self, operand: str, low: float | None, high: float | None) -> Predicate:
        if low is not None and math.nextafter(low, math.inf) == high:
            return self._compare(operand, "=", high)
        parts = []
        for cut, operators in ((low, (">=", ">")), (high, ("<", "<="))):
            if cut is not None:
                value, at_most = _finite_bound(cut)
                parts.append(self._compare(operand, operators[at_most], value))
        return joined("AND", parts)

    def _compare(self, operand: str, operator: str, value: float) -> Predicate:
        dialect = self.dialect
        if dialect.compare and (special := dialect.compare(operand, operator, value)):
            return Predicate(special)
        if abs(value) >= _EXACT_INTEGERS:  # some engines compare a BIGINT without rounding it
            operand = dialect.as_double.format(operand)
        return Predicate(f"{operand} {operator} {dialect.threshold.format(dialect.number(value))}")

    def _missing(self, name: str) -> list[Predicate]:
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
        if kind.is_number and dialect.is_nan:
            return dialect.is_nan.format(operand)
        return None

    def _without_nan(self, operand: str, above: Predicate, cut: float) -> Predicate:
        dialect = self.dialect
        if dialect.at_least_in_ensembles and abs(cut) < _EXACT_INTEGERS:
            least = dialect.threshold.format(dialect.number(math.nextafter(cut, math.inf)))
            return Predicate(dialect.at_least_in_ensembles.format(operand, least), "AND", 2)
        assert dialect.not_nan
        return joined("AND", [above, Predicate(dialect.not_nan.format(operand))])


def _finite_bound(cut: float) -> Bound:
    """SQL has no portable literal for infinity, and the largest finite number serves as well."""
    if cut == -math.inf:
        return Bound(-sys.float_info.max, False)
    return Bound(cut, True) if abs(cut) == sys.float_info.max else bound(cut)
