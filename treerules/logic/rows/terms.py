"""Features as terms over raw columns. Two that compute the same are one term, whatever their names."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from treerules.model.conditions import Simple, both
from treerules.model.dates import DAY, HOUR, to_datetime
from treerules.model.derived import DATE_PARTS
from treerules.model.expressions import Expression, interpret
from treerules.model.patterns import Pattern
from treerules.model.schema import Feature, Kind

Row = dict[str, Any]
"""Raw cells by column: text, None for missing, and floats for all else."""

OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "quotient": lambda a, b: a / b if b else None,
    "negate": operator.neg,
    "abs": abs,
    "least": min,
    "greatest": max,
    "year": lambda a: float(to_datetime(a).year),
    "month": lambda a: float(to_datetime(a).month),
    "day": lambda a: float(to_datetime(a).day),
    "weekday": lambda a: (a // DAY + 3) % 7 + 1,
    "hour": lambda a: a // HOUR % 24,
    "date": lambda a: a // DAY * DAY,
    "days": lambda a, b: (a - b) / DAY,
    "less": lambda a, b: float(a < b),
    "equal": lambda a, b: float(a == b),
}
_COMMUTATIVE = ("add", "multiply", "equal", "least", "greatest")
_KINDS = {
    **dict.fromkeys(DATE_PARTS, Kind.TRUNCATED),
    **dict.fromkeys(("less", "equal", "like"), Kind.BOOLEAN),
    "date": Kind.DATE,
    "days": Kind.NUMBER,
}


@dataclass(eq=False, repr=False)
class Term:
    """A column, a constant, or an operator on other terms. `Terms` makes each distinct one once."""

    operator: str
    operands: tuple["Term", ...]
    detail: Any
    kind: Kind
    """The kind of its values before any rounding, so never FLOAT32. TRUNCATED is for the parts of a date."""
    index: int
    """Higher than those of its operands."""
    columns: frozenset[str]

    @cached_property
    def steps(self) -> list["Term"]:
        """Itself and all that it is computed from, each after its operands."""
        found, pending = {self}, [self]
        while pending:
            new = set(pending.pop().operands) - found
            found |= new
            pending += new
        return sorted(found, key=lambda term: term.index)

    def value(self, row: Row) -> Any:
        return evaluated(self.steps, row)[self]


Facts = dict[Term, Simple]
"""The values that each of some terms may take. The tests' own feature names mean nothing here."""


class Terms:
    def __init__(self, schema: Mapping[str, Feature]) -> None:
        self.schema = schema
        self._interned: dict[tuple[Any, ...], Term] = {}
        self._named: dict[str, Term] = {}
        for feature in schema.values():
            if feature.expression and feature.is_derived:
                (self._named[feature.name],) = interpret([feature.expression], self._applied)
        self.feeding = frozenset[str]().union(*(term.columns for term in self._named.values()))
        """The columns that some derived feature reads."""

    def named(self, name: str) -> Term:
        if name not in self._named:
            kind = self.schema[name].kind
            self._named[name] = self._term("input", (), name, Kind.NUMBER if kind.is_number else kind)
        return self._named[name]

    def tested(self, name: str) -> Term:
        """What a test on a feature reads. A date's cuts lie between days, so `date(x)` is tested as `x`."""
        term = self.named(name)
        return term.operands[0] if term.operator == "date" and self.schema[name].kind is Kind.DATE else term

    def facts(self, tests: Iterable[Simple]) -> Facts:
        found: Facts = {}
        for test in tests:
            term = self.tested(test.feature)
            found[term] = both(found[term], test) if term in found else test
        return found

    def _applied(self, part: Expression, operands: list[Term]) -> Term:
        name, detail = part.operator, part.detail
        if name == "input":
            return self.named(detail)
        if not operands:
            kind = Kind.TIMESTAMP if name == "instant" else Kind.NUMBER
            kind = (
                Kind.TEXT if isinstance(detail, str) else Kind.BOOLEAN if isinstance(detail, bool) else kind
            )
            return self._term("constant", (), detail if kind is Kind.TEXT else float(detail), kind)
        first = operands[0]
        if name == "date" and first.kind is Kind.DATE:
            return first
        if name == "multiply" and any(
            ones := [own.operator == "constant" and own.detail == 1 for own in operands]
        ):
            return operands[ones[0]]  # SQL writes `1.0 * x` to keep a division from being one of integers
        if name in DATE_PARTS and name != "hour" and first.operator == "date":
            operands = list(first.operands)
        if name in _COMMUTATIVE:
            operands = sorted(operands, key=lambda term: term.index)
        all_dates = all(operand.kind is Kind.DATE for operand in operands)
        kind = _KINDS.get(name, Kind.DATE if all_dates else first.kind.family)
        return self._term(name, tuple(operands), detail, kind)

    def _term(self, name: str, operands: tuple[Term, ...], detail: Any, kind: Kind) -> Term:
        key = name, operands, detail, kind
        if key not in self._interned:
            columns = frozenset([detail] if name == "input" else ()).union(*(o.columns for o in operands))
            self._interned[key] = Term(*key, len(self._interned), columns)
        return self._interned[key]


def steps_of(terms: Iterable[Term]) -> list[Term]:
    return sorted({step for term in terms for step in term.steps}, key=lambda term: term.index)


def evaluated(steps: Iterable[Term], row: Row) -> dict[Term, Any]:
    values: dict[Term, Any] = {}
    for term in steps:
        if not term.operands:
            values[term] = row[term.detail] if term.operator == "input" else term.detail
            continue
        given = [values[operand] for operand in term.operands]
        if term.operator == "coalesce":
            value = next((value for value in given if value is not None), None)
        elif None in given:
            value = None
        elif term.operator == "like":
            value = float(is_like(given[0], term.detail))
        else:
            value = OPERATIONS[term.operator](*given)
        values[term] = value if value == value else None
    return values


def independent_groups(facts: Facts) -> list[Facts]:
    """The facts, divided so that no two groups share a column."""
    leaders: dict[str, str] = {}

    def leader(column: str) -> str:
        while column in leaders:
            column = leaders[column]
        return column

    for term in facts:
        if len(term.columns) > 1:
            first, *others = sorted(set(map(leader, term.columns)))
            leaders |= dict.fromkeys(others, first)
    groups: dict[str | Term, Facts] = {}
    for term, fact in facts.items():
        groups.setdefault(leader(min(term.columns)) if term.columns else term, {})[term] = fact
    return list(groups.values())


def is_like(text: str, pattern: Pattern) -> bool:
    return _compiled(pattern).fullmatch(text) is not None


@lru_cache(maxsize=1 << 12)
def _compiled(pattern: Pattern) -> re.Pattern[str]:
    return re.compile(pattern.regex())
