"""Probe rows for rules with derived features, dates or `or`, in raw columns.

Each test gets rows in which it alone decides, as far as they can be found: on both sides of each
threshold and exactly on it, in whole numbers too if it divides; with each input missing and each divisor
zero; and with near misses of a pattern, or of text that is compared. Rows are only solved for once chosen.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from treerules.logic.boxes import left_by_others, overlap
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.reach import Reach
from treerules.logic.rows.finder import RowFinder
from treerules.logic.rows.moves import near_misses
from treerules.logic.rows.terms import Row, Term
from treerules.logic.rows.values import INTEGERS
from treerules.logic.space import MISSING, Box
from treerules.model.conditions import AnyOf, Condition, Levels, Ranges, Simple, Surrogates
from treerules.model.rules import Block
from treerules.model.schema import Feature, Kind

_STEPS = 2000
_WITNESSES_TRIED = 4

Goal = Callable[[], Iterable[Row]]
Solve = Callable[[list[Simple]], Row | None]


class _Scope(NamedTuple):
    """The rows of a region that are in none of some boxes."""

    region: Box
    avoid: int
    cover: Cover | None
    """None if the region has no compound test, and nothing to avoid."""

    def within(self, box: Box) -> "_Scope":
        return self._replace(region=overlap(self.region, box))


def policy_rows(
    lists: Sequence[Block], schema: Mapping[str, Feature], unseen: str, most: int | None, rng: random.Random
) -> list[Row]:
    """The cells that each row fixes. Past `most`, they are a sample in which reaching rules goes first."""
    finders = RowFinder(schema), RowFinder(schema, INTEGERS)
    reaching: list[Goal] = []
    edges: list[Goal] = []
    for block in lists:
        for is_edge, goal in _Prober(block, finders, unseen).goals():
            (edges if is_edge else reaching).append(goal)
    seen: set[frozenset[tuple[str, Any]]] = set()

    def rows(goals: list[Goal], room: int | None) -> list[Row]:
        if room is not None and len(goals) > room // 4:
            rng.shuffle(goals)
        found = chain.from_iterable(goal() for goal in goals)
        return list(islice(filter(is_new, found), room))

    def is_new(row: Row) -> bool:
        known = len(seen)
        seen.add(frozenset(row.items()))
        return len(seen) > known

    # Any row reaches a rule in every tree, so an ensemble can spare half for the edges.
    first = rows(reaching, most and most - min(len(edges), most // 2) * (len(lists) > 1))
    return first + rows(edges, most and most - len(first))


class _Prober:
    def __init__(self, block: Block, finders: tuple[RowFinder, RowFinder], unseen: str) -> None:
        (self.finder, self.integer_finder), self.unseen = finders, unseen
        self.reach = Reach(block, self.finder.schema, search=False)
        self.space = self.reach.space

    def goals(self) -> Iterator[tuple[bool, Goal]]:
        """Each goal, and whether it tests an edge. The others reach a rule or an option of an `or`."""
        for _, rule, box, _, region, _, reached, holes in self.reach.visits():
            if holes is not None:
                scope = _Scope(region, holes, self.reach.cover if holes or self.space.compounds else None)
                if reached and not isinstance(rule.outcome, Block):
                    yield False, partial(self._rows, scope.within(box), self.finder.find)
                yield from self._goals_of(rule.conditions, scope)

    def _goals_of(self, conditions: Sequence[Condition], scope: _Scope) -> Iterator[tuple[bool, Goal]]:
        space, cover = self.space, scope.cover
        inside = overlap(scope.region, space.box(conditions))
        for condition, others in zip(conditions, left_by_others(space, conditions), strict=True):
            allowed = {name: mask & scope.region.get(name, -1) for name, mask in others.items()}
            deciding = scope._replace(region=inside | allowed)
            if isinstance(condition, AnyOf) and cover:
                (name,) = others
                for option in condition.options:
                    box = space.box(option)
                    alone = deciding._replace(
                        avoid=scope.avoid | cover.options[name] & ~cover.option(name, box)
                    )
                    yield False, partial(self._option_rows, alone.within(box), box)
                    yield from self._goals_of(option, alone)
            elif isinstance(condition, Surrogates):
                for *absent, test in condition.cases():
                    yield from self._edges(test, deciding.within(space.box(absent)))
            elif isinstance(condition, Simple):
                yield from self._edges(condition, deciding)

    def _edges(self, test: Simple, scope: _Scope) -> Iterator[tuple[bool, Goal]]:
        if isinstance(test, Ranges):
            for cut in test.cuts:
                yield from (
                    (True, partial(self._cut_rows, scope, test.feature, cut, below))
                    for below in (True, False)
                )
        else:
            listed = sorted(test.values)
            for level in (*listed, self.unseen, *look_alikes(listed)):
                yield True, partial(self._level_rows, scope, test.feature, level)
        yield True, partial(self._varied_rows, scope, test)

    def _option_rows(self, scope: _Scope, option: Box) -> list[Row]:
        return self._rows(scope, self.finder.find) or self._rows(
            _Scope(option, 0, scope.cover), self.finder.find
        )

    def _cut_rows(self, scope: _Scope, name: str, cut: float, below: bool) -> Iterator[Row]:
        lower = self.space.mask_below(name, cut)
        divides = any(step.operator == "quotient" for step in self.finder.terms.tested(name).steps)
        for finder in (self.finder, self.integer_finder)[: 1 + divides]:
            solve = partial(finder.at_edge, feature=name, cut=cut, below=below)
            yield from self._deciding_rows(scope, {name: lower if below else lower << 1}, solve)

    def _level_rows(self, scope: _Scope, name: str, level: str) -> list[Row]:
        exact, atom = Levels(name, False, frozenset([level])), self.space.level_mask(name, level)
        return self._deciding_rows(scope, {name: atom}, lambda tests: self.finder.find([*tests, exact]))

    def _varied_rows(self, scope: _Scope, test: Simple) -> Iterator[Row]:
        """A row in which the feature is missing, one in which it is present, and variations of the latter."""
        finder, name = self.finder, test.feature
        term, present = finder.terms.tested(name), self.space.full[name] & ~MISSING
        yield from self._deciding_rows(scope, {name: MISSING}, finder.find)
        if term.operator == "input" and test.on_present() is None:
            return
        for row in self._deciding_rows(
            scope, {name: self.space.mask(test) & present or present}, finder.find
        ):
            yield row
            yield from ({**row, column: None} for column in sorted(term.columns))
            for operand, value in chain.from_iterable(_tricky_operands(step, row) for step in term.steps):
                yield from islice(finder.moves(operand, value, row), 1)

    def _deciding_rows(self, scope: _Scope, box: Box, solve: Solve) -> list[Row]:
        """A row in the box, which is in the scope too if one is found."""
        return self._rows(scope.within(box), solve) or self._rows(_Scope(box, 0, None), solve)

    def _rows(self, scope: _Scope, solve: Solve) -> list[Row]:
        """One row in the scope, or none if the search finds none."""
        with suppress(OutOfWork):
            for box in self._witnesses(scope) if all(scope.region.values()) else ():
                if (row := solve(self.space.simple_tests(box))) is not None:
                    return [row]
        return []

    def _witnesses(self, scope: _Scope) -> Iterator[Box]:
        region, avoid, cover = scope
        if cover is None:
            yield region
            return
        cover.work = _STEPS + self.space.extra_work
        yield from islice(cover.witnesses(region, avoid), _WITNESSES_TRIED)


def look_alikes(levels: Sequence[str]) -> list[str]:
    """Text that some engines take for the first of some categories."""
    return [other for level in levels[:1] for other in (level.swapcase(), level + " ")]


def _tricky_operands(term: Term, row: Row) -> list[tuple[Term, Any]]:
    """Values of a term's operands on which engines are apt to differ."""
    if term.operator == "quotient":
        return [(term.operands[1], 0.0)]
    if term.operator == "like":
        return [(term.operands[0], text) for text in near_misses(term.detail)]
    if term.operator == "equal" and term.operands[0].kind is Kind.TEXT:
        return [(term.operands[1], other) for other in look_alikes([term.operands[0].value(row) or ""])]
    return []
