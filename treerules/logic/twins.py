"""A space of two rows that differ in one column, and how derived features move from one to the other."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from treerules.logic.boxes import BoxSpace
from treerules.logic.rows.relations import between, narrowed_facts, results, stretches
from treerules.logic.rows.terms import Facts, Term
from treerules.logic.space import Box
from treerules.model.conditions import Ranges, Simple, both, either, one_of, simple_parts
from treerules.model.derived import inputs_of, with_inputs
from treerules.model.expressions import Expression, call, input_named, interpret
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature, Kind

Direction = int | None
"""1 if a value never falls as the column rises, -1 if it never rises, 0 if it stays, and None if unknown."""

# How each operand moves the result, where that does not depend on signs.
_SLOPES = {
    **dict.fromkeys(("add", "least", "greatest", "coalesce", "date", "year"), (1, 1)),
    **dict.fromkeys(("subtract", "days"), (1, -1)),
    **dict.fromkeys(("negate", "less"), (-1, 1)),
}


class TwinSpace(BoxSpace):
    """The conditions of some flat rules, and of copies that read twins of all that depends on a column."""

    def __init__(
        self, rules: Sequence[Rule], schema: Mapping[str, Feature], column: str, any_distance: bool
    ) -> None:
        """The rows lie on the two sides of one cut, unless `any_distance` or a derived feature forbids it."""
        low = Block(rules)
        needed = with_inputs((test.feature for test in simple_parts(low.conditions)), list(schema.values()))
        features = {feature.name: feature for feature in (*needed, schema[column])}
        self.twins = _add_twins(features, column)
        self.twin = self.twins[column]
        high = low.with_tests(lambda test: test._replace(feature=self.twins.get(test.feature, test.feature)))
        self.twin_rules, rising = high.rules, list[Simple]()
        if (any_distance and schema[column].kind.has_cuts) or len(self.twins) > 1:
            order = call("less", input_named(column), input_named(self.twin))
            name = _unused(self.twin, features)
            features[name] = Feature(name, Kind.BOOLEAN, expression=order)
            rising.append(one_of(features[name], [True]))
        # Infinity less infinity is missing, so arithmetic keeps its direction only on finite numbers.
        moving = with_inputs(self.twins.values(), list(features.values())) if len(self.twins) > 1 else ()
        numbers = [own.name for own in moving if own.kind.is_number and not own.is_derived]
        finite = between(-sys.float_info.max, sys.float_info.max, missing=True)
        rising += (finite._replace(feature=name) for name in numbers)
        super().__init__([*low.conditions, *high.conditions, *rising], features)
        self.assumes_finite = bool(numbers)
        self.rising = self.box(rising)
        """All pairs of rows in which the twin is higher; empty if the two sides of each cut are enough."""

    def is_possible(self, box: Box) -> bool:
        if not super().is_possible(box):
            return False
        if not self.rising:
            return True
        terms = self.finder.terms
        pairs = [(terms.named(name), terms.named(twin)) for name, twin in self.twins.items()]
        unknown = {term: _anything(term) for pair in pairs for term in pair}
        known = narrowed_facts(unknown | terms.facts(self.simple_tests(box)))
        if known is None:
            return False
        movement = _Movement(known, *pairs[0])
        return all(movement.is_possible(*pair) for pair in pairs)


def _anything(term: Term) -> Simple:
    return one_of(Feature("", term.kind), []).negated()


def _unused(name: str, features: Mapping[str, Feature]) -> str:
    while name in features:
        name += "'"
    return name


def _add_twins(features: dict[str, Feature], column: str) -> dict[str, str]:
    twins: dict[str, str] = {}

    def on_twins(part: Expression, operands: list[Expression]) -> Expression:
        detail = twins.get(part.detail, part.detail) if part.operator == "input" else part.detail
        return Expression(part.operator, tuple(operands), detail)

    for own in list(features.values()):
        expression = own.expression if own.is_derived else None
        if own.name == column or (expression and not twins.keys().isdisjoint(inputs_of(expression))):
            name = twins[own.name] = _unused(own.name, features)
            features[name] = replace(
                own, name=name, expression=expression and interpret([expression], on_twins)[0]
            )
    return twins


class _Movement:
    """What is known of each term as the column rises, given the values left to it and to its twin."""

    def __init__(self, known: Facts, column: Term, twin: Term) -> None:
        self.known, self.column = known, column
        # For a term that reads the column: its twin, its direction, and whether both are missing together.
        self.twins = {column: twin}
        self.directions: dict[Term, Direction] = {column: 1}
        self.steady = {column: True}
        by_parts = {(own.operator, own.detail, own.operands): own for own in known}
        for term in known:
            if term.operands and column.detail in term.columns and twin.detail not in term.columns:
                operands = tuple(self.twins.get(own, own) for own in term.operands)
                in_order = tuple(sorted(operands, key=lambda own: own.index))
                found = (by_parts.get((term.operator, term.detail, own)) for own in (operands, in_order))
                if other := next(filter(None, found), None):
                    self.twins[term] = other
                    self.steady[term] = self._is_steady(term)
                    self.directions[term] = self._direction(term)

    def is_possible(self, term: Term, twin: Term) -> bool:
        low, high = self.known[term], self.known[twin]
        if term not in self.steady or not (isinstance(low, Ranges) and isinstance(high, Ranges)):
            return True
        if (low.missing and high.missing) or (not self.steady[term] and (low.missing or high.missing)):
            return True
        first, second = (list(stretches(own)) for own in (low, high))
        if not (first and second):
            return False
        if self.directions[term] == -1:
            first, second = second, first
        return self.directions[term] is None or first[0][0] <= second[-1][1]

    def _moves(self, term: Term) -> Direction:
        return self.directions.get(term) if self.column.detail in term.columns else 0

    def _present(self, term: Term) -> Simple:
        """The values that it takes in either row."""
        return either(self.known[term], self.known[self.twins.get(term, term)]).or_missing(False)

    def _is_steady(self, term: Term) -> bool:
        if not all(self.steady.get(own, self._moves(own) == 0) for own in term.operands):
            return False
        operands = list(map(self._present, term.operands))
        if term.operator == "quotient" and self.column.detail not in term.operands[1].columns:
            operands[1] = both(operands[1], between(0, 0).negated())  # a zero is one in both rows
        return not results(term, operands).missing

    def _direction(self, term: Term) -> Direction:
        name, operands = term.operator, term.operands
        slopes: Sequence[Direction] = [None] * len(operands)
        if name in _SLOPES and (name != "coalesce" or self.steady[term]):
            slopes = [_SLOPES[name][min(index, 1)] for index in range(len(operands))]
        elif name in ("abs", "multiply"):
            slopes = [self._sign(own) for own in reversed(operands)]
        elif name == "quotient" and (divisor := self._sign(operands[1])):
            dividend = self._sign(operands[0])
            slopes = [divisor, dividend and -dividend]
        return _agreed(
            0 if move == 0 else None if move is None or slope is None else move * slope
            for move, slope in zip(map(self._moves, operands), slopes, strict=True)
        )

    def _sign(self, term: Term) -> Direction:
        values = self._present(term)
        for sign, opposite in ((1, between(-math.inf, -math.ulp(0))), (-1, between(math.ulp(0), math.inf))):
            if both(values, opposite).on_present() is False:
                return sign
        return None


def _agreed(directions: Iterable[Direction]) -> Direction:
    found = set(directions) - {0}
    return None if len(found) > 1 else next(iter(found), 0)
