"""Edits to one row: the least that make it pass some tests, and what they cost."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime, time
from functools import cache, cached_property
from typing import Any, NamedTuple

from treerules.audit.explain.freedom import Freedom, numbers_around
from treerules.language.display import cell
from treerules.logic.rows.finder import RowFinder, as_value
from treerules.logic.rows.relations import between
from treerules.logic.rows.terms import Row, independent_groups
from treerules.logic.rows.values import GRIDS
from treerules.model.bounds import bound, number_text, value_text
from treerules.model.conditions import Levels, Ranges, Simple, above, at_most, both, is_missing, is_never
from treerules.model.dates import DAY, to_instant
from treerules.model.schema import Feature, Kind

Cost = tuple[int, int, float]
"""Values made missing, unseen or finer than their column; values changed; and the relative distance moved."""
FORBIDDEN = 1 << 30
"""The first part of the cost of a move that is not allowed. Any cost from here on is that of no change."""


class Edit(NamedTuple):
    feature: str
    old: Any
    new: Any
    words: str
    """The new value for a reader, such as "just above 2.5"."""


class Move(NamedTuple):
    cost: Cost
    edit: Edit


class Editor:
    def __init__(self, schema: Mapping[str, Feature], row: Mapping[str, Any], freedom: Freedom) -> None:
        """`row` has raw columns, as a user would give them."""
        self.schema, self.row, self.freedom = schema, row, freedom
        self.cells = {name: _as_cell(value) for name, value in row.items()}
        self.limits = {name: limit for name in row if (limit := self._limit(name)) is not None}
        """The values that a column may take, if not all."""
        self._ranks = cache(lambda name: {level: i for i, level in enumerate(schema[name].levels or ())})
        self.move = cache(self._move)
        """For a test on a column, which the row fails."""
        self._moves_of_group = cache(self._least_moves)

    @cached_property
    def finder(self) -> RowFinder:
        return RowFinder(self.schema)

    def is_free(self, name: str) -> bool:
        return self.freedom.directions is None or name in self.freedom.directions

    def is_possible(self, tests: Iterable[Simple]) -> bool:
        """False only if no allowed row passes them all."""
        return self.finder.is_possible([*tests, *self.limits.values()])

    def _limit(self, name: str) -> Simple | None:
        if not self.is_free(name):
            return self._unchanged(name)
        old, direction = self.cells[name], (self.freedom.directions or {}).get(name)
        if not direction or old is None:
            return None
        return above(name, Kind.NUMBER.cut_below(old)) if direction > 0 else at_most(name, old)

    def _move(self, test: Simple) -> Move:
        name, old = test.feature, self.row[test.feature]
        if not self.is_free(name) or is_never(test := both(test, self.limits.get(name, test))):
            return Move((FORBIDDEN, 1, 0.0), Edit(name, old, old, ""))
        return nearest(test, self.schema[name], old, self._ranks(name), self.freedom.decimals.get(name))

    def with_moves(self, moves: Iterable[Move]) -> Row:
        return self.cells | {edit.feature: _as_cell(edit.new) for _, edit in moves}

    def passes(self, test: Simple, cells: Row) -> bool:
        return test.holds(self.finder.terms.tested(test.feature).value(cells))

    def moves_into(self, tests: Iterable[Simple]) -> list[Move] | None:
        """For one test per feature. With derived features, the moves may be missed or not be the least."""
        tests, terms, moves = list(tests), self.finder.terms, list[Move]()
        for facts in independent_groups(terms.facts(tests)):
            group = (
                tuple(test for test in tests if terms.tested(test.feature) in facts)
                if terms.feeding
                else tuple(facts.values())
            )
            if all(self.passes(test, self.cells) for test in group):
                continue
            is_derived = any(self.schema[test.feature].is_derived for test in group)
            if (found := self._moves_of_group(group) if is_derived else [self.move(group[0])]) is None:
                return None
            moves += found
        return moves if total_cost(moves)[0] < FORBIDDEN else None

    def single_moves(self, tests: tuple[Simple, ...]) -> Iterator[list[Move]]:
        """For each column that is found to be enough by itself, its move."""
        columns = self._columns(tests)
        for free in filter(self.is_free, columns):
            fixed = (self._unchanged(name) for name in columns if name != free)
            if (found := self.finder.find([*self._limited(tests), *fixed], self.cells)) is not None:
                yield self._moves_to(found, tests)

    def _columns(self, tests: tuple[Simple, ...]) -> list[str]:
        return sorted(set[str]().union(*(self.finder.terms.tested(test.feature).columns for test in tests)))

    def _limited(self, tests: tuple[Simple, ...]) -> list[Simple]:
        return [*tests, *(self.limits[name] for name in self._columns(tests) if name in self.limits)]

    def _least_moves(self, tests: tuple[Simple, ...]) -> list[Move] | None:
        if not self.finder.is_possible(limited := self._limited(tests)):
            return None
        options = list(self.single_moves(tests))
        if all(total_cost(moves)[0] for moves in options) and (
            found := self.finder.find(limited, self.cells)
        ):
            options.append(self._moves_to(found, tests))
        return min(options, key=total_cost, default=None)

    def _unchanged(self, name: str) -> Simple:
        value = self.cells[name]
        if value is None:
            return is_missing(self.schema[name])
        if isinstance(value, str):
            return Levels(name, False, frozenset([value]))
        return between(value, value)._replace(feature=name)

    def _moves_to(self, found: Row, tests: tuple[Simple, ...]) -> list[Move]:
        """From the row to `found`, with each changed cell taken back as far as the tests allow."""

        def passes(cells: Row) -> bool:
            return all(self.passes(test, cells) for test in self._limited(tests))

        row, moves = self.cells | found, []
        for name in found:
            if passes(undone := {**row, name: self.cells[name]}):
                row = undone
                continue
            feature, old = self.schema[name], self.cells[name]
            row = self.finder.last_towards(row, name, old, passes)
            row[name], words = _rounded(row, feature, passes, self.freedom.decimals.get(name))
            new = as_value(row[name], feature.kind)
            is_unusual = new is None or (feature.levels is not None and new not in feature.levels)
            is_measured = isinstance(old, float) and new is not None and feature.kind is not Kind.BOOLEAN
            cost = is_unusual, 1, _distance(old, row[name], feature.kind) if is_measured else 1.0
            moves.append(Move(cost, Edit(name, self.row[name], new, words or cell(new))))
        return moves


def _as_cell(value: Any) -> Any:
    if isinstance(value, date):
        return to_instant(value if isinstance(value, datetime) else datetime.combine(value, time()))
    return float(value) if isinstance(value, bool) else value


def _rounded(
    row: Row, feature: Feature, passes: Callable[[Row], bool], decimals: int | None
) -> tuple[Any, str]:
    """A number at the edge of those that pass, without its last digits; or else words that leave them out."""
    value = row[feature.name]
    if value is None or not feature.kind.is_number:
        return value, ""
    rounder = () if decimals is None else numbers_around(value, decimals)
    for near in sorted(rounder, key=lambda near: abs(near - value)):
        if passes({**row, feature.name: near}):
            return near, ""
    short = float(f"{value:.12g}") if abs(value) > 1e-14 else 0.0
    if passes({**row, feature.name: short}):
        return short, ""
    return value, f"just {'below' if value < short else 'above'} {number_text(short)}"


def total_cost(moves: list[Move]) -> Cost:
    return sum(move.cost[0] for move in moves), len(moves), sum(move.cost[2] for move in moves)


def nearest(test: Simple, feature: Feature, old: Any, ranks: Mapping[str, int], decimals: int | None) -> Move:
    """The least move of a value that fails a test, to one that passes. `ranks` orders categories."""

    def move(new: Any, words: str = "", unusual: bool = False, distance: float = 1.0) -> Move:
        new = as_value(new, feature.kind)
        return Move((unusual, 1, distance), Edit(feature.name, old, new, words or cell(new)))

    if test.on_present() is False:
        return move(None, unusual=True)
    if isinstance(test, Levels):
        if not test.excluded:
            first = min(test.values, key=lambda level: (ranks.get(level, len(ranks)), level))
            return move(first, unusual=feature.levels is not None and first not in ranks)
        known = feature.levels or ()
        for level in filter(test.holds, known):
            return move(level)
        other = "other" + "_" * max(map(len, [*test.values, *known]), default=0)
        other = "other" if test.holds("other") and "other" not in known else other
        words = "any value" if test.on_present() else "a category that is not named here"
        return move(other, words, unusual=feature.levels is not None)
    if feature.kind is Kind.BOOLEAN:
        return move(test.holds(1.0))
    if not test.cuts:
        return move(0.0, "any date" if feature.kind.is_temporal else "any number")
    around = (near for cut in test.cuts if decimals is not None for near in numbers_around(cut, decimals))
    edges = [(near, "") for near in around if test.holds(near)]
    is_too_fine = decimals is not None and not edges
    edges = edges or [_edge(test, cut, feature.kind) for cut in test.cuts]
    if old is None:
        return move(*min(edges, key=lambda edge: abs(edge[0] - test.cuts[0])), is_too_fine)
    distance, (new, words) = min((_distance(_as_cell(old), edge[0], feature.kind), edge) for edge in edges)
    return move(new, words, is_too_fine, distance)


def _edge(test: Ranges, cut: float, kind: Kind) -> tuple[float, str]:
    """The value beside a cut that passes, and its name."""
    written, below = bound(cut, kind).value, test.holds(cut)
    if (written <= cut) == below:
        return written, value_text(written, kind)
    value = kind.rounded(cut if below else math.nextafter(cut, math.inf))
    if kind in (Kind.TRUNCATED, Kind.DATE):
        return value, value_text(value, kind)
    if kind is Kind.TIMESTAMP:
        value = GRIDS[kind].around(value)[not below]
        return value, f"just {'before' if below else 'after'} {value_text(written, kind)}"
    return value, f"just {'below' if below else 'above'} {number_text(written)}"


def _distance(old: float, new: float, kind: Kind) -> float:
    """From 0 to 1 in any unit of measure. Across zero it grows no more, so size breaks the tie."""
    if not math.isfinite(old - new):
        return 1.0
    if kind.is_temporal:  # a date has no size, so a year counts as half the way
        return abs(new - old) / (abs(new - old) + 365 * DAY)
    return abs(new - old) / (abs(new) + abs(old)) + 1e-9 * math.atan(abs(new - old))
